#include "tools/frameworks/framework.h"

static const struct frame_rule frames[] = {
    {"/numba/core/compiler", NULL, FRAME_COMPILES},
    {"/numba/cuda/compiler.py", NULL, FRAME_COMPILES},
    {0},
};

const struct framework numba_framework = {
    .name = "Numba",
    .marks = {"/numba/", "/numba_cuda/"},
    .frames = frames,
    .advice = {
        [ADVICE_LAUNCH_LESS] = "Move the loop into the kernel, or merge small kernels into one.",
        [ADVICE_READ_LESS] =
            "Pass kernels arrays from cuda.to_device, and call copy_to_host() only at the end. A NumPy "
            "array is copied there and back at each launch.",
        [ADVICE_PIN_BATCHES] = "Make the host's arrays once, with cuda.pinned_array.",
        [ADVICE_PIN_BUFFERS] = "Pass kernels arrays from cuda.to_device. Make those that must go back and forth once, "
                               "with cuda.pinned_array.",
        [ADVICE_STOP_GROWTH] = "Something keeps each step's device arrays. Make them once, with cuda.device_array.",
        [ADVICE_STOP_COMPILING] = "Define each @cuda.jit kernel once, outside the loop, and keep its arguments' types.",
        [ADVICE_DEVICE_PHRASE] = "with cuda.select_device",
        [ADVICE_RANKS_DEVICE_PHRASE] = "with cuda.select_device",
    }};
