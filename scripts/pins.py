"""The pinned versions of everything that `fetch.py` downloads."""

from dataclasses import dataclass

CONDA_CHANNEL = "https://conda.anaconda.org/conda-forge"


@dataclass(frozen=True)
class CondaPackage:
    file: str
    sha256: str
    members: tuple[str, ...] = ()
    platform: str = "linux-64"


@dataclass(frozen=True)
class Stack:
    wheels: tuple[str, ...] = ()
    conda: tuple[CondaPackage, ...] = ()


STACKS = {
    # NVIDIA publishes no wheels of CUDA 10 or cuDNN 7.
    "cuda10": Stack(
        conda=(
            CondaPackage(
                "cudnn-7.6.5.32-ha8d7eb6_1.tar.bz2",
                "aec503490ed154b7f25864e1067e79c95ec64257c2a6b8b3d982c3a2d26c7d83",
            ),
            CondaPackage(
                "cudatoolkit-10.0.130-h9ed11e1_13.conda",
                "41054e22c845e1e9380db9cad7645c5dca7b447a39baa22452b257b8f92d01f2",
                members=("lib/libcudart.so*", "lib/libcublas.so*"),
            ),
        )
    ),
    "cuda11": Stack(
        wheels=(
            "nvidia-cuda-runtime-cu11==11.8.89",
            "nvidia-cuda-nvcc-cu11==11.8.89",
            "nvidia-cuda-cupti-cu11==11.8.87",
            "nvidia-cublas-cu11==11.11.3.6",
            "nvidia-cudnn-cu11==8.9.6.50",
            "nvidia-nccl-cu11==2.21.5",
        )
    ),
    "cuda12": Stack(
        wheels=(
            "nvidia-cuda-runtime-cu12==12.9.79",
            "nvidia-cuda-nvcc-cu12==12.9.86",
            "nvidia-cuda-cccl-cu12==12.9.27",
            "nvidia-cuda-cupti-cu12==12.9.79",
            "nvidia-cuda-profiler-api-cu12==12.9.79",
            "nvidia-cublas-cu12==12.9.3.13",
            "nvidia-cudnn-cu12==9.10.2.21",
        )
    ),
    # CUDA 13.0: the compiler, and a CUPTI that still walks records without a driver.
    "nvcc": Stack(
        wheels=(
            "nvidia-cuda-nvcc==13.0.88",
            "nvidia-nvvm==13.0.88",
            "nvidia-cuda-crt==13.0.88",
            "nvidia-cuda-runtime==13.0.96",
            "nvidia-cuda-cccl==13.0.85",
            "nvidia-cuda-cupti==13.0.85",
        )
    ),
    "cuda13": Stack(
        wheels=(
            "nvidia-cuda-runtime==13.5.76",
            "nvidia-cuda-crt==13.5.79",
            "nvidia-cuda-cccl==13.3.5.0.6",
            "nvidia-cuda-cupti==13.5.76",
            "nvidia-cuda-profiler-api==13.5.76",
            "nvidia-cublas==13.11.0.59",
            "nvidia-cudnn-cu13==9.29.0.40",
            "nvidia-nccl-cu13==2.32.7",
            "nvidia-nvtx==13.5.76",
        ),
        # The driver's stub, in lib/stubs.
        conda=(
            CondaPackage(
                "cuda-driver-dev_linux-64-13.2.75-h376f20c_0.conda",
                "adf85566baf27c8b05785807d6a21b3bb60264cd1b198a83cef4aac84dd74021",
                members=("targets/*",),
                platform="noarch",
            ),
        ),
    ),
}

ENVIRONMENTS: dict[str, tuple[str, ...]] = {
    "pip": (),
    "test": ("pytest==9.2.0", "libclang==18.1.1"),
    "lint": ("ruff==0.17.8", "mypy==2.5.0", "clang-format==18.1.8", "clang-tidy==18.1.8"),
    # What reads the exports.
    "viewers": ("perfetto==0.59.1", "protobuf==7.37.1", "duckdb==2.0.1"),
    "torch": ("torch==2.10.0", "numpy==2.4.6", "cuda-bindings==12.9.4"),
    # TensorFlow, JAX and CuPy share one copy of NVIDIA's wheels.
    "frameworks": (
        "cuda-bindings==12.9.11",
        "cuda-core==1.3.1",
        "cuda-pathfinder==1.10.2",
        "cupy-cuda12x==14.3.0",
        "jax==0.10.2",
        "jax-cuda12-pjrt==0.10.2",
        "jax-cuda12-plugin==0.10.2",
        "jaxlib==0.10.2",
        "keras==3.16.0",
        "ml_dtypes==0.7.0",
        "numpy==2.4.6",
        "nvidia-cublas-cu12==12.9.3.13",
        "nvidia-cuda-cccl-cu12==12.9.27",
        "nvidia-cuda-cupti-cu12==12.9.79",
        "nvidia-cuda-nvcc-cu12==12.9.86",
        "nvidia-cuda-nvrtc-cu12==12.9.86",
        "nvidia-cuda-runtime-cu12==12.9.79",
        "nvidia-cudnn-cu12==9.29.0.40",
        "nvidia-cufft-cu12==11.4.1.4",
        "nvidia-curand-cu12==10.3.10.19",
        "nvidia-cusolver-cu12==11.7.5.82",
        "nvidia-cusparse-cu12==12.5.10.65",
        "nvidia-nccl-cu12==2.32.7",
        "nvidia-nvjitlink-cu12==12.9.86",
        "nvidia-nvshmem-cu12==3.9.1",
        "nvmath-python==1.1.0",
        "protobuf==7.37.1",
        "scipy==1.17.1",
        "tensorflow==2.22.0",
    ),
}
