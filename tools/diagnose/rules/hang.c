/*
 * hang: a call or a polling loop was entered and not left, or the host stands still outside any call. A run has one
 * finding, since ranks wait for each other.
 */
#include "tools/diagnose/discord.h"
#include "tools/diagnose/parting.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"
#include "tools/diagnose/standstill.h"
#include "tools/diagnose/stuck_work.h"
#include "tools/frameworks/activity.h"

#include <signal.h>

enum {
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
    const struct stack *stack;
    uint32_t tid;
    struct habit habit; /* of the waits before it */
    bool was_aborted;
    int64_t age_ns;
    uint64_t polls; /* 0 unless it is a loop of queries */
};

struct state {
    struct long_wait open;     /* the oldest call that has not returned */
    struct long_wait polling;  /* queries that say "not ready", with no work between them. Quoted once they take long */
    struct long_wait returned; /* the latest long one that did, which may be because a watchdog aborted NCCL */
    uint64_t polled;           /* what the first of them asked about */
    struct habit habit;        /* of all waits */
    struct map waits_by_site;
    struct pauses pauses;
    uint64_t waits;
    struct collectives collectives;
};

/* One for each process. */
struct waiter {
    const struct whereabouts *end;
    struct finding *finding; /* or NULL */
    char *function;          /* that it hangs in; NULL if it stands still on the host */
    int64_t since_ns;        /* its last progress */
    int64_t halfway_ns;      /* through its standstill */
    bool is_at_work;
};

enum verdict {
    VERDICT_NONE,
    VERDICT_USUAL, /* its waits were always long, so it hangs only if the ranks are seen to disagree */
    VERDICT_HANG,
};

struct run_state {
    struct collectives collectives;
    VECTOR(struct waiter) waiters;
    const struct process *suspended; /* the first rank that is */
};

static bool can_block(const struct function *function) {
    return function->signature->traits & (TRAIT_WAIT | TRAIT_COLLECTIVE | TRAIT_COPY) ||
           function->signature->family == FAMILY_NCCL;
}

static void describe_wait(struct long_wait *wait, const struct state *state, const struct inquiry *inquiry,
                          const struct call *call) {
    struct arguments arguments;
    arguments_decode(&arguments, call);
    bool is_work = call_traits(call) & TRAITS_DEVICE_WORK;
    wait->function = call->function;
    wait->stack = call_stack(call);
    /* A long evaluation at one line says nothing about the waits at another. */
    wait->habit = habits_at(&state->waits_by_site, site_plain(call->site));
    wait->habit = wait->habit.second_ns ? wait->habit : state->habit;
    wait->tid = call->tid;
    wait->stuck.place = work_place(&inquiry->pass->model->objects, &arguments);
    wait->stuck.place.has_stream &= is_work || argument_find(&arguments, "stream|hStream") >= 0;
    wait->stuck.finds_queue_full =
        is_work && !can_block(call->function) && inquiry->pass->queues->load >= SHALLOWEST_FULL_QUEUE;
    quoted_call_set(&wait->call, inquiry->pass->model, call);
}

static void count_wait(struct state *state, uint32_t site, int64_t ns) {
    state->waits++;
    habit_add(&state->habit, ns);
    if (site)
        habits_add(&state->waits_by_site, site, ns);
}

static void end_polling(struct state *state) {
    count_wait(state, 0, state->polling.age_ns);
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
        describe_wait(polling, state, inquiry, call);
}

