#include "tools/analysis/account_tracker.h"

#include "tools/frameworks/activity.h"
#include "tools/state/dropped.h"
#include "tools/symbols/layers.h"

enum {
    LAUNCH_TO_START_NS = 30000, /* at most, on an idle device */
    LONGEST_LAUNCH_NS = 200000,
    LONGEST_WAKING_NS = 1000000, /* from the end of the work to that of a wait for it */
    SHORTEST_DELAY_NS = 200000,  /* or the usual gaps between launches would use up what explains the long ones */
    MOST_WAITING_SPANS = 1 << 18,
};

/* The work that ends a stretch without computing. */
struct next_work {
    struct time_entry *entry; /* NULL after the last */
    int64_t submitted_ns;     /* INT64_MIN if its call is unknown */
};

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

void account_tracker_init(struct account_tracker *tracker, struct account *account, const struct memory *memory) {
    const struct process *process = memory->objects->process;
    *tracker = (struct account_tracker){
        .account = account,
        .process = process,
        .unknown = {dropped_period(process), {process->gaps.paused_from_ns, process->gaps.paused_until_ns}},
        .steady_from_ns = INT64_MAX};
    host_spans_init(&tracker->spans, memory);
}

void account_tracker_begin(struct account_tracker *tracker, struct interval when) {
    if (tracker->has_begun)
        return;
    tracker->has_begun = true;
    tracker->account->when.start_ns = tracker->now_ns = when.start_ns;
    tracker->end_ns = when.end_ns;
}

static enum part phase_of(const struct catalog *catalog, uint32_t site, const struct stack *stack) {
    static const enum part parts[PHASES] = {[PHASE_NONE] = PART_COMPUTE,
                                            [PHASE_FORWARD] = PART_FORWARD,
                                            [PHASE_BACKWARD] = PART_BACKWARD,
                                            [PHASE_OPTIMIZER] = PART_OPTIMIZER,
                                            [PHASE_EVALUATION] = PART_EVALUATION};
    enum phase phase = site & SITE_BACKWARD ? PHASE_BACKWARD : sites_variant(catalog, site).phase;
    return parts[phase ? phase : stack_phase(stack)];
}

struct time_entry *account_tracker_entry(struct account_tracker *tracker, const struct activity *activity,
                                         const struct attribution *attribution) {
    __typeof__(*tracker->recent) *recent =
        &tracker->recent[(activity->site * 0x9e3779b1U >> 16) % COUNT_OF(tracker->recent)];
    bool is_copy = activity->kind == ACTIVITY_COPY || (activity->function && activity->function->traits & TRAIT_COPY),
         is_collective = activity_is_collective(activity, attribution);
    tracker->has_times = true;
    tracker->account->is_estimate |= activity->source != SOURCE_CUPTI;
    if (!is_copy && !is_collective && recent->entry && recent->site == activity->site)
        return recent->entry;
    const struct stack *stack = sites_stack(&tracker->process->catalog, activity->site);
    if (is_collective)
        return account_entry(tracker->account, PART_COMMUNICATION, 0, stack, attribution->launcher.op);
    if (is_copy) {
        bool is_within = map_remove(&tracker->spans.device_copies, attribution->call_id) ||
                         (activity->function && !(activity->function->traits & TRAIT_COPY));
        return account_entry(tracker->account, PART_COPIES, is_within ? WITHIN_DEVICE : 0, stack, NULL);
    }
    recent->site = activity->site;
    enum part part = phase_of(&tracker->process->catalog, activity->site, stack);
    const struct model_layer *layer = sites_variant(&tracker->process->catalog, activity->site).layer;
    return recent->entry = part == PART_COMPUTE && layer && layer_is_function(layer->model)
                               ? account_entry_of_function(tracker->account, stack, layer->model)
                               : account_entry(tracker->account, part, 0, stack, NULL);
}

static void add_loss(const struct account_tracker *tracker, struct time_entry *entry, int64_t start_ns, int64_t ns,
                     uint64_t stall) {
    if (start_ns < tracker->steady_from_ns || !ns || entry->part == PART_UNKNOWN)
        return;
    entry->lost_ns += ns;
    entry->times += entry->last_stall != stall;
    entry->last_stall = stall;
}

