#include "tools/crash/crash.h"

#include "tools/crash/facts.h"
#include "tools/trace/fate.h"
#include "tools/trace/seek.h"

enum {
    RECENT_CALLS = 8,
    TAIL_BLOCKS = 3,
    MOST_IN_FLIGHT = 4096,
};

static size_t recent_limit(const struct crashes *crashes) {
    return crashes->recent_calls ? crashes->recent_calls : RECENT_CALLS;
}

static bool is_of_crashed_thread(const struct crash *crash, const struct call *call) {
    return !crash->tid || call->tid == crash->tid;
}

static bool is_worth_recalling(const struct crash *crash, const struct call *call) {
    return is_of_crashed_thread(crash, call) && !call->is_uncounted && !call->depth &&
           call->outcome != CALL_IN_FLIGHT && (call->failed || !(call_traits(call) & TRAIT_BOOKKEEPING));
}

/* Describing every call just to keep the last few would be slow, so a look at the end finds where they start. */
static int64_t find_recent_start(const struct crash *crash, struct process *process, size_t limit) {
    int64_t *starts = allocate(limit * sizeof *starts);
    size_t count = 0;
    struct reader *reader = reader_open_tail(process, TAIL_BLOCKS);
    for (const struct trace_event *event; (event = reader_next(reader));)
        if (event->kind == TRACE_BEGIN && is_worth_recalling(crash, event->call))
            starts[count++ % limit] = event->call->start_ns;
    reader_close(reader);
    int64_t start = !count ? INT64_MAX : starts[count < limit ? 0 : count % limit];
    free(starts);
    return start;
}

static bool has_died(const struct process *process) {
    return process->catalog.crash || process->state == PROCESS_SIGNALLED || process->state == PROCESS_VANISHED;
}

static void begin_process(struct crashes *crashes, struct process *process) {
    const struct note *note = process->catalog.crash;
    if (!has_died(process) || !window_has(process->window, note ? process_time(process, note->ticks) : process->end_ns))
        return;
    struct crash *crash = crashes->current = crash_new(process, note ? CRASH_FAULT : CRASH_KILLED);
    crashes->next_serials = allocate(MAX_LANES * sizeof *crashes->next_serials);
    crash_add_note(crash, &crashes->symbols, note);
    crashes->recent_since_ns = find_recent_start(crash, process, recent_limit(crashes));
}

static void keep_call(struct crashes *crashes, const struct model *model, const struct call *call) {
    struct crash *crash = crashes->current;
    if (call->outcome == CALL_IN_FLIGHT) {
        struct kept_calls *calls = call->tid == crash->tid ? &crash->in_flight : &crash->others;
        if (calls->count < MOST_IN_FLIGHT)
            kept_calls_add(calls, model, call);
        return;
    }
    if (crash->recent.count == recent_limit(crashes))
        kept_calls_drop_first(&crash->recent);
    kept_calls_add(&crash->recent, model, call);
}

/* Setters on the short path are no events. The lane's ring has the latest, with their place among the calls. */
static void keep_setters_after(struct crashes *crashes, const struct model *model, const struct call *call) {
    const struct process *process = model->process;
    const struct latest_calls *calls = &lanes_find(&process->lanes, call->lane)->latest;
    uint64_t serial = crashes->next_serials[call->lane];
    for (size_t i = 0; latest_calls_may_have(calls, serial) && i < calls->all.count; i++) {
        const struct latest *latest = &calls->all.items[i];
        if (latest->head.serial != serial || latest->head.state == LATEST_REPEAT)
            continue;
        struct call setter = stated_as_call(
            &(struct stated_call){catalog_function(&process->catalog, latest->head.function), .tid = call->tid,
                                  .arguments = latest->arguments, .outputs = latest->outputs, .plan = NO_PAYLOAD});
        setter.is_stated = false;
        setter.outcome = latest->head.state == LATEST_IN_SETTER ? CALL_IN_FLIGHT : CALL_RETURNED;
        setter.start_ns = setter.end_ns =
            call->end_ns > process_short_ns(process) ? call->end_ns : process_short_ns(process);
        setter.device = call->device;
        if (setter.outcome == CALL_IN_FLIGHT || is_of_crashed_thread(crashes->current, call))
            keep_call(crashes, model, &setter);
    }
}

