/* For the end of an assembly file. The linker drops a protection that any one object does not declare. */
/* clang-format off */
#ifdef __aarch64__
    .section .note.gnu.property, "a"
    .p2align 3
    .long 4, 16, 5 /* NT_GNU_PROPERTY_TYPE_0 */
    .asciz "GNU"
    .long 0xc0000000, 4, 3, 0 /* branch targets and pointer authentication */
#endif
