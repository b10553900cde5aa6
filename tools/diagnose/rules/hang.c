/* hang: a call or a polling loop was entered and not left. A run has one finding, since ranks wait for each other. */
#include "tools/diagnose/discord.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"
#include "tools/diagnose/stuck_work.h"
#include "tools/frameworks/activity.h"

enum {
    TIMES_THE_USUAL = 10,
    WAITS_THAT_MAKE_A_HABIT = 10,
    MAX_WAITERS_LISTED = 6,
    FEWEST_POLLS = 4,
};

static const int64_t long_wait = 2 * SECOND, long_wait_while_running = 10 * SECOND;

/* Something that a thread is still waiting in. */
struct long_wait {
    const struct function *function; /* NULL if there is none */
    struct quoted_call call;
    struct stuck_call stuck;
    int64_t age_ns;
    uint64_t polls; /* 0 unless it is a loop of queries */
};

struct state {
    struct long_wait open;    /* the oldest call that has not returned */
    struct long_wait polling; /* queries that say "not ready", with no work between them. Quoted once they take long */
    uint64_t polled;          /* what the first of them asked about */
    int64_t longest_wait_ns;
    int64_t last_work_ns, longest_for_workers_ns;
    uint64_t waits;
    struct collectives collectives;
};

struct run_state {
    struct collectives collectives;
    struct finding *finding;
    size_t waiters;
    const struct process *suspended; /* the first rank that is */
};

static bool can_block(const struct function *function) {
    return function->signature->traits & (TRAIT_WAIT | TRAIT_COLLECTIVE | TRAIT_COPY) ||
           function->signature->family == FAMILY_NCCL;
}

static void describe_wait(struct long_wait *wait, const struct inquiry *inquiry, const struct call *call) {
    struct arguments arguments;
    arguments_decode(&arguments, call);
    bool is_work = call_traits(call) & TRAITS_DEVICE_WORK;
    wait->function = call->function;
    wait->stuck.place = work_place(&inquiry->pass->model->objects, &arguments);
    wait->stuck.place.has_stream &= is_work || argument_find(&arguments, "stream|hStream") >= 0;
    wait->stuck.finds_queue_full =
        is_work && !can_block(call->function) && inquiry->pass->queues->load >= SHALLOWEST_FULL_QUEUE;
    quoted_call_set(&wait->call, inquiry->pass->model, call);
}

static void count_wait(struct state *state, int64_t ns) {
    state->waits++;
    state->longest_wait_ns = ns > state->longest_wait_ns ? ns : state->longest_wait_ns;
}

static void end_polling(struct state *state) {
    count_wait(state, state->polling.age_ns);
    quoted_call_free(&state->polling.call);
    state->polling = (struct long_wait){0};
}

/* A loop may also ask about other events, which are ready. */
static void take_poll(struct state *state, const struct inquiry *inquiry, const struct call *call) {
    struct long_wait *polling = &state->polling;
    bool is_ready = !call->result || call->failed;
    if (is_ready && !polling->polls)
        return;
    uint64_t subject = map_key((struct span){(const char *)call->arguments.bytes, call->arguments.size});
    if (is_ready) {
        if (subject == state->polled)
            end_polling(state);
        return;
    }
    if (!polling->polls++) {
        polling->stuck.start_ns = call->start_ns;
        state->polled = subject;
    }
    /* The work that ended an earlier loop may be among what the size cap dropped. */
    struct interval dropped = dropped_period(inquiry->process);
    if (inquiry->dropped_work && polling->stuck.start_ns < dropped.start_ns && call->start_ns >= dropped.end_ns)
        polling->stuck.start_ns = call->start_ns;
    polling->age_ns = call->end_ns - polling->stuck.start_ns;
    if (!polling->function && polling->age_ns >= long_wait)
        describe_wait(polling, inquiry, call);
}

/* The time since the last work for which Python has waited for a loader's workers, or 0. */
static int64_t wait_for_workers(const struct state *state, const struct inquiry *inquiry) {
    int64_t since_ns = inquiry->host_since_ns > state->last_work_ns ? inquiry->host_since_ns : state->last_work_ns;
    return inquiry->host_ns > since_ns &&
                   stack_awaits_workers(sites_stack(&inquiry->process->catalog, inquiry->host_site))
               ? inquiry->host_ns - since_ns
               : 0;
}

