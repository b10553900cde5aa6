#include "common/extensions.h"
#include "tools/frameworks/framework.h"

static const struct frame_rule frames[] = {
    {"tensorflow/python/data/", NULL, FRAME_LOADS_DATA},
    {"tensorflow/python/checkpoint/", NULL, FRAME_SAVES},
    {"keras/src/saving/saving_", NULL, FRAME_SAVES},
    {"polymorphic_function/tracing_compilation.py", "trace_function", FRAME_COMPILES},
    {"/layers/layer.py", NULL, FRAME_CALLS_MODEL},
    {"/base_layer.py", NULL, FRAME_CALLS_MODEL},
    {0},
};

static const struct front_end front_ends[] = {
    {"/from_generator_op.py",
     NULL,
     {[ADVICE_LOAD_IN_PARALLEL] =
          "A generator runs on one thread. Have it yield only names or indices, and do its work in dataset.map(f, "
          "num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE). Or use a keras.utils.PyDataset with "
          "workers=8."}},
    {0},
};

const struct framework tensorflow_framework = {
    .name = "TensorFlow",
    .marks = {"/tensorflow/", "libtensorflow"},
    .symbols = TENSORFLOW_SYMBOLS,
    .libraries = TENSORFLOW_LIBRARIES,
    .memory_error = "ResourceExhaustedError",
    .needs_nvml = true,
    .frames = frames,
    .front_ends = front_ends,
    .advice = {
        [ADVICE_LOAD_IN_PARALLEL] =
            "Load in parallel: dataset.map(f, num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE).",
        [ADVICE_LAUNCH_LESS] = "Compile the step: @tf.function(jit_compile=True), or in Keras leave run_eagerly off.",
        [ADVICE_READ_LESS] = "Keep running values on the device, and call .numpy() only every so many steps.",
        [ADVICE_PIN_BATCHES] = "End the data set with .apply(tf.data.experimental.prefetch_to_device(\"/GPU:0\")).",
        [ADVICE_PIN_BUFFERS] = "Keep tensors on the device between steps, with no NumPy in between.",
        [ADVICE_ALLOW_TF32] = "Allow TF32: tf.config.experimental.enable_tensor_float_32_execution(True).",
        [ADVICE_STOP_GROWTH] =
            "Something keeps each step's tensors. Keep value.numpy() in lists, and build models and "
            "tf.functions outside the loop. Between models, drop the old one and call keras.backend.clear_session().",
        [ADVICE_KEEP_FEWER_ACTIVATIONS] = "Lower the batch size, or keep fewer activations: "
                                          "keras.mixed_precision.set_global_policy(\"mixed_float16\"), "
                                          "or tf.recompute_grad around the largest layers.",
        [ADVICE_SHRINK_STATE] = "The model and its training state fill the device whatever the batch size. Use a "
                                "smaller model or a narrower type.",
        [ADVICE_RAISE_LIMIT] = "TensorFlow has likely been given a limit. Raise memory_limit in "
                               "tf.config.set_logical_device_configuration, or need less:",
        [ADVICE_PLACE_ON_GPU] =
            "Build or restore the model, and call it, under with tf.device(\"/GPU:0\"): variables stay on the device "
            "that "
            "they were made on. tf.debugging.set_log_device_placement(True) shows where each operation runs.",
        [ADVICE_STOP_COMPILING] =
            "Pad the inputs to a few fixed shapes, since XLA compiles for each. Without XLA "
            "(jit_compile=False), an input_signature or reduce_retracing=True lets one trace serve all.",
        [ADVICE_KEEP_FUNCTION] = "Pass tensors where there are Python numbers, as with tf.constant(step), or give the "
                                 "function an input_signature. Make each tf.function once, outside the loop.",
        [ADVICE_DEVICE_PHRASE] = "with tf.config.set_visible_devices",
        [ADVICE_RANKS_DEVICE_PHRASE] = "with tf.config.set_visible_devices",
        [ADVICE_RESERVE_LESS_COMMAND] = "export TF_FORCE_GPU_ALLOW_GROWTH=true",
        [ADVICE_STOP_SEARCHING] =
            "Pad the inputs to a few fixed shapes, or turn the search off: TF_CUDNN_USE_AUTOTUNE=0.",
    }};