/* Aborting a communicator ends its kernels, so the wait for them returns. A job that recovers makes a new one. */
static void follow_aborts(struct state *state, const struct inquiry *inquiry, const struct call *call) {
    struct long_wait *wait = &state->returned;
    enum role role = call->function->signature->family == FAMILY_NCCL ? call->function->role : ROLE_NONE;
    int64_t age_ns = call->start_ns - wait->stuck.start_ns;
    if (role == ROLE_DESTROY && !wait->was_aborted && age_ns >= long_wait && age_ns <= wait->age_ns) {
        wait->was_aborted = true;
    } else if (role == ROLE_CREATE) {
        wait->was_aborted = false;
    } else if (!wait->was_aborted && call->outcome == CALL_RETURNED && call->end_ns - call->start_ns >= long_wait &&
               can_block(call->function)) {
        describe_wait(wait, state, inquiry, call);
        wait->stuck.start_ns = call->start_ns;
        wait->age_ns = call->end_ns - call->start_ns;
    }
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    struct long_wait *open = &state->open;
    if (call->function->signature->family == FAMILY_NCCL)
        collectives_add_call(&state->collectives, inquiry, call);
    if (call->depth)
        return;
    follow_aborts(state, inquiry, call);
    pauses_add_call(&state->pauses, inquiry, call);
    if (call->outcome == CALL_IN_FLIGHT) {
        if (open->function && (can_block(open->function) || !can_block(call->function)))
            return;
        describe_wait(open, state, inquiry, call);
        open->stuck.start_ns = call->start_ns;
        open->age_ns = call->end_ns - call->start_ns;
    } else if (call_traits(call) & TRAIT_POLL) {
        take_poll(state, inquiry, call);
    } else if (call_traits(call) & (TRAIT_WAIT | TRAITS_DEVICE_WORK)) {
        if (state->polling.polls)
            end_polling(state);
        if (call_traits(call) & (TRAIT_WAIT | TRAIT_COLLECTIVE) && call->outcome == CALL_RETURNED)
            count_wait(state, site_plain(call->site), call_duration(call));
    }
}

/* A loop counts if it went on to the end. A watchdog's queries say less than the call that it watches over. */
static const struct long_wait *choose_wait(const struct state *state, const struct process *process) {
    const struct long_wait *polling = &state->polling;
    int64_t silence_ns = process->end_ns - polling->stuck.start_ns - polling->age_ns;
    bool goes_on = polling->function && polling->polls >= FEWEST_POLLS &&
                   silence_ns <= long_wait + 2 * (polling->age_ns / (int64_t)polling->polls);
    if (state->returned.was_aborted)
        return &state->returned;
    return goes_on && state->open.age_ns < long_wait ? polling : &state->open;
}

/* A process that was killed from outside knows only roughly when, unless its parent or `gputrace run` recorded it. */
static bool age_is_unknown(const struct long_wait *wait, const struct process *process) {
    return process->state != PROCESS_RUNNING && process->file.header.ending == ENDING_UNKNOWN &&
           wait->age_ns < long_wait;
}

static enum verdict judge(const struct state *state, const struct long_wait *wait, const struct inquiry *inquiry,
                          enum severity *severity) {
    const struct process *process = inquiry->process;
    bool ended_well =
        process->state == PROCESS_REPLACED || (process->state == PROCESS_EXITED && !inquiry_process_failed(inquiry));
    /* The handler of an alarm may abort on top of the call. */
    bool crashed_in_it =
        wait->function && inquiry_own_crash(inquiry) && inquiry->fatal_call.id == wait->call.id &&
        (process->file.header.ending_code != SIGABRT || wait->age_ns < long_wait || !can_block(wait->function));
    if (!wait->function || ended_well || crashed_in_it || inquiry_has(inquiry, FINDING_HOST_OUT_OF_MEMORY))
        return VERDICT_NONE;
    if (age_is_unknown(wait, process)) {
        /* A healthy job that is killed is most likely waiting, too. */
        *severity =
            can_block(wait->function) && state->waits < WAITS_THAT_MAKE_A_HABIT ? SEVERITY_ERROR : SEVERITY_NOTE;
        return can_block(wait->function) || !inquiry_worked_after(inquiry, wait->stuck.start_ns) ? VERDICT_HANG
                                                                                                 : VERDICT_NONE;
    }
    *severity =
        process->state == PROCESS_RUNNING && wait->age_ns < long_wait_while_running ? SEVERITY_NOTE : SEVERITY_ERROR;
    /* One thread may wait for long while the others work. */
    if (wait->age_ns < long_wait ||
        (!wait->was_aborted && inquiry_worked_after(inquiry, wait->stuck.start_ns + wait->age_ns / 2)))
        return VERDICT_NONE;
    return wait->age_ns >= habit_limit(wait->habit) ? VERDICT_HANG : VERDICT_USUAL;
}

