"""Programs with a fault in them, and assertions about what `gputrace diagnose` makes of their traces."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import simulator
from harness import fetched, real_stack

RPATH = "-Wl,-rpath,$ORIGIN/lib"
CACHED = Path("/etc/ld.so.cache").read_bytes()
DESCRIBE = "#include <cudnn.h>\nint main() { cudnnTensorDescriptor_t x; return !!cudnnCreateTensorDescriptor(&x); }"

# What the programs on the simulator share: launches, and one convolution whose batch size can vary.
HELPERS = """
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#define MiB (1ull << 20)
#define GiB (1ull << 30)
static void *buffer, *other;
static int launch_on(const char *name, CUstream stream) {
    CUmodule module; CUfunction kernel;
    cuModuleLoadData(&module, "image");
    return cuModuleGetFunction(&kernel, module, name) ?: cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, 0, 0);
}
static int launch(const char *name) { return launch_on(name, 0); }
static int use(int device) { return cudaSetDevice(device) ?: launch("step") ?: cudaDeviceSynchronize(); }
static cudnnHandle_t handle;
static cudnnTensorDescriptor_t x, y;
static cudnnFilterDescriptor_t w;
static cudnnConvolutionDescriptor_t conv;
static size_t needed;
static void describe(int batch, int filters) {
    if (!x) cudnnCreateTensorDescriptor(&x), cudnnCreateTensorDescriptor(&y), cudnnCreateFilterDescriptor(&w),
        cudnnCreateConvolutionDescriptor(&conv);
    cudnnSetTensor4dDescriptor(x, 0, 0, batch, 3, 32, 32);
    cudnnSetTensor4dDescriptor(y, 0, 0, batch, filters, 32, 32);
    cudnnSetFilter4dDescriptor(w, 0, 0, filters, 3, 3, 3);
    cudnnSetConvolution2dDescriptor(conv, 1, 1, 1, 1, 1, 1, 1, 0);
}
static int ask(int algo) { return cudnnGetConvolutionForwardWorkspaceSize(handle, x, w, conv, y, algo, &needed); }
static int convolve(int algo) {
    float one = 1;
    if (!other) cudaMalloc(&other, MiB);
    return cudnnConvolutionForward(handle, &one, x, other, w, other, conv, algo, buffer, needed, &one, y, other);
}
"""


def build(work, main, before=""):
    source = f"{HELPERS}{before}\nint main(int argc, char **argv) {{ {main}; return 0; }}"
    work.compile("app", source, *simulator.flags("cudart", "cublas", "cudnn", "cuda", "nccl"))


def simulate(work, main, status=0, before="", env=None, **settings):
    """Builds and traces a program on the simulator. Keywords set GPUSIM_ variables."""
    build(work, main, before)
    done = work.run(env=simulator.settings(work, **settings) | (env or {}))
    assert done.returncode == status, done.stdout + done.stderr


def start(work, *command, env=None, traced=True):
    """Starts a program, and returns once it has printed a line."""
    environment = work.environment(traced, env=env)
    process = subprocess.Popen(command or ["./app"], cwd=work.path, env=environment, stdout=subprocess.PIPE)
    assert process.stdout.readline()
    return process


def stop(process, after=0.3, by=signal.SIGKILL):
    time.sleep(after)
    process.send_signal(by)
    process.communicate(timeout=30)


def place(source, folder):
    """A file of its own, since the shim sees through symbolic links."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source.resolve(), folder / source.name)
    except OSError:
        shutil.copy(source, folder / source.name)


def own_cudnn(work, *parts):
    """Builds `app` on a folder with some parts of the real cuDNN 9."""
    for name in ("libcudnn.so.9", *parts):
        place(fetched("cuda12") / "lib" / name, work.path / "lib")
    headers = [flag for flag in real_stack("cuda12") if flag.startswith("-isystem")]
    work.compile(
        "app",
        DESCRIBE,
        *headers,
        f"-idirafter{fetched('cuda13')}/include",
        "lib/libcudnn.so.9",
        "-Wl,-rpath,$ORIGIN/lib",
    )


def alarms(work, *arguments):
    return [finding["id"] for finding in work.json("diagnose", *arguments) if finding["severity"] != "note"]


def finding(work, kind, *words, severity="error", along=()):
    """Returns the finding of this kind, which must mention each word. Only the alarms in `along` may come with it."""
    findings = work.json("diagnose")
    matching = [each for each in findings if each["id"] == kind]
    assert len(matching) == 1, findings
    text = json.dumps(matching[0], ensure_ascii=False)
    assert [word for word in words if str(word) not in text] == [], text
    assert matching[0]["severity"] == severity, text
    assert matching[0]["title"] and matching[0]["evidence"] and matching[0]["fix"], text
    is_native = not any("python" in path.name for path in work.traces.glob("*.gtrace")) and (work.path / "app").exists()
    assert not (is_native and "torch" in matching[0]["fix"].lower()), "a C program got PyTorch's advice"
    others = {each["id"] for each in findings if each["severity"] != "note"} - {kind, "gpu-unused"}
    assert others == set(along), findings
    return matching[0]


def silent(work, *kinds):
    """No alarm at all, and not even a note of these kinds."""
    findings = work.json("diagnose")
    assert [each for each in findings if each["severity"] != "note" or each["id"] in kinds] == [], findings


def rerun_with_fix(work, found, command="./app", env=None):
    """Pastes the finding's commands into a shell, and traces the program again from there."""
    script = "\n".join([*found["commands"], f"exec {command}"])
    return work.run("bash", "-ec", script, env=env)
