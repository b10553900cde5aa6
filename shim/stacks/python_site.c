#include "shim/stacks/python_site.h"

#include "common/python_files.h"
#include "shim/base/guest.h"
#include "shim/base/hash.h"
#include "shim/base/map.h"
#include "shim/stacks/attempt.h"
#include "shim/stacks/python.h"
#include "shim/stacks/tree.h"

#include <errno.h>

enum {
    DEPTH_BITS = 8,
    MOST_CHECKED_FRAMES = 7,
    DESCRIPTION_CAPACITY = 256 << 10,
    KNOWN = 1ULL << 63,
};

/*
 * A code object's address is reused at once by the next cell or `exec`. So each hash of addresses leads first to the
 * depths of the frames whose code may have been replaced, and only with their fingerprints to the site.
 */
static struct map depths_by_hash, sites_by_key;
static uint32_t stacks_added; /* by calls. A new one is a sign that code has changed */

struct reading {
    const struct interpreter *python;
    const char *state;
    unsigned count;
    unsigned outermost; /* if it is not 0, only so many frames are read */
    uint64_t hash, depths, key;
    struct text description;           /* of each frame, outermost first: line, first line, name and file */
    size_t innermost_users, innermost; /* where those frames start in the description */
    bool may_move, has_user_frame;
    struct python_frame frames[MOST_PYTHON_FRAMES];
};

static void make_key(struct reading *reading) {
    reading->key = reading->hash;
    for (uint64_t left = reading->depths & ~KNOWN; left; left >>= DEPTH_BITS) {
        unsigned depth = (uint8_t)left - 1U;
        if (depth < reading->count)
            reading->key = hash_mix(reading->key, python_fingerprint(reading->python, reading->frames[depth].code));
    }
}

static void walk(void *argument) {
    struct reading *reading = argument;
    reading->count = python_walk(reading->python, reading->state, reading->frames);
    if (reading->outermost && reading->count > reading->outermost) {
        memmove(reading->frames, reading->frames + reading->count - reading->outermost,
                reading->outermost * sizeof *reading->frames);
        reading->count = reading->outermost;
    }
    uint64_t hash = 0;
    for (unsigned i = 0; i < reading->count; i++)
        hash = (hash << 23 | hash >> 41) +
               ((uintptr_t)reading->frames[i].code ^ (uint64_t)reading->frames[i].offset << 40) * 0x9e3779b97f4a7c15 +
               (uint64_t)reading->frames[i].offset;
    /* What is read from a running thread can be torn in ways that go unseen, so a call never finds it. */
    reading->hash = hash_mix(hash, 2 * reading->count + reading->may_move);
    reading->depths = map_get(&depths_by_hash, reading->hash);
    make_key(reading);
}

static void describe(void *argument) {
    struct reading *reading = argument;
    struct text *text = &reading->description;
    uint64_t depths = 0, module_depth = 0;
    for (unsigned depth = reading->count; depth--;) {
        const char *code = reading->frames[depth].code;
        int line = python_line(reading->python, reading->frames[depth]);
        if (!line)
            continue;
        reading->innermost = text->length;
        text_format(text, "%d\t%d\t", line, python_first_line(reading->python, code));
        const char *name = text->bytes + text->length;
        python_add_name(reading->python, code, text);
        text_add(text, span_of("\t"));
        const char *file = text->bytes + text->length;
        python_add_file(reading->python, code, text);
        bool is_users = !python_file_is_installed(file);
        reading->has_user_frame |= is_users;
        reading->innermost_users = is_users ? reading->innermost : reading->innermost_users;
        bool is_module = span_starts(span_of(name), "<module>");
        uint64_t checked = is_module ? module_depth : is_users || python_file_is_generated(file) ? depth + 1 : 0;
        if (checked)
            depths = (depths << DEPTH_BITS | checked) & ((1ULL << (MOST_CHECKED_FRAMES - 1) * DEPTH_BITS) - 1);
        module_depth = is_module ? depth + 1 : module_depth;
        text_add(text, span_of("\n"));
    }
    /* A cell is checked however deep its calls go. */
    if (!reading->depths)
        reading->depths = (module_depth ? depths << DEPTH_BITS | module_depth : depths) | KNOWN;
    make_key(reading);
}

static bool has_moved(struct reading *reading) {
    uint64_t hash = reading->hash, depths = reading->depths, key = reading->key;
    bool moved = !attempt(walk, reading) || reading->hash != hash;
    reading->depths = depths;
    reading->key = key;
    return moved;
}

/* What the tree has room for: all of it, or from the user's innermost frame in, or that frame alone. */
static uint32_t add_to_tree(const struct reading *reading, enum tree_room room) {
    size_t start = room == ROOM_FOR_STACKS   ? 0
                   : reading->has_user_frame ? reading->innermost_users
                                             : reading->innermost;
    struct branch branch = branch_begin();
    for (struct span rest = span_of(reading->description.bytes + start); rest.length;) {
        struct span frame = span_cut(&rest, '\n'), line = span_cut(&frame, '\t'), first = span_cut(&frame, '\t');
        branch_add(&branch, FIELD(stack, code), frame, (uint64_t)span_number(line), (int)span_number(first));
        if (room == ROOM_FOR_LINES)
            break;
    }
    return branch_end(&branch);
}

