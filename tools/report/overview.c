#include "tools/report/overview.h"
#include "tools/analysis/window.h"
#include "tools/state/sums.h"

#include <math.h>

static size_t step_at(const struct strip *strip, int64_t time_ns) {
    int64_t step = time_ns > strip->start_ns ? (time_ns - strip->start_ns) / strip->step_ns : 0;
    return step < OVERVIEW_STEPS ? (size_t)step : OVERVIEW_STEPS - 1;
}

static struct interval step_interval(const struct strip *strip, size_t step) {
    int64_t start_ns = strip->start_ns + (int64_t)step * strip->step_ns;
    return (struct interval){start_ns, start_ns + strip->step_ns};
}

static void add_share(struct strip *strip, enum doing doing, struct interval when, double share) {
    /* Most calls lie in the step of the one before, which saves two divisions. */
    struct interval latest = step_interval(strip, strip->latest_step);
    if (when.start_ns >= latest.start_ns && when.end_ns < latest.end_ns) {
        strip->busy_ns[doing][strip->latest_step] += share * (double)interval_length(when);
        return;
    }
    strip->latest_step = step_at(strip, when.end_ns);
    for (size_t step = step_at(strip, when.start_ns); step <= strip->latest_step; step++)
        strip->busy_ns[doing][step] +=
            share * (double)interval_length(interval_overlap(when, step_interval(strip, step)));
}

static enum doing doing_of(uint64_t traits) {
    if (traits & TRAIT_WAIT)
        return DOING_WAIT;
    if (traits & (TRAIT_COPY | TRAIT_MEMSET | TRAIT_MEMORY))
        return DOING_COPY;
    return traits & TRAITS_DEVICE_WORK ? DOING_WORK : DOING_OTHER;
}

static struct strip *strip_new(const struct process *process, int64_t start_ns) {
    struct strip *strip = allocate(sizeof *strip);
    strip->process = process;
    strip->start_ns = start_ns;
    strip->step_ns = interval_length((struct interval){start_ns, window_interval(process).end_ns}) / OVERVIEW_STEPS + 1;
    strip->crash_ns = process->catalog.crash ? process_time(process, process->catalog.crash->ticks) : -1;
    strip->crash_ns = window_has(process->window, strip->crash_ns) ? strip->crash_ns : -1;
    if (process->file.header.dropped_calls)
        strip->dropped = dropped_period(process);
    return strip;
}

static void add_call(struct strip *strip, const struct call *call) {
    int64_t end_ns = call->outcome == CALL_IN_FLIGHT ? strip->process->end_ns : call->end_ns;
    add_share(strip, doing_of(call_traits(call)), (struct interval){call->start_ns, end_ns}, 1);
    if (call->failed)
        strip->has_failure[step_at(strip, end_ns)] = true;
    strip->calls++;
}

/* Only a call that submits work can block. */
static void add_blocking(struct strip *strip, const struct blocking *blocking) {
    struct interval when = {blocking->start_ns, blocking->end_ns};
    double share = (double)blocking->ns / (double)interval_length(when);
    add_share(strip, DOING_WAIT, when, share);
    add_share(strip, DOING_WORK, when, -share);
}

static void on_event(void *context, const struct pass *pass, const struct trace_event *event) {
    struct strip_draft *draft = context;
    struct interval when;
    if (event->kind == TRACE_BEGIN && !event->call->depth && !event->call->is_uncounted) {
        if (!draft->strip)
            draft->strip = strip_new(pass->process, event->call->start_ns);
        add_call(draft->strip, event->call);
    } else if (event->kind == TRACE_ACTIVITY && draft->strip &&
               schedule_place(&draft->schedule, &event->activity, pass->attribution, &when)) {
        add_share(draft->strip, DOING_DEVICE, when, 1);
    }
    if (pass->queues->latest.ns && draft->strip)
        add_blocking(draft->strip, &pass->queues->latest);
}

/* The sums include what quiet threads have kept from the dropped period. */
static void add_dropped(struct strip *strip) {
    static const enum doing doings[] = {
        [SUM_DEVICE_NS] = DOING_DEVICE, [SUM_WAIT_NS] = DOING_WAIT, [SUM_WORK_NS] = DOING_WORK};
    struct sums sums = sums_read(strip->process);
    for (size_t step = 0; sums.count && step < OVERVIEW_STEPS; step++) {
        struct interval when = interval_overlap(strip->dropped, step_interval(strip, step));
        for (enum sum sum = SUM_DEVICE_NS; sum < SUM_COUNT; sum++) {
            double *busy_ns = &strip->busy_ns[doings[sum]][step], dropped_ns = sums_growth(&sums, sum, when);
            *busy_ns = interval_length(when) == strip->step_ns ? fmax(*busy_ns, dropped_ns) : *busy_ns + dropped_ns;
        }
    }
    free(sums.items);
}

static int compare_importance(const void *left, const void *right) {
    const struct strip *a = *(struct strip *const *)left, *b = *(struct strip *const *)right;
    int order = COMPARE(b->crash_ns >= 0, a->crash_ns >= 0);
    order = order ? order : COMPARE(b->calls, a->calls);
    return order ? order : COMPARE(a->process->rank, b->process->rank);
}

static void on_end(void *context, const struct pass *pass) {
    struct strip_draft *draft = context;
    struct overview *overview = draft->overview;
    (void)pass;
    schedule_free(&draft->schedule);
    if (!draft->strip)
        return;
    add_dropped(draft->strip);
    *VECTOR_PUSH(overview->strips) = draft->strip;
    draft->strip = NULL;
    VECTOR_SORT(overview->strips, compare_importance);
    if (overview->strips.count > OVERVIEW_PROCESSES) {
        free(overview->strips.items[--overview->strips.count]);
        overview->omitted++;
    }
}

struct observer overview_observer(struct overview *overview) {
    overview->draft.overview = overview;
    return (struct observer){&overview->draft, NULL, on_event, on_end, sizeof overview->draft};
}

/* In thousandths of a step, rounded up so that a short call still shows. Threads and streams can add up to more. */
static void shares_write(struct json *json, const char *key, const struct strip *strip, enum doing doing) {
    json_open(json, key, '[');
    for (size_t i = 0; i < OVERVIEW_STEPS; i++) {
        double share = ceil(1000 * fmax(round(strip->busy_ns[doing][i]), 0) / (double)strip->step_ns);
        json_integer(json, NULL, share < 1000 ? (int64_t)share : 1000);
    }
    json_close(json, ']');
}

void strip_write(struct json *json, const struct strip *strip) {
    static const char *const keys[] = {"work", "copy", "wait", "other", "device"};
    json_open(json, NULL, '{');
    json_unsigned(json, "pid", strip->process->pid);
    json_optional(json, "rank", strip->process->rank);
    json_integer(json, "start_ns", strip->start_ns);
    json_integer(json, "step_ns", strip->step_ns);
    json_optional(json, "crash_ns", strip->crash_ns);
    json_integer(json, "dropped_start_ns", strip->dropped.start_ns);
    json_integer(json, "dropped_end_ns", strip->dropped.end_ns);
    for (enum doing doing = 0; doing < DOING_KINDS; doing++)
        shares_write(json, keys[doing], strip, doing);
    json_open(json, "failures", '[');
    for (size_t i = 0; i < OVERVIEW_STEPS; i++)
        if (strip->has_failure[i])
            json_unsigned(json, NULL, i);
    json_close(json, ']');
    json_close(json, '}');
}

void overview_free(struct overview *overview) {
    for (size_t i = 0; i < overview->strips.count; i++)
        free(overview->strips.items[i]);
    free(overview->strips.items);
}
