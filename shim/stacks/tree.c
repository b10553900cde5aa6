#include "shim/stacks/tree.h"

#include "common/block.h"
#include "shim/base/guest.h"
#include "shim/base/hash.h"
#include "shim/base/map.h"
#include "shim/process/trace.h"
#include "shim/store/log.h"
#include "shim/store/table.h"

enum {
    MOST_FRAMES = 1 << 18,
    TOO_MANY = MOST_FRAMES + 1,
    PERCENT_FOR_SAMPLES = 25,
    PERCENT_FOR_LAYERS = 40,
    PERCENT_FOR_STACKS = 50,
    PERCENT_FOR_INNER_FRAMES = 65,
    PERCENT_FOR_LINES = 85,
};

_Static_assert(2 * TOO_MANY < 1 << SITE_VARIANT_SHIFT, "a site leaves room for its variant");

static struct lock lock;
static struct map places, frames;
static uint32_t place_count, frame_count;

static unsigned percent_used(void) {
    unsigned of_frames = 100 * LOAD(frame_count) / MOST_FRAMES, of_notes = log_notes_percent();
    return of_frames > of_notes ? of_frames : of_notes;
}

struct branch branch_begin(void) {
    struct note note = note_begin(NOTE(stack));
    lock_take(&lock);
    return (struct branch){note, note.body.length, 0};
}

void branch_add(struct branch *branch, const struct text_field *field, struct span place, uint64_t position,
                int start) {
    uint64_t place_key = checksum(place.text, place.length),
             key = hash_mix(hash_mix(place_key, position), branch->frame);
    uint32_t frame = (uint32_t)map_get(&frames, key), number = (uint32_t)map_get(&places, place_key);
    if (frame || percent_used() >= PERCENT_FOR_LINES) {
        branch->frame = frame ? frame : TOO_MANY;
        return;
    }
    if (!number) {
        map_put(&places, place_key, number = ++place_count);
        note_format(&branch->note, field, "%u\t%.*s", number, SPAN_ARGUMENTS(place));
    }
    map_put(&frames, key, ++frame_count);
    note_format(&branch->note, FIELD(stack, frame), "%u %u %u %lu %d", frame_count, branch->frame, number, position,
                start);
    branch->frame = frame_count;
}

uint32_t branch_end(struct branch *branch) {
    if (branch->note.body.length > branch->empty_length)
        trace_note(&branch->note);
    else
        note_discard(&branch->note);
    lock_release(&lock);
    return branch->frame == TOO_MANY ? 0 : 2 * branch->frame;
}

enum tree_room tree_room(bool for_sample) {
    unsigned used = percent_used();
    if (used < (for_sample ? PERCENT_FOR_SAMPLES : PERCENT_FOR_STACKS))
        return ROOM_FOR_STACKS;
    if (!for_sample)
        table_note_bound(BOUND_STACKS);
    return used < PERCENT_FOR_INNER_FRAMES && !for_sample ? ROOM_FOR_INNER_FRAMES : ROOM_FOR_LINES;
}

bool tree_has_room_for_layers(void) {
    return percent_used() < PERCENT_FOR_LAYERS;
}

void tree_after_fork(void) {
    map_clear(&places);
    map_clear(&frames);
    place_count = frame_count = 0;
}
