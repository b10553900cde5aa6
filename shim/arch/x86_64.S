#include "shim/arch/frame.h"
#include "shim/arch/function.inc"

#define AT(offset) ((offset) - FRAME_SIZE)(%rbp)

.macro open_frame size
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    sub $(\size), %rsp
.endm

.macro close_frame_and instruction:vararg
    .cfi_remember_state
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
    \instruction
    .cfi_restore_state
.endm

.macro save_integers
    .set place, FRAME_INTEGERS
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
    mov %\register, AT(place)
    .set place, place + 8
    .endr
.endm

.macro restore_integers
    .set place, FRAME_INTEGERS
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
    mov AT(place), %\register
    .set place, place + 8
    .endr
.endm

.macro save_arguments
    save_integers
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups %xmm\n, AT(FRAME_VECTORS + 16 * \n)
    .endr
.endm

.macro restore_arguments
    restore_integers
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups AT(FRAME_VECTORS + 16 * \n), %xmm\n
    .endr
.endm

    .text

/* Entered from a thunk, whose number is in r11. */
function dispatch
    lea thunk_routes(%rip), %r10
    cmpb $ROUTE_IDLE, (%r10, %r11)
    jb trampoline
    ja short_dispatch
    /* An idle query, as counting.h describes. None takes a variable number of arguments, so rax is free. */
    mov thread_current@gottpoff(%rip), %r10
    mov %fs:(%r10), %r10
    test %r10, %r10
    jz trampoline
    cmpb $0, THREAD_BUSY(%r10)
    jne trampoline
    mov trace_owner_mark(%rip), %rax
    cmpb $OWNER_MARK_OURS, (%rax)
    jne trampoline
    cmpq $0, THREAD_COUNTERS(%r10)
    je trampoline
    mov trace_header(%rip), %rax
    cmpl $0, HEADER_PAUSED(%rax)
    jne trampoline
    open_frame FRAME_SIZE
    save_integers
    lea bindings(%rip), %rax
    shl $BINDING_SIZE_BITS, %r11
    add %rax, %r11
    mov BINDING_FUNCTION(%r11), %rax
    mov %rax, AT(FRAME_FUNCTION)
    mov BINDING_COUNTER(%r11), %eax
    add THREAD_COUNTERS(%r10), %rax
    incq (%rax)
    movl $0, AT(FRAME_RECORDED)
    mov THREAD_COUNTED(%r10), %rax
    mov %rax, AT(FRAME_OBSERVER_STATE)
    mov %rsp, %rax
    not %rax
    mov %rax, AT(FRAME_SERIAL)
    mov %rsp, THREAD_COUNTED(%r10)
    mov %r10, AT(FRAME_RESULT)
    call *(%r11)
    mov AT(FRAME_RESULT), %r10
    test %eax, %eax
    jnz 1f
    cmp %rsp, THREAD_COUNTED(%r10)
    jne 1f
    mov AT(FRAME_OBSERVER_STATE), %rcx
    mov %rcx, THREAD_COUNTED(%r10)
    close_frame_and ret
1:  mov %rax, AT(FRAME_RESULT)
    movq $0, AT(FRAME_STACK_BYTES)
    mov %rsp, %rdi
    call call_leave
    mov AT(FRAME_RESULT), %rax
    close_frame_and ret
end dispatch

.macro short_call save, restore
    open_frame FRAME_SIZE + FORWARDED_STACK_BYTES
    \save
    mov %r11, AT(FRAME_RESULT)
    lea AT(0), %rdi
    mov %r11d, %esi
    call short_enter
    mov %rax, %r11
    test %rax, %rax
    jz 3f
    test %edx, %edx
    jz 2f
1:  mov 8(%rbp, %rdx), %rax
    mov %rax, -8(%rsp, %rdx)
    sub $8, %edx
    ja 1b
2:  \restore
    call *%r11
    lea AT(0), %rdi
    mov %rax, %rsi
    call short_leave
    close_frame_and ret
3:  \restore
    mov AT(FRAME_RESULT), %r11
    close_frame_and jmp trampoline
.endm

function short_dispatch
    .cfi_personality 0x1b, call_unwinding
    cmpb $ROUTE_SHORT, (%r10, %r11)
    jne short_with_vectors
    short_call save_integers, restore_integers
end short_dispatch

function short_with_vectors
    .cfi_personality 0x1b, call_unwinding
    short_call save_arguments, restore_arguments
end short_with_vectors

