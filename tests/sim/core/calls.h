/* Counting the calls that the stand-ins receive, and making a chosen one go wrong. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct sim_function {
    const char *name;
    struct sim_entry *_Atomic entry; /* Made at the first call; outlives the library. */
};

struct sim_thread {
    const char *function; /* The innermost stand-in that is running, or NULL in the program's code. */
    const char *callback; /* Set while the program runs a callback that must not call CUDA. */
    struct CUctx_st *context;
    struct sim_counts *counts;
};

extern _Thread_local struct sim_thread sim_thread __attribute__((tls_model("initial-exec")));

struct sim_frame {
    const char *caller;
    int injected_status;
};

struct sim_frame sim_enter(struct sim_function *function);

static inline void sim_leave(const struct sim_frame *frame) {
    sim_thread.function = frame->caller;
}

void sim_report_calls(FILE *file);

/* Opens a stand-in that returns no status. */
#define SIM_COUNT()                                               \
    static struct sim_function sim_function = {.name = __func__}; \
    __attribute__((cleanup(sim_leave))) const struct sim_frame sim_frame = sim_enter(&sim_function)

/* Opens a stand-in that returns a status. */
#define SIM_CALL()                 \
    SIM_COUNT();                   \
    if (sim_frame.injected_status) \
    return sim_frame.injected_status

/* Runs the program's own code, whose calls come from outside. `kind` names a callback that must not call CUDA. */
#define SIM_CALL_BACK(kind, call)                   \
    do {                                            \
        const struct sim_thread saved = sim_thread; \
        sim_thread.function = NULL;                 \
        sim_thread.callback = kind;                 \
        call;                                       \
        sim_thread.function = saved.function;       \
        sim_thread.callback = saved.callback;       \
    } while (0)
