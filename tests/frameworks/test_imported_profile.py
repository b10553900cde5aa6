"""What torch.profiler records of a job on the simulator, against our own trace of the same job."""

from collections import Counter

import pytest
import simulator

JOB = """import contextlib, sys, time, torch
from torch import nn
net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Flatten(), nn.Linear(8 * 14 * 14, 96)).cuda()
optimizer = torch.optim.SGD(net.parameters())
def collate(images):
    return time.sleep(0.03) or torch.stack(images)
def forward(images):
    return net(images).sum()
profiler = torch.profiler.profile(with_stack=True, record_shapes=True) if sys.argv[1:] else None
with profiler or contextlib.nullcontext():
    for images in torch.utils.data.DataLoader(torch.zeros(48, 3, 16, 16), 4, collate_fn=collate):
        forward(images.cuda()).backward()
        optimizer.step(), optimizer.zero_grad()
    torch.cuda.synchronize()
if profiler:
    profiler.export_chrome_trace(sys.argv[1])
"""
KERNELS = "*conv_*:2ms,*gemm*:1ms,*Matmul*:1ms,*:20us"


def microseconds(row):
    """To the nearest ten, since the profiler converts times to its own clock and back."""
    return round(row["device_ns"] / 1000, -1)


def figures(work, *trace):
    def products(op):
        return op["m"], op["n"], op["k"], op["dtype"], op["layout"], op["calls"], microseconds(op)

    kernels = Counter()
    for row in work.json("kernels", *trace):
        kernels[row["name"], "launches"] += row["launches"]
        kernels[row["name"], "time"] += microseconds(row)
    ops = work.json("ops", *trace)
    (forward,) = (row for row in work.json("lines", *trace) if row["function"] == "forward")
    return {
        "kernels": kernels,
        "steps": len(work.json("steps", *trace)),
        "products": sorted(products(op) for op in ops if op["op"] == "matmul"),
        "convolution": [(op["x"], op["w"], op["calls"], microseconds(op)) for op in ops if op["op"] == "conv_fwd"],
        "time of forward()": microseconds({"device_ns": forward["device_ns"] - forward["backward_ns"]}),
        "first finding": [(each["id"], each["site"]["function"]) for each in work.json("diagnose", *trace)[:1]],
    }


@pytest.mark.parametrize("using", ["torch", "torch-newest"])
def test_the_import_agrees_with_our_own_trace(work, using):
    (work.path / "job.py").write_text(JOB)
    for arguments in ([], ["profile.json.gz"]):
        command, options = simulator.workload(work, using, work.path / "job.py", *arguments, kernels=KERNELS)
        done = work.run(*command, traced=not arguments, **options)
        assert done.returncode == 0, done.stderr
    own, imported = figures(work), figures(work, "profile.json.gz")
    assert imported == own
    assert own["steps"] == 12 and len(own["products"]) == 3 and own["first finding"] == [("input-starved", "collate")]
