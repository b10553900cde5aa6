"""Programs and traces that the tests of exports, reports, ranks and live views share."""

import contextlib
import subprocess
import time

import simulator
from synthetic import ACTIVITY, HEAD, RING, Trace, payload

HOSTILE = b"=1+1\"',</script><img src=x onerror=alert(1)><!--\x1b[2J\n\xff\xe2\x80\xae"
KERNEL, RANGE_PUSH, RANGE_POP = 6, 10, 11

PRELUDE = r"""
#include <cuda_runtime_api.h>
#include <cublas_v2.h>
#include <nccl.h>
#include <nvtx3/nvToolsExt.h>
extern void **__cudaRegisterFatBinary(void *);
extern void __cudaRegisterFunction(void **, const void *, char *, const char *, int,
                                   void *, void *, void *, void *, void *);
static char scale_stub;
static void launch(cudaStream_t stream) {
    static void **binary;
    static long fat[4];
    if (!binary)
        __cudaRegisterFunction(binary = __cudaRegisterFatBinary(fat), &scale_stub, "_Z5scalePf", "_Z5scalePf",
                               -1, 0, 0, 0, 0, 0);
    cudaLaunchKernel(&scale_stub, (dim3){4, 1, 1}, (dim3){32, 1, 1}, 0, 0, stream);
}
static void multiply(int n) {
    static cublasHandle_t handle;
    static void *matrix;
    float one = 1;
    if (!handle)
        cublasCreate(&handle), cudaMalloc(&matrix, 1 << 20);
    cublasSgemm(handle, 0, 0, n, n, n, &one, matrix, n, matrix, n, &one, matrix, n);
}
"""


def build(work, body, outside="", flags=()):
    source = f"{PRELUDE}{outside}\nint main(int argc, char **argv) {{ setbuf(stdout, 0); {body}\nreturn 0; }}"
    return work.compile("app", source, *flags, *simulator.flags("cudart", "cublas", "nccl"))


def record(work, body, outside="", env=None, status=0):
    build(work, body, outside)
    done = work.run(env=env)
    assert done.returncode == status, done.stderr
    return done


@contextlib.contextmanager
def running(work, *arguments, env=None):
    """The traced program, with pipes to talk to it. It is killed afterwards."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    environment = work.environment(traced=True, env=env)
    with subprocess.Popen(["./app", *arguments], cwd=work.path, env=environment, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def eventually(look, seconds=20):
    """The first true result."""
    deadline = time.monotonic() + seconds
    while not (result := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def add_launch(lane, kernel):
    lane.begin("cuLaunchKernel", 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)
    lane.event(KERNEL, payload(kernel))
    lane.end()
    lane.event(
        ACTIVITY, payload(1, 0, lane.index + 1, lane.serial - 1, 1, 7, lane.trace.start + lane.time, 5, kernel + 1)
    )


def write_hostile(work):
    """Every name in it is markup, a formula, a terminal escape and invalid UTF-8 at once."""
    trace = Trace(host=HOSTILE, run=HOSTILE, arg=[b"app", HOSTILE.replace(b"\n", b"")], env={"RANK": 0})
    trace.note("library", id=0, name=HOSTILE, path=HOSTILE, version=HOSTILE)
    trace.note("device", index=0, name=HOSTILE, memory=1 << 30)
    trace.note("kernel", id=0, name=HOSTILE)
    trace.note("load", id=0, name=b"libcudnn" + HOSTILE, requested_by=HOSTILE)
    trace.note("crash", signal=11, lane=0, thread_name=HOSTILE, python=b"1\t" + HOSTILE + b"\t" + HOSTILE)
    lane = trace.lane()
    lane.event(RANGE_PUSH, HOSTILE)
    lane.call("cudaMalloc", 0x10, 4096, outputs=[(0x7000).to_bytes(8, "little")])
    add_launch(lane, 0)
    lane.event(RANGE_POP)
    return trace.write(work.traces)


def write_capped(work):
    """The size cap has dropped 5 calls, and the end of a range."""
    trace = Trace()
    lane = trace.lane()
    lane.event(RANGE_PUSH, b"early", at=0)
    lane.flush(HEAD)
    for _ in range(5):
        lane.call("cudaSetDevice", 0)
    lane.event(RANGE_POP)
    lane.flush(None)
    trace.drop("cudaSetDevice", 5, ticks=50)
    lane.call("cudaSetDevice", 0)
    lane.flush(RING)
    return trace.write(work.traces)


def write_rank(work, rank, waits_ms, kernel_ms=0, job="job"):
    """A rank on a machine of eight, which makes one collective and then waits."""
    machine = {"host": f"node{rank // 8}", "boot_id": rank // 8, "run": f"{job}{rank}"}
    trace = Trace(pid=100 + rank % 8, start=10**9 + rank, env={"RANK": rank, "TORCHELASTIC_RUN_ID": job}, **machine)
    lane = trace.lane()
    lane.call("ncclAllReduce", 0, 0, 1024, 7, 0, 0x50, 0)
    lane.call("cudaDeviceSynchronize", lasts=waits_ms * 10**6)
    if kernel_ms:
        lane.event(ACTIVITY, payload(1, 0, 1, 0, 1, 7, trace.start + 20, kernel_ms * 10**6))
    lane.flush()
    return trace.write(work.traces)
