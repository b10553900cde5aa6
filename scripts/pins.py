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


@dataclass(frozen=True)
class Root:
    conda: tuple[CondaPackage, ...] = ()
    debian: tuple[str, ...] = ()
    architecture: str = ""  # of Debian's packages, unless it is the machine's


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
    # The libraries of mathematics and the run-time compilers, which only their own tests and the tables need.
    "math11": Stack(
        wheels=(
            "nvidia-cufft-cu11==10.9.0.58",
            "nvidia-cusparse-cu11==11.7.5.86",
            "nvidia-cusolver-cu11==11.4.1.48",
            "nvidia-curand-cu11==10.3.0.86",
            "nvidia-cuda-nvrtc-cu11==11.8.89",
        )
    ),
    "math12": Stack(
        wheels=(
            "nvidia-cufft-cu12==11.4.1.4",
            "nvidia-cusparse-cu12==12.5.10.65",
            "nvidia-cusolver-cu12==11.7.5.82",
            "nvidia-curand-cu12==10.3.10.19",
            "nvidia-cuda-nvrtc-cu12==12.9.86",
            "nvidia-nvjitlink-cu12==12.9.86",
        )
    ),
    "math13": Stack(
        wheels=(
            "nvidia-cufft==12.5.0.65",
            "nvidia-cusparse==12.9.8.2",
            "nvidia-cusolver==12.4.2.4",
            "nvidia-curand==10.4.5.76",
            "nvidia-cuda-nvrtc==13.5.79",
            "nvidia-nvjitlink==13.5.79",
        )
    ),
}

KERNEL_HEADERS = CondaPackage(
    "kernel-headers_linux-64-4.18.0-he073ed8_9.conda",
    "41557eeadf641de6aeae49486cef30d02a6912d8da98585d687894afd65b356a",
    platform="noarch",
)

# For the tests' C++ programs: the machine's own runtime needs a newer glibc.
CXX_RUNTIME = (
    CondaPackage(
        "libstdcxx-14.4.0-h934c35e_7.conda",
        "c8dce64507240af2f6132518400448080697a99c317989aff3e1ae8fc01cbdf1",
    ),
    CondaPackage(
        "libgcc-14.4.0-hecc6394_7.conda",
        "b8ae5d04510e014db4e4e04ada048479f89e507fac96e9b7572fc3520e943db6",
    ),
)

# Every CPython whose stacks the shim reads. A last "t" is a free-threaded build.
PYTHONS = {
    "3.6": CondaPackage(
        "python-3.6.15-hb7a2778_0_cpython.tar.bz2",
        "439a34f8bfb5b7860eea8361fbff192420df66bf8f399edadb0049f3468d68de",
    ),
    "3.7": CondaPackage(
        "python-3.7.12-hb7a2778_100_cpython.tar.bz2",
        "ad24e474e326f289cd1c1c75a35ed76ade41d69ff883fa260774abb7033544a6",
    ),
    "3.8": CondaPackage(
        "python-3.8.20-h4a871b0_2_cpython.conda",
        "8043dcdb29e1e026d0def1056620d81b24c04f71fd98cc45888c58373b479845",
    ),
    "3.9": CondaPackage(
        "python-3.9.23-hc30ae73_0_cpython.conda",
        "dcfc417424b21ffca70dddf7a86ef69270b3e8d2040c748b7356a615470d5298",
    ),
    "3.10": CondaPackage(
        "python-3.10.22-h267e890_0_cpython.conda",
        "819fa140a71ab005c448bf164eb182f91610b50f0bffca5b0b94cb6773c5e2f4",
    ),
    "3.11": CondaPackage(
        "python-3.11.17-h5f976f7_2_cpython.conda",
        "4429baf50718406938c256b8b65bc4fbbaeb9b1513ba161f618908f302cc03e3",
    ),
    "3.12": CondaPackage(
        "python-3.12.15-h5f976f7_2_cpython.conda",
        "f8a38c33f627c68e35d02cc5a11eff25eadb853791ac40bf9cc569315d25bc54",
    ),
    "3.13": CondaPackage(
        "python-3.13.16-hf47f18c_102_cp313.conda",
        "38d9b47548304992a6bcdc9bc5472730a77178047ecee142381acf626984c5d2",
    ),
    "3.13t": CondaPackage(
        "python-3.13.15-hfd86b49_3_cp313t.conda",
        "c141d794ce350ad10d39739c974c3fa83a233138c08bd46e1e4bc5bbbf2cffc8",
    ),
    "3.14": CondaPackage(
        "python-3.14.8-hcd007b5_102_cp314.conda",
        "32a39d6b85fd55d9949ea48d63887bef0dc61dca46d9844d4b409eb993460617",
    ),
    "3.14t": CondaPackage(
        "python-3.14.7-h1945688_4_cp314t.conda",
        "d5f5ed9cf47f694766c7ca79fabec5d49395aa04c692fe1f56f708ae10281877",
    ),
    "3.15": CondaPackage(
        "python-3.15.1-h6e52b48_100_cp315.conda",
        "4e6119d277912509cfb7d68788533ca6d53e30322ff0fdcf4d8bafd60b0d6f2d",
    ),
}

