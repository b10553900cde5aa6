#include "shim/stacks/site.h"

#include "shim/stacks/autograd.h"
#include "shim/stacks/native_site.h"
#include "shim/stacks/python_site.h"
#include "shim/stacks/tree.h"

struct latest_caller latest_caller;

uint32_t site_of_call(struct thread *thread, const struct frame *frame) {
    const struct interpreter *python = interpreter_find();
    if (!python)
        return native_site_of(thread, frame);

    /* Not worth an atomic addition: only that it changes matters. */
    __atomic_store_n(&latest_caller.calls, __atomic_load_n(&latest_caller.calls, __ATOMIC_RELAXED) + 1,
                     __ATOMIC_RELAXED);
    const char *state = interpreter_own_state(python);
    struct python_site own = python_site_of(python, state, false);
    uint32_t forward = 0, backward = autograd_is_in_backward(&forward) ? SITE_BACKWARD : 0;
    if (own.site && !backward) {
        autograd_note_forward(own.site);
        STORE(latest_caller.state, state);
        STORE(latest_caller.thread, thread);
        return own.site;
    }

    /* A framework's own thread works for the Python thread that waits for it. */
    uint32_t site = own.has_user_frame ? own.site : forward;
    if (!site && python->minor && python->is_initialised())
        site = python_site_of(python, LOAD(latest_caller.state), true).site;
    return site ? site | backward : 0;
}

void sites_after_fork(void) {
    latest_caller = (struct latest_caller){0};
    tree_after_fork();
    python_sites_after_fork();
    native_sites_after_fork();
    autograd_after_fork();
}
