#include "shim/crash/report.h"

#include "shim/base/files.h"
#include "shim/base/settings.h"
#include "shim/bind/module.h"
#include "shim/crash/python_stack.h"
#include "shim/process/trace.h"
#include "shim/record/thread.h"
#include "shim/stacks/guard.h"
#include "shim/stacks/unwind.h"
#include "shim/store/file.h"
#include "shim/store/location.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STEP_LIMIT_MS = 1500,
    LONGEST_WAIT_MS = 10000,
    NEAR_STACK_POINTER = 64 << 10
};

bool report_process_is_exiting;
void (*report_record_calls)(const void *stack_pointer);

static struct report {
    pid_t reporter;
    bool has_crashed, is_provisional;
    const struct fault *fault;
    struct note note;
    struct backtrace backtrace;
} report;

static __thread bool has_provisional_note;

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

bool fault_is_stack_overflow(const struct fault *fault) {
    uintptr_t address = (uintptr_t)fault->info.si_addr, stack = fault->registers[ARCH_STACK_POINTER];
    if (fault->number != SIGSEGV || !is_from_kernel(fault) || fault->info.si_code == SI_KERNEL)
        return false;
    return stack - address <= 4096 ||
           (address - stack < NEAR_STACK_POINTER && !peek_is_readable(NULL, (void *)stack, 1));
}

static void describe_signal(void) {
    const struct fault *fault = report.fault;
    trace_open();
    if (!report.is_provisional)
        trace_set_ending(ENDING_SIGNAL, fault->number);
    struct note *note = &report.note;
    note_discard(note);
    *note = note_begin(NOTE(crash));
    note_number(note, FIELD(crash, signal), fault->number);
    note_number(note, FIELD(crash, code), fault->info.si_code);
    /* A general protection fault comes without an address. */
    if (is_from_kernel(fault) && fault->info.si_code != SI_KERNEL)
        note_number(note, FIELD(crash, address), (uintptr_t)fault->info.si_addr);
    if (!is_from_kernel(fault))
        note_number(note, FIELD(crash, sender), fault->info.si_pid);
    if (fault_is_stack_overflow(fault))
        note_number(note, FIELD(crash, stack_overflow), 1);
    char name[17] = "";
    if (prctl(PR_GET_NAME, name) == 0)
        note_text(note, FIELD(crash, thread_name), name);
    if (thread_current && thread_current->lane)
        note_number(note, FIELD(crash, lane), thread_current->lane->slot->origin.lane);
    for (int i = 0; i < ARCH_REGISTER_COUNT; i++)
        note_format(note, FIELD(crash, register), "%s %lu", arch_register_names[i], fault->registers[i]);
}

/* A call that an earlier handler jumped out of is still open, but its frame lies below the stack pointer. */
static void close_abandoned_calls(void) {
    struct lane *lane = thread_current && !thread_current->busy ? thread_current->lane : NULL;
    uintptr_t stack = report.fault->registers[ARCH_STACK_POINTER];
    while (lane && lane->depth && stack - 1 - (uintptr_t)lane->open[lane->depth - 1].frame < NEAR_STACK_POINTER)
        lane_unwind(lane, lane->depth - 1);
    report_record_calls((const void *)stack);
}

static void find_frames(void) {
    report.backtrace.starts_exactly = true;
    unwind_from(report.fault->registers, &report.backtrace);
}

/* A step of its own, so that the frames found before a failure are kept. */
static void describe_frames(void) {
    backtrace_describe(&report.backtrace, &report.note);
    if (report_process_is_exiting || backtrace_passes_through(&report.backtrace, "exit") ||
        backtrace_passes_through(&report.backtrace, "Py_FinalizeEx"))
        note_number(&report.note, FIELD(crash, exiting), 1);
}

static void describe_python(void) {
    python_describe_stack(&report.note);
}

static const char *signal_name(int number) {
    static const char names[][8] = {
        [SIGSEGV] = "SIGSEGV", [SIGBUS] = "SIGBUS", [SIGFPE] = "SIGFPE", [SIGILL] = "SIGILL", [SIGABRT] = "SIGABRT"};
    return names[number];
}

static void add_shell_word(struct text *text, const char *word) {
    const char *quote = glob_matches(span_of("*[!A-Za-z0-9_./+,:=@-]*"), span_of(word)) ? "'" : "";
    text_add(text, span_of(quote));
    for (; *word; word++)
        text_add(text, *word == '\'' ? span_of("'\\''") : (struct span){word, 1});
    text_add(text, span_of(quote));
}

static void tell_user(void) {
    if (report.is_provisional)
        return;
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
    const char *path = location_path();
    say("the trace is in %.*s", SPAN_ARGUMENTS(path_folder(path)));
    struct text word = text_open(PATH_CAPACITY);
    add_shell_word(&word, path);
    say("for the report, run: gputrace crash %s", word.bytes);
    text_close(&word);
}

static void run_step(void *step) {
    (*(void (**)(void))step)();
}

/* If one step faults or takes too long, the next still runs. */
static void describe(const struct fault *fault, bool is_provisional) {
    static void (*steps[])(void) = {close_abandoned_calls, describe_signal, publish,
                                    find_frames,           describe_frames, publish,
                                    describe_python,       publish,         tell_user};
    report.fault = fault;
    report.is_provisional = is_provisional;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        guard_run(run_step, (void *)&steps[i], STEP_LIMIT_MS);
}

void report_wait_for_other_thread(void) {
    pid_t reporter = LOAD(report.reporter);
    if (!LOAD(report.has_crashed) || reporter == own_tid())
        return;
    /* Normally the process dies meanwhile. If it has not after all this time, it is not going to. */
    for (int waited = 0; waited < LONGEST_WAIT_MS && *trace_owner_mark == TRACE_CRASHING; waited += 10)
        clock_sleep(10 * NS_PER_MS);
    STORE(*trace_owner_mark, TRACE_OURS);
}

static bool become_reporter(void) {
    return __atomic_compare_exchange_n(&report.reporter, &(pid_t){0}, own_tid(), false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE);
}

void report_crash(const struct fault *fault) {
    if (!trace_is_ours())
        return;
    uint64_t signals = signal_mask(SIG_BLOCK, ~0ULL);
    bool is_reporter = become_reporter();
    /* The other thread may only be writing a provisional note. */
    for (int waited = 0; !is_reporter && !LOAD(report.has_crashed) && waited < LONGEST_WAIT_MS; waited++) {
        clock_sleep(NS_PER_MS);
        is_reporter = become_reporter();
    }
    if (is_reporter) {
        STORE(*trace_owner_mark, TRACE_CRASHING);
        STORE(report.has_crashed, true);
        describe(fault, false);
    }
    signal_mask(SIG_SETMASK, signals);
    report_wait_for_other_thread();
}

void report_provisionally(const struct fault *fault) {
    uint64_t signals = signal_mask(SIG_BLOCK, ~0ULL);
    if (trace_is_ours() && become_reporter()) {
        describe(fault, true);
        has_provisional_note = true;
        STORE(report.reporter, 0);
    }
    signal_mask(SIG_SETMASK, signals);
}

void report_retract(void) {
    if (has_provisional_note && !LOAD(report.has_crashed))
        STORE(trace_header->crash_size, 0);
    has_provisional_note = false;
}

void report_after_fork(void) {
    report.reporter = 0;
    report.has_crashed = has_provisional_note = false;
}
