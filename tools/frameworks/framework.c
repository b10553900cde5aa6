#include "tools/frameworks/framework.h"

#include "tools/base/pattern.h"

#include <fnmatch.h>

#define FRAMEWORK(name) extern const struct framework name##_framework;
#include "tools/frameworks/frameworks.def"
#undef FRAMEWORK

static const struct framework *const frameworks[] = {
#define FRAMEWORK(name) &name##_framework,
#include "tools/frameworks/frameworks.def"
#undef FRAMEWORK
};

static const char *const plain_advice[ADVICES] = {
    [ADVICE_LOAD_IN_PARALLEL] = "Prepare the next input on other threads while the device works on this one.",
    [ADVICE_FREE_WORKERS] = "Load without workers, to see where it stops. If they are forked, spawn them instead.",
    [ADVICE_LAUNCH_LESS] =
        "Capture the step in a CUDA graph (cudaStreamBeginCapture, cudaGraphLaunch), or fuse kernels.",
    [ADVICE_READ_LESS] = "Keep running values on the device, and wait for it only every so many steps.",
    [ADVICE_SAVE_LESS] = "Save less often, or copy the state to the host and write it in the background.",
    [ADVICE_ALLOCATE_LESS] = "Allocate once and use the memory again, or take it from a pool with cudaMallocAsync.",
    [ADVICE_KEEP_HANDLES] = "Create each once for a thread and a device, outside the loop, and use it again.",
    [ADVICE_COMMUNICATE_LESS] = "Communicate less for each sample: use a larger batch or a narrower type. Or run the "
                                "collectives on a stream of their own, while other work computes.",
    [ADVICE_PIN_BATCHES] = "Allocate the host buffers once, with cudaMallocHost.",
    [ADVICE_PIN_BUFFERS] = "Allocate the host buffers once, with cudaMallocHost.",
    [ADVICE_PIN_LESS] = "Pin less: keep a few staging buffers, and use them again.",
    [ADVICE_ALLOW_TF32] = "Allow TF32: cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH), or the compute type "
                          "CUBLAS_COMPUTE_32F_FAST_TF32.",
    [ADVICE_STOP_GROWTH] = "Free what that line allocates in each step, or allocate it once and use it again.",
    [ADVICE_USE_LESS] = "Lower the batch size or the model's size.",
    [ADVICE_KEEP_FEWER_ACTIVATIONS] =
        "Lower the batch size or the model's size, or keep fewer activations: without gradients for inference, or "
        "with checkpointing for training. If the model is called in a loop, see that its results are not kept.",
    [ADVICE_FUSE_ATTENTION] =
        "Use a fused attention such as FlashAttention, which keeps no scores, or shorter sequences.",
    [ADVICE_KEEP_FEWER_RESULTS] = "Move each batch's results to the host, or reduce them to the metric at once.",
    [ADVICE_SHRINK_OPTIMIZER] = "Smaller batches will not help. Use an optimizer with less state, such as an 8-bit "
                                "one, or shard its state over several GPUs.",
    [ADVICE_SHRINK_KV_CACHE] = "The cache grows with the context's length and the number of sequences. Set a shorter "
                               "context, or keep the cache in a narrower type.",
    [ADVICE_KEEP_TO_OWN_DEVICE] =
        "Have each rank call cudaSetDevice before it allocates, or show it only its own GPU with CUDA_VISIBLE_DEVICES.",
    [ADVICE_SHRINK_STATE] = "The model and its training state fill the device whatever the batch size. Use a smaller "
                            "model or a narrower type, or split it over several GPUs.",
    [ADVICE_STOP_SEARCHING] = "Pad the inputs to a few fixed shapes, or choose algorithms by heuristic instead.",
    [ADVICE_STOP_PLANNING] = "Pad the sequences to a few fixed lengths, or use attention that needs no plan.",
    [ADVICE_STOP_COMPILING] = "Pad the inputs to a few fixed shapes. In a Triton kernel, keep what varies out of "
                              "tl.constexpr and the autotuner's key.",
    [ADVICE_KEEP_FUNCTION] = "Make the function once, and pass it what varies as an array.",
    [ADVICE_DEVICE_PHRASE] = "with cudaSetDevice",
    [ADVICE_RANKS_DEVICE_PHRASE] = "with cudaSetDevice",
    [ADVICE_PLACE_ON_GPU] = "Move the model and its inputs to the device.",
    [ADVICE_LAUNCH_ON_OWNER] =
        "Call cudaSetDevice with the device that owns the buffers before the launch, and use one "
        "of its streams. Or copy them over, or enable access with cudaDeviceEnablePeerAccess.",
    [ADVICE_PASS_DEVICE_MEMORY] = "Copy the data to the device with cudaMemcpy, and pass the device's pointer. Or "
                                  "allocate it with cudaMallocManaged or cudaMallocHost.",
    [ADVICE_KEEP_BUFFER] = "Free the buffer only after its last use, and keep no copy of the old pointer.",
    [ADVICE_WIDEN_FP16] = "Use bf16, which has the range of fp32, or keep the part that overflows in fp32.",
    [ADVICE_CAPTURE_WITHOUT_PINNING] = "Allocate pinned memory before the capture.",
    [ADVICE_FORK_EARLY] = "Or fork before the first CUDA call.",
};

