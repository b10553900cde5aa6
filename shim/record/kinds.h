/*
 * Gives each call its kind: all the calls of one function from one stack, with the same sizes, descriptors and kernel.
 * A kind is a row of the table, defined once, and holds the totals of its calls.
 *
 * Some programs never run out of new shapes, as when a model decodes one token after another. Once half of the table is
 * used, new kinds therefore merge into a coarse one for each line, function and kernel, and in the end into one for
 * each line, or each function. Their calls keep to the full path. One that keeps coming gets its own row after all.
 */
#pragma once

#include "shim/base/hash.h"
#include "shim/record/observer.h"
#include "shim/store/table.h"

enum full_path_reason {
    FULL_FOR_TIMING = 1, /* it has to see every call */
    FULL_FOR_CAPTURE = 2,
};

/* What device timing wants of the calls that submit work. */
extern struct work_plan {
    uint8_t source;          /* of their times. Kinds of different sources are kept apart */
    uint8_t needs_full_path; /* the reasons */
    bool is_between_windows; /* of CUPTI's, when no work is timed */
} work_plan;

/* Says how a repeat's work is timed. Nothing inside work that is timed or estimated as a whole is so again. */
static inline void work_plan_mark_repeat(struct marks *marks, const struct kind_row *kind, bool is_work,
                                         bool is_covered) {
    bool has_cupti = is_work && LOAD(work_plan.source) == SOURCE_CUPTI;
    marks->is_untimed =
        is_work && !is_covered && (has_cupti ? LOAD(work_plan.is_between_windows) : LOAD(kind->estimate.usual_ns) != 0);
    marks->covers = is_covered || marks->is_untimed || has_cupti;
}

void work_plan_need_full_path(enum full_path_reason reason, bool is_needed);

/* What tells kinds apart, besides their arguments. */
struct circumstances {
    uint32_t parent, site;
    uint64_t kernel; /* its number, or for one without a name something that stands for its handle */
    int32_t device;
    uint8_t source, from_side, to_side, is_captured;
};

static inline uint64_t kind_key(uint64_t arguments_key, struct circumstances around) {
    uint64_t rest = (uint64_t)(uint32_t)around.device << 32 | (uint64_t)around.source << 5 |
                    (uint64_t)around.from_side << 3 | (uint64_t)around.to_side << 1 | around.is_captured;
    return hash_mix(arguments_key + around.kernel * 0xd1342543de82ef95 + rest * 0xaf251af3b0f025b5,
                    ((uint64_t)around.parent << 32 | around.site) * 0xb564ef22ec7aece5);
}

/*
 * NULL if no kind has the key. The program pushes the table out of the cache between two steps, so the kind that came
 * next the last time is fetched while it runs: what the short path reads of it, or all.
 */
static ALWAYS_INLINE struct kind_row *kind_with(struct lane *lane, uint64_t key, bool fetches_all) {
    struct follower *follower = &lane->followers[lane->next_follower];
    if (UNLIKELY(follower->key != key || !follower->kind))
        *follower = (struct follower){key, table_find(key)};
    if (UNLIKELY(!follower->kind))
        return NULL;
    lane->next_follower = follower->kind->header.number % FOLLOWERS;
    const struct follower *next = &lane->followers[lane->next_follower];
    uintptr_t likely = (uintptr_t)next->kind;
    __builtin_prefetch((const void *)likely, true);
    __builtin_prefetch((const void *)(likely + offsetof(struct kind_row, estimate.usual_ns)));
    if (fetches_all) {
        __builtin_prefetch((const void *)(likely + offsetof(struct kind_row, site)));
        __builtin_prefetch((const void *)(likely + offsetof(struct kind_row, source)));
    }
    /* Kinds are mostly numbered in the order in which they come. */
    __builtin_prefetch((const void *)((uintptr_t)next + 64));
    return follower->kind;
}

static inline uint64_t kind_calls(const struct kind_row *kind) {
    return __atomic_load_n(&kind->calls[0], __ATOMIC_RELAXED) + __atomic_load_n(&kind->calls[1], __ATOMIC_RELAXED);
}

static inline void kind_add(uint64_t *total, uint64_t amount) {
    __atomic_fetch_add(total, amount, __ATOMIC_RELAXED);
}

/* What the layers above know of a call. */
struct kind_facts {
    uint64_t unnamed_kernel;    /* as above, or the content of a graph, or 0 */
    uint8_t from_side, to_side; /* of a copy */
};

/* Of a call on the full path, made if it is new. NULL if the trace cannot be written. */
struct kind_row *kind_of_call(const struct call *call, const struct kind_facts *facts);
/* Counts a call on the full path. The first few of a kind stay on it. */
void kind_count(const struct open_call *call);

void kinds_count_failure(const struct call *call);
/* `wanted` has all that tells pieces apart. */
struct kind_row *kind_of_piece(const struct kind_row *wanted);
struct kind_row *kind_of_sample(uint32_t site);

/* The stream that a call's work goes to, as the program named it. Fails if that is not known. */
bool call_stream(const struct call *call, uint64_t *stream);

/* Whether the process has made enough calls for repeats to take the short path. */
bool kinds_are_in_use(const struct lane *lane);
void kinds_after_fork(void);
