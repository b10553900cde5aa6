/* gpu-idle: a device was opened, and then had nothing to do for nearly all of the run. */
#include "tools/analysis/window.h"
#include "tools/diagnose/rule.h"
#include "tools/frameworks/activity.h"

enum {
    PERCENT_OF_THE_REST = 90
};

static const int64_t shortest_stretch = 2 * SECOND, wait_that_shows_work = 10 * MILLISECOND,
                     long_activity = 100 * MILLISECOND;

struct stretch {
    int64_t start_ns, end_ns;
    int64_t in_calls_ns; /* such as those that load code */
    uint64_t work_before;
    bool is_certain; /* all earlier work is known to have finished */
};

struct state {
    bool is_open, is_closed, has_unfinished_work;
    int device; /* plus one */
    int64_t opened_ns, in_calls_ns;
    struct stretch current, longest;
};

struct verdict {
    struct finding *finding; /* or NULL */
    struct stretch stretch;
    int64_t first_work_ns, last_work_ns;
};

/* A process that waits while another of its run works is not idle. */
struct run_state {
    VECTOR(struct verdict) verdicts;
};

static int64_t length_of(const struct stretch *stretch) {
    return stretch->end_ns - stretch->start_ns - stretch->in_calls_ns;
}

static void end_stretch(struct state *state, const struct inquiry *inquiry, int64_t end_ns) {
    struct stretch *current = &state->current;
    current->end_ns = end_ns;
    if (length_of(current) <= length_of(&state->longest) || state->is_closed)
        return;
    struct interval dropped = dropped_period(inquiry->process);
    if (inquiry->dropped_work && end_ns > dropped.start_ns && current->start_ns < dropped.end_ns)
        *current = (struct stretch){dropped.end_ns, end_ns, 0, current->work_before, false};
    if (length_of(current) > length_of(&state->longest))
        state->longest = *current;
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    bool opens = call_traits(call) & (TRAIT_OPENS_DEVICE | TRAIT_MAKES_CONTEXT);
    bool closes = call_traits(call) & TRAITS_END_OF_CONTEXT;
    bool is_work = call_is_work(call),
         is_wait = call_traits(call) & TRAIT_WAIT || (call_traits(call) & TRAIT_POLL && call->result);
    if (!state->is_open && !call->failed && (is_work || opens)) {
        state->is_open = true;
        state->opened_ns = state->current.start_ns = call->end_ns;
        state->current.is_certain = true;
    }
    if (!state->is_open)
        return;
    if (call->device >= 0 && (is_work || !inquiry->work))
        state->device = call->device + 1;
    if (is_work || is_wait || (closes && !call->depth)) {
        /* A wait that blocks shows that the device was still busy with earlier work. */
        if (!(is_wait && state->has_unfinished_work &&
              (call->result || call->end_ns - call->start_ns > wait_that_shows_work)))
            end_stretch(state, inquiry, call->start_ns);
        state->has_unfinished_work = is_work || (state->has_unfinished_work && call->result);
        state->is_closed = closes;
        int64_t start_ns = call->end_ns > state->current.start_ns ? call->end_ns : state->current.start_ns;
        state->current = (struct stretch){start_ns, start_ns, 0, inquiry->work, !state->has_unfinished_work};
    } else if (!call->depth && call->end_ns > state->current.start_ns) {
        int64_t inside =
            call->end_ns - (call->start_ns > state->current.start_ns ? call->start_ns : state->current.start_ns);
        state->current.in_calls_ns = time_clamp((__int128)state->current.in_calls_ns + inside);
        state->in_calls_ns = time_clamp((__int128)state->in_calls_ns + inside);
        state->is_closed &= !opens;
    }
}

