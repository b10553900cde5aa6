/* What every rule wants to know about the process under examination. */
#pragma once

#include "tools/analysis/analysis.h"
#include "tools/base/pattern.h"
#include "tools/diagnose/failures.h"
#include "tools/diagnose/finding.h"
#include "tools/frameworks/framework.h"
#include "tools/render/units.h"

#define MILLISECOND ((int64_t)1000000)
#define SECOND (1000 * MILLISECOND)
#define MIB ((int64_t)1 << 20)
#define GIB ((int64_t)1 << 30)
#define EVER INT64_MIN

struct inquiry {
    const struct pass *pass;
    const struct process *process;
    struct findings *findings;
    size_t first_finding;       /* of this process */
    struct libraries libraries; /* of this process alone */
    struct failures failures;
    uint64_t work; /* calls so far that put work on a device, in the part that the trace has */
    int64_t first_work_ns, last_work_ns, last_call_ns;
    uint32_t host_site; /* of the latest sample of Python, and its time */
    int64_t host_ns;
    bool dropped_work;             /* the size cap dropped some */
    struct quoted_call fatal_call; /* the application's call that the process crashed in, if any */
    const struct function *fatal_function;
    char *fatal_range; /* of NVTX, or NULL */
    struct suspects fatal_suspects;
    bool crash_is_explained;
    int64_t driver_cuda, runtime_cuda, cudnn_cuda; /* as they were reported, or -1 */
    int64_t device_count;                          /* as the program was told, or -1 */
    char *scratch[8];
    size_t next_scratch;
};

void inquiry_begin(struct inquiry *inquiry, const struct pass *pass);
void inquiry_add_call(struct inquiry *inquiry, const struct call *call);
void inquiry_free(struct inquiry *inquiry);

/* Work that was really submitted, counted once however many libraries pass it on. */
static inline bool call_is_work(const struct call *call) {
    return call_traits(call) & TRAITS_DEVICE_WORK && !call->failed && !call->captured &&
           !call_is_inside(call, TRAITS_DEVICE_WORK);
}

static inline bool inquiry_did_work(const struct inquiry *inquiry) {
    return inquiry->work || inquiry->dropped_work;
}

static inline bool inquiry_worked_after(const struct inquiry *inquiry, int64_t time_ns) {
    return inquiry->work && inquiry->last_work_ns > time_ns;
}

/* It crashed or exited with a status other than 0. Being killed or interrupted is no failure of its own. */
bool inquiry_process_failed(const struct inquiry *inquiry);

/* The crash note, unless the signal was sent by another process. */
const struct note *inquiry_own_crash(const struct inquiry *inquiry);

/* Whether the trace has every call of these kinds that the process made. */
bool inquiry_has_all(const struct inquiry *inquiry, unsigned kinds);

/* An error if the process got no further or never worked, a note if it went on to a good end, else a warning. */
enum severity inquiry_severity_of_trouble(const struct inquiry *inquiry, int64_t time_ns);

/* Fails for one that is explained, repeats another, or is a refusal that a healthy program takes in its stride. */
bool inquiry_judge_failure(const struct inquiry *inquiry, const struct failure *failure, enum severity *severity);

/* Starts a finding about this process. */
struct finding *inquiry_report(struct inquiry *inquiry, enum finding_kind kind, enum severity severity);
struct finding *inquiry_find(const struct inquiry *inquiry, enum finding_kind kind); /* or NULL */
bool inquiry_has(const struct inquiry *inquiry, enum finding_kind kind);
bool inquiry_has_error(const struct inquiry *inquiry);

/* Cites a failure with what failed inside it, and marks it as explained. */
void finding_cite(struct finding *finding, struct failure *failure);

/* As it was when CUDA was initialised, or else when the trace began. NULL if it was not set. */
const char *inquiry_variable(const struct inquiry *inquiry, const char *name);

/* The first library with this stem, such as "libcuda", that was loaded, or NULL. */
const struct library *inquiry_library(const struct inquiry *inquiry, const char *stem);

/* NULL if the process knows none with this number. For -1, its only device, if it has just one. */
const struct device *inquiry_device(const struct inquiry *inquiry, int index);

/* Takes over a string, and frees it some calls later: for a phrase among the arguments of a format. */
const char *inquiry_hold(struct inquiry *inquiry, char *text);

/* "device 1 (Quadro K620)", held. */
const char *inquiry_device_name(struct inquiry *inquiry, int index);

/* Short, and held. NULL if the trace lacks it. */
const char *inquiry_kernel_name(struct inquiry *inquiry, int64_t kernel);
const char *inquiry_symbol_name(struct inquiry *inquiry, const char *mangled);

/* Where Python was last seen, if it has given the GPU no work since. Otherwise NULL. */
const struct site *inquiry_last_host_site(const struct inquiry *inquiry);

/* In the words of what the process runs, as framework_advice gives it. Without a stack, that which launches most. */
const char *inquiry_advice(const struct inquiry *inquiry, const struct stack *stack, enum advice advice);

/* Adds that to the fix, if there is any. */
void inquiry_advise(const struct inquiry *inquiry, struct finding *finding, enum advice advice);
