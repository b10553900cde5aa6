/* Keeps dlerror as the program would find it, although the shim reads it and calls the loader itself. */
#pragma once

#include "shim/base/text.h"
#include "shim/record/thread.h"

/* A dlopen whose outcome is not known yet. */
struct request {
    bool pending, noted;
    unsigned id;
    int flags;
    const char *name; /* in `name_text` */
    struct module *caller;
    uint64_t start_ns;
};

struct loader_state {
    struct text error;
    bool in_hook;
    bool has_error;
    int error_errno;
    struct text name_text;
    struct request request;
    uint64_t loading_since_ns; /* of a load whose constructors may still be running, or 0 */
};

_Static_assert(sizeof(struct loader_state) <= THREAD_SLOT_SIZE, "it fits its slot");

static inline struct loader_state *loader_state(struct thread *thread) {
    return (struct loader_state *)thread->slots[THREAD_LOADER];
}

/* Moves the loader's pending error, if any, into the thread's state. Returns it, or NULL if there was none. */
const char *dl_error_collect(struct thread *thread);

/* After the shim's own calls of the loader, which follow a dl_error_collect. */
void dl_error_discard_own(void);

/* Every call of the program into the loader forgets the last error. */
void dl_error_forget(struct thread *thread);

/* What dlerror returns. */
char *dl_error_take(struct thread *thread);

void loader_state_release(struct thread *thread);
