/* Brackets an assembly routine, on any processor. */

.macro function name, visibility=hidden
    .globl \name
    .ifc \visibility,hidden
    .hidden \name
    .endif
    .type \name, %function
    .p2align 4
\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm
