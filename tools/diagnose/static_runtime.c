#include "tools/diagnose/static_runtime.h"

#include "tools/libraries/cuda/cuda.h"

enum {
    MAJOR = 1000,
    FIRST_WITH_TODAYS_LOOK_UP = 12000,
};

void static_runtime_free(struct static_runtime *runtime) {
    quoted_call_free(&runtime->version);
    quoted_call_free(&runtime->opening);
    quoted_call_free(&runtime->newest);
}

static void add_look_up(struct static_runtime *runtime, const struct model *model, const struct call *call) {
    int64_t cuda = cuda_release_looked_up(call);
    if (!cuda) {
        quoted_call_set(&runtime->opening, model, call);
    } else if (cuda > runtime->newest_cuda) {
        runtime->newest_cuda = cuda;
        quoted_call_set(&runtime->newest, model, call);
    }
}

void static_runtime_add_call(struct static_runtime *runtime, const struct inquiry *inquiry, const struct call *call) {
    if (call->function->signature->family != FAMILY_DRIVER)
        return;
    if (call_traits(call) & TRAIT_INITIALISES) {
        static_runtime_free(runtime);
        *runtime = (struct static_runtime){.was_initialised = true};
    } else if (!call->depth && call_traits(call) & TRAIT_LOOKS_UP) {
        add_look_up(runtime, inquiry->pass->model, call);
    } else if (!call->depth && !runtime->version.text) {
        quoted_call_set(&runtime->version, inquiry->pass->model, call);
    }
}

static struct refusal find_refusal(const struct static_runtime *runtime, const struct inquiry *inquiry) {
    int64_t have = inquiry->driver_cuda, next = have - have % MAJOR + MAJOR;
    if (runtime->newest_cuda >= next)
        return (struct refusal){&runtime->newest, runtime->newest_cuda - runtime->newest_cuda % MAJOR, true};
    /* CUDA 13 leaves out the functions that are newer than the driver. */
    if (runtime->opening.text)
        return (struct refusal){&runtime->version, next, true};
    /* CUDA 12 does not find the function by which it would look up the others. */
    bool asked_only_that = !runtime->was_initialised && !inquiry_did_work(inquiry) && !runtime->newest_cuda;
    if (have < FIRST_WITH_TODAYS_LOOK_UP && asked_only_that && inquiry_process_failed(inquiry))
        return (struct refusal){&runtime->version, next, false};
    return (struct refusal){0};
}

struct refusal static_runtime_refusal(const struct static_runtime *runtime, const struct inquiry *inquiry) {
    const struct process *process = inquiry->process;
    bool is_whole = inquiry_has_all(inquiry, CALLS_WORK) && process->state != PROCESS_RUNNING &&
                    !note_number(process->identity, FIELD(process, filtered), 0);
    struct refusal refusal = is_whole && runtime->version.text && inquiry->driver_cuda > 0
                                 ? find_refusal(runtime, inquiry)
                                 : (struct refusal){0};
    return refusal.call && inquiry_worked_after(inquiry, refusal.call->start_ns) ? (struct refusal){0} : refusal;
}
