#pragma once

#include <elf.h>
#include <stdint.h>

#define ARCH_NAME "x86_64"

enum {
    ARCH_ELF_MACHINE = EM_X86_64,
    ARCH_JUMP_SLOT = R_X86_64_JUMP_SLOT,
    ARCH_GLOBAL_DATA = R_X86_64_GLOB_DAT,
    ARCH_ABSOLUTE = R_X86_64_64,
    ARCH_REGISTER_COUNT = 17,
    ARCH_FRAME_POINTER = 6,
    ARCH_STACK_POINTER = 7,
    ARCH_PROGRAM_COUNTER = 16,
    ARCH_RED_ZONE = 128,
};

/* Eight cycles are finer than the reading itself, and let most times fit in a byte. */
static inline uint64_t arch_counter(void) {
    return __builtin_ia32_rdtsc() >> 3;
}

static inline uint64_t arch_plain_address(uint64_t address) {
    return address;
}
