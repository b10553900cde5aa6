#include "shim/record/observer.h"

static const struct observer *observers[32];
static unsigned observer_count, essential, in_pauses, with_before, with_after;

/* Side by side, so that a call touches few cache lines. */
static void (*befores[32])(const struct call *call), (*afters[32])(const struct call *call);

void observer_add(const struct observer *observer) {
    essential |= (unsigned)observer->essential << observer_count;
    in_pauses |= (unsigned)(observer->essential || observer->in_pauses) << observer_count;
    with_before |= (unsigned)(observer->before != NULL) << observer_count;
    with_after |= (unsigned)(observer->after != NULL) << observer_count;
    befores[observer_count] = observer->before;
    afters[observer_count] = observer->after;
    observers[observer_count++] = observer;
}

static unsigned observers_wanting(struct span name, uint64_t traits) {
    unsigned found = 0;
    for (unsigned i = 0; i < observer_count; i++)
        found |= (unsigned)((observers[i]->traits & traits) ||
                            (observers[i]->names && globs_match(observers[i]->names, ' ', name)))
                 << i;
    return found;
}

unsigned observers_of(struct span name, uint64_t traits, bool recorded) {
    unsigned found = observers_wanting(name, traits);
    return recorded ? found : found & essential;
}

bool observers_need(struct span name, uint64_t traits) {
    return observers_wanting(name, traits) & essential;
}

static unsigned active(const struct call *call) {
    return call->function->observers & (!call->lane ? essential : call->lane->is_paused ? in_pauses : ~0U);
}

void observers_before(const struct call *call) {
    unsigned left = active(call) & with_before;
    if (!left)
        return;
    struct query query = thread_begin_query(call->thread);
    for (; left; left &= left - 1)
        befores[__builtin_ctz(left)](call);
    thread_end_query(call->thread, query);
}

void observers_after(const struct call *call) {
    struct query query = thread_begin_query(call->thread);
    for (unsigned left = active(call) & with_after; left; left &= left - 1)
        afters[__builtin_ctz(left)](call);
    thread_end_query(call->thread, query);
}

uint64_t call_number_at(const struct call *call, int parameter) {
    size_t size = call->function->captures[parameter].element.size;
    uint64_t value = 0;
    return peek(&call->thread->readable, &value, call_pointer(call, parameter),
                size < sizeof value ? size : sizeof value)
               ? value
               : 0;
}

uint64_t call_handle(const struct call *call, int parameter) {
    bool is_value = call->function->signature->parameters[parameter].access == ACCESS_VALUE;
    return handle_identity(is_value ? call_argument(call, parameter) : call_number_at(call, parameter),
                           call->function->captures[parameter].element.size);
}
