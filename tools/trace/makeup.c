#include "tools/trace/makeup.h"

#include "tools/base/map.h"

#include <math.h>

enum {
    MOST_RUNS = 1 << 24 /* in one call */
};

static const double least_explained = 0.9;

static void add_part(struct kind *kind, const struct kind *piece) {
    const struct kind_row *row = piece->row;
    uint64_t calls = piece_calls(row, kind->row), runs = piece_runs(row, kind->row);
    if (!calls || !runs)
        return;
    if (!kind->makeup)
        kind->makeup = allocate(sizeof *kind->makeup);
    kind->makeup->is_from_capture |= kind_is(piece, KIND_CAPTURED);
    *VECTOR_PUSH(kind->makeup->parts) =
        (struct makeup_part){piece, fmin((double)runs / ONE_RUN / (double)calls, MOST_RUNS),
                             (double)kind_estimated_ns(&row->estimate, calls)};
}

struct kernel_time {
    double runs, ns;
};

/* By kernel, from every launch of it that was timed by itself. */
static struct map times_of_kernels(const struct kinds *kinds) {
    struct map times = {0};
    for (size_t i = 0; i < kinds->all.count; i++) {
        const struct kind_row *row = kinds->all.items[i]->row;
        if (row->header.sort != ROW_PIECE || !row->kernel_plus_one || !row->calls[0])
            continue;
        struct kernel_time *time = map_get(&times, row->kernel_plus_one);
        if (!time)
            map_put(&times, row->kernel_plus_one, time = allocate(sizeof *time));
        time->runs += (double)row->calls[0];
        time->ns += (double)row->measured.ns;
    }
    return times;
}

/*
 * Programs run the work of a graph before they capture it. A kernel that they did not run gets no share. Then the rest
 * get theirs only if they explain nearly all of the graph's time.
 */
static void weigh_captured(struct makeup *makeup, const struct map *times) {
    struct makeup_part *first = makeup->parts.items, *end = first + makeup->parts.count;
    bool is_one_kernel = true, are_all_known = true;
    double known_ns = 0;
    for (struct makeup_part *part = first; part < end; part++) {
        const struct kernel_time *time = map_get(times, part->piece->row->kernel_plus_one);
        is_one_kernel &= part->piece->row->kernel_plus_one == first->piece->row->kernel_plus_one;
        are_all_known &= time != NULL;
        part->share = part->runs * (time ? time->ns / time->runs : 0);
        known_ns += part->share;
    }
    bool is_explained = are_all_known || known_ns * makeup->timed_calls > least_explained * makeup->timed_ns;
    for (struct makeup_part *part = first; part < end; part++)
        part->share = is_one_kernel ? part->runs : is_explained ? part->share : 0;
}

static void finish(struct makeup *makeup) {
    struct makeup_part *first = makeup->parts.items, *end = first + makeup->parts.count;
    double all = 0, unseen = 0;
    for (const struct makeup_part *part = first; part < end; part++) {
        all += part->share;
        unseen += part->piece->row->seen == LAUNCH_UNSEEN ? part->runs : 0;
    }
    makeup->has_shares = all > 0;
    makeup->unseen_launches = llround(unseen);
    for (struct makeup_part *part = first; part < end && makeup->has_shares; part++)
        part->share /= all;
}

/* The kind's own estimate says all that there is to say. */
static bool is_plain(const struct kind *kind) {
    const struct makeup_part *part = kind->makeup->parts.items;
    return kind->makeup->parts.count == 1 && kind->row->estimate.work != ACTIVITY_SPAN &&
           part->piece->row->seen <= LAUNCH_SEEN;
}

static void count_inner_launches(struct kinds *kinds, const struct kind *launch) {
    const struct kind *work = kind_outermost_with(launch, TRAITS_DEVICE_WORK);
    if (work == launch || !launch->row->kernel_plus_one || launch->parent->row->kernel_plus_one)
        return;
    kinds->all.items[work->index]->inner_launches += launch->row->calls[0] + launch->row->calls[1];
    kinds->all.items[work->index]->inner_kernel_plus_one = launch->row->kernel_plus_one;
}

static void add_whole_times(const struct kinds *kinds) {
    for (size_t i = 0; i < kinds->all.count; i++) {
        const struct kind *piece = kinds->all.items[i];
        if (piece->row->header.sort != ROW_PIECE || !piece->parent || !piece->parent->makeup)
            continue;
        piece->parent->makeup->timed_calls += (double)piece->row->calls[0];
        piece->parent->makeup->timed_ns += (double)piece->row->measured.ns;
    }
}

void makeups_link(struct kinds *kinds) {
    bool has_captured = false;
    for (size_t i = 0; i < kinds->all.count; i++) {
        const struct kind *piece = kinds->all.items[i];
        if (piece->row->header.sort == ROW_CALL && kind_traits(piece) & TRAIT_LAUNCH)
            count_inner_launches(kinds, piece);
        if (piece->row->header.sort != ROW_PIECE || !piece->parent || kind_is(piece, KIND_SUMMARY))
            continue;
        add_part(kinds->all.items[piece->parent->index], piece);
        has_captured |= kind_is(piece, KIND_CAPTURED);
    }
    if (has_captured)
        add_whole_times(kinds);
    struct map times = has_captured ? times_of_kernels(kinds) : (struct map){0};
    for (size_t i = 0; i < kinds->all.count; i++) {
        struct kind *kind = kinds->all.items[i];
        if (kind->makeup && kind->makeup->is_from_capture)
            weigh_captured(kind->makeup, &times);
        if (kind->makeup && is_plain(kind)) {
            makeup_free(kind->makeup);
            kind->makeup = NULL;
        } else if (kind->makeup) {
            finish(kind->makeup);
        }
    }
    map_free(&times, free);
}

void makeup_free(struct makeup *makeup) {
    if (makeup)
        free(makeup->parts.items);
    free(makeup);
}