static void take_work(struct state *state, const struct inquiry *inquiry, const struct call *call) {
    int64_t ns = wait_for_workers(state, inquiry);
    state->longest_for_workers_ns = ns > state->longest_for_workers_ns ? ns : state->longest_for_workers_ns;
    state->last_work_ns = call->start_ns;
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    struct long_wait *open = &state->open;
    if (call->function->signature->family == FAMILY_NCCL)
        collectives_add_call(&state->collectives, inquiry, call);
    if (call->depth)
        return;
    if (call_traits(call) & TRAITS_DEVICE_WORK)
        take_work(state, inquiry, call);
    if (call->outcome == CALL_IN_FLIGHT) {
        if (open->function && (can_block(open->function) || !can_block(call->function)))
            return;
        describe_wait(open, inquiry, call);
        open->stuck.start_ns = call->start_ns;
        open->age_ns = call->end_ns - call->start_ns;
    } else if (call_traits(call) & TRAIT_POLL) {
        take_poll(state, inquiry, call);
    } else if (call_traits(call) & (TRAIT_WAIT | TRAITS_DEVICE_WORK)) {
        if (state->polling.polls)
            end_polling(state);
        if (call_traits(call) & (TRAIT_WAIT | TRAIT_COLLECTIVE) && call->outcome == CALL_RETURNED)
            count_wait(state, call_duration(call));
    }
}

/* A loop counts if it went on to the end. A watchdog's queries say less than the call that it watches over. */
static const struct long_wait *choose_wait(const struct state *state, const struct process *process) {
    const struct long_wait *polling = &state->polling;
    int64_t silence_ns = process->end_ns - polling->stuck.start_ns - polling->age_ns;
    bool goes_on = polling->function && polling->polls >= FEWEST_POLLS &&
                   silence_ns <= long_wait + 2 * (polling->age_ns / (int64_t)polling->polls);
    return goes_on && state->open.age_ns < long_wait ? polling : &state->open;
}

/* A process that was killed from outside knows only roughly when, unless its parent or `gputrace run` recorded it. */
static bool age_is_unknown(const struct long_wait *wait, const struct process *process) {
    return process->state != PROCESS_RUNNING && process->file.header.ending == ENDING_UNKNOWN &&
           wait->age_ns < long_wait;
}

static bool judge(const struct state *state, const struct long_wait *wait, const struct inquiry *inquiry,
                  enum severity *severity) {
    const struct process *process = inquiry->process;
    bool ended_well =
        process->state == PROCESS_REPLACED || (process->state == PROCESS_EXITED && !inquiry_process_failed(inquiry));
    if (!wait->function || ended_well || (inquiry_own_crash(inquiry) && inquiry->fatal_call.id == wait->call.id) ||
        inquiry_has(inquiry, FINDING_HOST_OUT_OF_MEMORY))
        return false;
    if (age_is_unknown(wait, process)) {
        /* A healthy job that is killed is most likely waiting, too. */
        *severity =
            can_block(wait->function) && state->waits < WAITS_THAT_MAKE_A_HABIT ? SEVERITY_ERROR : SEVERITY_NOTE;
        return can_block(wait->function) || !inquiry_worked_after(inquiry, wait->stuck.start_ns);
    }
    *severity =
        process->state == PROCESS_RUNNING && wait->age_ns < long_wait_while_running ? SEVERITY_NOTE : SEVERITY_ERROR;
    /* One thread may wait for long while the others work. */
    return wait->age_ns >= long_wait && wait->age_ns / TIMES_THE_USUAL >= state->longest_wait_ns &&
           !inquiry_worked_after(inquiry, wait->stuck.start_ns + wait->age_ns / 2);
}

static void set_title(const struct long_wait *wait, const struct process *process, struct finding *finding) {
    const char *name = wait->function->name, *where = wait->polls ? "a loop of " : "";
    struct word age = unit_duration(wait->age_ns);
    bool is_doubtful = finding->severity == SEVERITY_NOTE;
    if (age_is_unknown(wait, process))
        finding_title(finding, "The trace ends in %s, so the program %s there.", name,
                      is_doubtful ? "may have hung" : "likely hung");
    else if (process->is_suspended)
        finding_title(finding, "The program had been in %s%s for %s when it was suspended, and %s.", where, name,
                      age.text, is_doubtful ? "may have hung" : "likely hung");
    else if (process->state == PROCESS_RUNNING)
        finding_title(finding, "The program has been in %s%s for %s, and %s.", where, name, age.text,
                      is_doubtful ? "may be hanging" : "likely hangs");
    else
        finding_title(finding, "The program hung in %s%s for %s, until it %s.", where, name, age.text,
                      process->state == PROCESS_EXITED ? "exited" : "was stopped");
}

