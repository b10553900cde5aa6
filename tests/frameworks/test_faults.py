"""Real PyTorch gives a kernel of its own a tensor that is not fit for it."""

import pytest
import simulator

LAUNCH = """import ctypes, torch
from ctypes import byref, c_void_p
driver, module, kernel = ctypes.CDLL("libcuda.so.1"), c_void_p(), c_void_p()
x = torch.ones(1 << 23, device="cuda")
driver.cuModuleLoadData(byref(module), b"image"), driver.cuModuleGetFunction(byref(kernel), module, b"_Z5scalePfS_")
def scale(*addresses):
    values = [c_void_p(each) for each in addresses]
    driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, (c_void_p * 2)(*map(ctypes.addressof, values)), None)
    torch.cuda.synchronize()
"""


def run(work, script, status, **settings):
    (work.path / "job.py").write_text(script)
    arguments, options = simulator.pytorch(work, work.path / "job.py", **settings)
    done = work.run(*arguments, **options)
    assert done.returncode == status, done.stderr
    return work.json("diagnose")


@pytest.mark.parametrize(
    ("script", "cause", "fix"),
    [
        ('y = x.to("cuda:1"); scale(y.data_ptr(), y.data_ptr())', "its buffers are all on device 1", "device guard"),
        ("scale(x.data_ptr(), (x + 1).data_ptr())", "argument 2 is a tensor that had been freed", "Keep a reference"),
        (
            "p = (x + 1).data_ptr(); torch.cuda.empty_cache(); scale(x.data_ptr(), p)",
            "argument 2 had been freed",
            "empty_cache",
        ),
        ("y = x.cpu(); scale(x.data_ptr(), y.data_ptr())", "argument 2 is host memory", ".to(device)"),
        (
            'x + 1; y, z = x + 2, x.to("cuda:1"); scale(y[8:].data_ptr(), z.data_ptr())',
            "killed the CUDA context",
            "indices",
        ),
    ],
    ids=["other device", "in the pool", "given back", "on the CPU", "reused, and a peer's"],
)
def test_a_kernels_tensors(work, script, cause, fix):
    found = run(work, LAUNCH + script, 1, devices="A,B", fault="*scale*")[0]
    assert cause in found["title"] and fix in found["fix"], found