/* The stack that has most of the time, if one has, ends up in the lead. */
static void vote(struct time_entry *entry, const struct stack *stack, int64_t ns) {
    entry->stack_lead_ns += stack == entry->stack ? ns : -ns;
    if (entry->stack_lead_ns < 0 && stack_site(stack) == entry->site) {
        entry->stack = stack;
        entry->stack_lead_ns = -entry->stack_lead_ns;
    }
}

static int64_t take_delay(struct host_spans *spans, struct interval when) {
    int64_t taken_ns = 0;
    while (spans->first_delay < spans->delays.count &&
           spans->delays.items[spans->first_delay].when.end_ns <= when.start_ns)
        spans->first_delay++;
    /* One that was long reaches back past those before it, which is not worth a search. */
    for (size_t i = spans->first_delay; i < spans->delays.count && spans->delays.items[i].when.start_ns < when.end_ns;
         i++) {
        struct host_delay *delay = &spans->delays.items[i];
        int64_t ns = least(least(delay->ns, interval_length(interval_overlap(delay->when, when))),
                           interval_length(when) - taken_ns);
        delay->ns -= ns;
        taken_ns += ns;
    }
    return taken_ns;
}

/* The host is to blame for this time. It is the host's own too, unless a collective or a copy is `running`. */
static void blame(struct account_tracker *tracker, struct time_entry *entry, struct interval when, uint64_t stall,
                  struct time_entry *running) {
    bool may_be_delayed = tracker->spans.delays.count && interval_length(when) >= SHORTEST_DELAY_NS;
    int64_t delay_ns = may_be_delayed ? take_delay(&tracker->spans, when) : 0;
    if (delay_ns) {
        struct time_entry *descheduled = account_entry(tracker->account, PART_DESCHEDULED, 0, NULL, NULL);
        (running ? running : descheduled)->ns += delay_ns;
        add_loss(tracker, descheduled, when.start_ns, delay_ns, stall);
    }
    (running ? running : entry)->ns += interval_length(when) - delay_ns;
    int64_t lost_ns = entry->lost_ns;
    add_loss(tracker, entry, when.start_ns, interval_length(when) - delay_ns, stall);
    if (running && tracker->doubtful.count < MOST_WAITING_SPANS)
        *VECTOR_PUSH(tracker->doubtful) = (struct doubtful_loss){entry, entry->lost_ns - lost_ns};
}

/* The step waits for the collective or the copy after all, so a quicker host would have gained nothing meanwhile. */
static void forgive_host(struct account_tracker *tracker) {
    for (size_t i = 0; i < tracker->doubtful.count; i++)
        tracker->doubtful.items[i].entry->lost_ns -= tracker->doubtful.items[i].ns;
    tracker->doubtful.count = 0;
}

static void blame_span(struct account_tracker *tracker, const struct host_span *span, struct interval when,
                       struct time_entry *running) {
    /* Any line can set a collection off. */
    const struct stack *stack = span->part == PART_COLLECTING ? NULL : span->stack;
    struct time_entry *entry = account_entry(tracker->account, span->part, span->circumstances, stack, NULL);
    vote(entry, stack, interval_length(when));
    blame(tracker, entry, when, span->stall, running);
}

static struct time_entry *launching_of(struct account_tracker *tracker, struct time_entry *work) {
    if (!work)
        return account_entry(tracker->account, PART_LAUNCHING, 0, NULL, NULL);
    if (!work->launching)
        work->launching = account_entry(tracker->account, PART_LAUNCHING, 0, work->stack, NULL);
    return work->launching;
}

/* Outside the host's spans. A gap before work that had long been queued is the device's own, and no loss. */
static void settle_launching(struct account_tracker *tracker, struct interval when, struct time_entry *running,
                             struct next_work next, bool was_queued) {
    if (was_queued && interval_length(when) > LONGEST_WAKING_NS) {
        account_entry(tracker->account, PART_UNKNOWN, 0, NULL, NULL)->ns += interval_length(when);
        return;
    }
    if (was_queued) {
        launching_of(tracker, next.entry)->ns += interval_length(when);
        return;
    }
    int64_t owed_ns = least(tracker->wait.blocked_ns, interval_length(when));
    if (owed_ns) {
        blame_span(tracker, &tracker->wait, (struct interval){when.start_ns, when.start_ns + owed_ns}, running);
        tracker->wait.blocked_ns -= owed_ns;
    }
    blame(tracker, launching_of(tracker, next.entry), (struct interval){when.start_ns + owed_ns, when.end_ns}, 0,
          running);
}

