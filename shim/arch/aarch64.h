#pragma once

#include <elf.h>
#include <stdint.h>

#define ARCH_NAME "aarch64"

enum {
    ARCH_ELF_MACHINE = EM_AARCH64,
    ARCH_JUMP_SLOT = R_AARCH64_JUMP_SLOT,
    ARCH_GLOBAL_DATA = R_AARCH64_GLOB_DAT,
    ARCH_ABSOLUTE = R_AARCH64_ABS64,
    ARCH_REGISTER_COUNT = 33,
    ARCH_FRAME_POINTER = 29,
    ARCH_STACK_POINTER = 31,
    ARCH_PROGRAM_COUNTER = 32,
    ARCH_RED_ZONE = 0,
};

/* Without the barrier, two reads may be out of order. */
static inline uint64_t arch_counter(void) {
    uint64_t ticks;
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}

/* Removes the signature of pointer authentication. This is xpaclri, which older processors ignore. */
static inline uint64_t arch_plain_address(uint64_t address) {
    register uint64_t link __asm__("x30") = address;
    __asm__("hint 7" : "+r"(link));
    return link;
}