ROOTS = {
    **{f"python{version}": Root(conda=(package,)) for version, package in PYTHONS.items()},
    # NVIDIA's user-mode drivers for CUDA 12.9 and 13.2, in cuda-compat/.
    "driver12": Root(
        conda=(
            CondaPackage(
                "cuda-compat-impl-575.57.08-h9ab20c4_0.conda",
                "50113c211c1d4e57b829d145260934e514cf4cde496796d82183caefe30a68a7",
            ),
        )
    ),
    "driver13": Root(
        conda=(
            CondaPackage(
                "cuda-compat-impl-595.45.04-h676940d_0.conda",
                "501d1ba0dff19f595f5f5de5d7683b0741aa2e33097310bb53043d7ba0f0b549",
            ),
        )
    ),
    # Installing the package would also start a server.
    "promtool": Root(debian=("prometheus",)),
    "glibc-2.17": Root(
        conda=(
            CondaPackage(
                "sysroot_linux-64-2.17-h0157908_18.conda",
                "69ab5804bdd2e8e493d5709eebff382a72fab3e9af6adf93a237ccf8f7dbd624",
                platform="noarch",
            ),
            KERNEL_HEADERS,
            *CXX_RUNTIME,
        )
    ),
    "glibc-2.28": Root(
        conda=(
            CondaPackage(
                "sysroot_linux-64-2.28-h4ee821c_9.conda",
                "c47299fe37aebb0fcf674b3be588e67e4afb86225be4b0d452c7eb75c086b851",
                platform="noarch",
            ),
            KERNEL_HEADERS,
            *CXX_RUNTIME,
        )
    ),
    # What the tarball and the wheel bring along, all built for glibc 2.17.
    "bundled": Root(
        conda=(
            CondaPackage(
                "bzip2-1.0.8-hda65f42_10.conda",
                "1a0d382c515ebf55f8ee1f38c8b81bc95af5c2acc42ad53b66bc5df932032f96",
            ),
            CondaPackage(
                "elfutils-0.194-h849f50c_0.conda",
                "f71eae7dc8ff9392d225d2d529691b2db16289b7d8009646eeb1adf0caf3937b",
            ),
            CondaPackage(
                "liblzma-5.8.3-hb03c661_1.conda",
                "9787df8c22a59c9a70d3e5a10db9ad663485e75e9ccc3f09bd092cb7b95e0dab",
            ),
            CondaPackage(
                "libsqlite-3.46.1-hadc24fc_0.conda",
                "9851c049abafed3ee329d6c7c2033407e2fc269d33a75c071110ab52300002b0",
            ),
            CondaPackage(
                "libzlib-1.3.1-hb9d3cd8_2.conda",
                "d4bfe88d7cb447768e31650f06257995601f89076080e76df55e3112d4e47dc4",
            ),
            CondaPackage(
                "lz4-c-1.9.4-hcb278e6_0.conda",
                "1b4c105a887f9b2041219d57036f72c4739ab9e9fe5a1486f094e58c76b31f5f",
            ),
            CondaPackage(
                "lz4-c-static-1.9.4-ha770c72_0.conda",
                "c14345ade838dd17c66f716234be6ab42361afea83d7650b6247d8d46fe3b5ba",
            ),
            CondaPackage(
                "xxhash-0.8.2-hd590300_0.conda",
                "6fe74a8fd84ab0dc25e4dc3e0c22388dd8accb212897a208b14fe5d4fbb8fc2f",
            ),
            CondaPackage(
                "yajl-2.1.0-hb03c661_1.conda",
                "bc3d74b72d3baddb50aacd1a9767fa17b89ac188bf9a978f818f557e795e28ed",
            ),
            CondaPackage(
                "zlib-1.3.1-hb9d3cd8_2.conda",
                "5d7c0e5f0005f74112a34a7425179f4eb6e73c92f5d109e6af4ddeca407c92ab",
            ),
            CondaPackage(
                "zstd-1.5.7-hb78ec9c_7.conda",
                "47d682b9f6d6ec9eb1a6e6c3e75ea6273e899e78fb7fc59f81d39745009fbc60",
            ),
        )
    ),
    # At the versions of the machine's own release, so that they suit its cross compiler.
    "aarch64": Root(
        architecture="arm64",
        debian=(
            "libdw-dev",
            "libiberty-dev",
            "liblz4-dev",
            "libsqlite3-dev",
            "libstdc++6",
            "libxxhash-dev",
            "libyajl-dev",
            "zlib1g-dev",
        ),
    ),
}