static void set_title(const struct long_wait *wait, const struct process *process, struct finding *finding) {
    const char *name = wait->function->name, *where = wait->polls ? "a loop of " : "";
    struct word age = unit_duration(wait->age_ns);
    bool is_doubtful = finding->severity == SEVERITY_NOTE;
    if (wait->was_aborted)
        finding_title(finding, "The program hung in %s for %s, until another thread aborted its communicator.", name,
                      age.text);
    else if (age_is_unknown(wait, process))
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

static void report_wait(const struct long_wait *wait, struct inquiry *inquiry, struct finding *finding) {
    set_title(wait, inquiry->process, finding);
    finding_quote(finding, &wait->call);
    if (wait->polls)
        finding_evidence(finding, "It asked %s times, and the device was never ready.",
                         unit_count((int64_t)wait->polls).text);
    if (wait->function->signature->family == FAMILY_NCCL)
        finding_evidence(finding, "It waits for the other ranks of its communicator.");
    else if (!wait->was_aborted &&
             wait->function->traits & (TRAIT_WAIT | TRAIT_POLL | TRAITS_DEVICE_WORK | TRAIT_MEMORY))
        finding_add_stuck_work(finding, inquiry, wait->stuck);
    if (wait->habit.longest_ns)
        finding_evidence(finding, "Earlier waits took at most %s.", unit_duration(wait->habit.longest_ns).text);
    if (age_is_unknown(wait, inquiry->process))
        finding_evidence(finding, "The trace does not say for how long: `gputrace run` would have recorded that.");
}

static void take_sample(void *context, struct inquiry *inquiry, int64_t ns) {
    struct state *state = context;
    pauses_add_sample(&state->pauses, sites_stack(&inquiry->process->catalog, inquiry->host_site), ns);
}

static const struct site *outermost_frame(const struct stack *stack) {
    while (stack && stack->outer)
        stack = stack->outer;
    return stack ? stack->frame : NULL;
}

/* Python's main thread ran the program from one frame, and what it runs from another is an exit handler. */
static bool has_left_program(const struct pauses *pauses, const struct process *process, const struct stack *stack) {
    const struct site *before = outermost_frame(sites_stack(&process->catalog, pauses->site)),
                      *now = outermost_frame(stack);
    bool is_python = before && now && before->function_line && now->function_line;
    return stack_is_exiting(stack) ||
           (is_python && pauses->worker == process->pid && before->function && !strcmp(before->function, "<module>") &&
            (before->function_line != now->function_line || strcmp(before->file, now->file) != 0));
}

static struct whereabouts *find_whereabouts(const struct pauses *pauses, const struct long_wait *wait,
                                            const struct standstill *standstill, const struct inquiry *inquiry) {
    const struct process *process = inquiry->process;
    const struct uncaught *exception = &inquiry->pass->result->exception;
    bool is_in_call = wait->function && (!standstill->stuck || wait->tid == standstill->stuck->id || !wait->polls);
    const struct stack *stack = is_in_call                        ? wait->stack
                                : standstill->stuck               ? standstill->stuck->stack
                                : exception->type                 ? exception->stack
                                : inquiry_last_host_site(inquiry) ? sites_stack(&process->catalog, inquiry->host_site)
                                                                  : NULL;
    bool is_in_nccl = is_in_call && wait->function->signature->family == FAMILY_NCCL;
    uint32_t tid = is_in_call ? wait->tid : standstill->stuck ? standstill->stuck->id : pauses->worker;
    bool is_exiting = tid == process->pid && has_left_program(pauses, process, stack);
    bool is_leaving = is_exiting || (is_in_nccl && wait->function->role == ROLE_DESTROY) ||
                      catalog_last(&process->catalog, NOTE(exiting));
    bool has_failed = inquiry_process_failed(inquiry) || exception->type;
    struct whereabouts *end = allocate(sizeof *end);
    *end = (struct whereabouts){process,
                                is_exiting ? NULL : stack,
                                inquiry->pass->result->steps.count,
                                .has_finished = !has_failed && (process->state == PROCESS_EXITED || is_leaving),
                                .has_failed = has_failed,
                                .awaits_ranks = is_in_nccl || stack_awaits_ranks(stack)};
    return end;
}

/* Each process that may hang gets a finding. Which of them stands is decided for the whole run. */
static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    struct run_state *run = run_state;
    const struct process *process = inquiry->process;
    const struct long_wait *wait = choose_wait(state, process);
    struct standstill *standstill = standstill_find(&state->pauses, inquiry);
    struct whereabouts *end = find_whereabouts(&state->pauses, wait, standstill, inquiry);
    struct waiter *waiter = VECTOR_PUSH(run->waiters);
    *waiter = (struct waiter){.end = end, .since_ns = state->pauses.since_ns, .is_at_work = standstill->is_at_work};
    collectives_finish(&state->collectives, process);
    collectives_move(&run->collectives, &state->collectives);
    map_put(&run->collectives.whereabouts, (uintptr_t)process, end);
    if (process->is_suspended && process->rank != NO_RANK && !run->suspended)
        run->suspended = process;
    enum severity severity = SEVERITY_NOTE;
    enum verdict verdict = judge(state, wait, inquiry, &severity);
    bool is_in_call = wait->function && !wait->polls && wait->age_ns >= long_wait;
    if (verdict != VERDICT_NONE) {
        waiter->finding = inquiry_report(inquiry, FINDING_HANG, severity);
        waiter->function = string_copy(wait->function->name);
        waiter->finding->is_withdrawn = verdict == VERDICT_USUAL;
        report_wait(wait, inquiry, waiter->finding);
        standstill_list_threads(standstill, waiter->finding);
    } else if (standstill->is_hang && !is_in_call && !inquiry_has(inquiry, FINDING_HOST_OUT_OF_MEMORY)) {
        waiter->finding =
            inquiry_report(inquiry, FINDING_HANG, standstill->is_doubtful ? SEVERITY_NOTE : SEVERITY_ERROR);
        waiter->halfway_ns = standstill->since_ns + standstill->ns / 2;
        standstill_describe(standstill, inquiry, waiter->finding);
    }
    free(standstill);
    pauses_free(&state->pauses);
    map_free(&state->waits_by_site, free);
    quoted_call_free(&state->open.call);
    quoted_call_free(&state->returned.call);
    quoted_call_free(&state->polling.call);
}

