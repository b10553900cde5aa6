/* hang: a call was entered and not left. There is one finding for the run, since ranks wait for each other. */
#include "tools/diagnose/discord.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"

enum {
    TIMES_THE_USUAL = 10,
    WAITS_THAT_MAKE_A_HABIT = 10,
    MAX_WAITERS_LISTED = 6,
    RECENT_WORK = 3,
};

static const int64_t long_wait = 2 * SECOND, long_wait_while_running = 10 * SECOND;

struct work {
    const struct function *function;
    int64_t kernel;
    uint64_t id;
};

struct state {
    struct quoted_call call; /* the oldest that is still open */
    const struct function *function;
    int64_t age_ns;
    int64_t longest_wait_ns;
    uint64_t waits;
    struct collectives collectives;
    struct work recent[RECENT_WORK]; /* since the last wait that returned, the latest first */
};

struct run_state {
    struct collectives collectives;
    struct finding *finding;
    size_t waiters;
};

static bool can_block(const struct function *function) {
    return function->signature->traits & (TRAIT_WAIT | TRAIT_COLLECTIVE | TRAIT_COPY) ||
           function->signature->family == FAMILY_NCCL;
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    if (call->function->signature->family == FAMILY_NCCL)
        collectives_add_call(&state->collectives, inquiry, call);
    if (call->outcome == CALL_IN_FLIGHT && !call->depth &&
        (!state->function || (can_block(call->function) && !can_block(state->function)))) {
        state->function = call->function;
        state->age_ns = call->end_ns - call->start_ns;
        quoted_call_set(&state->call, inquiry->pass->model, call);
    } else if (call_traits(call) & (TRAIT_WAIT | TRAIT_COLLECTIVE) && call->outcome == CALL_RETURNED && !call->depth) {
        state->waits++;
        state->longest_wait_ns =
            call_duration(call) > state->longest_wait_ns ? call_duration(call) : state->longest_wait_ns;
        if (call_traits(call) & TRAIT_WAIT && !state->function)
            memset(state->recent, 0, sizeof state->recent);
    }
    if (!state->function && call_is_work(call)) {
        memmove(state->recent + 1, state->recent, sizeof state->recent - sizeof *state->recent);
        state->recent[0] = (struct work){call->function, call->kernel, call->id};
    }
}

/* A process that was killed from outside knows only roughly when, unless its parent or `gputrace run` recorded it. */
static bool age_is_unknown(const struct state *state, const struct process *process) {
    return process->state != PROCESS_RUNNING && process->file.header.ending == ENDING_UNKNOWN &&
           state->age_ns < long_wait;
}

static bool judge(const struct state *state, const struct inquiry *inquiry, enum severity *severity) {
    const struct process *process = inquiry->process;
    bool ended_well =
        process->state == PROCESS_REPLACED || (process->state == PROCESS_EXITED && !inquiry_process_failed(inquiry));
    if (!state->function || ended_well || (inquiry_own_crash(inquiry) && inquiry->fatal_call.id == state->call.id) ||
        inquiry_has(inquiry, FINDING_HOST_OUT_OF_MEMORY))
        return false;
    if (age_is_unknown(state, process)) {
        /* A healthy job that is killed is most likely waiting, too. */
        *severity =
            can_block(state->function) && state->waits < WAITS_THAT_MAKE_A_HABIT ? SEVERITY_ERROR : SEVERITY_NOTE;
        return can_block(state->function) || !inquiry_worked_after(inquiry, state->call.start_ns);
    }
    *severity =
        process->state == PROCESS_RUNNING && state->age_ns < long_wait_while_running ? SEVERITY_NOTE : SEVERITY_ERROR;
    /* One thread may wait for long while the others work. */
    return state->age_ns >= long_wait && state->age_ns / TIMES_THE_USUAL >= state->longest_wait_ns &&
           !inquiry_worked_after(inquiry, state->call.start_ns + state->age_ns / 2);
}

static void describe_awaited(const struct state *state, struct inquiry *inquiry, struct finding *finding) {
    if (state->function->signature->family == FAMILY_NCCL) {
        finding_evidence(finding, "It waits for the other ranks of its communicator.");
        return;
    }
    if (state->recent[0].function)
        finding_evidence(finding, "It waits for the work that came before it, the latest first:");
    for (const struct work *work = state->recent; work < state->recent + RECENT_WORK && work->function; work++) {
        const char *kernel = inquiry_kernel_name(inquiry, work->kernel);
        finding_evidence(finding, "  %s%s%s (call %s)", kernel ? kernel : "", kernel ? " by " : "",
                         work->function->name, unit_id(work->id).text);
    }
}

static void report_first(const struct state *state, struct inquiry *inquiry, struct finding *finding) {
    const char *name = state->function->name;
    struct word age = unit_duration(state->age_ns);
    if (age_is_unknown(state, inquiry->process))
        finding_title(finding, "The trace ends in %s, so the program %s there.", name,
                      finding->severity == SEVERITY_NOTE ? "may have hung" : "likely hung");
    else if (inquiry->process->state == PROCESS_RUNNING)
        finding_title(finding, "The program has been in %s for %s, and %s.", name, age.text,
                      finding->severity == SEVERITY_NOTE ? "may be hanging" : "likely hangs");
    else
        finding_title(finding, "The program hung in %s for %s, until it was stopped.", name, age.text);
    finding_quote(finding, &state->call);
    describe_awaited(state, inquiry, finding);
    if (state->waits)
        finding_evidence(finding, "Earlier waits took at most %s.", unit_duration(state->longest_wait_ns).text);
    if (age_is_unknown(state, inquiry->process))
        finding_evidence(finding, "The trace does not say for how long: `gputrace run` would have recorded that.");
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    struct run_state *run = run_state;
    enum severity severity;
    collectives_finish(&state->collectives, inquiry->process);
    collectives_move(&run->collectives, &state->collectives);
    if (!state->function && inquiry_last_host_site(inquiry))
        map_put(&run->collectives.whereabouts, (uintptr_t)inquiry->process, (void *)inquiry_last_host_site(inquiry));
    if (judge(state, inquiry, &severity)) {
        if (!run->waiters++) {
            run->finding = inquiry_report(inquiry, FINDING_HANG, severity);
            report_first(state, inquiry, run->finding);
        } else if (run->waiters <= MAX_WAITERS_LISTED) {
            finding_evidence(run->finding, "Process %u is in %s as well%s.", inquiry->process->pid,
                             state->function->name, at_site(state->call.site).text);
        }
        run->finding->process_count = run->waiters;
        run->finding->severity = severity > run->finding->severity ? severity : run->finding->severity;
    }
    quoted_call_free(&state->call);
}

static void conclude_run(void *run_state, const struct analysis *analysis, struct findings *findings) {
    struct run_state *run = run_state;
    (void)findings;
    enum discord discord =
        run->finding ? discord_explain(&run->collectives, analysis->run, run->finding) : DISCORD_NONE;
    if (discord == DISCORD_CERTAIN)
        run->finding->severity = SEVERITY_ERROR;
    if (run->finding && !discord) {
        finding_advice(run->finding,
                       "Look in that work for a loop that never ends, or for a wait on something that never "
                       "comes. While it hangs, a GPU at 100%% points to a kernel, and one at 0%% to the host:");
        finding_command(run->finding, "nvidia-smi --query-gpu=index,utilization.gpu --format=csv");
    }
    collectives_free(&run->collectives);
}

const struct rule hang_rule = {.state_size = sizeof(struct state),
                               .run_state_size = sizeof(struct run_state),
                               .call = take_call,
                               .conclude = conclude,
                               .conclude_run = conclude_run};