GROUPS = {
    "pythons": tuple(f"python{version}" for version in PYTHONS),
    # All that `make check` may download. With the distribution's packages, it has to stay under 200 MB.
    "quick": ("test",),
}

ENVIRONMENTS: dict[str, tuple[str, ...]] = {
    "pip": (),
    "test": ("pytest==9.2.0", "pytest-xdist==3.8.0", "libclang==18.1.1"),
    "lint": ("ruff==0.17.8", "mypy==2.5.0", "clang-format==18.1.8", "clang-tidy==18.1.8"),
    "dist": ("hatchling==1.33.0",),
    "notebook": ("ipykernel==7.4.0", "ipython==9.18.1", "jupyter-client==8.10.0", "pandas==3.1.1", "numpy==2.4.6"),
    "onnxruntime": ("onnxruntime-gpu==1.31.1", "numpy==2.4.6"),
    # What reads the exports.
    "viewers": ("perfetto==0.59.1", "protobuf==7.37.1", "duckdb==2.0.1"),
    # The peer of `gputrace import` in the benchmark.
    "hta": ("HolisticTraceAnalysis==0.5.0", "pandas==2.3.3", "numpy==2.4.6"),
    "torch": ("torch==2.10.0", "numpy==2.4.6", "cuda-bindings==12.9.4"),
    # On CUDA 13.
    "torch-newest": ("torch==2.16.0", "numpy==2.4.6"),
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

# Packages that go on the PYTHONPATH of `torch` or `torch-newest`, with all that they need besides.
ADD_ONS: dict[str, tuple[str, ...]] = {
    "trainers": (
        "accelerate==1.16.0",
        "aiohappyeyeballs==2.7.1",
        "aiohttp==3.14.5",
        "aiosignal==1.4.0",
        "annotated-doc==0.0.7",
        "annotated-types==0.9.0",
        "anyio==4.17.0",
        "attrs==26.2.0",
        "click==8.5.1",
        "frozenlist==1.8.0",
        "h11==0.16.0",
        "hf-xet==1.8.2",
        "httpcore2==2.18.4",
        "httpx2==2.18.4",
        "huggingface_hub==2.9.0",
        "idna==3.22",
        "kernels==0.19.3",
        "lightning-utilities==0.15.3",
        "lightning==2.6.6",
        "markdown-it-py==4.4.0",
        "mdurl==0.1.2",
        "multidict==7.3.0",
        "packaging==26.4",
        "propcache==0.5.4",
        "psutil==7.2.2",
        "pydantic==2.14.4",
        "pydantic_core==2.50.5",
        "pygments==2.21.1",
        "pytorch-lightning==2.6.6",
        "pyyaml==6.0.5",
        "regex==2027.1.3",
        "rich==15.0.0",
        "safetensors==0.8.0",
        "shellingham==1.5.4",
        "tokenizers==0.23.3",
        "tomlkit==0.15.3",
        "torchmetrics==1.9.0",
        "tqdm==4.70.2",
        "transformers==5.27.1",
        "truststore==0.10.5",
        "typer==0.36.0",
        "typing-inspection==0.4.5",
        "yarl==1.25.1",
    ),
}
