#include "tools/frameworks/framework.h"

static const struct frame_rule frames[] = {{0}};

const struct framework llama_cpp_framework = {
    .name = "llama.cpp",
    .marks = {"libggml", "/llama_cpp/"},
    .frames = frames,
    .advice = {
        [ADVICE_LAUNCH_LESS] =
            "Put every layer on the GPU, with --n-gpu-layers 999, and leave GGML_CUDA_DISABLE_GRAPHS "
            "unset.",
        [ADVICE_READ_LESS] = "Put every layer on the GPU, with --n-gpu-layers 999.",
        [ADVICE_PIN_BATCHES] = "Put every layer on the GPU, with --n-gpu-layers 999, or load with --no-mmap.",
        [ADVICE_PIN_BUFFERS] = "Put every layer on the GPU, with --n-gpu-layers 999, or load with --no-mmap.",
        [ADVICE_USE_LESS] = "Shorten the context (--ctx-size), quantise its cache (--cache-type-k q8_0), or put fewer "
                            "layers on the GPU (--n-gpu-layers).",
        [ADVICE_KEEP_FEWER_ACTIVATIONS] = "Shorten the context (--ctx-size), or lower --ubatch-size.",
        [ADVICE_SHRINK_KV_CACHE] = "Shorten the context (--ctx-size), or quantise its cache (--cache-type-k q8_0).",
        [ADVICE_DEVICE_PHRASE] = "with --main-gpu",
        [ADVICE_RANKS_DEVICE_PHRASE] = "with --main-gpu",
    }};
