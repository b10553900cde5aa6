/* Stands in for the shim's assembly, which would bring the hooks with it. */
#include "shim/arch/arch.h"

#include <stdlib.h>

const char arch_copy_start[1], arch_copy_failed[1];

__attribute__((no_sanitize("address", "thread"))) bool arch_copy(void *to, const void *from, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((volatile char *)to)[i] = ((const volatile char *)from)[i];
    return true;
}

void arch_jump_on_stack(void) {
    abort();
}
