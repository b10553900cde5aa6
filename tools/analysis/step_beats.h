/* Gives each piece of work, and each wait, the keys by which it is known when it comes again. */
#pragma once

#include "tools/state/work.h"
#include "tools/symbols/sites.h"

/* The ways in which a piece of work can be the same as an earlier one. */
enum likeness {
    SAME_CALL,      /* its stack, function and kernel */
    SAME_VISIT,     /* it is the first of a series from one stack, which outlasts a change of kernels */
    SAME_OPTIMIZER, /* it is the first that one line's optimizer submits */
    /* The rest only correct a loop that the others have found. */
    SAME_BURST, /* as a visit, but a wait ends the series too */
    SAME_WAIT,  /* it is no work, but a wait from one stack */
    LIKENESSES,
};

/* Gives the work of a process its keys, one call after another. All zeros is the start. */
struct beat_reader {
    struct {
        uint32_t site;
        bool has_rested;
        const struct site *optimizer;
    } lanes[64];
    struct map optimizers; /* by site */
    uint64_t position;     /* how much computing has been submitted */
};

struct beat {
    uint64_t keys[LIKENESSES]; /* 0 where it has none */
};

static inline uint64_t beat_mix(uint64_t key, uint64_t more) {
    key = (key ^ more) * 0x9e3779b97f4a7c15;
    return (key ^ key >> 29) | 1;
}

static inline bool call_is_beat(const struct call *call) {
    return call_traits(call) & TRAITS_DEVICE_WORK && !call->failed && !call->captured && !call->carried &&
           !call->is_remnant && !call_is_inside(call, TRAITS_DEVICE_WORK);
}

static inline bool call_is_rest(const struct call *call) {
    return call_traits(call) & TRAIT_WAIT && !(call_traits(call) & (TRAITS_DEVICE_WORK | TRAIT_POLL)) && !call->depth &&
           !call->failed && !call->carried && !call->is_remnant;
}

static inline bool beat_has(const struct beat *beat, uint64_t key) {
    return beat->keys[SAME_CALL] == key || beat->keys[SAME_VISIT] == key || beat->keys[SAME_OPTIMIZER] == key ||
           beat->keys[SAME_BURST] == key;
}

struct beat beat_read(struct beat_reader *reader, const struct call *call);
uint64_t beat_read_rest(struct beat_reader *reader, const struct call *call); /* gives its key */
void beat_reader_free(struct beat_reader *reader);

/* The SAME_BURST key of a site. */
uint64_t burst_key(uint32_t site);
