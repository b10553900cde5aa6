/* The tables as text: they need no relocation, and a process that never looks at them never pages them in. */

.macro embed name
    .globl api_\name, api_\name\()_end
    .hidden api_\name, api_\name\()_end
api_\name:
    .incbin "common/api/\name\().txt"
api_\name\()_end:
.endm

    .section .rodata.api, "a"
    embed functions
    embed types
    embed lookups

    .section .note.GNU-stack, "", %progbits

#include "common/assembly_properties.h"