/* A launcher waits for its children, and a rank for one that evaluates or saves. */
static void excuse_waiting_hosts(const struct run_state *run) {
    int64_t latest_ns = EVER;
    bool has_rank_at_work = false;
    for (const struct waiter *each = run->waiters.items; each < run->waiters.items + run->waiters.count; each++) {
        latest_ns = each->since_ns > latest_ns ? each->since_ns : latest_ns;
        has_rank_at_work |= each->is_at_work && each->end->process->rank != NO_RANK && !each->end->has_finished;
    }
    for (const struct waiter *each = run->waiters.items; each < run->waiters.items + run->waiters.count; each++)
        if (each->finding && !each->function)
            each->finding->is_withdrawn |=
                latest_ns > each->halfway_ns || (has_rank_at_work && each->end->process->rank != NO_RANK);
}

/* A call says most, then a process that is stuck by itself. One that has finished, or has no line, says least. */
static int weight_of(const struct waiter *waiter) {
    const struct whereabouts *end = waiter->end;
    return !waiter->finding                ? 0
           : waiter->finding->is_withdrawn ? waiter->function != NULL
           : end->has_finished             ? 2
           : waiter->function              ? 6
           : end->awaits_ranks             ? 4
           : end->process->rank != NO_RANK ? 5
                                           : 3;
}

