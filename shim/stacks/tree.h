/* Numbers stacks, and writes each to the trace once. They share their outer frames, so they make a tree. */
#pragma once

#include "shim/store/note.h"

/* One stack at a time, from its outermost frame in. Between begin and end it holds a lock. */
struct branch {
    struct note note;
    size_t empty_length;
    uint32_t frame; /* the innermost so far, or 0 */
};

struct branch branch_begin(void);

/* `field` says what `place` is, and the position is a line or an address in it. `start` is the function's first line,
 * or 0. */
void branch_add(struct branch *branch, const struct text_field *field, struct span place, uint64_t position, int start);

/* Returns the site, which is 0 for an empty stack, or once there are too many. */
uint32_t branch_end(struct branch *branch);

/* As the tree fills up, a new stack keeps less, so that every call still has its line. */
enum tree_room {
    ROOM_FOR_STACKS,
    ROOM_FOR_INNER_FRAMES,
    ROOM_FOR_LINES
};

/* Samples find new stacks all the time, so they leave most of the room to calls. */
enum tree_room tree_room(bool for_sample);

/* Lines matter more. */
bool tree_has_room_for_layers(void);

void tree_after_fork(void);
