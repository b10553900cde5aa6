#include "shim/stacks/site.h"

#include "shim/base/hash.h"
#include "shim/stacks/attempt.h"
#include "shim/stacks/native_site.h"
#include "shim/stacks/python.h"
#include "shim/stacks/python_site.h"
#include "shim/stacks/tree.h"
#include "shim/stacks/variants.h"

struct latest_caller latest_caller;
static struct latest_caller first_caller;
const struct callbacks *site_callbacks;
struct placing (*site_placer)(const struct caller *caller);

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
    return state ? python_site_of(LOAD(latest_caller.python), state, true) : 0;
}

enum {
    MOST_THREADS_SEARCHED = 256
};

struct callback_search {
    const struct interpreter *python;
    const struct callbacks *callbacks;
    const char *state;
    bool is_true;
};

/* By the file of the thread's innermost frame, or of its outermost. */
static bool is_in(const struct callback_search *search, const char *state, bool is_innermost, const char *files) {
    struct python_frame frames[MOST_PYTHON_FRAMES];
    char buffer[LONGEST_PYTHON_NAME];
    struct text file = text_in(buffer, sizeof buffer);
    unsigned count = python_walk(search->python, state, frames);
    if (count)
        python_add_file(search->python, frames[is_innermost ? 0 : count - 1].code, &file);
    return count && globs_match(files, ' ', span_of(buffer));
}

static void see_if_waiting(void *argument) {
    struct callback_search *search = argument;
    search->is_true = is_in(search, search->state, true, search->callbacks->waiting_files);
}

static void find_callback(void *argument) {
    struct callback_search *search = argument;
    for (int left = MOST_THREADS_SEARCHED; left && !search->is_true; left--) {
        if (!(search->state = interpreter_next_state(search->python, search->state)))
            return;
        search->is_true = is_in(search, search->state, false, search->callbacks->calling_files);
    }
}

/* A callback that calls the GPU becomes the latest caller, and leaves no site once it has returned. */
uint32_t site_of_awaited_python(void) {
    struct callback_search search = {LOAD(latest_caller.python), LOAD(site_callbacks), LOAD(latest_caller.state),
                                     false};
    uint32_t site = site_of_latest_caller();
    if (!search.callbacks || !search.state || (site && !(attempt(see_if_waiting, &search) && search.is_true)))
        return site;
    search = (struct callback_search){search.python, search.callbacks, NULL, false};
    bool is_found = attempt_through(search.python->module, find_callback, &search) && search.is_true;
    uint32_t other = is_found ? python_site_of(search.python, search.state, true) : 0;
    return other ? other : site;
}

static ALWAYS_INLINE struct placing place(const struct caller *caller) {
    struct placing (*placer)(const struct caller *) = LOAD(site_placer);
    return placer ? placer(caller) : (struct placing){.site = caller->site};
}

static uint64_t position_of_latest_caller(const struct interpreter *python) {
    return python_position(python, LOAD(latest_caller.state));
}

/*
 * It waits at one line for a whole backward pass. So the answer holds while one word of each frame stays the same,
 * until Python makes a call of its own or the period ends.
 */
static uint32_t site_of_waiting_thread(const struct caller *caller) {
    uint64_t position = position_of_latest_caller(caller->python), known = LOAD(latest_caller.waiting_site);
    uint64_t key = hash_mix(position, caller->period) << 32;
    if (LIKELY((uint32_t)known && known >> 32 == key >> 32))
        return (uint32_t)known;
    uint32_t site = site_of_latest_caller();
    if (position && position == position_of_latest_caller(caller->python))
        STORE(latest_caller.waiting_site, key | site);
    return site;
}

/* A framework's own thread works for the Python thread that waits for it. */
static uint32_t site_on_behalf(const struct caller *caller, struct placing placing) {
    if (placing.site || placing.has_no_line)
        return placing.site | placing.is_backward;
    const struct interpreter *python = caller->python;
    uint32_t site = python->minor && python->is_initialised() ? site_of_waiting_thread(caller) : 0;
    return site ? variant_site(site, placing.layer, PHASE_NONE) | placing.is_backward : 0;
}

static inline uint32_t site_of(struct thread *thread, const struct frame *frame, bool is_repeat) {
    const struct interpreter *python = interpreter_find();
    if (!python)
        return native_site_of(thread, frame);

    /* Not worth an atomic addition: only that it changes matters. */
    __atomic_store_n(&latest_caller.calls, __atomic_load_n(&latest_caller.calls, __ATOMIC_RELAXED) + 1,
                     __ATOMIC_RELAXED);
    struct caller caller = {python, interpreter_own_state(python), site_trust_period(thread->lane),
                            .function = frame->function};
    caller.site = is_repeat ? python_site_quickly(python, caller.state, caller.period)
                            : python_site_of(python, caller.state, false);
    struct placing placing = place(&caller);
    if (placing.site && !placing.is_backward) {
        STORE(latest_caller.waiting_site, 0);
        if (UNLIKELY(LOAD(latest_caller.state) != caller.state || LOAD(latest_caller.thread) != thread) && caller.site)
            change_caller(python, caller.state, thread);
        return placing.site;
    }

    /* A program can be linked to Python, and still make its calls by itself. */
    if (python->minor && !LOAD(latest_caller.python))
        return native_site_of(thread, frame);
    __atomic_store_n(&latest_caller.helper, thread, __ATOMIC_RELAXED);
    __atomic_store_n(&latest_caller.helper_takes_turns, placing.is_backward, __ATOMIC_RELAXED);
    return site_on_behalf(&caller, placing);
}

struct placing site_of_tensor(const struct thread *thread) {
    const struct interpreter *python = interpreter_find();
    if (!python)
        return (struct placing){0};
    struct caller caller = {python, interpreter_own_state(python), site_trust_period(thread->lane), 0, NULL};
    caller.site = python_site_quickly(python, caller.state, caller.period);
    struct placing placing = place(&caller);
    placing.site = site_on_behalf(&caller, placing);
    return placing;
}

uint32_t site_of_waiting_caller(const struct thread *thread) {
    const struct interpreter *python = interpreter_find();
    const char *state = python ? interpreter_own_state(python) : NULL;
    uint32_t site = state ? python_site_of(python, state, false) : 0;
    STORE(latest_caller.waiting_site, 0);
    if (site && (LOAD(latest_caller.state) != state || LOAD(latest_caller.thread) != thread))
        change_caller(python, state, thread);
    return site;
}

uint64_t site_position(void) {
    const struct interpreter *python = interpreter_find();
    return python ? python_position(python, interpreter_own_state(python)) : 0;
}

uint32_t site_of_this_thread(void) {
    const struct interpreter *python = interpreter_find();
    uint32_t site = python ? python_site_of(python, interpreter_own_state(python), false) : 0;
    return site ? site : native_site_here();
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
    if (LOAD(latest_caller.helper) == thread)
        STORE(latest_caller.helper, NULL);
    if (LOAD(latest_caller.thread) == thread) {
        STORE(latest_caller.state, LOAD(first_caller.state));
        STORE(latest_caller.thread, LOAD(first_caller.thread));
    }
}

void sites_after_fork(void) {
    first_caller = latest_caller = (struct latest_caller){0};
    tree_after_fork();
    variants_after_fork();
    python_sites_after_fork();
    native_sites_after_fork();
}
