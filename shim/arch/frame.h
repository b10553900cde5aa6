/* What the assembly and the C code must agree on. */
#pragma once

#define THUNK_COUNT 32768
#define THUNK_SIZE 16

/* Where a thunk leads. */
#define ROUTE_FULL 0
#define ROUTE_IDLE 1
#define ROUTE_SHORT 2
#define ROUTE_SHORT_WITH_VECTORS 3

/* More than any function passes on the stack. */
#define FORWARDED_STACK_BYTES 320

#define FRAME_INTEGERS 0
#define FRAME_VECTORS 80
#define FRAME_RESULT 208
#define FRAME_STACK_BYTES 256
#define FRAME_FUNCTION 264
#define FRAME_SERIAL 272
#define FRAME_RECORDED 288
#define FRAME_OBSERVER_STATE 296
#define FRAME_SIZE 304

/* What an idle query reads. counting.h checks these. */
#define THREAD_COUNTERS 16
#define THREAD_BUSY 24
#define THREAD_COUNTED 32
#define BINDING_FUNCTION 8
#define BINDING_COUNTER 16
#define BINDING_SIZE_BITS 6
#define HEADER_PAUSED 132
#define OWNER_MARK_OURS 1

/* The saved frame pointer and the return address lie between the frame and the arguments on the stack. */
#define FRAME_STACK_ARGUMENTS (FRAME_SIZE + 16)

/* The exported functions whose C side only chooses where to jump, which keeps their caller and arguments. */
/* clang-format off */
#define FOR_EACH_JUMP_HOOK(X)  \
    X(dlopen, choose_dlopen)   \
    X(dlmopen, choose_dlmopen) \
    X(dlsym, choose_dlsym)     \
    X(dlvsym, choose_dlvsym)   \
    X(execl, choose_execl)     \
    X(execle, choose_execle)   \
    X(execlp, choose_execlp) \
    X(__sigsetjmp, choose_sigsetjmp) \
    FOR_EACH_MASK_USER(X) \
    FOR_EACH_LONG_JUMP(X)

#define FOR_EACH_MASK_USER(X) FOR_EACH_MASK_READER(X) FOR_EACH_MASK_CHANGER(X)

#define FOR_EACH_MASK_READER(X) \
    X(vfork, choose_vfork) \
    X(clone, choose_clone) \
    X(thrd_create, choose_thrd_create) \
    X(execveat, choose_execveat) \
    X(setjmp, choose_setjmp) \
    X(getcontext, choose_getcontext) \
    X(siggetmask, choose_siggetmask) \
    X(sigpause, choose_sigpause) \
    X(__xpg_sigpause, choose_xpg_sigpause)

#define FOR_EACH_MASK_CHANGER(X) \
    X(setcontext, choose_setcontext) \
    X(swapcontext, choose_swapcontext) \
    X(sigblock, choose_sigblock) \
    X(sigsetmask, choose_sigsetmask) \
    X(sighold, choose_sighold) \
    X(sigrelse, choose_sigrelse)

#define FOR_EACH_LONG_JUMP(X) \
    X(longjmp, choose_longjmp) \
    X(_longjmp, choose_plain_longjmp) \
    X(siglongjmp, choose_siglongjmp) \
    X(__longjmp_chk, choose_checked_longjmp)
/* clang-format on */
