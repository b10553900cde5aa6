"""Gives a framework a little work on a GPU: `probe.py REPORT MODULE`. With no module, lists those that are installed.

It runs in the user's Python, which may be as old as 3.6. probe.h describes the report.
"""

import contextlib
import ctypes
import importlib
import importlib.util
import os
import pkgutil
import re
import subprocess
import sys
from typing import Any


class CpuOnlyBuild(Exception):
    """Its text is the command that installs a build for CUDA."""


def report(key: str, value: object) -> None:
    with open(sys.argv[1], "a", encoding="utf-8", errors="replace") as file:
        print(key, " ".join(str(value).split()), file=file)


def probe_torch(torch: Any) -> object:
    if not torch.version.cuda:
        raise CpuOnlyBuild("pip install --force-reinstall torch --index-url https://pypi.org/simple")
    images = torch.ones(1, 1, 8, 8, device="cuda")
    rows = torch.nn.functional.conv2d(images, images[:, :, :3, :3]).view(6, 6)
    (rows @ rows).sum().item()
    return torch.cuda.get_device_name()


def ask_for_tensorflow_libraries(tensorflow: Any) -> None:
    """With no driver it looks for nothing else. Its own forwarders load each library as real work would."""
    own = ctypes.CDLL(os.path.join(tensorflow.sysconfig.get_lib(), "libtensorflow_framework.so.2"))
    answer = ctypes.byref(ctypes.c_int())
    for name in ("cudaRuntimeGetVersion", "cudnnGetVersion", "cufftGetVersion", "cusolverGetVersion"):
        if hasattr(own, name):
            getattr(own, name)(answer)
    for name in ("cublasGetProperty", "cusparseGetProperty"):
        if hasattr(own, name):
            getattr(own, name)(0, answer)


def probe_tensorflow(tensorflow: Any) -> object:
    if not tensorflow.test.is_built_with_cuda():
        raise CpuOnlyBuild("pip uninstall tensorflow-cpu; pip install --force-reinstall 'tensorflow[and-cuda]'")
    devices = tensorflow.config.list_physical_devices("GPU")
    if not devices:
        ask_for_tensorflow_libraries(tensorflow)
        raise RuntimeError("TensorFlow lists no GPU")
    tensorflow.config.set_soft_device_placement(False)
    with tensorflow.device("/GPU:0"):
        images = tensorflow.nn.conv2d(tensorflow.ones((1, 8, 8, 1)), tensorflow.ones((3, 3, 1, 1)), 1, "VALID")
        rows = tensorflow.reshape(images, (6, 6))
        (rows @ rows).numpy()
    return devices[0].name


def probe_jax(jax: Any) -> object:
    plugins = importlib.util.find_spec("jax_plugins")
    names = [plugin.name for plugin in pkgutil.iter_modules(plugins.submodule_search_locations)] if plugins else []
    if not any("cuda" in name for name in names) and jax.default_backend() != "gpu":
        raise CpuOnlyBuild("pip install --upgrade 'jax[cuda12]'")
    device = jax.devices("cuda")[0]
    rows = jax.device_put(jax.numpy.ones((6, 6)), device)
    (rows @ rows).block_until_ready()
    return device.device_kind


def probe_onnxruntime(onnxruntime: Any) -> object:
    provider = "CUDAExecutionProvider"
    if provider not in onnxruntime.get_available_providers():
        raise CpuOnlyBuild("pip uninstall onnxruntime; pip install --force-reinstall onnxruntime-gpu")
    model = importlib.import_module("onnxruntime.datasets").get_example("mul_1.onnx")
    session = onnxruntime.InferenceSession(model, providers=[provider])
    # Later releases load cuDNN only for a model that needs it, and this one does not.
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) >= (1, 21):
        with contextlib.suppress(OSError):
            ctypes.CDLL("libcudnn.so.9")
    if provider not in session.get_providers():
        raise RuntimeError("onnxruntime fell back to the CPU")
    session.run(None, {"X": importlib.import_module("numpy").ones((3, 2), "float32")})
    return provider


def probe_cupy(cupy: Any) -> object:
    rows = cupy.ones((6, 6), "float32")
    (rows @ rows).get()
    return cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()


PROBES = {
    "torch": probe_torch,
    "tensorflow": probe_tensorflow,
    "jax": probe_jax,
    "onnxruntime": probe_onnxruntime,
    "cupy": probe_cupy,
}


LINKED_TO_CUDA = {"torch": "lib/libtorch_cuda.so", "onnxruntime": "capi/libonnxruntime_providers_cuda.so"}


def ask_for_missing_dependencies(module: str) -> None:
    """The loader stops at the first that it lacks. This puts the others into the trace too."""
    package = importlib.util.find_spec(module)
    if not package or not package.origin or module not in LINKED_TO_CUDA:
        return
    library = os.path.join(os.path.dirname(package.origin), LINKED_TO_CUDA[module])
    with contextlib.suppress(OSError):
        listing = subprocess.run(["ldd", library], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout
        for name in re.findall(r"(\S+) => not found", os.fsdecode(listing)):
            with contextlib.suppress(OSError):
                ctypes.CDLL(name)


def main() -> None:
    if len(sys.argv) == 2:
        report("version", sys.version.split()[0])
        report("works", " ".join(name for name in PROBES if importlib.util.find_spec(name)))
        return
    try:
        framework = importlib.import_module(sys.argv[2])
        report("version", framework.__version__)
        report("works", PROBES[sys.argv[2]](framework))
    except CpuOnlyBuild as build:
        report("cpu-only", build)
    except Exception as error:
        report("failed", f"{type(error).__name__}: {error}")
        ask_for_missing_dependencies(sys.argv[2])
        sys.exit(1)


if __name__ == "__main__":
    main()
