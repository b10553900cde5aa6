#include "tools/analysis/host_spans.h"

#include "common/api_rows.h"
#include "tools/analysis/copies.h"
#include "tools/frameworks/activity.h"
#include "tools/libraries/op_rules.h"
#include "tools/state/attribute.h"

enum {
    LONG_NS = 1000000,      /* of a gap or of a launch */
    NOTABLE_NS = 20000,     /* of any other call */
    PLANNING_NS = 200000,   /* of finalising a descriptor that is more than a list of pointers */
    LOADING_NS = 200000000, /* of a launch that loads its code */
    MOST_DEVICE_COPIES = 1 << 16,
    LARGE_COPY = 16 << 10,
    MOST_SAMPLES = 1 << 16,
};

static bool makes_or_ends_handle(const struct function *function) {
    if (function->role != ROLE_CREATE && function->role != ROLE_DESTROY)
        return false;
    const struct parameter *subject = &function->signature->parameters[function->signature->subject];
    return subject->type.kind == VALUE_HANDLE && !(function->traits & TRAIT_MEMORY) &&
           !parameter_is_descriptor(subject);
}

/* An imported function has no memory among its own effects, since it has no sizes. */
static enum part part_of_function(const struct function *function) {
    uint64_t traits = function->traits | signature_traits(api_function(span_of(function->name), 0));
    return traits & (TRAIT_MEMORY | TRAIT_MAPS | TRAIT_UNMAPS)                             ? PART_ALLOCATING
           : traits & (TRAIT_LOADS_CODE | TRAIT_COMPILES | TRAIT_PLANS | TRAIT_BENCHMARKS) ? PART_COMPILING
           : traits & (TRAIT_COLLECTIVE | TRAIT_ENDS_GROUP)                                ? PART_COMMUNICATION
           : traits & (TRAIT_WAIT | TRAIT_COPY)                                            ? PART_SYNCHRONISING
           : makes_or_ends_handle(function)                                                ? PART_ALLOCATING
                                                                                           : PART_LAUNCHING;
}

void host_spans_init(struct host_spans *spans, const struct memory *memory) {
    const struct catalog *catalog = &memory->objects->process->catalog;
    *spans = (struct host_spans){.memory = memory,
                                 .parts = allocate(catalog->functions.count),
                                 .quiet_since_ns = memory->objects->process->start_ns};
    for (size_t i = 0; i < catalog->functions.count; i++)
        spans->parts[i] = (uint8_t)part_of_function(catalog->functions.items[i]);
}

static enum part part_of_stack(struct host_spans *spans, const struct stack *stack) {
    uintptr_t part = stack ? (uintptr_t)map_get(&spans->parts_by_stack, (uintptr_t)stack) : PART_HOST;
    if (!part) {
        part = stack_is_loading_data(stack) ? PART_INPUT
               : stack_is_saving(stack)     ? PART_CHECKPOINT
               : stack_is_compiling(stack)  ? PART_COMPILING
                                            : PART_HOST;
        map_put(&spans->parts_by_stack, (uintptr_t)stack, (void *)part);
    }
    return (enum part)part;
}

static struct host_span *last_span(const struct host_spans *spans) {
    return spans->all.count > spans->first ? &spans->all.items[spans->all.count - 1] : NULL;
}

static void add_span(struct host_spans *spans, struct host_span span) {
    const struct host_span *last = last_span(spans);
    if (last && span.when.start_ns < last->when.end_ns)
        span.when.start_ns = last->when.end_ns;
    span.stall = spans->stalls;
    if (span.when.start_ns < span.when.end_ns)
        *VECTOR_PUSH(spans->all) = span;
}

/* In a short gap the host is only on its way to the next launch, unless a sample has it somewhere else. */
void host_spans_end_gap(struct host_spans *spans, int64_t time_ns) {
    struct interval gap = {spans->quiet_since_ns, time_ns};
    bool is_long = interval_length(gap) >= LONG_NS;
    spans->stalls++;
    if (is_long && !spans->samples.count)
        add_span(spans, (struct host_span){gap, .part = PART_HOST, .circumstances = UNSAMPLED});
    for (size_t i = 0; i < spans->samples.count; i++) {
        struct host_span sample = spans->samples.items[i];
        if (is_long)
            sample.when =
                (struct interval){gap.start_ns, i + 1 < spans->samples.count ? sample.when.end_ns : gap.end_ns};
        sample.when = interval_overlap(sample.when, gap);
        if (is_long || sample.part == PART_INPUT || sample.part == PART_CHECKPOINT)
            add_span(spans, sample);
    }
    spans->samples.count = 0;
}

