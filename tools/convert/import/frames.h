/* The tree of stacks of one imported process. */
#pragma once

#include "tools/convert/import/recording.h"
#include "tools/convert/writer/draft.h"

/* All zeros but for the recording is an empty one. A frame is known by its number, and 0 is none. */
struct frames {
    const struct recording *recording;
    struct map numbers, places, of_stacks;
    VECTOR(struct draft) notes;
    bool is_full;
};

/* These give the frame inside `outer`. */
uint32_t frames_add_function(struct frames *frames, uint32_t outer, text_id name);
uint32_t frames_add_range(struct frames *frames, uint32_t outer, text_id name);

/* For a recorded_scope's `stack`. */
uint32_t frames_add_stack(struct frames *frames, text_id stack);

/* Frees them too. */
void frames_write(struct frames *frames, struct writer *writer);
