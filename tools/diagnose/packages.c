#include "tools/diagnose/packages.h"

#include "common/gpu_library.h"
#include "tools/diagnose/shell.h"
#include "tools/diagnose/versions.h"

enum {
    FIRST_WITH_WHEELS = 11,
    FIRST_WITHOUT_SUFFIX = 13,
};

static const struct package packages[] = {
    {"libcuda", "the NVIDIA driver", NULL, NULL, false},
    {"libnvidia-*|libnvcuvid", "the NVIDIA driver", NULL, NULL, true},
    {"libcudart", "the CUDA runtime", "nvidia-cuda-runtime", "cuda-cudart", false},
    {"libcudnn_engines_*|libcudnn_ext", "cuDNN", "nvidia-cudnn", "cudnn", true},
    {"libcudnn*", "cuDNN", "nvidia-cudnn", "cudnn", false},
    {"libcublas*|libnvblas", "cuBLAS", "nvidia-cublas", "libcublas", false},
    {"libcufft*", "cuFFT", "nvidia-cufft", "libcufft", false},
    {"libcurand", "cuRAND", "nvidia-curand", "libcurand", false},
    {"libcusolver*", "cuSOLVER", "nvidia-cusolver", "libcusolver", false},
    {"libcusparseLt", "cuSPARSELt", "nvidia-cusparselt", "cusparselt", true},
    {"libcusparse*", "cuSPARSE", "nvidia-cusparse", "libcusparse", false},
    {"libnvrtc*", "NVRTC", "nvidia-cuda-nvrtc", "cuda-nvrtc", false},
    {"libnvJitLink", "nvJitLink", "nvidia-nvjitlink", "libnvjitlink", false},
    {"libnpp*", "NPP", "nvidia-npp", "libnpp", false},
    {"libnccl", "NCCL", "nvidia-nccl", "nccl", true},
    {"libcupti", "CUPTI", "nvidia-cuda-cupti", "cuda-cupti", true},
    {"libcufile*", "cuFile", "nvidia-cufile", "libcufile", true},
    {"libcutensor*", "cuTENSOR", "cutensor", "cutensor", true},
    {"libcudss*", "cuDSS", "nvidia-cudss", "libcudss", true},
    {"libnvinfer*", "TensorRT", "tensorrt", NULL, true},
    {"libnvjpeg*", "nvJPEG", "nvidia-nvjpeg", "libnvjpeg", true},
    {"libnvshmem*", "NVSHMEM", "nvidia-nvshmem", NULL, true},
    {"libnvToolsExt", "NVTX", "nvidia-nvtx", "cuda-nvtx", true},
    {"libnvfatbin", "nvFatbin", "nvidia-nvfatbin", "libnvfatbin", true},
    {"libnvvm", "NVVM", NULL, "cuda-nvvm", true},
};

/* These have releases of their own, so the number in a file's name is the package's version and not CUDA's. */
static const char own_releases[] = "cuDNN|NCCL|cuTENSOR|TensorRT|cuSPARSELt|cuDSS|NVSHMEM";

const struct package *package_of(const char *file) {
    struct span stem = gpu_library_stem(file);
    char *name = string_format("%.*s", (int)stem.length, stem.text);
    const struct package *found = NULL;
    for (size_t i = 0; !found && i < COUNT_OF(packages); i++)
        found = name_matches(name, packages[i].stems) ? &packages[i] : NULL;
    free(name);
    return found;
}

/* Among the toolkits that fit, that of the process's own runtime, or else CUDA 12, for which every wheel exists. */
static int64_t choose_cuda(const struct inquiry *inquiry, struct cuda_range range) {
    const struct library *runtime = inquiry_library(inquiry, "libcudart");
    int64_t wanted = runtime && cuda_of_library(runtime).last ? cuda_of_library(runtime).last : 12000;
    return !range.first ? wanted : wanted < range.first ? range.first : wanted > range.last ? range.last : wanted;
}

static void advise_own_release(struct finding *finding, const struct package *package, const char *file, int cuda) {
    int release = (int)span_number(span_of(soname_suffix(file)));
    if (cuda >= FIRST_WITH_WHEELS && release > 0)
        finding_command(finding, "pip install '%s-cu%d==%d.*'", package->wheel, cuda, release);
    else if (cuda >= FIRST_WITH_WHEELS)
        finding_command(finding, "pip install %s-cu%d", package->wheel, cuda);
    else if (package->conda && release > 0)
        finding_command(finding, "conda install -c conda-forge %s=%d", package->conda, release);
}

void advise_install(struct inquiry *inquiry, struct finding *finding, const char *file) {
    const struct package *package = package_of(file);
    if (!package) {
        finding_advice(finding, "Install the system package that has %s. To find its name:", path_base(file));
        finding_command(finding, "apt-file search %s", shell_word(inquiry, path_base(file)));
        return;
    }
    struct cuda_range range = cuda_of_soname(file);
    int64_t cuda = choose_cuda(inquiry, range);
    int major = (int)(cuda / 1000);
    if (name_matches(package->product, own_releases)) {
        finding_advice(finding, "Install %s, which has %s:", package->product, path_base(file));
        advise_own_release(finding, package, file, major);
    } else if (!package->wheel || (!range.first && *soname_suffix(file))) {
        finding_advice(finding, "Install the release of %s that has %s.", package->product, path_base(file));
    } else if (major < FIRST_WITH_WHEELS) {
        finding_advice(
            finding, "Install the CUDA %s toolkit, which can sit beside other versions:", unit_cuda_version(cuda).text);
        finding_command(finding, "conda install cudatoolkit=%s", unit_cuda_version(cuda).text);
    } else {
        finding_advice(finding, "Install %s for CUDA %d, with the toolkit or on its own:", package->product, major);
        if (major < FIRST_WITHOUT_SUFFIX)
            finding_command(finding, "pip install %s-cu%d", package->wheel, major);
        else
            finding_command(finding, "pip install %s", package->wheel);
    }
}

bool advise_reinstall(struct inquiry *inquiry, struct finding *finding, const struct library *library) {
    const char *dash = library && library->package ? strchr(library->package, '-') : NULL;
    if (!dash || !span_starts(span_of(library->package), "nvidia_"))
        return false;
    char *requirement = string_format("%.*s==%s", (int)(dash - library->package), library->package, dash + 1);
    finding_advice(finding, "Restore the files of the package that %s came with:", library->name);
    finding_command(finding, "pip install --force-reinstall --no-deps %s", shell_word(inquiry, requirement));
    free(requirement);
    return true;
}
