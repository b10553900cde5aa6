/*
 * Before 3.13 Python does not say where its collector's state lies, and the place changes within a release. But that
 * state starts with three generations of 24 bytes, and then a pointer back to the first. So the word that points 72
 * bytes before itself is looked for, and the flag lies at a fixed distance after it.
 */
#include "shim/stacks/collector.h"

#include "shim/stacks/attempt.h"

#include <stddef.h>

enum {
    FIRST_MINOR = 8,        /* with generations of this size */
    INTERPRETER = 16,       /* in a thread's state */
    GENERATIONS = 3 * 24,   /* before the pointer */
    FLAG = 8 + 24 + 3 * 24, /* after it: past the permanent generation and the statistics */
    SEARCHED = 1280,
};

struct asking {
    const struct interpreter *python;
    const char *state;
    bool is_running;
};

/* 0 if it is not found. */
READS_ANYTHING static size_t find_flag(const char *owner) {
    for (size_t at = GENERATIONS; at < SEARCHED; at += sizeof(char *))
        if (*(const char *const volatile *)(owner + at) == owner + at - GENERATIONS)
            return at + FLAG;
    return 0;
}

READS_ANYTHING static void ask(void *context) {
    static const struct interpreter *searched;
    static size_t flag;
    struct asking *asking = context;
    const struct interpreter *python = asking->python;
    const char *owner =
        python->minor == FIRST_MINOR ? python->runtime : *(const char *const volatile *)(asking->state + INTERPRETER);
    if (searched != python) {
        searched = python;
        flag = 0;
        flag = python->collecting ? python->collecting : find_flag(owner);
    }
    asking->is_running = flag && *(const volatile int *)(owner + flag) == 1;
}

bool collector_is_running(const struct interpreter *python, const char *state) {
    struct asking asking = {python, state, false};
    return python && state && python->minor >= FIRST_MINOR && attempt(ask, &asking) && asking.is_running;
}
