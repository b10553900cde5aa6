#include "tools/frameworks/framework.h"

static const struct frame_rule frames[] = {
    {"tensorflow/python/data/", NULL, FRAME_LOADS_DATA},
    {"/layers/layer.py", NULL, FRAME_CALLS_MODEL},
    {"/base_layer.py", NULL, FRAME_CALLS_MODEL},
    {0},
};

const struct framework tensorflow_framework = {
    .name = "TensorFlow",
    .marks = {"/tensorflow/", "libtensorflow"},
    .frames = frames,
    .advice = {
        [ADVICE_LOAD_IN_PARALLEL] =
            "Load in parallel: dataset.map(f, num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE).",
        [ADVICE_LAUNCH_LESS] = "Compile the step: @tf.function(jit_compile=True).",
        [ADVICE_READ_LESS] = "Keep running values on the device, and call .numpy() only every so many steps.",
        [ADVICE_ALLOW_TF32] = "Allow TF32: tf.config.experimental.enable_tensor_float_32_execution(True).",
        [ADVICE_STOP_GROWTH] = "Something keeps each step's tensors. Keep value.numpy() in lists, and build models and "
                               "tf.functions outside the loop.",
        [ADVICE_RESERVE_LESS_COMMAND] = "export TF_FORCE_GPU_ALLOW_GROWTH=true",
        [ADVICE_STOP_SEARCHING] =
            "Pad the inputs to a few fixed shapes, or turn the search off: TF_CUDNN_USE_AUTOTUNE=0.",
    }};
