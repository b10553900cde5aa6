#include "common/extensions.h"
#include "tools/frameworks/framework.h"

static const struct frame_rule frames[] = {{0}};

const struct framework onnxruntime_framework = {
    .name = "ONNX Runtime",
    .marks = {"/onnxruntime/", "libonnxruntime"},
    .libraries = ONNXRUNTIME_LIBRARIES,
    .frames = frames,
    .advice = {
        [ADVICE_LAUNCH_LESS] =
            "Replay the model as a CUDA graph: give the CUDA provider {\"enable_cuda_graph\": \"1\"}, "
            "and bind inputs and outputs with session.io_binding().",
        [ADVICE_READ_LESS] = "Keep inputs and outputs on the device, with session.io_binding() and run_with_iobinding.",
        [ADVICE_PIN_BATCHES] =
            "Keep inputs and outputs on the device, with session.io_binding() and run_with_iobinding.",
        [ADVICE_PIN_BUFFERS] =
            "Keep inputs and outputs on the device, with session.io_binding() and run_with_iobinding.",
        [ADVICE_ALLOW_TF32] = "Give the CUDA provider {\"use_tf32\": \"1\"}, or convert the model to float16.",
        [ADVICE_STOP_GROWTH] = "Make one InferenceSession and use it again. If shapes vary, give the CUDA provider "
                               "{\"arena_extend_strategy\": \"kSameAsRequested\"}.",
        [ADVICE_KEEP_FEWER_ACTIVATIONS] = "Lower the batch size, or convert the model to float16.",
        [ADVICE_STOP_SEARCHING] = "Pad the inputs to a few fixed shapes, or give the CUDA provider "
                                  "{\"cudnn_conv_algo_search\": \"HEURISTIC\"}.",
        [ADVICE_DEVICE_PHRASE] = "with the CUDA provider's device_id",
        [ADVICE_RANKS_DEVICE_PHRASE] = "with the CUDA provider's device_id",
    }};