/* The span that lasts past the present, or NULL. */
static const struct host_span *next_span(struct account_tracker *tracker) {
    struct host_spans *spans = &tracker->spans;
    for (; spans->first < spans->all.count; spans->first++) {
        const struct host_span *span = &spans->all.items[spans->first];
        if (span->when.end_ns > tracker->now_ns)
            return span;
        if (span->blocked_ns)
            tracker->wait = (struct host_span){
                .stack = span->stack, .stall = span->stall, .blocked_ns = span->blocked_ns, .part = span->part};
    }
    return NULL;
}

/* A device that seems idle for long while the host waits for it has work that the trace does not show. */
static void settle_span(struct account_tracker *tracker, const struct host_span *span, struct interval when,
                        struct time_entry *running) {
    bool is_unseen =
        span->part == PART_SYNCHRONISING && !span->circumstances && interval_length(when) > LONGEST_WAKING_NS;
    blame_span(tracker, is_unseen ? &(struct host_span){.part = PART_UNKNOWN} : span, when, running);
    tracker->wait.blocked_ns -= least(tracker->wait.blocked_ns, interval_length(when));
}

/*
 * Nothing computes until then. `running` is a collective or a copy, or NULL. It holds the step up while the host waits
 * or the next work is queued behind it. Before that, it is the host that is late.
 */
static void settle_rest(struct account_tracker *tracker, int64_t until_ns, struct time_entry *running,
                        struct next_work next) {
    bool was_queued = next.submitted_ns < tracker->now_ns - LAUNCH_TO_START_NS;
    int64_t queued_ns = was_queued ? INT64_MIN : time_clamp((__int128)next.submitted_ns + LONGEST_LAUNCH_NS);
    was_queued &= next.submitted_ns != INT64_MIN;
    while (tracker->now_ns < until_ns) {
        const struct host_span *span = next_span(tracker);
        struct interval when = {tracker->now_ns, until_ns};
        if (span)
            when.end_ns =
                least(until_ns, span->when.start_ns > when.start_ns ? span->when.start_ns : span->when.end_ns);
        if (span && span->when.start_ns > when.start_ns)
            span = NULL;
        if (running && queued_ns > when.start_ns)
            when.end_ns = least(when.end_ns, queued_ns);
        if (running && ((span && span->is_held) || queued_ns <= when.start_ns)) {
            forgive_host(tracker);
            running->ns += interval_length(when);
            add_loss(tracker, running, when.start_ns, interval_length(when), running->pieces);
        } else if (span && !(was_queued && next.submitted_ns < span->when.start_ns)) {
            settle_span(tracker, span, when, running);
        } else {
            settle_launching(tracker, when, running, next, was_queued);
        }
        tracker->now_ns = when.end_ns;
    }
}

/* Cuts an idle stretch where the trace's knowledge begins or ends. */
static bool is_unknown(const struct account_tracker *tracker, int64_t *until_ns) {
    bool is_inside = !tracker->has_times;
    for (size_t i = 0; i < COUNT_OF(tracker->unknown); i++) {
        struct interval unknown = tracker->unknown[i];
        if (unknown.end_ns <= tracker->now_ns || unknown.end_ns <= unknown.start_ns)
            continue;
        is_inside |= unknown.start_ns <= tracker->now_ns;
        *until_ns = least(*until_ns, unknown.start_ns <= tracker->now_ns ? unknown.end_ns : unknown.start_ns);
    }
    return is_inside;
}

