"""Real PyTorch gives a kernel a tensor that is not fit for it, or reads a loss that is not finite."""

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


TRAIN = """import torch
net, x = torch.nn.Linear(64, 64).cuda(), torch.empty(64, 64, device="cuda")
optimizer, scaler = torch.optim.SGD(net.parameters()), torch.amp.GradScaler(enabled=SCALES)
nan, inf = float("nan"), float("inf")
def planted(values, dtype=torch.float32):  # Simulated kernels compute nothing.
    return torch.tensor(values, dtype=dtype).cuda()
good, bad = planted([0.5] * 40), [2.5] * 6 + [nan] * 34
half, brain, double, single = (planted(bad, each) for each in (torch.half, torch.bfloat16, torch.double, torch.float))
bits, norm = planted(bad).view(torch.int32), planted([inf] * 3 + [1.0, inf] * 14 + [inf] * 9)
for step in range(40):
    with torch.autocast("cuda", dtype=torch.half):
        loss = net(x).float().sum()
    scaler.scale(loss).backward(), scaler.step(optimizer), scaler.update()
    READ
"""


def train(work, read, status=0, scales=False):
    findings = run(work, TRAIN.replace("READ", read).replace("SCALES", str(scales)), status)
    return [each for each in findings if each["id"] in ("not-finite", "program-failed")]


def test_a_nan_of_each_type_is_seen_among_the_numbers_of_a_line(work):
    reads = "good[step].item(), float(half[step]), brain[step].item(), double[step].item()\n    single[step].cpu()"
    (found,) = train(work, reads)
    assert "became NaN in step 6," in found["title"] and found["site"]["line"] == 14 and "bfloat16" in found["fix"]
    assert [line.split()[4] for line in found["evidence"] if "Another" in line] == ["job.py:14,"] * 2 + ["job.py:15,"]


def test_integers_and_a_scalers_skipped_steps_are_no_alarm(work):
    assert train(work, "bits[step].item(), norm[step].item(), torch.tensor(bad[step]).item()", scales=True) == []


@pytest.mark.parametrize(("message", "kind"), [("Loss is nan.", "not-finite"), ("no information", "program-failed")])
def test_an_exception_at_the_first_nan(work, message, kind):
    (found,) = train(work, f"assert single[step].item() < 9, {message!r}", status=1)
    assert (found["id"], found["severity"]) == (kind, "error")


def test_the_newest_release_tells_the_type_too(work):
    (work.path / "job.py").write_text(
        TRAIN.replace("READ", "bits[step].item(), single[step].item()").replace("SCALES", "0")
    )
    arguments, options = simulator.workload(work, "torch-newest", work.path / "job.py", env={"GPUTRACE_FULL_CALLS": 0})
    assert work.run(*arguments, **options).returncode == 0
    found = work.json("diagnose")[0]
    assert "job.py:14 became NaN in step 6" in found["title"] and "Another" not in str(found)
