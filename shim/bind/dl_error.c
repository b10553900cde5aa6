#include "shim/bind/dl_error.h"

#include "shim/bind/next.h"

#include <dlfcn.h>
#include <errno.h>

const char *dl_error_collect(struct thread *thread) {
    struct loader_state *state = loader_state(thread);
    int saved_errno = errno;
    errno = 0;
    const char *message = NEXT(dlerror)();
    if (message) {
        state->error_errno = errno;
        struct span text = span_of(message);
        if (text.length >= state->error.capacity) {
            text_close(&state->error);
            state->error = text_open(text.length + 4096);
        }
        text_truncate(&state->error, 0);
        text_add(&state->error, text);
        state->has_error = true;
    }
    errno = saved_errno;
    return message ? state->error.bytes : NULL;
}

void dl_error_discard_own(void) {
    int saved_errno = errno;
    NEXT(dlerror)();
    errno = saved_errno;
}

void dl_error_forget(struct thread *thread) {
    loader_state(thread)->has_error = false;
}

char *dl_error_take(struct thread *thread) {
    struct loader_state *state = loader_state(thread);
    dl_error_collect(thread);
    if (!state->has_error)
        return NULL;
    state->has_error = false;
    if (state->error_errno)
        errno = state->error_errno;
    return state->error.bytes;
}

void loader_state_release(struct thread *thread) {
    text_close(&loader_state(thread)->error);
    text_close(&loader_state(thread)->name_text);
}
