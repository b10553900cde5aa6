/* All that differs between processors. */
#pragma once

#include "shim/arch/frame.h"

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

#if defined(__x86_64__)
#include "shim/arch/x86_64.h"
#elif defined(__aarch64__)
#include "shim/arch/aarch64.h"
#else
#error "gputrace supports x86-64 and aarch64"
#endif

/* For C functions that only the assembly calls. */
#define CALLED_FROM_ASSEMBLY __attribute__((used))

/* One intercepted call, on the trampoline's stack. */
struct frame {
    uint64_t integers[10];
    uint64_t vectors[16];
    uint64_t result[6];
    uint64_t stack_bytes; /* how much of the stack to pass on, or FRAME_JUMP */
    const void *function;
    uint64_t serial;
    uint64_t depth;
    uint32_t recorded, is_short; /* the second is set only for call_leave */
    uint64_t observer_state;
};

/* The trampoline leaves by a jump, and does not see the call end. */
#define FRAME_JUMP UINT64_MAX

_Static_assert(offsetof(struct frame, vectors) == FRAME_VECTORS, "frame.h");
_Static_assert(offsetof(struct frame, result) == FRAME_RESULT, "frame.h");
_Static_assert(offsetof(struct frame, stack_bytes) == FRAME_STACK_BYTES, "frame.h");
_Static_assert(offsetof(struct frame, function) == FRAME_FUNCTION, "frame.h");
_Static_assert(offsetof(struct frame, serial) == FRAME_SERIAL, "frame.h");
_Static_assert(offsetof(struct frame, recorded) == FRAME_RECORDED, "frame.h");
_Static_assert(offsetof(struct frame, observer_state) == FRAME_OBSERVER_STATE, "frame.h");
_Static_assert(sizeof(struct frame) == FRAME_SIZE, "frame.h");

static inline const void *arch_return_address(const struct frame *frame) {
    return (const void *)arch_plain_address(((const uint64_t *)(frame + 1))[1]);
}

extern const char arch_thunks[];

/* What the trampoline calls. The last is the personality routine, which sees exceptions pass. */
void *call_enter(struct frame *frame, unsigned thunk);
void call_leave(struct frame *frame);
int call_unwinding(int version, int actions);

/* The short path forwards only the function's own stack words. Without `real`, the call takes the full path. */
struct short_start {
    void *real;
    uint64_t stack_bytes;
};

struct short_start short_enter(struct frame *frame, unsigned thunk);
uint64_t short_leave(struct frame *frame, uint64_t result);

/* Of an idle query, the frame has only so many integers. */
enum {
    COUNTED_ARGUMENTS = 6
};

/* Follows the calling convention through a function's parameters. */
struct placement {
    unsigned integers, vectors, stack_bytes;
};

struct place {
    uint16_t offset; /* from the start of the frame */
    bool indirect;   /* the word there points to the value */
    bool scattered;  /* over several vector registers */
};

/* `floats` is the number of members if all are floating-point, otherwise 0. */
struct place arch_place_argument(struct placement *placement, unsigned size, unsigned floats);
void arch_place_result(struct placement *placement, unsigned size);

bool arch_counter_is_invariant(void);

/* A copy that fails, rather than faults, once the fault handler calls arch_recover_copy. */
bool arch_copy(void *to, const void *from, size_t size);
bool arch_recover_copy(ucontext_t *context);

/* Calls a function without parameters that returns a struct through memory, and says where that memory is. */
void arch_call_for_struct(void *function, void *result);

/* The interrupted code goes on in a function that never returns. */
void arch_resume_in(ucontext_t *context, void (*function)(void));

/*
 * Calls `function` with a return address inside another object, which is how the loader tells who is asking.
 * The way back is an epilogue in that object's code, found by arch_find_epilogue.
 */
void *arch_call_from(const void *epilogue, void *function, const void *first, const void *second, const void *third);
const void *arch_find_epilogue(const void *code, size_t size);

void arch_call_on_stack(void (*function)(void *), void *argument, void *stack_top);

/* Calls `function` from a frame whose caller, to an unwinder, is interrupted code with these registers. */
void arch_call_as(const uint64_t *registers, void (*function)(void *), void *argument);

/* Registers, in the numbering of DWARF. */
extern const char arch_register_names[ARCH_REGISTER_COUNT][4];
void arch_read_registers(const ucontext_t *context, uint64_t *registers);
void arch_current_registers(uint64_t *registers);

/* Steps back from a function's first instruction to its caller's return address. */
void arch_undo_call(uint64_t *registers);

/* The kernel's signal frame, as bytes that can be moved to another stack. */
void *arch_signal_frame(siginfo_t *info, ucontext_t *context);

/* Makes `handler` the signal handler of the frame that has been copied `distance` bytes away. */
_Noreturn void arch_resume_signal(int number, siginfo_t *info, ucontext_t *context, ptrdiff_t distance,
                                  void (*handler)(int, siginfo_t *, void *), void *restorer);
