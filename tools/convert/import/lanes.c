#include "tools/convert/import/lanes.h"

#include "tools/convert/import/functions.h"

enum {
    FULL_BLOCK = 48 << 10,
    LONGEST_RANGE_NAME = 1024,
    DEEPEST = 8,
    MOST_CALLS_OF_AN_OPERATOR = 1024,
    MOST_NESTED = 1024,
};

struct writing {
    const struct recording *recording;
    struct recorded_process *process;
    const struct arrangement *arrangement;
    struct writer *writer;
    struct functions functions;
    struct bytes arguments;
    size_t next_moment;
    uint64_t next_id, lost_calls;
    uint16_t *functions_plus_one; /* by call: of the one that its work is reported for */

    /* Of the lane. */
    struct draft draft;
    struct block_origin origin;
    bool is_capturing;
    size_t depth;
    struct open_call {
        int64_t end_ns;
        const struct imported_function *function;
        uint32_t status, serial;
    } open[DEEPEST];
};

/* A lane's times never go back, even where a file's do. */
static uint64_t ticks_at(const struct writing *writing, int64_t time_ns) {
    uint64_t ticks = (uint64_t)(time_ns - writing->arrangement->start_ns) + FIRST_TICK;
    return ticks > writing->draft.ticks ? ticks : writing->draft.ticks;
}

static void start_block(struct writing *writing) {
    draft_start(&writing->draft, writing->origin);
    draft_add_number(&writing->draft, EVENT_IDS, writing->origin.ticks, writing->next_id);
}

static void start_lane(struct writing *writing, uint32_t lane, uint32_t tid) {
    writing->origin = (struct block_origin){.ticks = FIRST_TICK, .lane = lane, .tid = tid, .device = -1};
    writing->is_capturing = false;
    start_block(writing);
}

static void end_block(struct writing *writing) {
    if (!draft_write(&writing->draft, writing->writer, SLOT_HEAD))
        writing->lost_calls += writing->draft.header.calls;
    writing->origin.sequence++;
    writing->origin.ticks = writing->draft.ticks;
}

/* Blocks end only between calls. */
static void make_room(struct writing *writing) {
    if (writing->depth || writing->draft.body.size < FULL_BLOCK)
        return;
    end_block(writing);
    start_block(writing);
}

static void write_moments(struct writing *writing, int64_t until_ns) {
    for (; writing->next_moment < writing->arrangement->moments.count; writing->next_moment++) {
        const struct moment *moment = &writing->arrangement->moments.items[writing->next_moment];
        if (moment->thread != writing->origin.lane || moment->time_ns > until_ns)
            return;
        const char *text = recording_text(writing->recording, moment->text);
        size_t count =
            moment->tag == EVENT_HOST ? 2 : moment->tag == EVENT_RANGE_START || moment->tag == EVENT_RANGE_END;
        make_room(writing);
        draft_add_event(&writing->draft, moment->tag, ticks_at(writing, moment->time_ns),
                        (uint64_t[]){moment->number, (uint64_t)moment->duration_ns}, count,
                        (struct span){text, strnlen(text, LONGEST_RANGE_NAME)});
    }
}

static void end_call(struct writing *writing) {
    const struct open_call *open = &writing->open[writing->depth - 1];
    write_moments(writing, open->end_ns - 1);
    draft_add_event(&writing->draft, EVENT_RETURN, ticks_at(writing, open->end_ns), (uint64_t[]){open->status},
                    open->status && open->function->has_status, (struct span){0});
    writing->depth--;
}

/* Ends the open calls that this one does not lie in. */
static void come_to(struct writing *writing, const struct recorded_call *call) {
    while (writing->depth &&
           (writing->depth == DEEPEST || writing->open[writing->depth - 1].end_ns < call->end_ns ||
            writing->origin.serial - writing->open[0].serial > MOST_CALLS_OF_AN_OPERATOR + MOST_NESTED))
        end_call(writing);
    write_moments(writing, call->start_ns);
    make_room(writing);
}

static const struct recorded_work *work_of(const struct writing *writing, const struct recorded_call *call) {
    return call->work_plus_one ? &writing->process->work.items[call->work_plus_one - 1] : NULL;
}