static void advance(struct account_tracker *tracker, int64_t time_ns, struct next_work next) {
    time_ns = least(time_ns, tracker->end_ns);
    while (tracker->now_ns < time_ns) {
        struct running *running = tracker->running;
        while (running < tracker->running + SORTS_OF_WORK && (!running->entry || running->until_ns <= tracker->now_ns))
            running++;
        bool is_idle = running == tracker->running + SORTS_OF_WORK;
        int64_t until_ns = is_idle ? time_ns : least(time_ns, running->until_ns);
        if (running == tracker->running)
            running->entry->ns += until_ns - tracker->now_ns;
        else if (is_idle && is_unknown(tracker, &until_ns))
            account_entry(tracker->account, PART_UNKNOWN, 0, NULL, NULL)->ns += until_ns - tracker->now_ns;
        else
            settle_rest(tracker, until_ns, is_idle ? NULL : running->entry, next);
        tracker->now_ns = until_ns;
    }
}

void account_tracker_add_work(struct account_tracker *tracker, struct time_entry *entry, struct interval when,
                              int64_t submitted_ns) {
    if (!tracker->has_begun)
        return;
    advance(tracker, when.start_ns, (struct next_work){entry, submitted_ns});
    struct running *running = &tracker->running[entry->part < PART_COMMUNICATION ? 0 : entry->part - PART_COMPUTE];
    if (running != tracker->running && running->until_ns <= when.start_ns)
        tracker->doubtful.count = 0;
    if (when.end_ns > running->until_ns)
        *running = (struct running){entry, when.end_ns};
    entry->pieces++;
    entry->work_ns = time_clamp((__int128)entry->work_ns + interval_length(when));
    entry->shortest_ns = least(entry->shortest_ns, interval_length(when));
}

void account_tracker_catch_up(struct account_tracker *tracker) {
    struct host_spans *spans = &tracker->spans;
    size_t waiting = spans->all.count - spans->first;
    if (waiting > MOST_WAITING_SPANS && tracker->has_begun)
        advance(tracker, spans->all.items[spans->first + waiting / 2].when.end_ns, (struct next_work){NULL, INT64_MAX});
    next_span(tracker);
    if (spans->all.count - spans->first > MOST_WAITING_SPANS)
        spans->first += waiting / 2;
    if (spans->delays.count - spans->first_delay > MOST_WAITING_SPANS)
        spans->first_delay += MOST_WAITING_SPANS / 2;
    host_spans_compact(spans);
    tracker->spans_to_tidy_at = spans->all.count + spans->delays.count + MOST_WAITING_SPANS / 16;
}

/* Work whose start is a guess can seem to run on after the last step. It is then all a little too long. */
static void cut_to_length(struct account *account, int64_t reached_ns) {
    int64_t excess_ns = reached_ns - account->when.end_ns, left_ns = reached_ns - account->when.start_ns;
    for (size_t i = 0; i < account->entries.count && left_ns > 0; i++) {
        struct time_entry *entry = account->entries.items[i];
        int64_t cut_ns = (int64_t)((__int128)excess_ns * entry->ns / left_ns);
        left_ns -= entry->ns;
        excess_ns -= cut_ns;
        entry->ns -= cut_ns;
    }
}

void account_tracker_finish(struct account_tracker *tracker, int64_t end_ns) {
    struct account *account = tracker->account;
    if (end_ns == INT64_MAX) {
        end_ns = tracker->has_times ? tracker->now_ns : tracker->spans.quiet_since_ns;
        for (size_t i = 0; i < SORTS_OF_WORK; i++)
            end_ns = tracker->running[i].until_ns > end_ns ? tracker->running[i].until_ns : end_ns;
    }
    if (tracker->has_begun) {
        end_ns = tracker->end_ns == INT64_MAX ? end_ns : tracker->end_ns;
        account->when.end_ns = end_ns > account->when.start_ns ? end_ns : account->when.start_ns;
        host_spans_end_gap(&tracker->spans, end_ns);
        advance(tracker, end_ns, (struct next_work){NULL, INT64_MAX});
        cut_to_length(account, tracker->now_ns);
        struct interval steady = interval_overlap(account->when, (struct interval){tracker->steady_from_ns, INT64_MAX});
        account->steady_ns = interval_length(steady);
        account->kept_ns = account->steady_ns - interval_length(interval_overlap(steady, tracker->unknown[0]));
    }
    host_spans_free(&tracker->spans);
    free(tracker->doubtful.items);
}
