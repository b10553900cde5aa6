#include "common/extensions.h"
#include "tools/frameworks/pytorch/tables.h"

static const struct frame_rule frames[] = {
    {"/torch/", NULL, FRAME_IS_PLUMBING},
    {"torch/utils/data/", NULL, FRAME_LOADS_DATA},
    {"/torchdata/", NULL, FRAME_LOADS_DATA},
    {"torch/utils/data/_utils/worker.py", "_worker_loop", FRAME_AWAITS_TASK},
    {"torch/distributed/distributed_c10d.py", NULL, FRAME_AWAITS_RANKS},
    {"torch/nn/parallel/distributed.py", "_sync_*|_pre_forward|__init__", FRAME_AWAITS_RANKS},
    {"torch/serialization.py", "?(_|_legacy_)save|__exit__", FRAME_SAVES},
    {"torch/distributed/checkpoint/", NULL, FRAME_SAVES},
    {"/safetensors/", "save*", FRAME_SAVES},
    {"-packages/", "save_pretrained|?(_)save_checkpoint|save_state", FRAME_SAVES},
    {"/triton/", NULL, FRAME_COMPILES},
    {"torch/_inductor/", NULL, FRAME_COMPILES},
    {"torch/_dynamo/convert_frame", NULL, FRAME_COMPILES | FRAME_TRACES_CODE},
    {"torch/optim/", NULL, FRAME_BUILDS},
    {"torch/optim/", "step|wrapper", FRAME_STEPS_OPTIMIZER},
    {"torch/nn/init.py", NULL, FRAME_BUILDS},
    {"torch/nn/modules/module.py", NULL, FRAME_BUILDS},
    {"/modeling_utils.py", NULL, FRAME_BUILDS},
    {NULL, "_call_impl", FRAME_CALLS_MODEL | FRAME_CALLS_LAYER},
    {".py", "forward", FRAME_CALLS_MODEL},
    {NULL, "_make_grads", FRAME_STARTS_BACKWARD},
    {NULL, "_engine_run_backward", FRAME_RUNS_BACKWARD},
    {"torch/autograd/", NULL, FRAME_AWAITS_BACKWARD},
    {"transformers/trainer_pt_utils.py", "nested_concat", FRAME_GATHERS_RESULTS},
    {0},
};

