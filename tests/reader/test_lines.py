"""What the text of `gputrace lines` keeps when not everything fits."""

import pytest
import pythons

SCRIPT = """
import time
cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(3 << 20)); cuda.cuCtxSynchronize()
time.sleep(0.2)
"""


def test_a_narrow_terminal_keeps_host_time_and_the_sorted_column(work):
    pythons.run(work, "3.12", SCRIPT)
    heading = work.gputrace("lines", "--sort", "memory", env={"COLUMNS": 60}).stdout.splitlines()[0]
    assert "no GPU calls" in heading and "allocated" in heading and "live" not in heading


def test_a_moment_in_a_package_is_listed_only_on_request(work):
    moment = 'exec(compile("time.sleep(0.02)", "/lib/site-packages/package/brief.py", "exec")); time.sleep(1.5)\n'
    pythons.run(work, "3.12", SCRIPT + moment)
    assert "brief.py:1" in work.gputrace("lines", "--innermost", "--top", 0).stdout
    text = work.gputrace("lines", "--innermost").stdout
    assert "brief.py:1" not in text and "job.py:4" in text


def test_start_up_does_not_lead_the_summary(work):
    loop = """
module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
cuda.cuModuleLoadData(ctypes.byref(module), b"image"); cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"add")
for i in range(5): cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None); cuda.cuCtxSynchronize()
"""
    pythons.run(work, "3.12", SCRIPT + loop, env={"GPUSIM_KERNELS": "*:10ms"})
    text = work.gputrace("summary").stdout
    assert "job.py:8" in text and "job.py:4 " not in text[: text.index("job.py:8")]
    assert "job.py:4" in work.gputrace("lines").stdout


@pytest.mark.parametrize("version", ["3.8", "3.12", pythons.ALL[-1]])
def test_methods_of_one_name_are_different_functions(work, version):
    script = """
class Encoder:
    def forward(self):
        cuda.cuMemAlloc_v2(ctypes.byref(context), ctypes.c_size_t(1 << 20))
        cuda.cuMemAlloc_v2(ctypes.byref(context), ctypes.c_size_t(2 << 20))
class Decoder:
    def forward(self):
        cuda.cuMemAlloc_v2(ctypes.byref(context), ctypes.c_size_t(8 << 20))
Encoder().forward(); Decoder().forward()
"""
    pythons.run(work, version, script)
    rows = [row for row in work.json("lines", "--by-function") if row["function"] == "forward"]
    assert {(row["line"], row["allocated_bytes"] >> 20) for row in rows} == {(5, 3), (8, 8)}
