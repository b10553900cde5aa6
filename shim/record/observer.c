#include "shim/record/observer.h"

static const struct observer *observers[32];
static unsigned observer_count, essential;

void observer_add(const struct observer *observer) {
    essential |= (unsigned)observer->essential << observer_count;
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

unsigned observers_of(const struct signature *signature, bool recorded) {
    unsigned found = observers_wanting(signature->name, signature->traits);
    return recorded ? found : found & essential;
}

bool observers_need(struct span name, uint64_t traits) {
    return observers_wanting(name, traits) & essential;
}

static unsigned active(const struct call *call) {
    return call->lane ? call->function->observers : call->function->observers & essential;
}

void observers_before(const struct call *call) {
    struct query query = thread_begin_query(call->thread);
    for (unsigned left = active(call); left; left &= left - 1)
        if (observers[__builtin_ctz(left)]->before)
            observers[__builtin_ctz(left)]->before(call);
    thread_end_query(call->thread, query);
}

void observers_after(const struct call *call) {
    struct query query = thread_begin_query(call->thread);
    for (unsigned left = active(call); left; left &= left - 1)
        if (observers[__builtin_ctz(left)]->after)
            observers[__builtin_ctz(left)]->after(call);
    thread_end_query(call->thread, query);
}

uint64_t call_handle(const struct call *call, int parameter) {
    size_t size = call->function->captures[parameter].element.size;
    uint64_t value = call_argument(call, parameter);
    if (call->function->signature->parameters[parameter].access != ACCESS_VALUE) {
        const void *place = (const void *)value;
        value = 0;
        if (size > sizeof value || !peek(&call->thread->readable, &value, place, size))
            return 0;
    }
    return handle_identity(value, size);
}

uint64_t call_word_at(const struct call *call, int parameter) {
    uint64_t word;
    return peek(&call->thread->readable, &word, call_pointer(call, parameter), sizeof word) ? word : 0;
}
