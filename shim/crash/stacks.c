#include "shim/crash/stacks.h"

#include "shim/base/pages.h"
#include "shim/bind/next.h"
#include "shim/crash/masks.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Generous, since the program's own SA_ONSTACK handlers come to run on it. Untouched pages cost nothing. */
enum {
    STACK_SIZE = 1 << 20,
    GUARD_SIZE = 64 << 10
};

/* Lies above the stack. It also carries a new thread's start across pthread_create. */
struct stack {
    struct stack *next_idle;
    void *(*start)(void *);
    void *argument;
};

enum {
    MAPPING_SIZE = GUARD_SIZE + STACK_SIZE,
    USABLE_SIZE = STACK_SIZE - 64
};

static bool enabled;
static struct lock idle_lock;
static struct stack *idle;

static struct stack **stack_of(struct thread *thread) {
    return (struct stack **)thread->slots[THREAD_SIGNALS];
}

static stack_t extent_of(struct stack *stack) {
    return (stack_t){.ss_sp = (char *)stack - USABLE_SIZE, .ss_size = USABLE_SIZE};
}

static stack_t current(void) {
    stack_t stack = {.ss_flags = SS_DISABLE};
    syscall(SYS_sigaltstack, NULL, &stack);
    return stack;
}

static struct stack *take(void) {
    lock_take(&idle_lock);
    struct stack *stack = idle;
    if (stack)
        idle = stack->next_idle;
    lock_release(&idle_lock);
    char *pages = stack ? NULL : pages_map(MAPPING_SIZE);
    if (!pages)
        return stack;
    mprotect(pages, GUARD_SIZE, PROT_NONE);
    return (struct stack *)(pages + GUARD_SIZE + USABLE_SIZE);
}

static void give_back(struct stack *stack) {
    lock_take(&idle_lock);
    stack->next_idle = idle;
    idle = stack;
    lock_release(&idle_lock);
}

bool alternate_stack_is_ours(const stack_t *stack) {
    struct stack *own = thread_current ? *stack_of(thread_current) : NULL;
    return own && stack->ss_sp == extent_of(own).ss_sp;
}

bool alternate_stack_is_in_use(void) {
    return current().ss_flags & SS_ONSTACK;
}

void alternate_stacks_enable(void) {
    STORE(enabled, true);
}

void alternate_stack_provide(struct thread *thread) {
    if (thread->ended || !(current().ss_flags & SS_DISABLE))
        return;
    if (!*stack_of(thread))
        *stack_of(thread) = take();
    if (*stack_of(thread)) {
        stack_t extent = extent_of(*stack_of(thread));
        syscall(SYS_sigaltstack, &extent, NULL);
    }
}

void alternate_stack_release(struct thread *thread) {
    stack_t installed = current();
    bool is_off =
        !alternate_stack_is_ours(&installed) || syscall(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0;
    if (*stack_of(thread) && is_off)
        give_back(*stack_of(thread));
    *stack_of(thread) = NULL;
}

EXPORTED int sigaltstack(const stack_t *stack, stack_t *old) {
    int result = NEXT(sigaltstack)(stack, old);
    if (result == 0 && old && alternate_stack_is_ours(old))
        *old = (stack_t){.ss_flags = SS_DISABLE};
    if (result == 0 && stack && LOAD(enabled) && thread_current) {
        int saved_errno = errno;
        alternate_stack_provide(thread_current);
        errno = saved_errno;
    }
    return result;
}

static void *start_thread(void *argument) {
    struct stack *stack = argument;
    void *(*start)(void *) = stack->start;
    argument = stack->argument;
    struct thread *thread = thread_get();
    if (thread && !*stack_of(thread)) {
        *stack_of(thread) = stack;
        alternate_stack_provide(thread);
    } else {
        give_back(stack);
    }
    masks_hide();
    return start(argument);
}

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                            void *argument) {
    struct stack *stack = LOAD(enabled) ? take() : NULL;
    if (stack)
        *stack = (struct stack){.start = start, .argument = argument};
    struct hidden_block hidden = masks_reveal();
    int result = NEXT(pthread_create)(thread, attributes, stack ? start_thread : start, stack ? stack : argument);
    masks_hide_again(hidden);
    if (stack && result != 0)
        give_back(stack);
    return result;
}