/* With `writing->arguments`. */
static void begin_call(struct writing *writing, const struct imported_function *function,
                       const struct recorded_call *call, int64_t end_ns) {
    const struct recorded_work *work = work_of(writing, call);
    uint64_t ticks = ticks_at(writing, call->start_ns);
    if (work && work->device_plus_one != writing->origin.device + 1) {
        draft_add_number(&writing->draft, EVENT_DEVICE, ticks, work->device_plus_one);
        writing->origin.device = work->device_plus_one - 1;
    }
    draft_add_event(&writing->draft, EVENT_CALL + function->id, ticks, NULL, 0,
                    (struct span){(const char *)writing->arguments.start, writing->arguments.size});
    if (call->site && !writing->depth)
        draft_add_number(&writing->draft, EVENT_SITE, ticks, call->site);
    writing->open[writing->depth++] =
        (struct open_call){end_ns, function, call->status, (uint32_t)writing->origin.serial++};
    writing->next_id++;
    writing->arguments.size = 0;
}

static const struct imported_function *function_of(struct writing *writing, const struct recorded_call *call) {
    return functions_of_call(&writing->functions, call, work_of(writing, call));
}

/*
 * An operator becomes a call from its first work to its last, as a call of cuBLAS would be. It ends before a wait or a
 * copy, which count only as calls of the program's own. Returns how many calls it holds, or 0 if it is none.
 */
static size_t begin_operator(struct writing *writing, const struct recorded_call *first,
                             const struct recorded_call *end) {
    const struct recorded_scope *scope = &writing->process->scopes.items[first->scope_plus_one - 1];
    const struct recorded_call *last = first;
    const struct recorded_work *longest = NULL;
    for (const struct recorded_call *call = first;
         call < end && call - first < MOST_CALLS_OF_AN_OPERATOR && call->scope_plus_one == first->scope_plus_one &&
         call->site == first->site;
         call++) {
        const struct imported_function *function = function_of(writing, call);
        const struct recorded_work *work = work_of(writing, call);
        if (!function || function->traits & (TRAIT_WAIT | TRAIT_COPY | TRAIT_GRAPH_LAUNCH))
            break;
        last = work && call->end_ns >= last->end_ns ? call : last;
        if (work && work->kind == ACTIVITY_KERNEL &&
            (!longest || work->end_ns - work->start_ns > longest->end_ns - longest->start_ns))
            longest = work;
    }
    /* A collective's range may stay open until the device is done with it. */
    if (!longest || (recording_text_starts(writing->recording, scope->name, RANGE_OF_COLLECTIVE) &&
                     !strstr(recording_text(writing->recording, longest->name), "ccl")))
        return 0;
    const struct imported_function *function =
        functions_of_operator(&writing->functions, scope, longest, &writing->arguments);
    if (!function)
        return 0;
    begin_call(writing, function, first, last->end_ns);
    return (size_t)(last - first) + 1;
}

static void write_call(struct writing *writing, struct recorded_call *call) {
    const struct imported_function *function = function_of(writing, call);
    struct recorded_work *work = (struct recorded_work *)work_of(writing, call);
    if (!function) {
        writing->lost_calls++;
        return;
    }
    functions_add_arguments(&writing->arguments, function, work);
    begin_call(writing, function, call, call->end_ns);
    const struct open_call *reported = &writing->open[writing->depth - 1];
    bool is_inner_launch = false;
    for (size_t i = writing->depth - 1; i-- > 0;) {
        reported = writing->open[i].function->traits & TRAITS_DEVICE_WORK ? &writing->open[i] : reported;
        is_inner_launch |= (writing->open[i].function->traits & TRAIT_LAUNCH) != 0;
    }
    call->serial = reported->serial;
    writing->functions_plus_one[call - writing->process->calls.items] = (uint16_t)(reported->function->id + 1);
    if (work && function->traits & TRAIT_LAUNCH && work->name && !call->status && !is_inner_launch) {
        work->is_launched = true;
        draft_add_number(&writing->draft, EVENT_KERNEL, writing->draft.ticks,
                         functions_kernel(&writing->functions, work) - 1);
    }
    if (function->traits & (TRAIT_BEGINS_CAPTURE | TRAIT_ENDS_CAPTURE))
        writing->is_capturing = function->traits & TRAIT_BEGINS_CAPTURE;
    if (writing->is_capturing && !work && function->traits & TRAITS_DEVICE_WORK)
        draft_add_event(&writing->draft, EVENT_CAPTURED, writing->draft.ticks, NULL, 0, (struct span){0});
}

