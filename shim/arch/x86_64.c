#include "shim/arch/arch.h"

#include <cpuid.h>
#include <string.h>
#include <sys/prctl.h>

enum {
    INTEGER_REGISTERS = 6,
    VECTOR_REGISTERS = 8,
    RETURN_INSTRUCTION = 0xc3
};

extern const char arch_copy_start[], arch_copy_failed[];
_Noreturn void arch_jump_on_stack(int number, siginfo_t *info, void *context, void *handler, void *stack);

struct place arch_place_argument(struct placement *placement, unsigned size, unsigned floats) {
    unsigned words = (size + 7) / 8;
    struct place place = {0};
    if (words <= 2 && floats && placement->vectors + words <= VECTOR_REGISTERS) {
        place.offset = (uint16_t)(FRAME_VECTORS + 16 * placement->vectors);
        place.scattered = words > 1;
        placement->vectors += words;
    } else if (words <= 2 && !floats && placement->integers + words <= INTEGER_REGISTERS) {
        place.offset = (uint16_t)(FRAME_INTEGERS + 8 * placement->integers);
        placement->integers += words;
    } else {
        place.offset = (uint16_t)(FRAME_STACK_ARGUMENTS + placement->stack_bytes);
        placement->stack_bytes += 8 * words;
    }
    return place;
}

void arch_place_result(struct placement *placement, unsigned size) {
    placement->integers += size > 16;
}

bool arch_counter_is_invariant(void) {
    unsigned eax, ebx, ecx, edx;
    int access = 0;
    return prctl(PR_GET_TSC, &access) == 0 && access == PR_TSC_ENABLE &&
           __get_cpuid(0x80000007, &eax, &ebx, &ecx, &edx) && (edx & 1 << 8);
}

bool arch_recover_copy(ucontext_t *context) {
    greg_t *counter = &context->uc_mcontext.gregs[REG_RIP];
    if (*counter < (greg_t)arch_copy_start || *counter >= (greg_t)arch_copy_failed)
        return false;
    *counter = (greg_t)arch_copy_failed;
    return true;
}

void arch_resume_in(ucontext_t *context, void (*function)(void)) {
    greg_t *registers = context->uc_mcontext.gregs;
    registers[REG_RSP] = (registers[REG_RSP] & -16) - 8; /* as after a call */
    registers[REG_RIP] = (greg_t)function;
}

const void *arch_find_epilogue(const void *code, size_t size) {
    return memchr(code, RETURN_INSTRUCTION, size);
}

const char arch_register_names[ARCH_REGISTER_COUNT][4] = {"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8",
                                                          "r9",  "r10", "r11", "r12", "r13", "r14", "r15", "rip"};

void arch_read_registers(const ucontext_t *context, uint64_t *registers) {
    static const uint8_t saved_as[ARCH_REGISTER_COUNT] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                                          REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                                          REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    for (int i = 0; i < ARCH_REGISTER_COUNT; i++)
        registers[i] = (uint64_t)context->uc_mcontext.gregs[saved_as[i]];
}

void arch_undo_call(uint64_t *registers) {
    arch_copy(&registers[ARCH_PROGRAM_COUNTER], (const void *)registers[ARCH_STACK_POINTER], 8);
    registers[ARCH_STACK_POINTER] += 8;
}

/* The frame starts with the handler's return address. */
void *arch_signal_frame(siginfo_t *info, ucontext_t *context) {
    (void)info;
    return (char *)context - 8;
}

void arch_resume_signal(int number, siginfo_t *info, ucontext_t *context, ptrdiff_t distance,
                        void (*handler)(int, siginfo_t *, void *), void *restorer) {
    (void)restorer;
    ucontext_t *moved = (ucontext_t *)((char *)context + distance);
    if (moved->uc_mcontext.fpregs)
        moved->uc_mcontext.fpregs = (fpregset_t)((char *)moved->uc_mcontext.fpregs + distance);
    arch_jump_on_stack(number, (siginfo_t *)((char *)info + distance), moved, handler, arch_signal_frame(info, moved));
}