const struct framework pytorch_framework = {
    .name = "PyTorch",
    .marks = {"/torch/", "libtorch"},
    .kernel_mark = "2at6native",
    .scaler_mark = "amp_update_scale",
    .symbols = PYTORCH_SYMBOLS,
    .libraries = PYTORCH_LIBRARIES,
    .memory_error = "OutOfMemoryError",
    .frames = frames,
    .front_ends = pytorch_front_ends,
    .assertions = pytorch_assertions,
    .advice = {
        [ADVICE_LOAD_IN_PARALLEL] =
            "Load in parallel, or with more workers than now: DataLoader(..., num_workers=8, persistent_workers=True, "
            "pin_memory=True). If the CPUs are full, make each sample cheaper.",
        [ADVICE_FREE_WORKERS] =
            "Start the workers afresh: DataLoader(..., multiprocessing_context=\"spawn\"). Or keep libraries such as "
            "OpenCV from starting threads, as with cv2.setNumThreads(0). With num_workers=0, a stuck read shows its "
            "line.",
        [ADVICE_EVEN_BATCHES] = "DistributedSampler pads the data, or drops its end with drop_last=True. With "
                                "DistributedDataParallel, model.join() around the loop allows uneven ranks.",
        [ADVICE_LAUNCH_LESS] =
            "Replay the step as a CUDA graph: model = torch.compile(model, mode=\"reduce-overhead\").",
        [ADVICE_READ_LESS] = "Keep running values on the device, as in total += loss.detach(), and read them every so "
                             "many steps. Each .item(), .cpu(), synchronize() and tensor in an if or a print waits.",
        [ADVICE_READ_LESS_IN_BACKWARD] =
            "Anomaly detection is likely on, and checks each gradient. Take torch.autograd.set_detect_anomaly(True) "
            "or detect_anomaly=True out. If there is none, a hook or a backward function of yours reads a tensor.",
        [ADVICE_SAVE_LESS] = "Save less often, or in the background: torch.distributed.checkpoint.async_save(state, "
                             "checkpoint_id=path). It also helps to write to a local disk first.",
        [ADVICE_ALLOCATE_LESS] =
            "Take torch.cuda.empty_cache() out of the loop: PyTorch must then allocate everything again. If there is "
            "none, the cache is likely being emptied for lack of memory: lower the batch size, or set "
            "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
        [ADVICE_COMMUNICATE_LESS] =
            "Communicate less for each sample: use a larger batch, accumulate gradients under model.no_sync(), or "
            "reduce them in bf16 with model.register_comm_hook(None, default_hooks.bf16_compress_hook).",
        [ADVICE_PIN_BATCHES] = "Give the DataLoader pin_memory=True, and copy with .to(device, non_blocking=True).",
        [ADVICE_PIN_BUFFERS] =
            "Keep the host's tensor pinned, with tensor.pin_memory(), and copy with .to(device, non_blocking=True).",
        [ADVICE_PIN_LESS] = "Pin less: use fewer data-loader workers, or pin_memory=False.",
        [ADVICE_ALLOW_TF32] = "Allow TF32 with torch.set_float32_matmul_precision(\"high\"), or run the forward pass "
                              "under torch.autocast(\"cuda\", dtype=torch.bfloat16).",
        [ADVICE_STOP_GROWTH] = "Something keeps each step's tensors. Run evaluation under torch.no_grad(), and keep "
                               "loss.item() or output.detach().cpu() in sums and lists, not the tensor with its graph.",
        [ADVICE_KEEP_FEWER_ACTIVATIONS] =
            "Lower the batch size, or keep fewer activations: torch.no_grad() for inference, or checkpointing "
            "(torch.utils.checkpoint) for training. If the model is called in a loop, see that its results are not "
            "kept.",
        [ADVICE_FUSE_ATTENTION] = "Use fused attention, which keeps no scores: F.scaled_dot_product_attention, "
                                  "need_weights=False in nn.MultiheadAttention, or attn_implementation=\"sdpa\" in "
                                  "transformers. Or shorten the sequences, or lower the batch size.",
        [ADVICE_KEEP_FEWER_RESULTS] = "Keep output.cpu() in the list, or reduce each batch to its metric at once.",
        [ADVICE_SHRINK_OPTIMIZER] =
            "Smaller batches will not help. Use an optimizer with less state (8-bit AdamW, Adafactor), shard or "
            "offload the state (FSDP, ZeRO), or train fewer weights (LoRA).",
        [ADVICE_KEEP_TO_OWN_DEVICE] = "Call torch.cuda.set_device(int(os.environ[\"LOCAL_RANK\"])) first, and name no "
                                      "other device. Give torch.load map_location=\"cpu\".",
        [ADVICE_SHRINK_STATE] = "The model and its training state fill the device whatever the batch size. Use a "
                                "smaller model, torch.bfloat16, or FSDP over several GPUs.",
        [ADVICE_RAISE_LIMIT] = "PyTorch has likely been given a limit. Raise the value in "
                               "torch.cuda.set_per_process_memory_fraction, or need less:",
        [ADVICE_DEFRAGMENT_COMMAND] = "export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
        [ADVICE_STOP_SEARCHING] =
            "Pad the inputs to a few fixed shapes, or turn the search off: torch.backends.cudnn.benchmark = False.",
        [ADVICE_STOP_PLANNING] = "Pad the sequences to a few fixed lengths, or use attention that needs no plan: "
                                 "torch.backends.cuda.enable_cudnn_sdp(False).",
        [ADVICE_STOP_COMPILING] =
            "Pad the inputs to a few fixed shapes, or use torch.compile(model, dynamic=True). In a Triton kernel, "
            "keep what varies out of tl.constexpr and the autotuner's key. TORCH_LOGS=recompiles gives each reason.",
        [ADVICE_DEVICE_PHRASE] = "with torch.cuda.set_device",
        [ADVICE_RANKS_DEVICE_PHRASE] = "with torch.cuda.set_device(int(os.environ[\"LOCAL_RANK\"]))",
        [ADVICE_ALIGN] = "In PyTorch, clone() the view.",
        [ADVICE_LAUNCH_ON_OWNER] =
            "Launch on the tensors' device: call it under `with torch.cuda.device(x.device):`, or give the extension a "
            "device guard, at::cuda::OptionalCUDAGuard guard(device_of(x)). If they lie on several devices, move them "
            "to one with .to(x.device).",
        [ADVICE_PASS_DEVICE_MEMORY] = "Move that tensor to the GPU with .to(device) first. An extension should refuse "
                                      "others, with TORCH_CHECK(x.is_cuda()).",
        [ADVICE_KEEP_BUFFER] =
            "Keep a reference to the tensor for as long as its data_ptr() is in use. A temporary, "
            "such as x.contiguous(), is freed at once, and empty_cache() then gives its memory back.",
        [ADVICE_WIDEN_FP16] =
            "Use bf16, which has the range of fp32: torch.autocast(\"cuda\", dtype=torch.bfloat16). Or "
            "keep the part that overflows in fp32, and scale the loss with torch.amp.GradScaler.",
        [ADVICE_FIND_NAN] = "Under torch.autograd.detect_anomaly(), the backward pass stops at the first NaN.",
        [ADVICE_CAPTURE_BY_THREAD] = "In PyTorch that is capture_error_mode=\"thread_local\".",
        [ADVICE_CAPTURE_WITHOUT_WAITS] = "In PyTorch, .item(), .cpu(), print, nonzero and indexing by a mask all wait. "
                                         "Keep shapes fixed, as torch.where does.",
        [ADVICE_CAPTURE_WITHOUT_PINNING] =
            "Allocate pinned memory before the capture. In PyTorch, .item(), print and a tensor in an if allocate it, "
            "and then wait: keep such values on the device, as torch.where does.",
        [ADVICE_FORK_EARLY] =
            "Or fork before the first CUDA call. Even torch.cuda.is_available() is one, unless you set:",
        [ADVICE_FORK_EARLY_COMMAND] = "export PYTORCH_NVML_BASED_CUDA_CHECK=1",
        [ADVICE_ARCHITECTURES_VARIABLE] = "TORCH_CUDA_ARCH_LIST",
    }};