/* What the rank that the others wait for is stuck in is the cause, and has the fix. */
static void adopt(struct finding *finding, const struct finding *cause) {
    finding_opening(finding, "%s", cause->title);
    for (size_t i = 0; i < cause->evidence.count; i++)
        finding_evidence(finding, "%s", cause->evidence.items[i]);
    finding_drop_fix(finding);
    for (size_t i = 0; i < cause->fix.count; i++)
        (cause->fix.items[i].is_command ? finding_command : finding_advice)(finding, "%s", cause->fix.items[i].text);
}

static void take_in_others(const struct run_state *run, struct finding *finding, const struct process *late) {
    for (const struct waiter *each = run->waiters.items; each < run->waiters.items + run->waiters.count; each++) {
        struct finding *other = each->finding;
        if (!other || other == finding || other->is_withdrawn)
            continue;
        other->is_withdrawn = true;
        if (other->process->end_ns < finding->victim->end_ns && !each->end->has_finished)
            finding->victim = other->process;
        finding->severity = other->severity > finding->severity ? other->severity : finding->severity;
        if (++finding->process_count <= MAX_WAITERS_LISTED && each->function)
            finding_evidence(finding, "Process %u is in %s as well%s.", other->process->pid, each->function,
                             at_site(each->end->has_finished ? NULL : other->site).text);
        else if (!each->function && other->process == late && !each->end->has_finished && !each->end->awaits_ranks)
            adopt(finding, other);
        else if (finding->process_count <= MAX_WAITERS_LISTED && !each->end->has_finished)
            finding_evidence(finding, "%s", other->title);
    }
}

static void explain(const struct run_state *run, const struct waiter *lead, const struct run *whole) {
    struct finding *finding = lead->finding;
    const struct process *late = NULL;
    finding->victim = finding->process;
    if (run->suspended && !finding->process->is_suspended && !finding->is_withdrawn) {
        finding_title(finding, "The job likely waits for rank %d, which is suspended.", run->suspended->rank);
        finding_drop_fix(finding);
        finding_advice(finding, "Let it go on, or leave the debugger that holds it:");
        finding_command(finding, "kill -CONT %u", run->suspended->pid);
    } else if (lead->function || lead->end->awaits_ranks) {
        enum discord discord = discord_explain(&run->collectives, whole, finding, &late);
        if (discord == DISCORD_CERTAIN) {
            finding->severity = SEVERITY_ERROR;
            finding->is_withdrawn = false;
        } else if (!discord && lead->function) {
            finding_advice(finding,
                           "Look in that work for a loop that never ends, or for a wait on something that never "
                           "comes. While it hangs, a GPU at 100%% points to a kernel, and one at 0%% to the host:");
            finding_command(finding, "nvidia-smi --query-gpu=index,utilization.gpu --format=csv");
        }
    }
    take_in_others(run, finding, late);
}

static void conclude_run(void *run_state, const struct analysis *analysis, struct findings *findings) {
    struct run_state *run = run_state;
    const struct waiter *lead = NULL;
    (void)findings;
    excuse_waiting_hosts(run);
    for (size_t i = 0; i < run->waiters.count; i++)
        if (weight_of(&run->waiters.items[i]) > (lead ? weight_of(lead) : 0))
            lead = &run->waiters.items[i];
    if (lead)
        explain(run, lead, analysis->run);
    for (size_t i = 0; i < run->waiters.count; i++)
        free(run->waiters.items[i].function);
    free(run->waiters.items);
    collectives_free(&run->collectives);
}

const struct rule hang_rule = {.state_size = sizeof(struct state),
                               .run_state_size = sizeof(struct run_state),
                               .repeats = OUTER_REPEATS,
                               .call = take_call,
                               .sample = take_sample,
                               .conclude = conclude,
                               .conclude_run = conclude_run};
