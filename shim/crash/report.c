#include "shim/crash/report.h"

#include "shim/base/settings.h"
#include "shim/bind/module.h"
#include "shim/crash/dispositions.h"
#include "shim/crash/python.h"
#include "shim/crash/unwind.h"
#include "shim/record/file.h"
#include "shim/record/thread.h"
#include "shim/record/trace.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    STACK_SIZE = 256 << 10,
    STEP_LIMIT_MS = 1500,
    LONGEST_WAIT_MS = 10000,
    NEAR_STACK_POINTER = 64 << 10
};

bool report_process_is_exiting;

static struct report {
    pid_t reporter;
    bool in_step;
    void *step_failed[5];
    siginfo_t postponed[SIGSEGV + 1];
    const struct fault *fault;
    struct note note;
    struct backtrace backtrace;
    _Alignas(16) char stack[STACK_SIZE];
} report;

static pid_t own_tid(void) {
    return (pid_t)syscall(SYS_gettid);
}

static void publish(void) {
    if (!file_exists())
        return;
    struct block_header *block = (struct block_header *)((char *)trace_header + CRASH_OFFSET);
    size_t size = note_pack(&report.note, block, SLOT_SIZE - CRASH_OFFSET);
    if (size)
        STORE(trace_header->crash_size, (uint32_t)size);
}

static bool is_from_kernel(const struct fault *fault) {
    return fault->info.si_code > 0;
}

static bool is_stack_overflow(const struct fault *fault) {
    uintptr_t address = (uintptr_t)fault->info.si_addr, stack = fault->registers[ARCH_STACK_POINTER];
    if (fault->number != SIGSEGV || !is_from_kernel(fault) || fault->info.si_code == SI_KERNEL)
        return false;
    return stack - address <= 4096 ||
           (address - stack < NEAR_STACK_POINTER && !peek_is_readable(NULL, (void *)stack, 1));
}

static void describe_signal(void) {
    const struct fault *fault = report.fault;
    trace_open();
    trace_set_ending(ENDING_SIGNAL, fault->number);
    struct note *note = &report.note;
    *note = note_begin("crash");
    note_field(note, "signal=%d", fault->number);
    note_field(note, "code=%d", fault->info.si_code);
    /* A general protection fault comes without an address. */
    if (is_from_kernel(fault) && fault->info.si_code != SI_KERNEL)
        note_field(note, "address=%lu", (uintptr_t)fault->info.si_addr);
    if (!is_from_kernel(fault))
        note_field(note, "sender=%d", fault->info.si_pid);
    if (is_stack_overflow(fault))
        note_field(note, "stack_overflow=1");
    char name[17] = "";
    if (prctl(PR_GET_NAME, name) == 0)
        note_field(note, "thread_name=%s", name);
    if (thread_current && thread_current->lane)
        note_field(note, "lane=%u", thread_current->lane->slot->origin.lane);
    for (int i = 0; i < ARCH_REGISTER_COUNT; i++)
        note_field(note, "register=%s %lu", arch_register_names[i], fault->registers[i]);
}

/* A call that an earlier handler jumped out of is still open, but its frame lies below the stack pointer. */
static void close_abandoned_calls(void) {
    struct lane *lane = thread_current && !thread_current->busy ? thread_current->lane : NULL;
    uintptr_t stack = report.fault->registers[ARCH_STACK_POINTER];
    while (lane && lane->depth && stack - 1 - (uintptr_t)lane->open[lane->depth - 1].frame < NEAR_STACK_POINTER)
        lane_unwind(lane, lane->depth - 1);
}

static void find_frames(void) {
    report.backtrace.starts_exactly = true;
    unwind_from(report.fault->registers, &report.backtrace);
}

/* A step of its own, so that the frames found before a failure are kept. */
static void describe_frames(void) {
    if (!unwind_is_available())
        note_field(&report.note, "no_backtrace=libunwind is not installed");
    backtrace_describe(&report.backtrace, &report.note);
    if (report_process_is_exiting || backtrace_passes_through(&report.backtrace, "exit") ||
        backtrace_passes_through(&report.backtrace, "Py_FinalizeEx"))
        note_field(&report.note, "exiting=1");
}

static void describe_python(void) {
    python_describe_stack(&report.note);
}

static const char *signal_name(int number) {
    static const char names[][8] = {
        [SIGSEGV] = "SIGSEGV", [SIGBUS] = "SIGBUS", [SIGFPE] = "SIGFPE", [SIGILL] = "SIGILL", [SIGABRT] = "SIGABRT"};
    return names[number];
}

