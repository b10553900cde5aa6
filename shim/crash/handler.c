/* The signal handler: decides whether a signal is a crash, and otherwise delivers it as the kernel would have. */
#include "shim/base/pages.h"
#include "shim/base/process_id.h"
#include "shim/base/sending.h"
#include "shim/bind/module.h"
#include "shim/crash/crash.h"
#include "shim/crash/delivery.h"
#include "shim/crash/dispositions.h"
#include "shim/crash/masks.h"
#include "shim/crash/report.h"
#include "shim/crash/stacks.h"
#include "shim/process/trace.h"
#include "shim/record/thread.h"
#include "shim/stacks/attempt.h"
#include "shim/stacks/guard.h"
#include "shim/stacks/unwind.h"
#include "shim/store/file.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FRAME_ALIGNMENT = 64,
    MOST_PROVISIONAL_REPORTS = 16
};

static bool armed;

static struct fault fault_of(int number, const siginfo_t *info, const ucontext_t *context) {
    struct fault fault = {.number = number, .info = *info};
    arch_read_registers(context, fault.registers);
    return fault;
}

/* The signal comes again when the handler returns, with the same details, so the core dump shows the real fault. */
static void die(int number, siginfo_t *info, ucontext_t *context) {
    trace_set_ending(ENDING_SIGNAL, number);
    disposition_reset(number);
    signal_mask(SIG_BLOCK, ~0ULL);
    /* Only the kernel's first word of the mask lies in its frame. */
    uint64_t others = ~signal_bit(number);
    memcpy(&context->uc_sigmask, &others, sizeof others);
    signal_send_to_self(number, info);
}

__attribute__((noinline)) static void crash(int number, siginfo_t *info, ucontext_t *context) {
    struct fault fault = fault_of(number, info, context);
    const struct fault *first = info->si_code <= 0 ? delivery_in_progress(fault.registers) : NULL;
    report_crash(first ? first : &fault);
    die(number, info, context);
}

static bool is_from_abort(const struct fault *fault) {
    if (fault->number != SIGABRT || fault->info.si_code != SI_TKILL || fault->info.si_pid != process_id())
        return false;
    struct backtrace *backtrace = pages_map(sizeof *backtrace);
    if (!backtrace)
        return false;
    unwind_from(fault->registers, backtrace);
    bool found = backtrace_passes_through(backtrace, "abort");
    pages_unmap(backtrace, sizeof *backtrace);
    return found;
}

static bool is_raised_again(int number) {
    uint64_t pending = 0;
    return disposition_of(number)->handler == SIG_DFL && syscall(SYS_rt_sigpending, &pending, sizeof pending) == 0 &&
           (pending & signal_bit(number));
}

/* Go's runtime asks the kernel for the alternate stack and adopts the shim's. It ends by a bare system call. */
static bool handler_is_gos(int number) {
    const struct module *module = module_at(disposition_of(number)->handler);
    return module && module->is_go;
}

/* Go recovers only from faults in its own code, which has no unwind information. */
static bool is_fatal_to_go(const struct fault *fault) {
    return handler_is_gos(fault->number) && unwind_knows((const void *)fault->registers[ARCH_PROGRAM_COUNTER]);
}

/* A program that handles faults inside GPU calls as a matter of course soon stops paying for the notes. */
static bool is_worth_a_provisional_note(void) {
    static unsigned count;
    return thread_current && thread_current->lane && thread_current->lane->depth &&
           LOAD(count) < MOST_PROVISIONAL_REPORTS && FETCH_ADD(count, 1) < MOST_PROVISIONAL_REPORTS;
}

static void run_program_handler(int number, siginfo_t *info, void *context) {
    int saved_errno = errno;
    struct delivery delivery = {.fault = fault_of(number, info, context)};
    bool is_doomed = is_fatal_to_go(&delivery.fault);
    struct disposition *disposition = disposition_of(number);
    void (*handler)(int, siginfo_t *, void *) = disposition->handler;
    if (disposition->flags & SA_RESETHAND)
        disposition->handler = SIG_DFL;
    if (is_doomed || is_worth_a_provisional_note()) {
        report_provisionally(&delivery.fault);
        if (thread_current)
            thread_ask_attention(thread_current);
    }
    struct hidden_block hidden = masks_hidden;
    errno = saved_errno;
    if ((void *)handler != SIG_DFL && (void *)handler != SIG_IGN)
        delivery_run(&delivery, handler, info, context);
    saved_errno = errno;
    masks_hidden = hidden;
    /* Go's handler returns into its own way of dying. */
    struct fault resumed = fault_of(number, info, context);
    if (!is_doomed || unwind_knows((const void *)resumed.registers[ARCH_PROGRAM_COUNTER]))
        report_retract();
    /* After a handler returns, abort resets the disposition behind our back and raises the signal again. */
    if (is_raised_again(number) || is_from_abort(&delivery.fault)) {
        const struct fault *first = delivery_in_progress(delivery.fault.registers);
        report_crash(first ? first : &delivery.fault);
    }
    errno = saved_errno;
}

