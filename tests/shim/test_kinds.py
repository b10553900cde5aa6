"""Kinds keep shapes, names and lines apart, also once there are very many of them."""

import sys

import pytest
import timed
from stand_ins import total

SHORT = {"GPUTRACE_FULL_CALLS": 0}

CONVOLVING = r"""#include <cudnn.h>
cudnnHandle_t dnn; float one = 1, *memory;
void convolve(int batch) {
    cudnnTensorDescriptor_t x, y; cudnnFilterDescriptor_t w; cudnnConvolutionDescriptor_t convolution;
    OK(cudnnCreateTensorDescriptor(&x)); OK(cudnnCreateTensorDescriptor(&y));
    OK(cudnnCreateFilterDescriptor(&w)); OK(cudnnCreateConvolutionDescriptor(&convolution));
    OK(cudnnSetTensor4dDescriptor(x, 0, 0, batch, 4, 8, 8)); OK(cudnnSetTensor4dDescriptor(y, 0, 0, batch, 4, 8, 8));
    OK(cudnnSetFilter4dDescriptor(w, 0, 0, 4, 4, 3, 3));
    OK(cudnnSetConvolution2dDescriptor(convolution, 1, 1, 1, 1, 1, 1, 1, 0));
    OK(cudnnConvolutionForward(dnn, &one, x, memory, w, memory, convolution, 0, 0, 0, &one, y, memory));
    OK(cudnnDestroyTensorDescriptor(x)); OK(cudnnDestroyTensorDescriptor(y));
    OK(cudnnDestroyFilterDescriptor(w)); OK(cudnnDestroyConvolutionDescriptor(convolution));
}"""


@pytest.mark.parametrize("timing", ["cupti", "sampled", "off"])
def test_descriptors_at_reused_addresses_keep_their_shapes_apart(work, timing):
    main = """OK(cudnnCreate(&dnn)); OK(cudaMalloc((void **)&memory, 1 << 20));
        for (int i = 0; i < 6000; i++) convolve(i % 3 ? 2 : 5);
        convolve(9); OK(cuCtxSynchronize())"""
    timed.build(work, main, CONVOLVING, libraries=["cudnn"])
    timed.run(work, timing, env=SHORT, kernels="*:5us")
    ops = work.json("ops")
    assert {op["x"][0]: op["calls"] for op in ops} == {2: 4000, 5: 2000, 9: 1}
    assert total(work, "cudnnSetTensor4dDescriptor")["calls"] == 12_002
    assert len(work.calls("cudnnSetTensor4dDescriptor")) < 1000
    if timing != "off":
        assert [op["device_ns"] for op in ops] == pytest.approx([5000 * op["calls"] for op in ops], rel=0.01)


def test_a_kernel_that_keeps_coming_has_its_name_after_very_many_others(work):
    main = """char name[64];
        for (int i = 0; i < 70000; i++) sprintf(name, "fused_add_%d", i), launch(name, 0);
        CUfunction late = named("fused_mul_7");
        for (int i = 0; i < 5000; i++) OK(cuLaunchKernel(late, 1, 1, 1, 32, 1, 1, 0, 0, 0, 0))"""
    timed.build(work, main)
    timed.run(work, "off")
    launches = {row["symbol"]: row["launches"] for row in work.json("kernels")}
    assert launches["fused_mul_7"] > 4990 and launches["fused_add_*"] > 4000 and sum(launches.values()) == 75_000
    assert "were lost" not in work.gputrace("kernels").stderr


def python_job(work, source):
    work.library("libcudart.so.12", "int cudaMemsetAsync(void) { return 0; } int cudaMalloc(void) { return 2; }")
    head = "import ctypes, time\ncuda = ctypes.CDLL('./libcudart.so.12')\n"
    (work.path / "job.py").write_text(head + source)
    return work.run(sys.executable, "-B", "job.py", env=SHORT)


def test_a_call_has_its_line_after_very_many_stacks(work):
    python_job(
        work,
        """def model(depth, path):
    if not depth:
        return cuda.cudaMemsetAsync(0, 0, 8, 0)
    if path & 1:
        return model(depth - 1, path >> 1)
    return model(depth - 1, path >> 1)
for cell in range(150):
    exec(compile("for path in range(64): model(30, path)", f"<ipython-input-{cell}-0>", "exec"))
cuda.cudaMalloc(0, 8)
""",
    )
    assert {call["site"]["line"] for call in work.calls("cudaMemsetAsync")} == {5}
    assert work.calls("cudaMalloc")[0]["site"]["line"] == 11


def test_a_function_that_is_defined_anew_has_its_new_lines(work):
    """The change lies far into its table of lines, and it comes back to the address of an earlier version."""
    python_job(
        work,
        """for blanks in range(6):
    scope = {"cuda": cuda}
    body = "    x = 1\\n" * 200 + "\\n" * blanks + "    cuda.cudaMemsetAsync(0, %d, 8, 0)" % blanks
    exec(compile("def step():\\n" + body, "model.py", "exec"), scope)
    for _ in range(50):
        scope["step"]()
    scope.clear()
    time.sleep(1.1)
""",
    )
    lines = {(call["args"]["value"], call["site"]["line"]) for call in work.calls("cudaMemsetAsync")}
    assert lines == {(blanks, 202 + blanks) for blanks in range(6)}
