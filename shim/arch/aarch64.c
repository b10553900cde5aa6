#include "shim/arch/arch.h"

#include <asm/sigcontext.h>

enum {
    INTEGER_REGISTERS = 8,
    VECTOR_REGISTERS = 8,
    MOST_FLOAT_MEMBERS = 4,
    LARGEST_IN_REGISTERS = 16,
    LINK_REGISTER = 30
};

/* ldp x29, x30, [sp], #N with N a positive multiple of 16, and the ways to return after it. */
#define POP_FRAME 0xa8c07bfdU
#define POP_FRAME_SIZE_BITS 0x001f0000U
#define RET 0xd65f03c0U
#define RETAA 0xd65f0bffU
#define AUTIASP 0xd50323bfU

extern const char arch_copy_start[], arch_copy_failed[];
_Noreturn void arch_jump_on_stack(int number, siginfo_t *info, void *context, void *handler, void *frame_record);

struct place arch_place_argument(struct placement *placement, unsigned size, unsigned floats) {
    bool in_vectors = floats && floats <= MOST_FLOAT_MEMBERS;
    struct place place = {.indirect = !in_vectors && size > LARGEST_IN_REGISTERS};
    unsigned words = place.indirect ? 1 : (size + 7) / 8;
    if (in_vectors && placement->vectors + floats <= VECTOR_REGISTERS) {
        place.offset = (uint16_t)(FRAME_VECTORS + 16 * placement->vectors);
        place.scattered = floats > 1;
        placement->vectors += floats;
    } else if (!in_vectors && placement->integers + words <= INTEGER_REGISTERS) {
        place.offset = (uint16_t)(FRAME_INTEGERS + 8 * placement->integers);
        placement->integers += words;
    } else {
        /* Registers that were too few for this argument are not used for later ones either. */
        if (in_vectors)
            placement->vectors = VECTOR_REGISTERS;
        else
            placement->integers = INTEGER_REGISTERS;
        place.offset = (uint16_t)(FRAME_STACK_ARGUMENTS + placement->stack_bytes);
        placement->stack_bytes += 8 * words;
    }
    return place;
}

/* The address of a large result is in x8, which no argument uses. */
void arch_place_result(struct placement *placement, unsigned size) {
    (void)placement, (void)size;
}

bool arch_counter_is_invariant(void) {
    return true;
}

bool arch_recover_copy(ucontext_t *context) {
    uintptr_t counter = context->uc_mcontext.pc;
    if (counter < (uintptr_t)arch_copy_start || counter >= (uintptr_t)arch_copy_failed)
        return false;
    context->uc_mcontext.pc = (uintptr_t)arch_copy_failed;
    return true;
}

void arch_resume_in(ucontext_t *context, void (*function)(void)) {
    context->uc_mcontext.pc = (uintptr_t)function;
}

/* A bare ret would return to itself, so the epilogue has to load the link register first. */
const void *arch_find_epilogue(const void *code, size_t size) {
    const uint32_t *at = (const uint32_t *)(((uintptr_t)code + 3) & ~(uintptr_t)3);
    for (; (const char *)(at + 2) <= (const char *)code + size; at++) {
        if ((at[0] & ~POP_FRAME_SIZE_BITS) != POP_FRAME || at[0] == POP_FRAME)
            continue;
        bool has_third = (const char *)(at + 3) <= (const char *)code + size;
        if (at[1] == RET || at[1] == RETAA || (at[1] == AUTIASP && has_third && at[2] == RET))
            return at;
    }
    return NULL;
}

const char arch_register_names[ARCH_REGISTER_COUNT][4] = {"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",
                                                          "x9",  "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17",
                                                          "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26",
                                                          "x27", "x28", "x29", "x30", "sp",  "pc"};

void arch_read_registers(const ucontext_t *context, uint64_t *registers) {
    for (int i = 0; i <= LINK_REGISTER; i++)
        registers[i] = context->uc_mcontext.regs[i];
    registers[ARCH_STACK_POINTER] = context->uc_mcontext.sp;
    registers[ARCH_PROGRAM_COUNTER] = context->uc_mcontext.pc;
}

void arch_undo_call(uint64_t *registers) {
    registers[ARCH_PROGRAM_COUNTER] = registers[LINK_REGISTER];
}

void *arch_signal_frame(siginfo_t *info, ucontext_t *context) {
    (void)context;
    return info;
}

/* Long vector registers overflow into space that the frame names by its address. */
static void move_extra_context(mcontext_t *machine, ptrdiff_t distance) {
    unsigned char *at = machine->__reserved;
    for (struct _aarch64_ctx *head; (head = (struct _aarch64_ctx *)at)->magic; at += head->size)
        if (head->magic == EXTRA_MAGIC)
            ((struct extra_context *)head)->datap += (uint64_t)distance;
}

void arch_resume_signal(int number, siginfo_t *info, ucontext_t *context, ptrdiff_t distance,
                        void (*handler)(int, siginfo_t *, void *), void *restorer) {
    (void)restorer; /* glibc sets none here */
    ucontext_t *moved = (ucontext_t *)((char *)context + distance);
    move_extra_context(&moved->uc_mcontext, distance);
    arch_jump_on_stack(number, (siginfo_t *)((char *)info + distance), moved, handler,
                       &moved->uc_mcontext.regs[ARCH_FRAME_POINTER]);
}
