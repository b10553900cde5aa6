/* The CUDA driver and runtime, which share their objects and the numbers of their statuses. */
#include "tools/libraries/cuda/cuda.h"

#include "tools/libraries/module.h"

enum allocation_kind cuda_allocation_kind(const struct function *allocator) {
    static const struct {
        const char *word;
        enum allocation_kind kind;
    } words[] = {{"Host", ALLOCATION_PINNED},
                 {"Managed", ALLOCATION_MANAGED},
                 {"Async", ALLOCATION_STREAM_ORDERED},
                 {"Array", ALLOCATION_ARRAY},
                 {"MemCreate", ALLOCATION_VIRTUAL}};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strstr(allocator->name, words[i].word))
            return words[i].kind;
    return ALLOCATION_DEVICE;
}

bool cuda_is_linear_transfer(const struct function *function) {
    return name_matches(function->name, "cu?(da)Mem@(cpy|set)?([HD]to[HD]|D8)?(Async)?(_*)");
}

int64_t cuda_release_looked_up(const struct call *look_up) {
    struct arguments arguments;
    arguments_decode(&arguments, look_up);
    return value_integer(argument_named(&arguments, "cudaVersion"), -1);
}

static const struct status_meaning statuses[] = {
    {"cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY", SYMPTOM_NO_MEMORY, 2, NULL},
    {"cudaErrorContained|CUDA_ERROR_CONTAINED", SYMPTOM_STICKY, 226, "caused an error that the GPU had to contain"},
    {"cudaErrorIllegalAddress|CUDA_ERROR_ILLEGAL_ADDRESS", SYMPTOM_STICKY, 700, "accessed an illegal address"},
    {"cudaErrorLaunchTimeout|CUDA_ERROR_LAUNCH_TIMEOUT", SYMPTOM_STICKY, 702, "outlasted the display watchdog"},
    {"cudaErrorAssert|CUDA_ERROR_ASSERT", SYMPTOM_STICKY, 710, "failed a device-side assertion"},
    {"cudaErrorHardwareStackError|CUDA_ERROR_HARDWARE_STACK_ERROR", SYMPTOM_STICKY, 714, "corrupted its stack"},
    {"cudaErrorIllegalInstruction|CUDA_ERROR_ILLEGAL_INSTRUCTION", SYMPTOM_STICKY, 715, "ran an illegal instruction"},
    {"cudaErrorMisalignedAddress|CUDA_ERROR_MISALIGNED_ADDRESS", SYMPTOM_STICKY, 716, "accessed a misaligned address"},
    {"cudaErrorInvalidAddressSpace|CUDA_ERROR_INVALID_ADDRESS_SPACE", SYMPTOM_STICKY, 717,
     "used an address in the wrong address space"},
    {"cudaErrorInvalidPc|CUDA_ERROR_INVALID_PC", SYMPTOM_STICKY, 718, "jumped to an invalid address"},
    {"cudaErrorLaunchFailure|CUDA_ERROR_LAUNCH_FAILED", SYMPTOM_STICKY, 719, "raised an exception on the device"},
    {"cudaErrorTensorMemoryLeak|CUDA_ERROR_TENSOR_MEMORY_LEAK", SYMPTOM_STICKY, 721, "did not free its tensor memory"},
    {"cudaErrorMpsClientTerminated|CUDA_ERROR_MPS_CLIENT_TERMINATED", SYMPTOM_STICKY, 810,
     "was stopped by the MPS server"},
    {"cudaErrorExternalDevice|CUDA_ERROR_EXTERNAL_DEVICE", SYMPTOM_STICKY, 911, "waited for a device that failed"},
    {"cudaErrorNoKernelImageForDevice|CUDA_ERROR_NO_BINARY_FOR_GPU", SYMPTOM_NO_CODE, 209, NULL},
    {"cudaErrorInvalidDeviceFunction|cudaErrorInvalidPtx|CUDA_ERROR_INVALID_PTX", SYMPTOM_VAGUE, 0,
     "The kernel may not have been compiled for this GPU."},
    {"cudaErrorInsufficientDriver", SYMPTOM_INSUFFICIENT_DRIVER, 0, NULL},
    {"cudaErrorUnsupportedPtxVersion|CUDA_ERROR_UNSUPPORTED_PTX_VERSION", SYMPTOM_NEEDS_NEWER_DRIVER, 222,
     "The driver cannot compile PTX from a toolkit that is newer than itself."},
    {"cudaErrorCallRequiresNewerDriver|CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER", SYMPTOM_NEEDS_NEWER_DRIVER, 36,
     "The call needs a feature that this driver does not have yet."},
    {"cudaErrorStubLibrary|CUDA_ERROR_STUB_LIBRARY", SYMPTOM_STUB, 34, NULL},
    {"cudaErrorSystemDriverMismatch|CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", SYMPTOM_DRIVER_MISMATCH, 803,
     "libcuda and the kernel's NVIDIA module come from different drivers"},
    {"cudaErrorCompatNotSupportedOnDevice|CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE", SYMPTOM_DRIVER_MISMATCH, 804,
     "libcuda does not match the kernel's NVIDIA module, and this GPU has no forward compatibility"},
    {"cudaErrorNoDevice|CUDA_ERROR_NO_DEVICE", SYMPTOM_NO_DEVICE, 100, NULL},
    {"cudaErrorUnknown|CUDA_ERROR_UNKNOWN", SYMPTOM_UNKNOWN_ERROR | SYMPTOM_VAGUE, 999, NULL},
    {"cudaErrorInitializationError|CUDA_ERROR_NOT_INITIALIZED", SYMPTOM_NOT_INITIALISED, 3,
     "A driver call needs an earlier cuInit in the same process."},
    {"CUDA_ERROR_NOT_FOUND|cudaErrorSymbolNotFound", SYMPTOM_DECLINED, 0, NULL},
    {"cudaErrorCudartUnloading|CUDA_ERROR_DEINITIALIZED", SYMPTOM_HARMLESS, 0, NULL},
    {"*PeerAccessAlreadyEnabled|*PEER_ACCESS_ALREADY_ENABLED|*HostMemoryAlreadyRegistered|"
     "*HOST_MEMORY_ALREADY_REGISTERED|*PRIMARY_CONTEXT_ACTIVE",
     SYMPTOM_HARMLESS, 0,
     "That status only says that it had been done before. If the program stopped for it, let it pass, and clear it "
     "with cudaGetLastError."},
    {"cudaErrorInvalidResourceHandle|CUDA_ERROR_INVALID_HANDLE", 0, 0,
     "A stream, an event or a kernel works only on the device that it was made for. To be timed, both events must be "
     "recorded, and made without cudaEventDisableTiming."},
    {"cudaErrorInvalidClusterSize|CUDA_ERROR_INVALID_CLUSTER_SIZE", 0, 0,
     "The grid must be a multiple of the cluster, which has at most 8 blocks unless the kernel has "
     "cudaFuncAttributeNonPortableClusterSizeAllowed."},
    {"cudaErrorInvalidDevice|CUDA_ERROR_INVALID_DEVICE", 0, 0,
     "Devices are numbered from 0 among those that CUDA_VISIBLE_DEVICES leaves."},
    {"cudaErrorInvalidConfiguration|cudaErrorLaunchOutOfResources|CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", 0, 0,
     "The grid, the block or the shared memory is empty or too large for this GPU."},
    {"CUDA_ERROR_INVALID_CONTEXT", 0, 0, "The thread has no current context."},
    {"cudaErrorDevicesUnavailable|CUDA_ERROR_DEVICE_UNAVAILABLE", 0, 0,
     "Another process may hold the GPU in exclusive mode: see `nvidia-smi`."},
    {"*ECCUncorrectable|*ECC_UNCORRECTABLE|*NvlinkUncorrectable|*NVLINK_UNCORRECTABLE", 0, 0,
     "This points to the hardware: look for Xid lines in `dmesg`."},
    {"*StreamCaptureUnsupported|*STREAM_CAPTURE_UNSUPPORTED", SYMPTOM_BREAKS_CAPTURE, 900,
     "Nothing may wait for the device, query it, or allocate or free while a stream is captured. Do that before or "
     "after."},
    {"*StreamCaptureInvalidated|*STREAM_CAPTURE_INVALIDATED", SYMPTOM_CAPTURE_WAS_BROKEN, 901, NULL},
    {"*StreamCaptureMerge|*STREAM_CAPTURE_MERGE|*StreamCaptureIsolation|*STREAM_CAPTURE_ISOLATION",
     SYMPTOM_BREAKS_CAPTURE, 0, "A captured stream may wait only for events that were recorded in the same capture."},
    {"*StreamCaptureUnjoined|*STREAM_CAPTURE_UNJOINED", SYMPTOM_BREAKS_CAPTURE, 904,
     "Make the capturing stream wait for each stream that it forked, before the capture ends."},
    {"*StreamCaptureImplicit|*STREAM_CAPTURE_IMPLICIT", SYMPTOM_BREAKS_CAPTURE, 906,
     "The call used the legacy default stream. Give it the capturing stream."},
    {"*CapturedEvent|*CAPTURED_EVENT", SYMPTOM_BREAKS_CAPTURE, 907,
     "An event that was recorded in a capture cannot be queried, timed or waited for by the host."},
    {"*StreamCaptureUnmatched|*STREAM_CAPTURE_UNMATCHED|*StreamCaptureWrongThread|*STREAM_CAPTURE_WRONG_THREAD",
     SYMPTOM_BREAKS_CAPTURE, 0, "End a capture on the stream, and in the thread, that began it."},
    {"cudaErrorInvalidValue", 0, 0, bad_argument_advice},
    {0},
};

static const struct optional_parameters optional[] = {
    {"cu?(da)@(Stream|Graph|Get@(Proc|DriverEntry)|*Range|Device*Priority)*", "*"},
    {0},
};

static const struct allowance allowances[] = {
    {"cuCtxCreate*", 32, true},
    {"cu?(da)StreamCreate*", 500, false},
    {"cu?(da)EventCreate*", 5000, false},
    {0},
};

const struct library_module module_DRIVER = {
    .optional = optional, .statuses = statuses, .allowances = allowances, .reproducible = "cu[A-Z]*"};

const struct library_module module_RUNTIME = {
    .optional = optional, .statuses = statuses, .allowances = allowances, .reproducible = "cuda[A-Z]*"};

/* Its calls are watched and never recorded. */
const struct library_module module_CUPTI = {0};
