#include "tools/diagnose/culprits.h"

#include "tools/diagnose/fault_meanings.h"
#include "tools/frameworks/framework.h"

/* Each outweighs all that follow it. */
enum {
    WAS_RUNNING = 1024,
    HAS_NOT_ENDED = 512,
    IS_NO_COLLECTIVE = 256, /* those run for long, beside whatever faults */
    HAS_BAD_POINTER = 128,
    ASSERTS = 64,
    IS_NEW = 32,
    HAS_ODD_POINTER = 16,
    HAS_GROWN = 8,
    WAS_DUE = 4,
    IS_NOT_A_LIBRARYS = 2,
    IS_NOT_A_FRAMEWORKS = 1,
    TELLING = ~(HAS_ODD_POINTER | HAS_GROWN | WAS_DUE | IS_NOT_A_LIBRARYS | IS_NOT_A_FRAMEWORKS),
    MOST_DUE = 2, /* which leaves a place among the first three to the program's own kernels */
};

static bool is_on(int64_t its, int device) {
    return its < 0 || device < 0 || its == device;
}

/* The trace may have lost its launch, and a library's call may have several kernels. */
static void add_running(struct culprits *culprits, const struct note *note) {
    int64_t kernel = note_number(note, FIELD(unfinished, kernel), -1);
    uint32_t site = (uint32_t)note_number(note, FIELD(unfinished, site), 0);
    struct culprit *found = NULL;
    for (struct culprit *each = culprits->items; each && each < culprits->items + culprits->count; each++) {
        bool is_its_call = !each->launches.is_captured &&
                           each->launches.last_lane == note_number(note, FIELD(unfinished, lane), -1) &&
                           (int64_t)each->launches.last_serial == note_number(note, FIELD(unfinished, serial), -1);
        if (!each->was_running &&
            (is_its_call || (!found && each->launches.kernel == kernel && each->launches.site == site)))
            found = each;
    }
    if (!found)
        *(found = VECTOR_PUSH(*culprits)) =
            (struct culprit){.launches = {.site = site, .count = 1, .first_ns = INT64_MAX, .misfit_ns = INT64_MAX}};
    found->launches.kernel = kernel;
    found->was_running = true;
}

static void weigh(struct culprit *culprit, const struct pending *pending, const struct catalog *catalog, int status) {
    const struct function *function = culprit->launches.function;
    const char *name = catalog_kernel(catalog, culprit->launches.kernel);
    bool is_launch = !function || function->traits & TRAIT_LAUNCH;
    culprit->asserts = status == STATUS_ASSERT && assertion_meaning(name);
    culprit->is_new = function && pending->has_vouched && !culprit->launches.ran_before;
    culprit->has_grown = culprit->launches.ran_before && culprit->launches.threads > culprit->launches.proven_threads;
    culprit->score =
        (bad_pointer_is_telling(culprit->pointer) ? HAS_BAD_POINTER
         : culprit->pointer.doubt                 ? HAS_ODD_POINTER
                                                  : 0) +
        culprit->was_running * WAS_RUNNING + !culprit_has_ended(culprit) * HAS_NOT_ENDED +
        !((function && function->traits & TRAIT_COLLECTIVE) || kernel_name_is_collective(name)) * IS_NO_COLLECTIVE +
        culprit->asserts * ASSERTS + culprit->is_new * IS_NEW + culprit->has_grown * HAS_GROWN +
        is_launch * IS_NOT_A_LIBRARYS + (is_launch && name && !kernel_is_a_frameworks(name)) * IS_NOT_A_FRAMEWORKS;
}

static void mark_those_due(struct culprits *culprits) {
    for (int marked = 0; marked < MOST_DUE; marked++) {
        struct culprit *best = NULL;
        for (size_t i = 0; i < culprits->count; i++) {
            struct culprit *each = &culprits->items[i];
            if (!each->was_due && each->launches.misfit_ns < (best ? best->launches.misfit_ns : INT64_MAX))
                best = each;
        }
        if (best) {
            best->was_due = true;
            best->score += WAS_DUE;
        }
    }
}