static void report_first(const struct state *state, const struct long_wait *wait, struct inquiry *inquiry,
                         struct finding *finding) {
    set_title(wait, inquiry->process, finding);
    finding_quote(finding, &wait->call);
    if (wait->polls)
        finding_evidence(finding, "It asked %s times, and the device was never ready.",
                         unit_count((int64_t)wait->polls).text);
    if (wait->function->signature->family == FAMILY_NCCL)
        finding_evidence(finding, "It waits for the other ranks of its communicator.");
    else if (wait->function->traits & (TRAIT_WAIT | TRAIT_POLL | TRAITS_DEVICE_WORK | TRAIT_MEMORY))
        finding_add_stuck_work(finding, inquiry, wait->stuck);
    if (state->waits)
        finding_evidence(finding, "Earlier waits took at most %s.", unit_duration(state->longest_wait_ns).text);
    if (age_is_unknown(wait, inquiry->process))
        finding_evidence(finding, "The trace does not say for how long: `gputrace run` would have recorded that.");
}

/* The first batch may take any time, so there must have been steps. */
static void look_at_workers(const struct state *state, struct inquiry *inquiry) {
    const struct process *process = inquiry->process;
    int64_t ns = wait_for_workers(state, inquiry);
    bool is_running = process->state == PROCESS_RUNNING;
    if (ns < (is_running ? long_wait_while_running : 2 * long_wait) ||
        ns / TIMES_THE_USUAL < state->longest_for_workers_ns || process->end_ns - inquiry->host_ns > long_wait ||
        !inquiry->pass->result->steps.count || (process->state == PROCESS_EXITED && !inquiry_process_failed(inquiry)))
        return;
    const struct stack *stack = sites_stack(&process->catalog, inquiry->host_site);
    struct finding *finding = inquiry_report(inquiry, FINDING_HANG, SEVERITY_ERROR);
    finding->time_ns = inquiry->host_ns - ns;
    finding->site = stack_site(stack);
    finding_title(finding, "The program likely %s: for %s it %s for a batch from its loader's workers.",
                  is_running ? "hangs" : "hung", unit_duration(ns).text, is_running ? "has waited" : "waited");
    if (state->longest_for_workers_ns)
        finding_evidence(finding, "Earlier batches took at most %s.",
                         unit_duration(state->longest_for_workers_ns).text);
    finding_evidence(finding, "A forked worker waits for ever for a lock or a pool of threads that its parent had.");
    finding_advice(finding, "%s", inquiry_advice(inquiry, stack, ADVICE_FREE_WORKERS));
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    struct run_state *run = run_state;
    const struct long_wait *wait = choose_wait(state, inquiry->process);
    enum severity severity;
    collectives_finish(&state->collectives, inquiry->process);
    collectives_move(&run->collectives, &state->collectives);
    if (!wait->function && inquiry_last_host_site(inquiry))
        map_put(&run->collectives.whereabouts, (uintptr_t)inquiry->process, (void *)inquiry_last_host_site(inquiry));
    if (inquiry->process->is_suspended && inquiry->process->rank != NO_RANK && !run->suspended)
        run->suspended = inquiry->process;
    if (judge(state, wait, inquiry, &severity)) {
        if (!run->waiters++) {
            run->finding = inquiry_report(inquiry, FINDING_HANG, severity);
            report_first(state, wait, inquiry, run->finding);
        } else if (run->waiters <= MAX_WAITERS_LISTED) {
            finding_evidence(run->finding, "Process %u is in %s as well%s.", inquiry->process->pid,
                             wait->function->name, at_site(wait->call.site).text);
        }
        run->finding->process_count = run->waiters;
        run->finding->severity = severity > run->finding->severity ? severity : run->finding->severity;
    } else {
        look_at_workers(state, inquiry);
    }
    quoted_call_free(&state->open.call);
    quoted_call_free(&state->polling.call);
}

static void conclude_run(void *run_state, const struct analysis *analysis, struct findings *findings) {
    struct run_state *run = run_state;
    (void)findings;
    if (run->finding && run->suspended && !run->finding->process->is_suspended) {
        finding_title(run->finding, "The job likely waits for rank %d, which is suspended.", run->suspended->rank);
        finding_advice(run->finding, "Let it go on, or leave the debugger that holds it:");
        finding_command(run->finding, "kill -CONT %u", run->suspended->pid);
        collectives_free(&run->collectives);
        return;
    }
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
