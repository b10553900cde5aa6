#include "shim/record/observer.h"

#include "shim/record/key.h"

static const struct observer *observers[32];
static unsigned observer_count, essential, in_pauses, of_repeats;

enum moment {
    BEFORE,
    WITH_KIND,
    AFTER,
    MOMENTS
};

/* Side by side, so that a call touches few cache lines. */
static struct {
    unsigned present;
    void (*callbacks[32])(const struct call *call);
} moments[MOMENTS];

void observer_add(const struct observer *observer) {
    void (*callbacks[MOMENTS])(const struct call *call) = {observer->before, observer->with_kind, observer->after};
    if (observer_count ==
        sizeof observers / sizeof *observers) /* each has a bit of a word, and all are added at the start */
        __builtin_trap();
    essential |= (unsigned)observer->essential << observer_count;
    in_pauses |= (unsigned)(observer->essential || observer->in_pauses) << observer_count;
    of_repeats |= (unsigned)!observer->skips_repeats << observer_count;
    for (enum moment moment = 0; moment < MOMENTS; moment++) {
        moments[moment].present |= (unsigned)(callbacks[moment] != NULL) << observer_count;
        moments[moment].callbacks[observer_count] = callbacks[moment];
    }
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

struct watchers observers_of(struct span name, uint64_t traits, bool recorded) {
    unsigned found = observers_wanting(name, traits) & (recorded ? ~0U : essential);
    return (struct watchers){found, found & of_repeats};
}

bool observers_need(struct span name, uint64_t traits) {
    return observers_wanting(name, traits) & essential;
}

static void notify(const struct call *call, enum moment moment) {
    unsigned left = call->is_repeat ? call->function->repeat_observers : call->function->observers;
    left &= moments[moment].present & (!call->lane ? essential : call->lane->is_paused ? in_pauses : ~0U);
    if (!left)
        return;
    struct query query = thread_begin_query(call->thread);
    for (; left; left &= left - 1)
        moments[moment].callbacks[__builtin_ctz(left)](call);
    thread_end_query(call->thread, query);
}

void observers_before(const struct call *call) {
    notify(call, BEFORE);
}

void observers_with_kind(const struct call *call) {
    notify(call, WITH_KIND);
}

void observers_after(const struct call *call) {
    notify(call, AFTER);
}

uint64_t call_number_at(const struct call *call, int parameter) {
    size_t size = call->function->key_steps[parameter].element.size;
    uint64_t value = 0;
    return peek(&call->thread->readable, &value, call_pointer(call, parameter),
                size < sizeof value ? size : sizeof value)
               ? value
               : 0;
}

/* A new block leaves out long ones, which are then read again. */
uint8_t *call_copy_arguments(const struct call *call, uint8_t *to) {
    const struct open_call *open = call_in_lane(call);
    size_t size = (size_t)(open->arguments_end - open->arguments);
    return size ? mempcpy(to, open->arguments, size)
                : key_put_arguments(to, call->function, call->frame, &call->thread->readable).end;
}

uint64_t call_handle(const struct call *call, int parameter) {
    const struct key_step *step = &call->function->key_steps[parameter];
    bool is_value = step->more <= MORE_END && !(call->function->outputs >> parameter & 1);
    return handle_identity(is_value ? call_argument(call, parameter) : call_number_at(call, parameter),
                           step->element.size);
}
