#include "shim/stacks/attempt.h"

#include "shim/arch/arch.h"
#include "shim/base/lock.h"
#include "shim/bind/module.h"

static __thread void **way_out;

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

/* A fault elsewhere is that of a signal handler which has interrupted the attempt. */
void attempt_recover(const ucontext_t *context) {
    uint64_t registers[ARCH_REGISTER_COUNT], mask;
    if (!way_out)
        return;
    arch_read_registers(context, registers);
    if (module_at((const void *)registers[ARCH_PROGRAM_COUNTER]) != module_at((const void *)attempt))
        return;
    memcpy(&mask, &context->uc_sigmask, sizeof mask);
    signal_mask(SIG_SETMASK, mask);
    __builtin_longjmp(way_out, 1);
}