static void write_thread(struct writing *writing, struct recorded_call *calls, size_t count) {
    size_t in_operator = 0; /* calls that are still to come */
    for (size_t i = 0; i < count; i++) {
        struct recorded_call *call = &calls[i];
        /* With whole microseconds, a call that follows another can seem to lie in it. */
        size_t kept = in_operator > 0;
        while (writing->depth > kept && writing->open[writing->depth - 1].end_ns <= call->start_ns)
            end_call(writing);
        come_to(writing, call);
        if (!writing->depth)
            in_operator =
                call->work_plus_one && call->scope_plus_one ? begin_operator(writing, call, calls + count) : 0;
        write_call(writing, call);
        in_operator -= in_operator > 0;
    }
    while (writing->depth)
        end_call(writing);
    write_moments(writing, INT64_MAX);
}

struct report {
    int64_t time_ns;
    const struct recorded_work *work;
};

static int compare_reports(const void *left, const void *right) {
    const struct report *a = left, *b = right;
    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(a->work, b->work);
}

static void write_activity(struct writing *writing, const struct recorded_work *work, int64_t time_ns) {
    struct activity_event event = {
        .source = SOURCE_CUPTI,
        .work = work->kind,
        .device_plus_one = work->device_plus_one,
        .stream = work->stream,
        .start_ticks = (uint64_t)(work->start_ns - writing->arrangement->start_ns) + FIRST_TICK,
        .nanoseconds = (uint64_t)(work->end_ns - work->start_ns),
        .kernel_plus_one = functions_kernel(&writing->functions, work),
        .grid = {work->grid[0], work->grid[1], work->grid[2]},
        .block = {work->block[0], work->block[1], work->block[2]},
        .bytes = work->bytes,
        .seen = work->is_launched || work->kind != ACTIVITY_KERNEL ? LAUNCH_SEEN : LAUNCH_UNSEEN};
    if (work->call_plus_one && writing->functions_plus_one[work->call_plus_one - 1]) {
        const struct recorded_call *call = &writing->process->calls.items[work->call_plus_one - 1];
        event.lane_plus_one = call->thread + 1U;
        event.serial = call->serial;
        event.function_plus_one = writing->functions_plus_one[work->call_plus_one - 1];
        event.site = call->site;
    }
    uint64_t numbers[offsetof(struct activity_event, piece) / sizeof(uint64_t)];
    make_room(writing);
    draft_add_event(&writing->draft, EVENT_ACTIVITY, ticks_at(writing, time_ns),
                    memcpy(numbers, &event, sizeof numbers), COUNT_OF(numbers), (struct span){0});
}

/* Work is reported when it ends, but after its call even where the device's clock is behind the host's. */
static void write_work(struct writing *writing) {
    const struct recorded_process *process = writing->process;
    VECTOR(struct report) reports = {0};
    for (size_t i = 0; i < process->work.count; i++) {
        const struct recorded_work *work = &process->work.items[i];
        int64_t called_ns = work->call_plus_one ? process->calls.items[work->call_plus_one - 1].end_ns + 1 : INT64_MIN;
        *VECTOR_PUSH(reports) = (struct report){work->end_ns > called_ns ? work->end_ns : called_ns, work};
    }
    VECTOR_SORT(reports, compare_reports);
    for (size_t i = 0; i < reports.count; i++)
        write_activity(writing, reports.items[i].work, reports.items[i].time_ns);
    free(reports.items);
}

uint64_t lanes_write(const struct recording *recording, struct recorded_process *process,
                     const struct arrangement *arrangement, struct writer *writer) {
    struct writing writing = {recording,
                              process,
                              arrangement,
                              writer,
                              {.recording = recording, .writer = writer},
                              .next_id = 1,
                              .functions_plus_one = allocate((process->calls.count + 1) * sizeof(uint16_t))};
    size_t first = 0;
    for (uint32_t thread = 0; thread < process->tids.count; thread++) {
        size_t end = first;
        while (end < process->calls.count && process->calls.items[end].thread == thread)
            end++;
        start_lane(&writing, thread, process->tids.items[thread]);
        write_thread(&writing, end > first ? process->calls.items + first : NULL, end - first);
        end_block(&writing);
        first = end;
    }
    start_lane(&writing, (uint32_t)process->tids.count, process->pid);
    write_work(&writing);
    end_block(&writing);
    functions_finish(&writing.functions);
    draft_free(&writing.draft);
    free(writing.arguments.start);
    free(writing.functions_plus_one);
    return writing.lost_calls;
}
