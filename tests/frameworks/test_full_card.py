"""Real PyTorch runs out of memory, and fits with the fix that the finding prints for the largest holder."""

import pytest
import simulator
from diagnosing import finding

SETUP = """import os, sys, time, torch
from torch import nn
fixed = sys.argv[1] == "fixed"
"""

OPTIMIZER = """
net = nn.Sequential(*(nn.Linear(2048, 2048, bias=False, device="cuda") for _ in range(20)))
optimizer = torch.optim.Adafactor(net.parameters()) if fixed else torch.optim.AdamW(net.parameters())
net(torch.empty(1, 2048, device="cuda")).sum().backward()
optimizer.step()  # here
"""

SCORES = """
class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.c_attn = nn.Linear(64, 64)
    def forward(self, x):
        q = self.c_attn(x)
        if fixed:
            return nn.functional.scaled_dot_product_attention(q, q, q)
        return (q @ q.mT).softmax(-1) @ q  # here
nn.Sequential(*(Attention() for _ in range(12))).cuda()(torch.empty(1, 8, 2048, 64, device="cuda"))
"""

RESULTS = """
net, kept = nn.Linear(64, 4096).cuda(), []
with torch.no_grad():
    for _ in range(4):
        output = net(torch.empty(20000, 64, device="cuda"))  # here
        kept.append(output.mean() if fixed else output)
"""

OUTSIDE = """
import ctypes
size = ctypes.c_size_t((100 if fixed else 800) << 20)
ctypes.CDLL("libcudart.so.12").cudaMalloc(ctypes.byref(ctypes.c_void_p()), size)
torch.empty(100 << 20, device="cuda")  # here
"""

CASES = {
    "optimizer": (OPTIMIZER, "optimizer state", "Adafactor"),
    "scores": (SCORES, "likely its scores", "scaled_dot_product_attention"),
    "results": (RESULTS, "Results of evaluation pile up", "reduce each batch"),
    "outside": (OUTSIDE, "800 MiB was allocated by job.py:7", "outside the framework's pool at job.py:7"),
}


def run(work, source, mode, *launcher, devices="Small:8.0:1G"):
    """Returns the exit status."""
    (work.path / "job.py").write_text(SETUP + source)
    command, options = simulator.pytorch(work, *launcher, work.path / "job.py", mode, devices=devices)
    return work.run(*command, **options).returncode


def marked_line(source):
    return (SETUP + source).partition("# here")[0].count("\n") + 1


@pytest.mark.parametrize("name", CASES)
def test_the_fix_follows_from_the_largest_holder(work, name):
    source, cause, fix = CASES[name]
    assert run(work, source, "faulty") == 1
    found = finding(work, "out-of-memory", cause)
    assert found["evidence"][0].startswith("Who held") and fix in found["fix"], found
    assert found["site"]["line"] == marked_line(source)
    (memory,) = work.json("memory")
    assert sum(each["bytes"] for each in memory["holders"]) == memory["failures"][-1]["held_bytes"]
    assert run(work, source, "fixed") == 0


def test_results_that_pile_up_over_many_batches(work):
    source = RESULTS.replace("range(4)", "range(99)").replace("20000", "2000")
    assert run(work, source, "faulty") == 1
    found = finding(work, "memory-growth", "reduce each batch", along=["out-of-memory"])
    assert found["site"]["line"] == marked_line(source) and "no_grad" not in found["fix"]


def test_fused_attention_is_not_blamed_for_scores(work):
    assert run(work, SCORES.replace("(1, 8, 2048", "(16, 8, 2048"), "fixed") == 1
    assert "scores" not in str(
        finding(work, "out-of-memory", "Activations by layer", "Sequential.*.c_attn", "batch size")
    )


@pytest.mark.parametrize("second", [0, 1])
def test_a_rank_that_loads_onto_another_ranks_gpu(work, second):
    """Whichever of the two runs out, the line is that of the rank which is not at home."""
    saving = 'torch.save(torch.empty(150 << 18, device="cuda"), "last.pt")'
    assert run(work, saving, "faulty") == 0
    source = f"""
rank = int(os.environ["LOCAL_RANK"])
if rank == {second}:
    # The simulator's processes share no card, so this one is told what the other holds there.
    os.environ["GPUSIM_DEVICES"] = "A:8.0:256M:01:150M,A:8.0:256M:02"
torch.cuda.set_device(rank)
while rank == {second} and not os.path.exists("taken"):
    time.sleep(0.01)
if rank == 1:
    held = torch.load("last.pt")  # here
else:
    held = torch.empty(150 << 18, device="cuda")
open("taken", "w").close(), time.sleep(60)
"""
    launcher = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    assert run(work, source, "faulty", *launcher, devices="A:8.0:256M:01,A:8.0:256M:02") == 1
    found = work.json("diagnose")[0]
    assert found["id"] == "out-of-memory" and "the job's other processes 150 MiB" in found["evidence"][0], found
    assert "Rank 1 allocated on device 0" in str(found["evidence"]) and "it was saved from" in found["fix"], found
    assert found["site"]["line"] == marked_line(source)