static void tell_user(void) {
    const struct lane *lane = thread_current ? thread_current->lane : NULL;
    const char *signal = signal_name(report.fault->number);
    const struct module *module = module_at((const void *)report.fault->registers[ARCH_PROGRAM_COUNTER]);
    if (lane && lane->depth) {
        const struct function *function = lane->open[0].function;
        say("%s in %.*s (%s)", signal, SPAN_ARGUMENTS(function->signature->name), function->library->path);
    } else {
        bool saw_all = !trace_header->lost_calls && !trace_header->paused;
        say("%s outside any %sGPU call%s%s", signal, saw_all ? "" : "recorded ", module ? ", in " : "",
            module ? module->path : "");
    }
    if (!file_exists())
        return;
    const char *path = file_path();
    bool is_plain = !glob_matches(span_of("*[!A-Za-z0-9_./+,:=@-]*"), span_of(path));
    say("the trace is in %s", settings.folder);
    say("for the report, run: gputrace crash %s%s%s", is_plain ? "" : "'", path, is_plain ? "" : "'");
}

/* If it faults or takes too long, the next step still runs. */
__attribute__((noinline)) static void run_step(void (*step)(void), long timer) {
    struct itimerspec limit = {.it_value = {STEP_LIMIT_MS / 1000, STEP_LIMIT_MS % 1000 * NS_PER_MS}};
    if (!__builtin_setjmp(report.step_failed)) {
        STORE(report.in_step, true);
        signal_mask(SIG_SETMASK, ~(signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) | signal_bit(SIGFPE)));
        syscall(SYS_timer_settime, timer, 0, &limit, NULL);
        step();
    }
    syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){0}, NULL);
    signal_mask(SIG_BLOCK, ~0ULL);
    STORE(report.in_step, false);
}

static void run_steps(void *unused) {
    (void)unused;
    /* A nested signal would otherwise start again at the top of the stack that holds the first one's frame. */
    stack_t alternate;
    syscall(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, &alternate);
    struct sigevent alarm = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGSEGV, ._sigev_un._tid = report.reporter};
    int timer = -1;
    syscall(SYS_timer_create, CLOCK_MONOTONIC, &alarm, &timer);
    void (*const steps[])(void) = {close_abandoned_calls, describe_signal, publish,
                                   find_frames,           describe_frames, publish,
                                   describe_python,       publish,         tell_user};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        run_step(steps[i], timer);
    syscall(SYS_timer_delete, timer);
    syscall(SYS_sigaltstack, &alternate, NULL);
}

bool report_takes_signal(int number, const siginfo_t *info) {
    if (!LOAD(report.in_step) || report.reporter != own_tid())
        return false;
    if (info->si_code > 0 || info->si_code == SI_TIMER)
        __builtin_longjmp(report.step_failed, 1);
    report.postponed[number] = *info;
    return true;
}

/* Signals that were sent, and that only the steps' own need to see faults let through. */
static void send_postponed_signals(void) {
    for (int number = 1; number < (int)COUNT_OF(report.postponed); number++)
        if (report.postponed[number].si_signo)
            signal_send_to_self(number, &report.postponed[number]);
}

void report_wait_for_other_thread(void) {
    pid_t reporter = LOAD(report.reporter);
    if (!reporter || reporter == own_tid())
        return;
    /* Normally the process dies meanwhile. If it has not after all this time, it is not going to. */
    for (int waited = 0; waited < LONGEST_WAIT_MS && *trace_owner_mark == TRACE_CRASHING; waited += 10)
        clock_sleep(10 * NS_PER_MS);
    STORE(*trace_owner_mark, TRACE_OURS);
}

void report_crash(const struct fault *fault) {
    pid_t nobody = 0;
    if (!trace_is_ours())
        return;
    if (!__atomic_compare_exchange_n(&report.reporter, &nobody, own_tid(), false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
        if (nobody != own_tid())
            clock_sleep(NS_PER_MS);
        report_wait_for_other_thread();
        return;
    }
    STORE(*trace_owner_mark, TRACE_CRASHING);
    report.fault = fault;
    uint64_t signals = signal_mask(SIG_BLOCK, ~0ULL);
    arch_call_on_stack(run_steps, NULL, report.stack + STACK_SIZE);
    send_postponed_signals();
    signal_mask(SIG_SETMASK, signals);
}

void report_after_fork(void) {
    report.reporter = 0;
    report.in_step = false;
    memset(report.postponed, 0, sizeof report.postponed);
}
