/* Backtraces by a private copy of libgcc's unwinder, which finds its tables through the shim. */
#pragma once

#include "shim/arch/arch.h"
#include "shim/store/note.h"

enum {
    MOST_FRAMES = 256
};

struct backtrace {
    unsigned count;
    bool starts_exactly; /* at an instruction, not at a return address */
    uintptr_t addresses[MOST_FRAMES];
    uintptr_t stack_pointers[MOST_FRAMES]; /* in the same frames; 0 where one was guessed */
};

/* Whether the code there has unwind information. */
bool unwind_knows(const void *address);

/* Needs little of the caller's stack. */
void unwind_from(const uint64_t *registers, struct backtrace *backtrace);

/* Whether a frame lies in an exported function of that name. */
bool backtrace_passes_through(const struct backtrace *backtrace, const char *function);

void backtrace_describe(const struct backtrace *backtrace, struct note *note);
void backtrace_describe_caller(struct note *note);
