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

/* Tells an unwinder that the caller's `register` is the word at `index` of the array that `base` points to. */
.macro saved_in_array register, base, index
    .cfi_escape 0x10, \register, 3, 0x70 + \base, 0x80 | ((8 * \index) & 0x7f), (8 * \index) >> 7
.endm

.macro stack_pointer_in_array base, index
    .cfi_escape 0x0f, 4, 0x70 + \base, 0x80 | ((8 * \index) & 0x7f), (8 * \index) >> 7, 0x06
.endm
