#include "tools/convert/old/sums.h"

#include "common/block.h"

enum {
    MOST_STATUSES = 64,
    MOST_CORRECTIONS = 1 << 16,
};

struct status_rest {
    uint32_t status;
    uint64_t dropped, kept;
};

/* What no row or event has yet. Times are nanoseconds, since the parts must add up after each is rounded. */
struct function_rest {
    uint64_t calls, errors, ns, outermost_ns;
    VECTOR(struct status_rest) statuses;
};

struct correction {
    uint64_t calls, errors, ns;
};

static uint64_t take_up_to(uint64_t *left, uint64_t wanted) {
    uint64_t taken = wanted < *left ? wanted : *left;
    *left -= taken;
    return taken;
}

static uint64_t ns_in(const struct old_sums *sums, uint64_t ticks) {
    return (uint64_t)process_ticks_ns(&sums->snapshot->process, ticks);
}

static struct status_rest *status_of(struct function_rest *rest, uint32_t status) {
    for (size_t i = 0; i < rest->statuses.count; i++)
        if (rest->statuses.items[i].status == status)
            return &rest->statuses.items[i];
    if (rest->statuses.count == MOST_STATUSES)
        return NULL;
    VECTOR_PUSH(rest->statuses)->status = status;
    return &rest->statuses.items[rest->statuses.count - 1];
}

static struct function_rest *rest_of(const struct old_sums *sums, uint64_t function) {
    return &sums->rests[snapshot_function(sums->snapshot, function)->index];
}

void old_sums_init(struct old_sums *sums, const struct snapshot *snapshot, struct rows *rows,
                   const struct map *shapes) {
    *sums = (struct old_sums){snapshot, rows, shapes,
                              .rests = allocate(snapshot->process.catalog.functions.count * sizeof *sums->rests)};
    for (size_t i = 0; i < snapshot->totals.count; i++) {
        const struct dropped_total *total = &snapshot->totals.items[i];
        struct function_rest *rest = rest_of(sums, total->function);
        rest->calls += total->calls;
        rest->errors += total->errors;
        rest->ns += ns_in(sums, total->ticks);
        rest->outermost_ns += ns_in(sums, total->outermost_ticks);
    }
    for (size_t i = 0; i < snapshot->work.count; i++) {
        const struct dropped_work *work = &snapshot->work.items[i];
        struct status_rest *status = work->sort == WORK_FAILURES && work->function_plus_one
                                         ? status_of(rest_of(sums, work->function_plus_one - 1), (uint32_t)work->status)
                                         : NULL;
        if (status)
            status->dropped += work->count;
    }
}

static uint64_t key_of(uint64_t function_plus_one, uint64_t site, uint64_t shape, uint64_t device_plus_one) {
    uint64_t parts[] = {function_plus_one, site, shape, device_plus_one};
    return checksum(parts, sizeof parts);
}

static void correct_work(struct old_sums *sums, const struct old_call *old, struct correction more) {
    const struct call *call = &old->call;
    uint64_t key = key_of(call->function->id + 1, call->site, old->shape, (uint32_t)(call->device + 1));
    struct correction *correction = map_get(&sums->counted_by_events, key);
    if (!correction && sums->counted_by_events.count == MOST_CORRECTIONS)
        return;
    if (!correction)
        map_put(&sums->counted_by_events, key, correction = allocate(sizeof *correction));
    correction->calls += more.calls;
    correction->errors += more.errors;
    correction->ns += more.ns;
}

static void take_out_failure(struct old_sums *sums, const struct old_call *old, struct status_rest *status) {
    const struct process *process = &sums->snapshot->process;
    struct function_rest *rest = &sums->rests[old->call.function->index];
    uint64_t ns = (uint64_t)(process_time(process, old->start_ticks + old->ticks) - old->call.start_ns);
    take_up_to(&rest->calls, 1);
    take_up_to(&rest->errors, 1);
    take_up_to(&rest->ns, ns);
    take_up_to(&rest->outermost_ns, ns);
    if (status)
        take_up_to(&status->dropped, 1);
    correct_work(sums, old, (struct correction){1, 1, ns});
}

/* A reader takes such a call to be in the totals of the whole run, and any other to be apart from them. */
static bool has_a_total(const struct old_call *old) {
    return old->kind || old->call.function->counter >= 0;
}

/* The totals counted a call where it started, and the work where it returned. */
void old_sums_follow(struct old_sums *sums, const struct walk_step *step) {
    const struct old_call *old = step->call;
    if (!old || (old->is_paused && !is_dropped_failure(old)))
        return;
    struct function_rest *rest = &sums->rests[old->call.function->index];
    if (step->sort == STEP_CALL_IS_LOST)
        correct_work(sums, old, (struct correction){.calls = 1});
    if (step->sort == STEP_CALL_BEGINS && old->is_resumed && has_a_total(old))
        take_up_to(&rest->calls, 1);
    if (step->sort != STEP_CALL_RETURNS || !old->call.failed)
        return;
    struct status_rest *status = status_of(rest, (uint32_t)old->call.result);
    if (status)
        status->kept += has_a_total(old);
    if (is_dropped_failure(old))
        take_out_failure(sums, old, status);
}

static struct kind_row outline(enum row_sort sort, const struct function *function, unsigned flags) {
    uint16_t id_plus_one = function && function->index ? (uint16_t)(function->id + 1) : 0;
    return (struct kind_row){.header.sort = sort,
                             .function_plus_one = id_plus_one,
                             .outermost_plus_one = id_plus_one,
                             .flags = (uint8_t)flags};
}

/* The sums do not say which search ran a trial. Any will do to keep it from counting as an operation. */
static uint32_t row_of_a_search(struct old_sums *sums) {
    const struct catalog *catalog = &sums->snapshot->process.catalog;
    for (size_t i = 0; i < catalog->functions.count && !sums->search_row; i++) {
        struct kind_row search = outline(ROW_CALL, catalog->functions.items[i], KIND_SUMMARY);
        const struct kind_row *row =
            catalog->functions.items[i]->traits & TRAIT_BENCHMARKS ? rows_kind(sums->rows, &search, NULL) : NULL;
        sums->search_row = row ? row->header.number : 0;
    }
    return sums->search_row;
}

static struct kind_row outline_of_work(const struct old_sums *sums, enum row_sort sort,
                                       const struct dropped_work *work) {
    struct kind_row row =
        outline(sort, work->function_plus_one ? snapshot_function(sums->snapshot, work->function_plus_one - 1) : NULL,
                KIND_SUMMARY);
    row.site = (uint32_t)work->site;
    row.device_plus_one = (uint16_t)work->device_plus_one;
    return row;
}

static struct kind_row *row_of_calls(struct old_sums *sums, const struct dropped_work *work, unsigned flags,
                                     int64_t time_ns) {
    const struct shape *shape = shapes_find(sums->shapes, work->function_plus_one - 1, work->shape);
    struct kind_row wanted = outline_of_work(sums, ROW_CALL, work);
    wanted.flags |= flags;
    wanted.parent = work->shape == SHAPE_OF_A_TRIAL ? row_of_a_search(sums) : 0;
    wanted.first_id = shape ? shape->first_id : 0;
    return wanted.function_plus_one ? rows_kind(sums->rows, &wanted, shape ? shape_at(shape, time_ns) : NULL) : NULL;
}

struct kind_row *old_sums_row(struct old_sums *sums, const struct dropped_work *work, int64_t time_ns) {
    return row_of_calls(sums, work, 0, time_ns);
}

static void add_failures(struct old_sums *sums, const struct function *function, const struct kind_row *parent,
                         uint32_t status, uint64_t count) {
    struct kind_row wanted = outline(ROW_FAILURE, function, 0);
    wanted.parent = parent ? parent->header.number : 0;
    wanted.status = status;
    struct kind_row *row = count ? rows_kind(sums->rows, &wanted, NULL) : NULL;
    if (row)
        row->calls[0] += count;
}

/* The old sums have statuses only by function, and no more is shown of them. */
static void share_out_failures(struct old_sums *sums, const struct function *function, const struct kind_row *parent,
                               uint64_t count) {
    struct function_rest *rest = &sums->rests[function->index];
    count = take_up_to(&rest->errors, count);
    for (size_t i = 0; i < rest->statuses.count; i++) {
        struct status_rest *status = &rest->statuses.items[i];
        add_failures(sums, function, parent, status->status, take_up_to(&count, take_up_to(&status->dropped, count)));
    }
    add_failures(sums, function, parent, 0, count);
}

