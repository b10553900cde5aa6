"""Real PyTorch with a fault in its speed or its memory, and again with the fix that the finding prints."""

import pytest
import simulator

SETUP = """import sys, time, torch
from torch import nn
from torch.utils.data import DataLoader
fixed = sys.argv[1] == "fixed"
net, x = nn.Linear(512, 512).cuda().half(), torch.empty(512, 512, device="cuda").half()
"""

SLOW_LOADER = """
def collate(_):
    return time.sleep(0.1)
for _ in DataLoader(range(24), collate_fn=collate, **({"num_workers": 8, "persistent_workers": True} if fixed else {})):
    net(x).sum().backward()
    torch.cuda.synchronize()
"""

SHORT_KERNELS = """
def step():
    for _ in range(100):
        x.mul_(2).add_(1).relu_()
    return net(x)
step()
if fixed:
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
for _ in range(1200):
    graph.replay() if fixed else step()
torch.cuda.synchronize()
"""

READS = """
total = 0
for number in range(60):
    losses = net(x).sum(0)
    total += losses.detach().sum() if fixed else sum(losses[i].item() for i in range(512))
"""

PAGEABLE = """
batch = torch.empty(64 << 20, dtype=torch.uint8)
batch = batch.pin_memory() if fixed else batch
for _ in range(40):
    batch.to("cuda", non_blocking=fixed)
    net(x).sum().backward()
torch.cuda.synchronize()
"""

ATTENTION = """
with nn.attention.sdpa_kernel(nn.attention.SDPBackend.CUDNN_ATTENTION):
    for length in range(64, 64 + 8 * 30, 8):
        q = torch.empty(2, 4, 320 if fixed else length, 64, device="cuda").half()
        nn.functional.scaled_dot_product_attention(q, q, q)
        torch.cuda.synchronize()
"""

SEARCHES = """
torch.backends.cudnn.benchmark = not fixed
conv = nn.Conv2d(8, 8, 3).cuda().half()
for side in range(32, 62):
    conv(torch.empty(2, 8, side, side, device="cuda").half())
    torch.cuda.synchronize()
"""

KEPT_GRAPHS = """
losses, x = [], x.repeat(32, 1)
for _ in range(60):
    loss = net(x).square().mean()
    losses.append(loss.item() if fixed else loss)
"""

FP32 = """
torch.set_float32_matmul_precision("high" if fixed else "highest")
x = x.float().repeat(2, 2)
for _ in range(20):
    (x @ x).sum().item()
"""

SLOW_RANK = """
import os, torch.distributed as dist
rank = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(rank), dist.init_process_group("nccl")
x = torch.empty(64, 64, device="cuda").half()
for _ in range(12):
    time.sleep(0.3 * (rank == 1 and not fixed))
    dist.all_reduce(x @ x), torch.cuda.synchronize()
dist.destroy_process_group()
"""

CHECKPOINTS = """
class State:
    def __reduce__(self):
        return time.sleep(0.3) or (dict, ())
for number in range(40):
    net(x).sum().backward(), torch.cuda.synchronize()
    if number % (40 if fixed else 8) == 5:
        torch.save(State(), "last.pt")
"""

COLLECTIONS = """
import gc
heap = [None] * 20_000_000
if fixed:
    gc.collect(), gc.freeze()
for number in range(30):
    net(x).sum().backward(), torch.cuda.synchronize()
    if number % 3 == 0:
        gc.collect()
"""

EMPTIED_CACHE = """
for _ in range(30):
    net(x.repeat(64, 1)).sum().backward()
    if not fixed:
        torch.cuda.empty_cache()
torch.cuda.synchronize()
"""

ROUND_TRIPS = """
for _ in range(30):
    y = net(x).detach()
    y = y.sin() if fixed else (y.cpu(), time.sleep(0.05))[0].cuda()
    (y @ x).sum().item()
"""

ANOMALY_MODE = """
torch.autograd.set_detect_anomaly(not fixed)
deep = nn.Sequential(*[net] * 10)
# Simulated kernels write nothing, so the checks must not read what the weights' upload left behind.
used = [torch.empty(512, dtype=torch.uint8, device="cuda") for _ in range(4096)]
for _ in range(150):
    deep(x).sum().backward()
torch.cuda.synchronize()
"""

BUSY = {"kernels": "*Gemm*:20ms,*gemm*:20ms,*Matmul*:20ms"}
FAULTS = {
    "loader": (SLOW_LOADER, "input-starved", "num_workers=8, persistent_workers=True", BUSY),
    "short kernels": (SHORT_KERNELS, "launch-bound", "CUDA graph", {"costs": "real"}),
    "reads": (READS, "sync-heavy", "total += loss.detach()", {"kernels": "*Matmul*:3ms,*Gemm*:3ms", "costs": "real"}),
    "anomaly mode": (
        ANOMALY_MODE,
        "sync-heavy",
        "set_detect_anomaly",
        {"costs": "real"},
    ),
    "pageable": (PAGEABLE, "pageable-copies", "pin_memory()", {"kernels": "*Matmul*:3ms,*Gemm*:3ms"}),
    "attention": (ATTENTION, "repeated-autotune", "Pad the sequences", {"inject": "cudnnBackendFinalize:1+:sleep:1ms"}),
    "searches": (SEARCHES, "repeated-autotune", "benchmark = False", {"kernels": "*conv_fwd*:5ms"}),
    "kept graphs": (KEPT_GRAPHS, "memory-growth", "loss.item()", BUSY),
    "fp32": (FP32, "no-tensor-cores", "set_float32_matmul_precision", BUSY),
    "checkpoints": (CHECKPOINTS, "checkpoint-stall", "less often", BUSY),
    "collections": (COLLECTIONS, "garbage-collection", "gc.freeze()", BUSY),
    "emptied cache": (
        EMPTIED_CACHE,
        "allocation-stall",
        "empty_cache()",
        BUSY | {"inject": "cudaMalloc:1+:sleep:20ms"},
    ),
    "round trips": (ROUND_TRIPS, "cpu-round-trip", "on the GPU", BUSY),
    "slow rank": (SLOW_RANK, "straggler", "", BUSY | {"devices": "A,B"}),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_printed_fix_ends_the_finding(work, name):
    source, kind, fix, settings = FAULTS[name]
    (work.path / "job.py").write_text(SETUP + source)
    launcher = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"] if "devices" in settings else []
    simulator.run_pytorch(work, *launcher, work.path / "job.py", "faulty", **settings)
    first = work.json("diagnose")[0]
    assert first["id"] == kind and fix in first["fix"], first
    assert first["site"] is None if kind == "garbage-collection" else first["site"]["file"].endswith("job.py")
    before = sum(step["duration_ns"] for step in work.json("steps"))
    simulator.run_pytorch(work, *launcher, work.path / "job.py", "fixed", **settings)
    assert kind not in [each["id"] for each in work.json("diagnose")]
    # The simulator's products take as long in any type, and its copies from any memory.
    if first["saving_ns"] and kind not in ("no-tensor-cores", "pageable-copies"):
        assert before - sum(step["duration_ns"] for step in work.json("steps")) >= first["saving_ns"] / 2