void host_spans_add_event(struct host_spans *spans, const struct trace_event *event) {
    if (event->kind == TRACE_DELAY) {
        /* The kernel counts a delay when it ends. */
        *VECTOR_PUSH(spans->delays) = (struct host_delay){
            {event->time_ns - event->delay.period_ns - event->delay.ns, event->time_ns}, event->delay.ns};
        return;
    }
    const struct stack *stack = sites_stack(&spans->memory->objects->process->catalog, event->host.site);
    struct host_span sample = {{event->time_ns - event->host.duration_ns, event->time_ns},
                               stack,
                               .part = event->host.doing == HOST_COLLECTS   ? PART_COLLECTING
                                       : event->host.doing == HOST_COMPILES ? PART_COMPILING
                                                                            : part_of_stack(spans, stack)};
    struct host_span *last = spans->samples.count ? &spans->samples.items[spans->samples.count - 1] : NULL;
    if (event->time_ns <= spans->quiet_since_ns)
        return;
    if (last && ((last->stack == stack && last->part == sample.part) || spans->samples.count == MOST_SAMPLES))
        last->when.end_ns = event->time_ns;
    else
        *VECTOR_PUSH(spans->samples) = sample;
}

/* Only the work that follows a gap tells what it was for, and a gap that no sample hit is like others before that. */
static void explain_gaps(struct host_spans *spans, const struct call *work, unsigned circumstances) {
    const struct stack *usual = NULL;
    int64_t longest_ns = 0;
    for (size_t i = spans->all.count; i-- > spans->first && spans->all.items[i].stall > spans->stalls_at_work;) {
        struct host_span *span = &spans->all.items[i];
        if (span->circumstances & UNSAMPLED) {
            const struct stack *seen = map_get(&spans->usual_stacks, work->site);
            span->stack = seen ? seen : call_stack(work);
            span->part = part_of_stack(spans, span->stack);
            span->circumstances = seen || span->part != PART_HOST ? 0 : UNSAMPLED;
        } else if ((span->part == PART_HOST || span->part == PART_INPUT) && interval_length(span->when) > longest_ns) {
            usual = span->stack;
            longest_ns = interval_length(span->when);
        }
        span->circumstances |= span->part == PART_HOST ? circumstances : 0;
    }
    if (usual)
        map_put(&spans->usual_stacks, work->site, (void *)usual);
}

static void add_work(struct host_spans *spans, const struct call *call, struct copy copy, uint64_t step) {
    bool is_large = copy.bytes >= LARGE_COPY;
    if (spans->all.count > spans->first && last_span(spans)->stall > spans->stalls_at_work)
        explain_gaps(spans, call,
                     (step != spans->step_of_work ? BEFORE_STEP : 0) |
                         (copy.direction != HOST_TO_DEVICE                  ? 0
                          : is_large && spans->step_of_download == step + 1 ? IN_ROUND_TRIP
                                                                            : BEFORE_UPLOAD));
    if (spans->device_copies.count == MOST_DEVICE_COPIES)
        map_free(&spans->device_copies, NULL);
    if (copy.direction == DEVICE_TO_DEVICE)
        map_put(&spans->device_copies, call->id, spans);
    spans->step_of_work = step;
    spans->stalls_at_work = spans->stalls;
    spans->step_of_download = is_large && copy.direction == DEVICE_TO_HOST ? step + 1 : 0;
}

static bool prepares_code(const struct call *call, int64_t duration_ns) {
    return duration_ns >= LOADING_NS ||
           (duration_ns >= PLANNING_NS && op_rule_for(call->function).purpose == PURPOSE_FINALISE);
}