static bool lies_on(const stack_t *stack, uintptr_t address) {
    return address - (uintptr_t)stack->ss_sp < stack->ss_size;
}

/* Untraced, a handler that wants an alternate stack and has none cannot run after an overflow. */
static bool may_stay_on(const stack_t *alternate, const struct fault *fault) {
    return (disposition_of(fault->number)->flags & SA_ONSTACK) &&
           (!alternate_stack_is_ours(alternate) || !fault_is_stack_overflow(fault) || handler_is_gos(fault->number));
}

static void deliver(int number, siginfo_t *info, ucontext_t *context) {
    const stack_t *alternate = &context->uc_stack;
    struct fault fault = fault_of(number, info, context);
    uintptr_t interrupted = fault.registers[ARCH_STACK_POINTER];
    bool switched = lies_on(alternate, (uintptr_t)context) && !lies_on(alternate, interrupted);
    if (!switched || may_stay_on(alternate, &fault)) {
        run_program_handler(number, info, context);
        return;
    }
    /* The handler expects the stack that was interrupted, so the kernel's frame moves there. */
    char *frame = arch_signal_frame(info, context), *top = (char *)alternate->ss_sp + alternate->ss_size;
    ptrdiff_t distance = (ptrdiff_t)((interrupted - ARCH_RED_ZONE - (uintptr_t)top) & -(uintptr_t)FRAME_ALIGNMENT);
    if (peek_is_readable(NULL, frame + distance - sizeof(struct delivery),
                         (size_t)(top - frame) + sizeof(struct delivery))) {
        arch_copy(frame + distance, frame, (size_t)(top - frame));
        arch_resume_signal(number, info, context, distance, run_program_handler, disposition_of(number)->restorer);
    }
    report_crash(&fault);
    die(SIGSEGV, number == SIGSEGV ? info : &(siginfo_t){.si_signo = SIGSEGV, .si_code = SI_KERNEL}, context);
}

static void on_signal(int number, siginfo_t *info, void *context) {
    if ((number == SIGSEGV || number == SIGBUS) && info->si_code > 0 && arch_recover_copy(context)) {
        if (thread_current)
            memset(&thread_current->readable, 0, sizeof thread_current->readable);
        return;
    }
    if (number == SIGBUS && info->si_code > 0 && file_survive_fault(info->si_addr))
        return;
    if ((number == SIGSEGV || number == SIGBUS) && info->si_code > 0 && attempt_recover(context))
        return;
    if (guard_takes_signal(number, info))
        return;
    bool is_blocked = masks_block(number, context);
    if (is_blocked && info->si_code <= 0)
        masks_hold(info, context);
    else if (is_blocked || disposition_of(number)->handler == SIG_DFL)
        crash(number, info, context);
    else
        deliver(number, info, context);
}

void crash_arm(void) {
    if (LOAD(armed) || EXCHANGE(armed, true))
        return;
    dispositions_take_over(on_signal);
    alternate_stacks_enable();
    masks_enable();
    struct thread *thread = thread_get();
    if (thread)
        crash_protect_thread(thread);
}

void crash_protect_thread(struct thread *thread) {
    report_retract();
    alternate_stack_provide(thread);
    masks_hide();
}

void crash_wait_for_other_thread(void) {
    report_wait_for_other_thread();
}

void crash_before_exit(void) {
    uint64_t registers[ARCH_REGISTER_COUNT] = {0};
    arch_current_registers(registers);
    const struct fault *fault = delivery_in_progress(registers);
    if (fault)
        report_crash(fault);
    else
        report_retract();
    report_wait_for_other_thread();
}

void crash_mark_exiting(void) {
    report_process_is_exiting = true;
}

void crash_after_fork(void) {
    report_after_fork();
}
