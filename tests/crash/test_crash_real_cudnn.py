"""Real cuDNN 7, 8 and 9 really crash without a GPU. The frames are gdb's, and the reproducer crashes the same way."""

import json
import re

import pytest
import reproducing
from crashing import status_of
from harness import BUILD, ROOT, fetched, real_stack

QUERY = "cudnnGetConvolutionBackwardFilterWorkspaceSize"
PROGRAM = """#include <cudnn.h>
#define GARBAGE ((void *)0xfefefefefefefefe)
static cudnnTensorDescriptor_t x, dy;
static cudnnFilterDescriptor_t dw;
static cudnnConvolutionDescriptor_t conv;
static int c, h, w;
static size_t bytes;
static inline __attribute__((always_inline)) int mistake(void) { return 1 + (%s); }
int main() {
    cudnnCreateTensorDescriptor(&x), cudnnSetTensor4dDescriptor(x, 0, 0, 8, 3, 32, 32);
    cudnnCreateTensorDescriptor(&dy), cudnnSetTensor4dDescriptor(dy, 0, 0, 8, 16, 32, 32);
    cudnnCreateFilterDescriptor(&dw), cudnnSetFilter4dDescriptor(dw, 0, 0, 16, 3, 3, 3);
    cudnnCreateConvolutionDescriptor(&conv), cudnnSetConvolution2dDescriptor(conv, 1, 1, 1, 1, 1, 1, 1, 0);
    return mistake();
}"""
MISTAKES = {
    "garbage handle": (f"{QUERY}(GARBAGE, x, dy, conv, dw, 1, &bytes)", "handle", "never_created"),
    "uninitialised descriptor": (
        "cudnnSetTensor4dDescriptor(GARBAGE, 0, 0, 1, 2, 3, 4)",
        "tensorDesc",
        "never_created",
    ),
    "NULL output": ("cudnnGetConvolution2dForwardOutputDim(conv, x, dw, NULL, &c, &h, &w)", "n", "null"),
    "double destroy": ("cudnnDestroyFilterDescriptor(dw), cudnnDestroyFilterDescriptor(dw)", "filterDesc", "destroyed"),
}
GDB_SCRIPT = """
import json
frames, frame = [], gdb.newest_frame()
while frame:
    if frame.type() != gdb.TAILCALL_FRAME:
        place = frame.find_sal()
        line = place.line if place.symtab else None
        frames.append([gdb.solib_name(frame.pc()), frame.pc() % 4096, frame.name(), line])
    frame = frame.older()
print("FRAMES", json.dumps(frames))
"""


def frames_of_gdb(work):
    (work.path / "frames.py").write_text(GDB_SCRIPT)
    options = ["-iex=set debuginfod enabled off", "-iex=set auto-load off", "-ex=run", "-ex=source frames.py"]
    output = work.run("gdb", "-nx", "-batch", *options, "./app", traced=False)
    found = re.search(r"^FRAMES (.*)", output.stdout, re.MULTILINE)
    assert found, output.stdout + output.stderr
    return json.loads(found[1])


def shapes(call):
    return json.loads(re.sub(r'"0x[57][0-9a-f]{11}"|"0x[af][0-9a-f]{11}"', "null", json.dumps(call["args"])))


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize("stack", ["cuda10", "cuda11", "cuda13"], ids=["cuDNN 7", "cuDNN 8", "cuDNN 9"])
def test_real_mistake(work, stack, mistake):
    code, argument, kind = MISTAKES[mistake]
    flags = real_stack(stack, "cudnn")
    work.compile("app", PROGRAM % code, *flags)
    status = work.run(traced=False).returncode
    assert status < 0, "this cuDNN survives the mistake"
    work.run()
    (crash,) = work.json("crash")
    assert (status_of(crash["signal"]), crash["call"]["function"]) == (status, code.partition("(")[0])
    assert [(each["argument"], each["kind"]) for each in crash["suspects"]] == [(argument, kind)]

    theirs = frames_of_gdb(work)
    assert [frame[2] for frame in theirs[-2:]] == ["mistake", "main"]
    assert len(crash["frames"]) > len(theirs)
    for ours, (library, page_offset, name, line) in zip(crash["frames"], theirs, strict=False):
        assert (int(ours["offset"], 16) % 4096, ours["line"]) == (page_offset, line)
        if "libc.so" not in (library or ""):  # whose functions have several names
            assert ours["symbol"] == name or ours["symbol"].startswith(f"{name}(")

    own = reproducing.build(work, flags=flags)
    assert own.run().returncode == status
    (again,) = own.json("crash")
    assert (again["call"]["function"], shapes(again["call"])) == (crash["call"]["function"], shapes(crash["call"]))
    assert again["frames"][0] == crash["frames"][0] or "libcudnn" not in crash["frames"][0]["module"]


def test_a_crash_with_buffers_is_reproduced_without_a_device(work):
    call = "cudnnConvolutionForward(GARBAGE, &(float){1}, x, malloc(8), dw, &h, conv, 0, 0, 0, &(float){0}, dy, &c)"
    flags = real_stack("cuda13", "cudnn", "cudart")
    work.compile("app", PROGRAM % call, *flags)
    assert work.run().returncode == -11
    own = reproducing.build(work, flags=flags)
    assert own.run().returncode == -11
    assert own.json("crash")[0]["frames"][0] == work.json("crash")[0]["frames"][0]


def test_a_failed_graph_fails_the_same_way(work):
    source = """#include <cudnn.h>
        int main() {
            cudnnBackendDescriptor_t tensor;
            cudnnBackendCreateDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR, &tensor);
            cudnnBackendSetAttribute(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 3, (int64_t[]){2, 3, 4});
            return !cudnnBackendFinalize(tensor);
        }"""
    flags = real_stack("cuda13", "cudnn")
    work.compile("app", source, *flags)
    assert work.run().returncode == 0
    (failed,) = work.calls("cudnnBackendFinalize")
    done = reproducing.build(work, "--call", failed["id"], flags=flags).run()
    assert (done.returncode, done.stdout) == (1, f"cudnnBackendFinalize returned {failed['status']}\n")


def test_the_demo_tells_the_whole_story(work):
    done = work.run(ROOT / "tests/demo/demo.sh", BUILD, fetched("cuda13"), work.path / "demo", traced=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Suspect: handle was never created." in done.stdout
    assert done.stdout.count(f"SIGSEGV in {QUERY}") >= 3