/* Timing by events gives no start, so long work is taken to have begun with the stretch after its launch. */
static void shorten(struct stretch *stretch, int64_t end_ns, const struct activity *activity) {
    int64_t busy_until = (activity->has_start ? activity->start_ns : stretch->start_ns) + activity->duration_ns;
    if (activity->has_start ? activity->start_ns < end_ns - long_activity && busy_until > stretch->start_ns
                            : !stretch->is_certain && activity->duration_ns > long_activity)
        stretch->start_ns = time_clamp(busy_until);
}

static void take_activity(void *context, struct inquiry *inquiry, const struct activity *activity) {
    struct state *state = context;
    shorten(&state->longest, state->longest.end_ns, activity);
    shorten(&state->current, inquiry->process->end_ns, activity);
}

/* How much of a span went to loading libraries. Loads can nest, so each counts from the start of the next. */
static int64_t loading_time(const struct process *process, int64_t from_ns, int64_t until_ns) {
    int64_t total = 0;
    for (size_t i = process->catalog.notes.count; i-- > 0;) {
        const struct note *note = process->catalog.notes.items[i];
        if (!note_is(note, NOTE(slow_load)))
            continue;
        int64_t end = process_time(process, note->ticks),
                start = end - time_clamp(note_number(note, FIELD(slow_load, ns), 0));
        end = end < until_ns ? end : until_ns;
        start = start > from_ns ? start : from_ns;
        if (start < end) {
            total += end - start;
            until_ns = start;
        }
    }
    return total;
}

/* NULL unless the stack has a good part of the time. */
static const struct stack *where_host_was(const struct inquiry *inquiry, int64_t idle_ns) {
    const struct lines *lines = &inquiry->pass->analysis->lines;
    const struct stack_cost *top = NULL;
    for (size_t i = 0; i < lines->all.count; i++)
        if (lines->all.items[i]->cost.away_ns > (top ? top->cost.away_ns : 0))
            top = lines->all.items[i];
    return top && top->cost.away_ns >= (uint64_t)idle_ns / 10 ? top->stack : NULL;
}

/* A notebook or a server that has nothing to do. */
static bool waits_for_its_user(const struct inquiry *inquiry, int64_t idle_ns) {
    for (const char *word = NULL; (word = note_next(inquiry->process->identity, FIELD(process, arg), word));)
        if (strstr(word, "ipykernel"))
            return true;
    return stack_is_awaiting_request(where_host_was(inquiry, idle_ns));
}

/* Start-up before the steps, however few they are, or an ending that is short beside them. */
static bool surrounds_steps(const struct inquiry *inquiry, const struct stretch *stretch) {
    const struct steps *steps = &inquiry->pass->result->steps;
    struct interval later = steps->typical.when;
    return steps->count &&
           (stretch->end_ns <= steps->rows.items->when.end_ns ||
            (stretch->start_ns > later.end_ns - long_activity && length_of(stretch) / 3 < interval_length(later)));
}

/* A dead context can take no work, and an allocator that is full may go on trying for a while. */
static bool follows_fault(const struct inquiry *inquiry, const struct stretch *stretch) {
    return stretch->work_before == inquiry->work &&
           (inquiry_has(inquiry, FINDING_DEVICE_FAULT) ||
            (inquiry_has(inquiry, FINDING_OUT_OF_MEMORY) && inquiry_process_failed(inquiry)));
}