const struct framework *framework_at(size_t index) {
    return index < COUNT_OF(frameworks) ? frameworks[index] : NULL;
}

static bool belongs_to(const char *path, const struct framework *framework) {
    for (size_t i = 0; path && i < COUNT_OF(framework->marks) && framework->marks[i]; i++)
        if (strstr(path, framework->marks[i]))
            return true;
    return false;
}

bool process_uses(const struct process *process, const struct framework *framework) {
    const char *stated = note_text(process->identity, FIELD(process, framework));
    if (stated)
        return !strcmp(stated, framework->name);
    for (size_t i = 0; i < process->catalog.notes.count; i++) {
        const struct note *note = process->catalog.notes.items[i];
        if (note_is(note, NOTE(library))
                ? belongs_to(note_text(note, FIELD(library, requested_by)), framework)
                : note_is(note, NOTE(load)) && (belongs_to(note_text(note, FIELD(load, name)), framework) ||
                                                belongs_to(note_text(note, FIELD(load, requested_by)), framework)))
            return true;
    }
    return false;
}

const struct framework *framework_of_process(const struct process *process) {
    for (size_t i = 0; i < COUNT_OF(frameworks); i++)
        if (process_uses(process, frameworks[i]))
            return frameworks[i];
    return NULL;
}

const struct framework *framework_of_stack(const struct stack *stack) {
    for (; stack; stack = stack->outer)
        for (size_t i = 0; i < COUNT_OF(frameworks); i++)
            if (belongs_to(stack->frame->file, frameworks[i]))
                return frameworks[i];
    return NULL;
}

bool kernel_is_a_frameworks(const char *mangled_name) {
    for (size_t i = 0; i < COUNT_OF(frameworks); i++)
        if (frameworks[i]->kernel_mark && strstr(mangled_name, frameworks[i]->kernel_mark))
            return true;
    return false;
}

bool exception_is_lack_of_memory(const char *type, const char *message) {
    for (size_t i = 0; i < COUNT_OF(frameworks); i++)
        if ((frameworks[i]->memory_error && strstr(type, frameworks[i]->memory_error)) ||
            (frameworks[i]->memory_words && strstr(message, frameworks[i]->memory_words)))
            return true;
    return false;
}

const char *assertion_meaning(const char *kernel) {
    for (size_t i = 0; kernel && i < COUNT_OF(frameworks); i++)
        for (const struct assertion *each = frameworks[i]->assertions; each && each->kernels; each++)
            if (fnmatch(each->kernels, kernel, FNM_EXTMATCH) == 0)
                return each->meaning;
    return NULL;
}

static bool is_frame(const struct site *frame, const char *file, const char *functions) {
    return (!file || strstr(frame->file, file)) &&
           (!functions || (frame->function && name_matches(frame->function, functions)));
}

unsigned frame_roles(const struct site *frame) {
    unsigned *known = &((struct site *)frame)->roles_plus_one, roles = __atomic_load_n(known, __ATOMIC_RELAXED);
    if (roles)
        return roles - 1;
    for (size_t i = 0; i < COUNT_OF(frameworks); i++)
        for (const struct frame_rule *rule = frameworks[i]->frames; rule->roles; rule++)
            roles |= is_frame(frame, rule->file, rule->functions) ? rule->roles : 0;
    __atomic_store_n(known, roles + 1, __ATOMIC_RELAXED);
    return roles;
}

const char *framework_advice(const struct framework *framework, const struct stack *stack, enum advice advice) {
    for (; framework && framework->front_ends && stack; stack = stack->outer)
        for (const struct front_end *each = framework->front_ends; each->file; each++)
            if (each->advice[advice] && is_frame(stack->frame, each->file, each->functions))
                return each->advice[advice];
    return framework && framework->advice[advice] ? framework->advice[advice] : plain_advice[advice];
}

size_t advice_length_for(const struct process *process, const char *advice) {
    const char *last = strstr(advice, " In ");
    for (size_t i = 0; last && i < COUNT_OF(frameworks); i++)
        if (span_starts(span_of(last + strlen(" In ")), frameworks[i]->name) && !process_uses(process, frameworks[i]))
            return (size_t)(last - advice);
    return strlen(advice);
}