function trampoline
    .cfi_personality 0x1b, call_unwinding
    open_frame FRAME_SIZE + FORWARDED_STACK_BYTES
    save_arguments
    lea AT(0), %rdi
    mov %r11d, %esi
    call call_enter
    mov %rax, %r11
    mov AT(FRAME_STACK_BYTES), %rcx
    cmp $FORWARDED_STACK_BYTES, %rcx
    jne 2f
    .set place, 0
    .rept FORWARDED_STACK_BYTES / 16
    movups (16 + place)(%rbp), %xmm8
    movups %xmm8, place(%rsp)
    .set place, place + 16
    .endr
1:  restore_arguments
    call *%r11
    mov %rax, AT(FRAME_RESULT)
    mov %rdx, AT(FRAME_RESULT + 8)
    movups %xmm0, AT(FRAME_RESULT + 16)
    movups %xmm1, AT(FRAME_RESULT + 32)
    lea AT(0), %rdi
    call call_leave
    mov AT(FRAME_RESULT), %rax
    mov AT(FRAME_RESULT + 8), %rdx
    movups AT(FRAME_RESULT + 16), %xmm0
    movups AT(FRAME_RESULT + 32), %xmm1
    close_frame_and ret
2:  cmp $-1, %rcx
    je 3f
    lea 16(%rbp), %rsi
    mov %rsp, %rdi
    rep movsb
    jmp 1b
3:  restore_arguments
    close_frame_and jmp *%r11
end trampoline

/* In a section of their own, so that the unused ones do not spread the other code over more pages. */
    .section .thunks, "ax", @progbits
function arch_thunks
    .set number, 0
    .rept THUNK_COUNT
    endbr64
    mov $number, %r11d
    jmp dispatch
    .p2align 4
    .set number, number + 1
    .endr
end arch_thunks

    .text

.macro jump_hook name, chooser
function \name, default
    endbr64
    open_frame FRAME_SIZE
    save_integers
    lea AT(0), %rdi
    mov 8(%rbp), %rsi
    call \chooser
    mov %rax, %r11
    restore_integers
    close_frame_and jmp *%r11
end \name
.endm

#define JUMP_HOOK(name, chooser) jump_hook name, chooser;
FOR_EACH_JUMP_HOOK(JUMP_HOOK)

    .globl arch_copy_start, arch_copy_failed
    .hidden arch_copy_start, arch_copy_failed
function arch_copy
arch_copy_start:
    jmp 2f
1:  mov -8(%rsi, %rdx), %rax
    mov %rax, -8(%rdi, %rdx)
    sub $8, %rdx
2:  cmp $8, %rdx
    jae 1b
    test $4, %dl
    jz 4f
    mov -4(%rsi, %rdx), %eax
    mov %eax, -4(%rdi, %rdx)
    sub $4, %rdx
    jmp 4f
3:  movzbl (%rsi, %rdx), %eax
    mov %al, (%rdi, %rdx)
4:  sub $1, %rdx
    jae 3b
    mov $1, %eax
    ret
arch_copy_failed:
    xor %eax, %eax
    ret
end arch_copy

function arch_call_from
    open_frame 0
    lea 1f(%rip), %rax
    push %rax
    push %rax
    push %rdi
    mov %rsi, %r11
    mov %rdx, %rdi
    mov %rcx, %rsi
    mov %r8, %rdx
    jmp *%r11
1:  close_frame_and ret
end arch_call_from

function arch_call_for_struct
    xchg %rdi, %rsi
    jmp *%rsi
end arch_call_for_struct

function arch_call_on_stack
    open_frame 0
    mov %rdx, %rsp
    mov %rdi, %rax
    mov %rsi, %rdi
    call *%rax
    close_frame_and ret
end arch_call_on_stack

function arch_call_as
    .cfi_signal_frame
    push %rbx
    mov %rdi, %rbx
    stack_pointer_in_array 3, 7
    .irp n, 0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 12, 13, 14, 15, 16
    saved_in_array \n, 3, \n
    .endr
    mov %rdx, %rdi
    call *%rsi
    pop %rbx
    ret
end arch_call_as

function arch_jump_on_stack
    mov %r8, %rsp
    jmp *%rcx
end arch_jump_on_stack

/* As they will be in the caller on return. Only those that a callee preserves matter. */
function arch_current_registers
    mov %rbx, 3 * 8(%rdi)
    mov %rbp, 6 * 8(%rdi)
    lea 8(%rsp), %rax
    mov %rax, 7 * 8(%rdi)
    .irp n, 12, 13, 14, 15
    mov %r\n, \n * 8(%rdi)
    .endr
    mov (%rsp), %rax
    mov %rax, 16 * 8(%rdi)
    ret
end arch_current_registers

    .section .note.GNU-stack, "", @progbits
