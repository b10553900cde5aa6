#include "shim/stacks/site.h"

#include "shim/stacks/autograd.h"
#include "shim/stacks/native_site.h"
#include "shim/stacks/python_site.h"
#include "shim/stacks/tree.h"

struct latest_caller latest_caller;
static struct latest_caller first_caller;

RARELY_CALLED static void change_caller(const struct interpreter *python, const char *state,
                                        const struct thread *thread) {
    const struct thread *nobody = NULL;
    if (__atomic_compare_exchange_n(&first_caller.thread, &nobody, thread, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        STORE(first_caller.state, state);
    STORE(latest_caller.python, python);
    STORE(latest_caller.state, state);
    STORE(latest_caller.thread, thread);
}

/* It runs none of the interpreter's code, which another thread may be unloading. */
uint32_t site_of_latest_caller(void) {
    const char *state = LOAD(latest_caller.state);
    return state ? python_site_of(LOAD(latest_caller.python), state, true).site : 0;
}

static inline uint32_t site_of(struct thread *thread, const struct frame *frame, bool is_repeat) {
    const struct interpreter *python = interpreter_find();
    if (!python)
        return native_site_of(thread, frame);

    /* Not worth an atomic addition: only that it changes matters. */
    __atomic_store_n(&latest_caller.calls, __atomic_load_n(&latest_caller.calls, __ATOMIC_RELAXED) + 1,
                     __ATOMIC_RELAXED);
    const char *state = interpreter_own_state(python);
    struct python_site own = is_repeat ? python_site_quickly(python, state, site_trust_period(thread->lane))
                                       : python_site_of(python, state, false);
    uint32_t forward = 0, backward = autograd_is_in_backward(&forward) ? SITE_BACKWARD : 0;
    if (own.site && !backward) {
        autograd_note_forward(own.site);
        if (UNLIKELY(LOAD(latest_caller.state) != state || LOAD(latest_caller.thread) != thread))
            change_caller(python, state, thread);
        return own.site;
    }

    /* A program can be linked to Python, and still make its calls by itself. */
    if (python->minor && !LOAD(latest_caller.python))
        return native_site_of(thread, frame);

    /* A framework's own thread works for the Python thread that waits for it. */
    uint32_t site = own.has_user_frame ? own.site : forward;
    if (!site && python->minor && python->is_initialised())
        site = site_of_latest_caller();
    return site ? site | backward : 0;
}

uint32_t site_of_call(struct thread *thread, const struct frame *frame) {
    return site_of(thread, frame, false);
}

uint32_t site_of_repeat(struct thread *thread, const struct frame *frame) {
    return site_of(thread, frame, true);
}

/* Its state is gone, so the first caller, which is mostly the main thread, takes its place. */
void sites_end_thread(const struct thread *thread) {
    if (LOAD(first_caller.thread) == thread) {
        STORE(first_caller.state, NULL);
        STORE(first_caller.thread, NULL);
    }
    if (LOAD(latest_caller.thread) == thread) {
        STORE(latest_caller.state, LOAD(first_caller.state));
        STORE(latest_caller.thread, LOAD(first_caller.thread));
    }
}

void sites_after_fork(void) {
    first_caller = latest_caller = (struct latest_caller){0};
    tree_after_fork();
    python_sites_after_fork();
    native_sites_after_fork();
    autograd_after_fork();
}
