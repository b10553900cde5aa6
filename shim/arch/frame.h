/* What the assembly and the C code must agree on. */
#pragma once

#define THUNK_COUNT 32768
#define THUNK_SIZE 16

/* More than any function passes on the stack. */
#define FORWARDED_STACK_BYTES 320

#define FRAME_INTEGERS 0
#define FRAME_VECTORS 80
#define FRAME_RESULT 208
#define FRAME_STACK_BYTES 256
#define FRAME_SIZE 304

/* The saved frame pointer and the return address lie between the frame and the arguments on the stack. */
#define FRAME_STACK_ARGUMENTS (FRAME_SIZE + 16)

/* The exported functions whose C side only chooses where to jump, which keeps their caller and arguments. */
#define FOR_EACH_JUMP_HOOK(X)  \
    X(dlopen, choose_dlopen)   \
    X(dlmopen, choose_dlmopen) \
    X(dlsym, choose_dlsym)     \
    X(dlvsym, choose_dlvsym)   \
    X(execl, choose_execl)     \
    X(execle, choose_execle)   \
    X(execlp, choose_execlp)
