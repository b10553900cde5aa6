/* Gives the account its bounds, which are those of the steps, and the events within them. */
#include "tools/analysis/step_tracker.h"

/* Somebody who starts a profiler has mostly waited for the warm-up. */
static uint64_t warm_up_steps(const struct step_tracker *tracker) {
    return tracker->rhythm.count > 2 * (uint64_t)WARM_UP_STEPS ? WARM_UP_STEPS : !process_is_imported(tracker->process);
}

static struct interval paced_interval(const struct steps *steps) {
    struct step all = steps_sum(steps, 0, steps->rows.count);
    return (struct interval){all.paced_ns, all.paced_ns + all.figures[STEP_DURATION]};
}

void step_tracker_keep_account(struct step_tracker *tracker, struct account *account, const struct memory *memory,
                               const struct steps *cut_steps) {
    account_tracker_init(&tracker->account, account, memory);
    tracker->overlap.account = &tracker->account;
    tracker->cut_steps = cut_steps;
    if (!cut_steps || !cut_steps->count)
        return;
    account_tracker_begin(&tracker->account, paced_interval(cut_steps));
    tracker->account.steady_from_ns = INT64_MIN;
    for (size_t i = 0; i < cut_steps->rows.count && cut_steps->rows.items[i].number < warm_up_steps(tracker); i++)
        tracker->account.steady_from_ns = cut_steps->rows.items[i].when.end_ns;
}

static bool follows_steps(const struct step_tracker *tracker) {
    return tracker->rhythm.count && !tracker->cut_steps;
}

static void begin_without_steps(struct step_tracker *tracker, int64_t time_ns) {
    if (follows_steps(tracker) || tracker->account.has_begun)
        return;
    account_tracker_begin(&tracker->account, (struct interval){time_ns, INT64_MAX});
    tracker->account.steady_from_ns = process_is_imported(tracker->process) ? time_ns : INT64_MAX;
}

static void follow_steps(struct step_tracker *tracker) {
    account_tracker_begin(&tracker->account, (struct interval){tracker->began_ns, INT64_MAX});
    if (tracker->costs.steps > warm_up_steps(tracker) && tracker->account.steady_from_ns == INT64_MAX)
        tracker->account.steady_from_ns = tracker->began_ns;
}

static void add_work(struct step_tracker *tracker, const struct trace_event *event) {
    const struct attribution *attribution = &tracker->kernels->latest;
    int64_t submitted_ns = activity_submitted_ns(event, attribution);
    if (tracker->is_over && follows_steps(tracker) && !steps_row_at(tracker->steps, submitted_ns))
        return;
    begin_without_steps(tracker, submitted_ns);
    step_overlap_add(&tracker->overlap, tracker->steps, &event->activity, submitted_ns,
                     activity_is_collective(&event->activity, attribution),
                     account_tracker_entry(&tracker->account, &event->activity, attribution));
}

/* Which work took longer than was guessed is not known, so this has no line. */
static void add_awaited(struct step_tracker *tracker, const struct trace_event *event) {
    struct activity waited = activity_awaited(event);
    bool is_collective = event->awaited.has_collectives;
    if (!tracker->account.has_begun || (tracker->is_over && follows_steps(tracker)))
        return;
    tracker->account.account->is_estimate = true;
    step_overlap_add(
        &tracker->overlap, tracker->steps, &waited, event->call->start_ns, is_collective,
        account_entry(tracker->account.account, is_collective ? PART_COMMUNICATION : PART_COMPUTE, 0, NULL, NULL));
}

void step_tracker_add_to_account(struct step_tracker *tracker, const struct trace_event *event) {
    struct host_spans *spans = &tracker->account.spans;
    const struct call *call = event->call;
    if (event->kind == TRACE_END && event->awaited.is_set)
        add_awaited(tracker, event);
    if (event->kind == TRACE_END)
        return;
    if (tracker->is_open && tracker->account.steady_from_ns == INT64_MAX && follows_steps(tracker))
        follow_steps(tracker);
    if (event->kind == TRACE_ACTIVITY) {
        add_work(tracker, event);
    } else if (tracker->is_over && follows_steps(tracker)) {
        return;
    } else if (event->kind == TRACE_HOST || event->kind == TRACE_DELAY) {
        host_spans_add_event(spans, event);
    } else if (event->kind == TRACE_BEGIN && !call->depth && !call->is_uncounted && !(call_traits(call) & TRAIT_POLL)) {
        host_spans_add_call(spans, call, tracker->costs.steps);
        if (!tracker->account.has_begun && call_is_beat(call))
            begin_without_steps(tracker, call->start_ns);
    }
    if (spans->all.count + spans->delays.count > tracker->account.spans_to_tidy_at)
        account_tracker_catch_up(&tracker->account);
}

void step_tracker_finish_account(struct step_tracker *tracker) {
    struct account *account = tracker->account.account;
    const struct steps *steps = tracker->cut_steps ? tracker->cut_steps : tracker->steps;
    if (steps->count)
        account_tracker_begin(&tracker->account, paced_interval(steps));
    account_tracker_finish(&tracker->account, steps->count ? paced_interval(steps).end_ns : INT64_MAX);
    account->steps = steps->count;
    for (size_t i = 0; i < steps->rows.count; i++)
        if (steps->rows.items[i].when.end_ns > tracker->account.steady_from_ns)
            account->steady_steps += steps->rows.items[i].count;
}
