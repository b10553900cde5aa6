#include "shim/arch/frame.h"
#include "shim/arch/function.inc"

#include <sys/syscall.h>

#define AT(offset) [x29, (offset) - FRAME_SIZE]

/* Written as hints, which every assembler knows and older processors ignore. */
#define LANDING_PAD hint 34  /* bti c */
#define SIGN_RETURN hint 25  /* paciasp */
#define CHECK_RETURN hint 29 /* autiasp */
#define TOGGLE_SIGNED .cfi_escape 0x2d

.macro open_frame size
    SIGN_RETURN
    TOGGLE_SIGNED
    stp x29, x30, [sp, -16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x29, sp
    .cfi_def_cfa_register x29
    sub sp, sp, \size
.endm

.macro close_frame_and instruction:vararg
    .cfi_remember_state
    mov sp, x29
    ldp x29, x30, [sp], 16
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
    CHECK_RETURN
    TOGGLE_SIGNED
    \instruction
    .cfi_restore_state
.endm

/* x8 points to a large result. x16 tells the loader which lazy slot was called, so every jump goes through x17. */
.macro move_integers pair
    \pair x0, x1, AT(FRAME_INTEGERS)
    \pair x2, x3, AT(FRAME_INTEGERS + 16)
    \pair x4, x5, AT(FRAME_INTEGERS + 32)
    \pair x6, x7, AT(FRAME_INTEGERS + 48)
    \pair x8, x16, AT(FRAME_INTEGERS + 64)
.endm

.macro move_arguments pair
    move_integers \pair
    \pair q0, q1, AT(FRAME_VECTORS)
    \pair q2, q3, AT(FRAME_VECTORS + 32)
    \pair q4, q5, AT(FRAME_VECTORS + 64)
    \pair q6, q7, AT(FRAME_VECTORS + 96)
.endm

/* Four vector registers are too many for the frame, and take the place of the forwarded stack words. */
.macro move_result pair
    \pair x0, x1, AT(FRAME_RESULT)
    \pair q0, q1, [sp]
    \pair q2, q3, [sp, 32]
.endm

    .text

/* Entered from a thunk, whose number is in w17. */
function dispatch
    adrp x9, thunk_routes
    add x9, x9, :lo12:thunk_routes
    ldrb w9, [x9, w17, uxtw]
    cbz w9, trampoline
    cmp w9, ROUTE_IDLE
    b.ne short_dispatch
    /* An idle query, as counting.h describes. */
    mrs x9, tpidr_el0
    adrp x10, :gottprel:thread_current
    ldr x10, [x10, :gottprel_lo12:thread_current]
    ldr x10, [x9, x10]
    cbz x10, trampoline
    ldrb w9, [x10, THREAD_BUSY]
    cbnz w9, trampoline
    adrp x9, trace_owner_mark
    ldr x9, [x9, :lo12:trace_owner_mark]
    ldrb w9, [x9]
    cmp w9, OWNER_MARK_OURS
    b.ne trampoline
    ldr x11, [x10, THREAD_COUNTERS]
    cbz x11, trampoline
    adrp x9, trace_header
    ldr x9, [x9, :lo12:trace_header]
    ldr w9, [x9, HEADER_PAUSED]
    cbnz w9, trampoline
    open_frame FRAME_SIZE
    move_integers stp
    adrp x9, bindings
    add x9, x9, :lo12:bindings
    add x17, x9, x17, lsl BINDING_SIZE_BITS
    ldr x9, [x17, BINDING_FUNCTION]
    str x9, AT(FRAME_FUNCTION)
    ldr w12, [x17, BINDING_COUNTER]
    ldr x9, [x11, x12]
    add x9, x9, 1
    str x9, [x11, x12]
    str wzr, AT(FRAME_RECORDED)
    ldr x9, [x10, THREAD_COUNTED]
    str x9, AT(FRAME_OBSERVER_STATE)
    mov x9, sp
    mvn x12, x9
    str x12, AT(FRAME_SERIAL)
    str x9, [x10, THREAD_COUNTED]
    str x10, AT(FRAME_RESULT)
    ldr x17, [x17]
    blr x17
    ldr x10, AT(FRAME_RESULT)
    cbnz w0, 1f
    ldr x9, [x10, THREAD_COUNTED]
    cmp sp, x9
    b.ne 1f
    ldr x9, AT(FRAME_OBSERVER_STATE)
    str x9, [x10, THREAD_COUNTED]
    close_frame_and ret
1:  str x0, AT(FRAME_RESULT)
    str xzr, AT(FRAME_STACK_BYTES)
    mov x0, sp
    bl call_leave
    ldr x0, AT(FRAME_RESULT)
    close_frame_and ret
end dispatch

function short_dispatch
    .cfi_personality 0x1b, call_unwinding
    open_frame (FRAME_SIZE + FORWARDED_STACK_BYTES)
    move_arguments stp
    str x17, AT(FRAME_RESULT)
    sub x0, x29, FRAME_SIZE
    mov w1, w17
    bl short_enter
    mov x17, x0
    cbz x0, 3f
1:  cbz x1, 2f
    add x10, x29, x1
    ldr x9, [x10, 8]
    sub x1, x1, 8
    str x9, [sp, x1]
    b 1b
2:  move_arguments ldp
    blr x17
    mov x1, x0
    sub x0, x29, FRAME_SIZE
    bl short_leave
    close_frame_and ret
3:  move_arguments ldp
    ldr x17, AT(FRAME_RESULT)
    close_frame_and b trampoline
end short_dispatch

function trampoline
    .cfi_personality 0x1b, call_unwinding
    open_frame (FRAME_SIZE + FORWARDED_STACK_BYTES)
    move_arguments stp
    sub x0, x29, FRAME_SIZE
    mov w1, w17
    bl call_enter
    mov x17, x0
    ldr x9, AT(FRAME_STACK_BYTES)
    cmp x9, FORWARDED_STACK_BYTES
    b.ne 2f
    .set place, 0
    .rept FORWARDED_STACK_BYTES / 32
    ldp q16, q17, [x29, 16 + place]
    stp q16, q17, [sp, place]
    .set place, place + 32
    .endr
1:  move_arguments ldp
    blr x17
    move_result stp
    sub x0, x29, FRAME_SIZE
    bl call_leave
    move_result ldp
    close_frame_and ret
2:  cmn x9, 1
    b.eq 4f
3:  cbz x9, 1b
    add x10, x29, x9
    ldr q16, [x10]
    sub x9, x9, 16
    str q16, [sp, x9]
    b 3b
4:  move_arguments ldp
    close_frame_and br x17
end trampoline

/* In a section of their own, so that the unused ones do not spread the other code over more pages. */
    .section .thunks, "ax", %progbits
function arch_thunks
    .set number, 0
    .rept THUNK_COUNT
    LANDING_PAD
    mov w17, number
    b dispatch
    nop
    .set number, number + 1
    .endr
end arch_thunks

    .text

.macro jump_hook name, chooser
function \name, default
    LANDING_PAD
    mov x17, x30
    open_frame FRAME_SIZE
    move_integers stp
    sub x0, x29, FRAME_SIZE
    mov x1, x17
    bl \chooser
    mov x17, x0
    move_integers ldp
    close_frame_and br x17
end \name
.endm

#define JUMP_HOOK(name, chooser) jump_hook name, chooser;
FOR_EACH_JUMP_HOOK(JUMP_HOOK)

    .globl arch_copy_start, arch_copy_failed
    .hidden arch_copy_start, arch_copy_failed
function arch_copy
    LANDING_PAD
arch_copy_start:
    b 2f
1:  sub x2, x2, 8
    ldr x3, [x1, x2]
    str x3, [x0, x2]
2:  cmp x2, 8
    b.hs 1b
    tbz x2, 2, 4f
    sub x2, x2, 4
    ldr w3, [x1, x2]
    str w3, [x0, x2]
    b 4f
3:  ldrb w3, [x1, x2]
    strb w3, [x0, x2]
4:  subs x2, x2, 1
    b.hs 3b
    mov w0, 1
    ret
arch_copy_failed:
    mov w0, 0
    ret
end arch_copy

/* Builds the frame that the epilogue pops. Unless a plain ret comes next, it expects a signed address. */
function arch_call_from
    open_frame 0
    ldp w9, w10, [x0]
    ubfx w9, w9, 15, 7
    adr x30, 2f
    ldr w11, 3f
    cmp w10, w11
    b.eq 1f
    SIGN_RETURN
1:  sub sp, sp, x9, lsl 3
    stp x29, x30, [sp]
    mov x30, x0
    mov x17, x1
    mov x0, x2
    mov x1, x3
    mov x2, x4
    br x17
2:  close_frame_and ret
3:  ret
end arch_call_from

function arch_call_for_struct
    LANDING_PAD
    mov x17, x0
    mov x8, x1
    br x17
end arch_call_for_struct

function arch_call_on_stack
    open_frame 0
    mov sp, x2
    mov x17, x0
    mov x0, x1
    blr x17
    close_frame_and ret
end arch_call_on_stack

/* The program counter has no DWARF number, so it takes the spare one that libgcc uses for signal frames. */
function arch_call_as
    .cfi_signal_frame
    .cfi_return_column 96
    LANDING_PAD
    stp x19, x30, [sp, -16]!
    mov x19, x0
    stack_pointer_in_array 19, 31
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30
    saved_in_array \n, 19, \n
    .endr
    saved_in_array 96, 19, 32
    mov x17, x1
    mov x0, x2
    blr x17
    ldp x19, x30, [sp], 16
    ret
end arch_call_as

/* The signal frame starts with the siginfo. */
function arch_jump_on_stack
    LANDING_PAD
    mov sp, x1
    mov x29, x4
    adr x30, return_from_signal
    mov x17, x3
    br x17
end arch_jump_on_stack

/* Unwinders know a signal frame by these two instructions, if they and the one before have no unwind information. */
    nop
return_from_signal:
    mov x8, SYS_rt_sigreturn
    svc 0

/* As they will be in the caller on return. Only those that a callee preserves matter. */
function arch_current_registers
    LANDING_PAD
    .irp n, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30
    str x\n, [x0, \n * 8]
    .endr
    mov x1, sp
    stp x1, x30, [x0, 31 * 8]
    ret
end arch_current_registers

    .section .note.GNU-stack, "", %progbits

#include "common/assembly_properties.h"