static struct finding *report(const struct state *state, struct inquiry *inquiry, int64_t idle_ns, int64_t rest_ns) {
    const struct stretch *stretch = &state->longest;
    struct finding *finding = inquiry_report(inquiry, FINDING_GPU_IDLE, SEVERITY_WARNING);
    finding->time_ns = stretch->start_ns;
    finding->saving_ns = idle_ns;
    finding->site = stack_site(where_host_was(inquiry, idle_ns));
    finding_title(finding, "The GPU %s no work for %s, from %.1f s on: the time went to the CPU.",
                  stretch->is_certain ? "had" : "likely had", unit_duration(idle_ns).text,
                  (double)stretch->start_ns / 1e9);
    finding_evidence(finding, "That is %s of the run since %s was opened, at %.1f s. Nothing waited for it meanwhile.",
                     unit_share(idle_ns, rest_ns).text, inquiry_device_name(inquiry, state->device - 1),
                     (double)state->opened_ns / 1e9);
    finding_evidence(finding, "It got %s piece%s of work before that, and %s after.",
                     unit_count((int64_t)stretch->work_before).text, plural(stretch->work_before),
                     unit_count((int64_t)(inquiry->work - stretch->work_before)).text);
    finding_advice(finding,
                   "See what the program does at that time. A model that was restored from a checkpoint may be on "
                   "the CPU, or the input pipeline may be stuck. For Python, while it runs:");
    finding_command(finding, "py-spy dump --pid %u", inquiry->process->pid);
    return finding;
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    const struct process *process = inquiry->process;
    const struct note *exiting = catalog_last(&process->catalog, NOTE(exiting));
    int64_t end_ns = exiting ? process_time(process, exiting->ticks) : process->end_ns;
    end_ns = window_has(process->window, end_ns) ? end_ns : window_interval(process).end_ns;
    if (state->is_open)
        end_stretch(state, inquiry, end_ns);
    struct stretch *stretch = &state->longest;
    stretch->end_ns = stretch->end_ns < end_ns ? stretch->end_ns : end_ns;
    int64_t idle_ns = length_of(stretch) - loading_time(process, stretch->start_ns, stretch->end_ns);
    int64_t rest_ns = end_ns - state->opened_ns - state->in_calls_ns - loading_time(process, state->opened_ns, end_ns);
    bool is_idle = idle_ns >= shortest_stretch && idle_ns >= rest_ns / 100 * PERCENT_OF_THE_REST &&
                   !process_may_lack(process, CALLS_WORK | CALLS_WAITS | CALLS_CONTEXTS) &&
                   !surrounds_steps(inquiry, stretch) && !follows_fault(inquiry, stretch) &&
                   !waits_for_its_user(inquiry, idle_ns);
    *VECTOR_PUSH(((struct run_state *)run_state)->verdicts) =
        (struct verdict){is_idle ? report(state, inquiry, idle_ns, rest_ns > idle_ns ? rest_ns : idle_ns) : NULL,
                         *stretch, inquiry->first_work_ns, inquiry->work ? inquiry->last_work_ns : EVER};
}

/* Its hanging, or the others' waiting for it, is the story. */
static bool has_hang(const struct findings *findings) {
    for (size_t i = 0; i < findings->all.count; i++) {
        const struct finding *hang = findings->all.items[i];
        if (hang->kind == FINDING_HANG && hang->severity == SEVERITY_ERROR && !hang->is_withdrawn)
            return true;
    }
    return false;
}

static bool another_works_meanwhile(const struct run_state *run, const struct stretch *stretch) {
    for (size_t i = 0; i < run->verdicts.count; i++) {
        const struct verdict *other = &run->verdicts.items[i];
        if (!other->finding && other->last_work_ns > stretch->start_ns && other->first_work_ns < stretch->end_ns)
            return true;
    }
    return false;
}

static void conclude_run(void *run_state, const struct analysis *analysis, struct findings *findings) {
    struct run_state *run = run_state;
    (void)analysis;
    for (size_t i = 0; i < run->verdicts.count; i++) {
        const struct verdict *idle = &run->verdicts.items[i];
        if (idle->finding)
            idle->finding->is_withdrawn |= has_hang(findings) || another_works_meanwhile(run, &idle->stretch);
    }
    free(run->verdicts.items);
}

const struct rule idle_rule = {.state_size = sizeof(struct state),
                               .run_state_size = sizeof(struct run_state),

                               .repeats = OUTER_REPEATS,
                               .call = take_call,
                               .activity = take_activity,
                               .conclude = conclude,
                               .conclude_run = conclude_run};