/* A stream stops at its fault, so among equals the oldest is the likeliest. */
static int compare_culprits(const void *left, const void *right) {
    const struct culprit *a = left, *b = right;
    if (a->score != b->score)
        return COMPARE(b->score, a->score);
    if (a->launches.misfit_ns != b->launches.misfit_ns)
        return COMPARE(a->launches.misfit_ns, b->launches.misfit_ns);
    return a->launches.first_ns != b->launches.first_ns ? COMPARE(a->launches.first_ns, b->launches.first_ns)
                                                        : COMPARE(a->launches.first_id, b->launches.first_id);
}

/* Where a launch ran into the fault, the one before it had still found the context alive. */
static int compare_latest_first(const void *left, const void *right) {
    const struct culprit *a = left, *b = right;
    return a->score == b->score && !a->was_running && a->launches.last_ns != b->launches.last_ns
               ? COMPARE(b->launches.last_ns, a->launches.last_ns)
               : compare_culprits(a, b);
}

/* Earlier work of another stream may have been running too, with a record that was lost. */
static bool ran_alone(const struct culprits *culprits) {
    const struct launches *first = &culprits->items[0].launches;
    for (const struct culprit *other = culprits->items + 1; other < culprits->items + culprits->count; other++)
        if (other->was_running ||
            (!culprit_has_ended(other) && first->function && other->launches.first_ns < first->first_ns &&
             other->launches.place.stream != first->place.stream))
            return false;
    return true;
}

static enum confidence confidence_in(const struct culprits *culprits, bool has_all_work) {
    const struct culprit *first = culprits->items;
    if (!culprits->count || first->launches.kernel < 0 || culprit_has_ended(first))
        return CONFIDENCE_NONE;
    if (first->was_running)
        return ran_alone(culprits) ? CONFIDENCE_CERTAIN : CONFIDENCE_LIKELY;
    for (const struct culprit *other = first + 1; other < first + culprits->count; other++)
        if (other->launches.kernel != first->launches.kernel)
            return (other->score & TELLING) < (first->score & TELLING) || first->asserts ? CONFIDENCE_LIKELY
                                                                                         : CONFIDENCE_NONE;
    return has_all_work && culprits->count == 1 && first->launches.kernels <= 1 ? CONFIDENCE_CERTAIN
                                                                                : CONFIDENCE_LIKELY;
}

struct culprits culprits_rank(struct pending *pending, const struct inquiry *inquiry, int device, int status,
                              const struct interval *wait) {
    const struct catalog *catalog = &inquiry->process->catalog;
    struct culprits culprits = {0};
    struct pointer_notes pointers;
    const struct note *note;
    pending_open_graphs(pending);
    pending_weigh_by_time(pending, wait ? *wait : (struct interval){INT64_MAX, INT64_MAX});
    for (size_t i = 0; i < pending->listed.count; i++)
        if (is_on(pending->listed.items[i]->place.device, device))
            *VECTOR_PUSH(culprits) = (struct culprit){.launches = *pending->listed.items[i]};
    for (size_t at = 0; (note = catalog_next(catalog, NOTE(unfinished), &at));)
        if (is_on(note_number(note, FIELD(unfinished, device), -1), device))
            add_running(&culprits, note);
    pointer_notes_find(&pointers, catalog);
    for (size_t i = 0; i < culprits.count; i++) {
        culprits.items[i].pointer = bad_pointer_of(inquiry, &pointers, &culprits.items[i].launches, status);
        weigh(&culprits.items[i], pending, catalog, status);
    }
    mark_those_due(&culprits);
    VECTOR_SORT(culprits, wait ? compare_culprits : compare_latest_first);
    bool is_pinned = catalog_last(catalog, NOTE(device_fault));
    culprits.confidence =
        confidence_in(&culprits, is_pinned || (!pending->is_partial && inquiry_has_all(inquiry, CALLS_WORK)));
    return culprits;
}
