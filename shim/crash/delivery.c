/* A handler that jumps out, or throws, has recovered without notice. Only the stack shows that it is gone. */
#include "shim/crash/delivery.h"

#include "shim/base/pages.h"
#include "shim/base/peek.h"
#include "shim/stacks/unwind.h"

enum {
    DEEPEST_HANDLER = 64 << 10
};

static __thread const struct delivery *newest;
static uintptr_t return_site;

__attribute__((noinline)) static void call_handler(void (*handler)(int, siginfo_t *, void *), int number,
                                                   siginfo_t *info, void *context) {
    STORE(return_site, (uintptr_t)__builtin_return_address(0));
    handler(number, info, context);
}

__attribute__((noinline)) void delivery_run(struct delivery *delivery, void (*handler)(int, siginfo_t *, void *),
                                            siginfo_t *info, void *context) {
    delivery->seal = ~(uintptr_t)delivery;
    delivery->outer = newest;
    newest = delivery;
    call_handler(handler, delivery->fault.number, info, context);
    newest = delivery->outer;
    *(volatile uintptr_t *)&delivery->seal = 0;
}

static bool is_intact(const struct delivery *delivery) {
    return peek_is_readable(NULL, delivery, sizeof *delivery) && delivery->seal == ~(uintptr_t)delivery;
}

static unsigned count_running_handlers(const uint64_t *registers) {
    struct backtrace *backtrace = pages_map(sizeof *backtrace);
    if (!backtrace)
        return (uintptr_t)newest - registers[ARCH_STACK_POINTER] < DEEPEST_HANDLER;
    unsigned count = 0;
    unwind_from(registers, backtrace);
    for (unsigned i = 0; i < backtrace->count; i++)
        count += backtrace->addresses[i] == LOAD(return_site);
    pages_unmap(backtrace, sizeof *backtrace);
    return count;
}

const struct fault *delivery_in_progress(const uint64_t *registers) {
    const struct fault *first = NULL;
    const struct delivery *delivery = newest;
    for (unsigned left = is_intact(delivery) ? count_running_handlers(registers) : 0; left && is_intact(delivery);
         left--) {
        first = &delivery->fault;
        delivery = delivery->outer;
    }
    return first;
}