static void add_calls(struct old_sums *sums, const struct dropped_work *work) {
    struct correction *correction = map_get(
        &sums->counted_by_events, key_of(work->function_plus_one, work->site, work->shape, work->device_plus_one));
    struct correction none = {0}, *less = correction ? correction : &none;
    struct kind_row *row = row_of_calls(sums, work, 0, INT64_MAX);
    if (!row)
        return;
    const struct function *function = snapshot_function(sums->snapshot, work->function_plus_one - 1);
    struct function_rest *rest = &sums->rests[function->index];
    uint64_t calls = take_up_to(&rest->calls, work->count - take_up_to(&less->calls, work->count));
    uint64_t ns = ns_in(sums, work->ticks);
    ns = take_up_to(&rest->ns, take_up_to(&rest->outermost_ns, ns - take_up_to(&less->ns, ns)));
    struct kind_row *captured = work->captured ? row_of_calls(sums, work, KIND_CAPTURED, INT64_MAX) : NULL;
    if (captured)
        captured->calls[0] += take_up_to(&calls, work->captured);
    row->calls[0] += calls;
    row->bytes += work->bytes;
    row->measured.ns += ns;
    share_out_failures(sums, function, row, work->errors - take_up_to(&less->errors, work->errors));
}

static void add_pieces(struct old_sums *sums, const struct dropped_work *work) {
    struct kind_row wanted = outline_of_work(sums, ROW_PIECE, work), *parent = row_of_calls(sums, work, 0, INT64_MAX);
    wanted.parent = parent ? parent->header.number : 0;
    wanted.kernel_plus_one = (uint32_t)work->kernel_plus_one;
    wanted.work = (uint8_t)work->sort;
    wanted.source = (uint8_t)(work->source % (SOURCE_ESTIMATE + 1));
    struct kind_row *row = rows_kind(sums->rows, &wanted, NULL);
    if (!row)
        return;
    row->calls[0] += work->count;
    row->calls[1] += work->captured;
    row->measured.calls += work->pieces;
    row->measured.ns += work->device_ns;
    row->measured.longest_ns =
        work->longest_ns > row->measured.longest_ns ? work->longest_ns : row->measured.longest_ns;
    if (parent)
        parent->measured.calls += work->timed_calls;
}

static void add_samples(struct old_sums *sums, const struct dropped_work *work) {
    struct kind_row wanted = outline_of_work(sums, ROW_SAMPLE, work), *row = rows_kind(sums->rows, &wanted, NULL);
    if (!row)
        return;
    row->calls[0] += work->count;
    row->measured.ns += ns_in(sums, work->ticks);
}

static void add_bare(struct old_sums *sums, const struct function *function, unsigned flags, uint64_t calls,
                     uint64_t ns, uint64_t errors) {
    struct kind_row wanted = outline(ROW_CALL, function, KIND_SUMMARY | KIND_BARE | flags);
    struct kind_row *row = calls || ns || errors ? rows_kind(sums->rows, &wanted, NULL) : NULL;
    if (!row)
        return;
    row->calls[0] += calls;
    row->measured.ns += ns;
    share_out_failures(sums, function, row, errors);
}

/* It is not known how many of the calls were nested. */
static void add_rest(struct old_sums *sums, const struct function *function) {
    struct function_rest rest = sums->rests[function->index];
    uint64_t outermost_ns = take_up_to(&rest.ns, rest.outermost_ns);
    add_bare(sums, function, 0, rest.calls, outermost_ns, rest.errors);
    add_bare(sums, function, KIND_NESTED, 0, rest.ns, 0);
}

void old_sums_finish(struct old_sums *sums) {
    const struct snapshot *snapshot = sums->snapshot;
    const struct catalog *catalog = &snapshot->process.catalog;
    /* A reader takes the failures that it has seen from the first rows that can have them. */
    for (size_t i = 0; i < catalog->functions.count; i++)
        for (size_t j = 0; j < sums->rests[i].statuses.count; j++)
            add_failures(sums, catalog->functions.items[i], NULL, sums->rests[i].statuses.items[j].status,
                         sums->rests[i].statuses.items[j].kept);
    for (size_t i = 0; i < snapshot->work.count; i++) {
        const struct dropped_work *work = &snapshot->work.items[i];
        if (work->sort == WORK_CALLS)
            add_calls(sums, work);
        else if (work->sort == WORK_HOST)
            add_samples(sums, work);
        else if (work->sort <= ACTIVITY_SPAN)
            add_pieces(sums, work);
    }
    for (size_t i = 0; i < catalog->functions.count; i++) {
        add_rest(sums, catalog->functions.items[i]);
        free(sums->rests[i].statuses.items);
    }
    map_free(&sums->counted_by_events, free);
    free(sums->rests);
}
