#include "shim/stacks/attempt.h"

#include "shim/arch/arch.h"
#include "shim/bind/module.h"

static __thread void **way_out, **taken_way_out;
static __thread const struct module *called;

__attribute__((noinline)) bool attempt(void (*step)(void *), void *argument) {
    void *here[5], **volatile outer = way_out;
    if (__builtin_setjmp(here)) {
        way_out = outer;
        return false;
    }
    way_out = here;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    step(argument);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    way_out = outer;
    return true;
}

bool attempt_through(const struct module *callee, void (*step)(void *), void *argument) {
    called = callee;
    bool has_succeeded = attempt(step, argument);
    called = NULL;
    return has_succeeded;
}

static void give_up(void) {
    __builtin_longjmp(taken_way_out, 1);
}

/* Only a return from the handler gives the thread back its floating-point mode and its protection keys. */
bool attempt_recover(ucontext_t *context) {
    uint64_t registers[ARCH_REGISTER_COUNT];
    if (!way_out)
        return false;
    arch_read_registers(context, registers);
    /* A fault elsewhere is that of a signal handler which has interrupted the attempt. */
    const struct module *faulted = module_at((const void *)registers[ARCH_PROGRAM_COUNTER]);
    if (faulted != module_at((const void *)attempt) && !(called && faulted == called))
        return false;
    /* If the stack has overflowed, the next fault is a crash. */
    taken_way_out = way_out;
    way_out = NULL;
    arch_resume_in(context, give_up);
    return true;
}