static void see_event(struct crashes *crashes, const struct model *model, struct range_tracker *ranges,
                      const struct trace_event *event) {
    const struct call *call = event->call;
    if (!crashes->current)
        return;
    if (event->kind == TRACE_END && !call->depth && call->outcome == CALL_RETURNED &&
        model->process->file.header.short_ticks)
        keep_setters_after(crashes, model, call);
    if (event->kind != TRACE_BEGIN)
        return;
    crashes->next_serials[call->lane] = call->serial + 1;
    if (call->outcome == CALL_IN_FLIGHT && !call->depth && call->tid == crashes->current->tid &&
        !crashes->current->range && range_tracker_name(ranges, call))
        crashes->current->range = string_copy(range_tracker_name(ranges, call));
    if (call->outcome == CALL_IN_FLIGHT ||
        (call->start_ns >= crashes->recent_since_ns && is_worth_recalling(crashes->current, call)))
        keep_call(crashes, model, call);
}

static bool are_of_one_thread(const struct kept_calls *calls) {
    for (size_t i = 1; i < calls->count; i++)
        if (calls->items[i].tid != calls->items[0].tid)
            return false;
    return true;
}

static bool was_dismissed(const struct crash *crash) {
    return process_fate(crash->process) == FATE_DISMISSED;
}

/* A pool ends its idle workers, and Go programs record no ending. Only a call in flight makes either worth telling. */
static bool is_uneventful(const struct crash *crash) {
    return crash->kind == CRASH_KILLED && !crash->others.count && (!crash->signal || was_dismissed(crash));
}

static bool comes_before(const struct crash *a, const struct crash *b) {
    if (was_dismissed(a) != was_dismissed(b))
        return was_dismissed(b);
    return a->kind != b->kind ? a->kind < b->kind : a->time_ns < b->time_ns;
}

static void end_process(struct crashes *crashes) {
    struct crash *crash = crashes->current;
    if (!crash)
        return;
    crashes->current = NULL;
    free(crashes->next_serials);
    if (is_uneventful(crash)) {
        crash_free(crash);
        return;
    }
    if (crash->kind == CRASH_KILLED && are_of_one_thread(&crash->others)) {
        crash->in_flight = crash->others;
        crash->others = (struct kept_calls){0};
    }
    struct crash **place = VECTOR_PUSH(crashes->all);
    for (; place > crashes->all.items && comes_before(crash, place[-1]); place--)
        *place = place[-1];
    *place = crash;
}

void crashes_read(struct crashes *crashes, const struct run *run) {
    for (size_t i = 0; i < run->processes.count; i++) {
        struct process *process = run->processes.items[i];
        process_load(process);
        begin_process(crashes, process);
        if (crashes->current) {
            struct model *model = model_open(process);
            reader_skim(
                model->reader,
                (struct window){crashes->recent_since_ns != INT64_MAX, crashes->recent_since_ns, .until_ns = INT64_MAX},
                0);
            struct range_tracker ranges;
            range_tracker_init(&ranges, process, &model->dropped, NULL);
            for (const struct trace_event *event; (event = model_next(model));) {
                if (event->kind >= TRACE_RANGE_PUSH && event->kind <= TRACE_RANGE_END)
                    range_tracker_add_event(&ranges, event);
                see_event(crashes, model, &ranges, event);
            }
            range_tracker_finish(&ranges);
            model_close(model);
        }
        end_process(crashes);
        process_unload(process);
    }
}

bool crashes_read_call(struct crashes *crashes, const struct run *run, uint64_t id) {
    struct process *process = run_process_of_call(run, id);
    if (!process)
        return false;
    struct model *model = model_open(process);
    const struct trace_event *event;
    while ((event = model_next(model)) && (event->kind != TRACE_BEGIN || event->call->id != id))
        continue;
    if (event) {
        struct crash *crash = *VECTOR_PUSH(crashes->all) = crash_new(process, CRASH_CALL);
        const struct note *fault = process->catalog.crash;
        bool died_in_it = fault && fault->tid == event->call->tid && event->call->outcome == CALL_IN_FLIGHT;
        crash->tid = event->call->tid;
        crash->time_ns = event->call->start_ns;
        kept_calls_add(&crash->in_flight, model, event->call);
        backtrace_read(&crash->backtrace, &crashes->symbols, process,
                       died_in_it ? fault : backtrace_note_of_call(process, event->call));
    }
    model_close(model);
    return event != NULL;
}

void crashes_free(struct crashes *crashes) {
    for (size_t i = 0; i < crashes->all.count; i++)
        crash_free(crashes->all.items[i]);
    free(crashes->all.items);
    symbols_free(&crashes->symbols);
}
