/* Where in the program a call comes from. format.h says what the number is. */
#pragma once

#include "shim/record/thread.h"

/* `frame` is that of the thread's outermost call. */
uint32_t site_of_call(struct thread *thread, const struct frame *frame);

/* The same for the short path, which takes a Python stack on trust for a moment after it was last checked. */
uint32_t site_of_repeat(struct thread *thread, const struct frame *frame);

/* Tells apart the calling thread's calls from one line of Python. 0 in other programs, whose sites do that. */
uint64_t site_position(void);

/* That trust ends when this changes, about twice a second. */
static inline uint64_t site_trust_period(const struct lane *lane) {
    return lane->slot->latest.monotonic_ns >> 29;
}

/* The calling thread, as a framework is told of it. */
struct caller {
    const struct interpreter *python;
    const char *state; /* or NULL */
    uint64_t period;
    uint32_t site;                   /* of its own frames, or 0 */
    const struct function *function; /* that it calls, or NULL if it makes a tensor */
};

/* What the framework says of it. */
struct placing {
    uint32_t site;  /* with its variant. If it is 0, the site is where the latest Python caller waits, */
    uint32_t layer; /* in this layer */
    uint8_t holder; /* of a tensor that is made now */
    bool is_backward;
    bool has_no_line; /* it works for nobody who is known */
};

/* NULL until a framework is loaded. */
extern struct placing (*site_placer)(const struct caller *caller);

/* For a tensor that the calling thread makes. It must have a lane. */
struct placing site_of_tensor(const struct thread *thread);

/* For a thread that is about to wait while a framework's threads work for it. It must have a lane. */
uint32_t site_of_waiting_caller(const struct thread *thread);

/* Outside any GPU call. */
uint32_t site_of_this_thread(void);

/* The Python thread that last made a call with a site, and how many such calls any thread has made. */
extern struct latest_caller {
    const struct interpreter *python;
    const char *state;
    const struct thread *thread;
    const struct thread *helper; /* that last made one for it, as PyTorch's thread of backward passes does */
    uint64_t calls;
    uint64_t waiting_site;   /* where it was last found by such a helper, under a hash of its frames, or 0 */
    bool helper_takes_turns; /* with it, as that one does */
    bool awaits_compiler;    /* in native code, where its frames do not show it */
} latest_caller;

/* Where that thread is now, or 0. */
uint32_t site_of_latest_caller(void);

/* Of a framework whose own threads call Python while the program waits for them. Both are lists of globs. */
extern const struct callbacks {
    const char *waiting_files, *calling_files;
} *site_callbacks;

/* As site_of_latest_caller, but of such a callback if it waits for one, or for the GIL that one holds. */
uint32_t site_of_awaited_python(void);

void sites_end_thread(const struct thread *thread);
void sites_after_fork(void);