RARELY_CALLED static uint64_t add_stack(struct reading *reading) {
    int saved_errno = errno;
    uint64_t found = 0;
    reading->description = text_open(DESCRIPTION_CAPACITY);
    reading->has_user_frame = false;
    reading->innermost_users = reading->innermost = 0;
    if (attempt(describe, reading) && !(reading->may_move && has_moved(reading))) {
        found = add_to_tree(reading, tree_room(reading->may_move)) | KNOWN;
        map_remember(&depths_by_hash, reading->hash, reading->depths);
        map_remember(&sites_by_key, reading->key, found);
        FETCH_ADD(stacks_added, !reading->may_move);
    }
    text_close(&reading->description);
    errno = saved_errno;
    return found;
}

/* A thread that runs is seldom where it was once its stack has been described. But its outer frames have stayed. */
RARELY_CALLED static uint64_t add_moving_stack(struct reading *reading) {
    struct python_frame before[MOST_PYTHON_FRAMES];
    unsigned count = reading->count, same = 0;
    memcpy(before, reading->frames, count * sizeof *before);
    uint64_t found = add_stack(reading);
    while (!found && same < count && same < reading->count &&
           memcmp(&before[count - 1 - same], &reading->frames[reading->count - 1 - same], sizeof *before) == 0)
        same++;
    reading->outermost = same;
    if (!same || !attempt(walk, reading) || !reading->count)
        return found;
    found = reading->depths ? map_get(&sites_by_key, reading->key) : 0;
    return found ? found : add_stack(reading);
}

uint32_t python_site_of(const struct interpreter *python, const char *state, bool may_move) {
    struct reading reading;
    reading.python = python;
    reading.state = state;
    reading.may_move = may_move;
    reading.outermost = 0;
    if (!state || !attempt(walk, &reading) || !reading.count)
        return 0;
    /* A stack that was torn by a move is not among those that are known. */
    uint64_t found = reading.depths ? map_get(&sites_by_key, reading.key) : 0;
    if (UNLIKELY(!found))
        found = may_move ? add_moving_stack(&reading) : add_stack(&reading);
    return (uint32_t)found;
}

static void walk_traceback(void *argument) {
    struct reading *reading = argument;
    reading->count = python_walk_traceback(reading->python, reading->state, reading->frames);
}

static uint32_t add_once(struct reading *reading) {
    reading->description = text_open(DESCRIPTION_CAPACITY);
    uint32_t site = attempt(describe, reading) ? add_to_tree(reading, tree_room(false)) : 0;
    text_close(&reading->description);
    return site;
}

uint32_t python_site_of_traceback(const struct interpreter *python, const char *traceback) {
    struct reading reading = {.python = python, .state = traceback};
    return attempt(walk_traceback, &reading) ? add_once(&reading) : 0;
}

uint32_t python_site_of_frames(const struct interpreter *python, const struct python_frame *frames, unsigned count) {
    struct reading reading = {.python = python, .count = count};
    memcpy(reading.frames, frames, count * sizeof *frames);
    return add_once(&reading);
}

enum {
    RECENT_STACKS = 1 << 13,
    RECENT_SITE_BITS = SITE_VARIANT_SHIFT,
};

/* The high bits of a stack's hash, then its site. */
static uint64_t recent[RECENT_STACKS];

struct hashing {
    const struct interpreter *python;
    const char *state;
    uint64_t hash;
};

static void hash_stack(void *argument) {
    struct hashing *hashing = argument;
    hashing->hash = python_hash_stack(hashing->python, hashing->state);
}

uint64_t python_position(const struct interpreter *python, const char *state) {
    struct hashing hashing = {python, state, 0};
    return state && attempt(hash_stack, &hashing) ? hashing.hash : 0;
}

uint32_t python_site_quickly(const struct interpreter *python, const char *state, uint64_t period) {
    struct hashing hashing = {python, state, 0};
    if (!state || !attempt(hash_stack, &hashing) || !hashing.hash)
        return 0;
    uint64_t key = hash_mix(hashing.hash, period + ((uint64_t)LOAD(stacks_added) << 40));
    uint64_t *place = &recent[key % RECENT_STACKS], entry = __atomic_load_n(place, __ATOMIC_RELAXED);
    if (UNLIKELY((entry ^ key) >> RECENT_SITE_BITS)) {
        entry = key >> RECENT_SITE_BITS << RECENT_SITE_BITS | python_site_of(python, state, false);
        __atomic_store_n(place, entry, __ATOMIC_RELAXED);
    }
    return site_plain((uint32_t)entry);
}

void python_sites_after_fork(void) {
    map_clear(&depths_by_hash);
    map_clear(&sites_by_key);
    memset(recent, 0, sizeof recent);
}