static struct host_span span_of_call(struct host_spans *spans, const struct call *call, struct copy copy) {
    const struct stack *stack = call_stack(call);
    enum part purpose = part_of_stack(spans, stack), part = spans->parts[call->function->index];
    struct host_span span = {{call->start_ns, call->end_ns}, stack, .part = part};
    bool is_copy = call_traits(call) & TRAIT_COPY, is_download = copy.direction == DEVICE_TO_HOST;
    span.is_held = purpose != PART_CHECKPOINT && part != PART_COMPILING &&
                   (part != PART_LAUNCHING || call_traits(call) & TRAITS_DEVICE_WORK);
    if (call->outcome != CALL_RETURNED)
        span.part = PART_UNKNOWN;
    else if (purpose == PART_INPUT || purpose == PART_CHECKPOINT)
        span.part = purpose;
    else if (part == PART_LAUNCHING && prepares_code(call, interval_length(span.when)))
        span.part = PART_COMPILING;
    else if (part == PART_COMMUNICATION)
        span.circumstances = BY_COLLECTIVE_CALL;
    else if (part == PART_ALLOCATING && makes_or_ends_handle(call->function))
        span.circumstances = FOR_HANDLE;
    else if (is_copy && (!is_download || copy.bytes >= LARGE_COPY))
        span.circumstances = IN_COPY;
    if ((span.part == PART_SYNCHRONISING && (!is_copy || is_download)) || span.part == PART_ALLOCATING)
        span.blocked_ns = interval_length(span.when);
    return span;
}

/* Reads that follow one another are one span, with the Python between them. */
static void add_long_call(struct host_spans *spans, struct host_span span) {
    struct host_span *last = last_span(spans);
    spans->stalls++;
    if (spans->is_after_wait && last && last->part == span.part && last->circumstances == span.circumstances &&
        span.blocked_ns && span.when.start_ns - last->when.end_ns < LONG_NS && span.when.end_ns > last->when.end_ns) {
        last->when.end_ns = span.when.end_ns;
        last->blocked_ns = time_clamp((__int128)last->blocked_ns + span.blocked_ns);
        return;
    }
    /* The wait that ends a copy has the copy's blocking before it. */
    if (spans->is_after_wait && last && last->part == span.part && span.blocked_ns)
        span.blocked_ns = time_clamp((__int128)last->blocked_ns + span.blocked_ns);
    add_span(spans, span);
}

void host_spans_add_call(struct host_spans *spans, const struct call *call, uint64_t step) {
    uint64_t traits = call_traits(call);
    enum part part = spans->parts[call->function->index];
    int64_t ns = call->end_ns - call->start_ns;
    struct copy copy =
        traits & TRAIT_COPY ? copy_decode(spans->memory, call) : (struct copy){.direction = DIRECTION_UNKNOWN};
    bool waits = traits & TRAIT_WAIT || copy.direction == DEVICE_TO_HOST;
    if (spans->samples.count || call->start_ns - LONG_NS >= spans->quiet_since_ns)
        host_spans_end_gap(spans, call->start_ns);
    if (call->end_ns > spans->quiet_since_ns)
        spans->quiet_since_ns = call->end_ns;
    if (traits & TRAITS_DEVICE_WORK)
        add_work(spans, call, copy, step);
    if (waits || ns >= (part == PART_LAUNCHING ? LONG_NS : NOTABLE_NS))
        add_long_call(spans, span_of_call(spans, call, copy));
    spans->is_after_wait = waits || (spans->is_after_wait && !(traits & TRAITS_DEVICE_WORK));
}

#define DROP_FIRST(vector, first)                                                                                \
    if ((first) && 2 * (first) >= (vector).count) {                                                              \
        memmove((vector).items, (vector).items + (first), ((vector).count -= (first)) * sizeof *(vector).items); \
        (first) = 0;                                                                                             \
    }

void host_spans_compact(struct host_spans *spans) {
    DROP_FIRST(spans->all, spans->first)
    DROP_FIRST(spans->delays, spans->first_delay)
}

void host_spans_free(struct host_spans *spans) {
    free(spans->all.items);
    free(spans->delays.items);
    free(spans->samples.items);
    free(spans->parts);
    map_free(&spans->usual_stacks, NULL);
    map_free(&spans->parts_by_stack, NULL);
    map_free(&spans->device_copies, NULL);
}
