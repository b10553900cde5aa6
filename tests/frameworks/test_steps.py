"""Steps and the findings about speed and memory, on real PyTorch."""

import pytest
import simulator
from diagnosing import finding


@pytest.mark.parametrize(
    ("workload", "kernels", "count"),
    [
        (("epochs.py", "resnet50", "--epochs", 2), "*:200us", 16),
        (("epochs.py", "gpt2", "--epochs", 2, "--accumulate", 2), "*:100us", 16),
        (("decode.py",), "*:300us", 60),
    ],
    ids=["resnet50", "gpt2", "decoding"],
)
def test_a_healthy_job_has_its_steps_and_no_finding(work, workload, kernels, count):
    simulator.run_pytorch(work, *workload, kernels=kernels)
    assert [step["step"] for step in work.json("steps")] == list(range(count))
    assert work.json("diagnose") == []


def run(work, source, status=0, **settings):
    (work.path / "job.py").write_text(f"import time, torch\n{source}")
    command, options = simulator.pytorch(work, work.path / "job.py", **settings)
    assert work.run(*command, **options).returncode == status


def test_a_slow_loader_and_a_change_of_type(work):
    source = """
net, x = torch.nn.Linear(512, 512).cuda(), torch.empty(512, 512, device="cuda")
def collate(_):
    return time.sleep(0.04)
for number, _ in enumerate(torch.utils.data.DataLoader(range(40), collate_fn=collate)):
    with torch.autocast("cuda", enabled=number < 20):
        net(x).sum().backward()
    torch.cuda.synchronize()
"""
    run(work, source, kernels="*Sgemm*:50ms,*:100us", devices="V100:7.0")
    assert len(work.json("steps")) == 40
    findings = {each["id"]: each for each in work.json("diagnose")}
    assert findings["input-starved"]["site"]["line"] == 5 and "num_workers" in findings["input-starved"]["fix"]
    assert findings["slowdown"]["step"] in (19, 20, 21)
    assert "runs in fp32, where it ran in fp16" in findings["slowdown"]["title"]


def test_a_loop_of_two_small_kernels_is_launch_bound(work):
    source = "x, end = torch.ones(9, device='cuda'), time.time() + 2\nwhile time.time() < end:\n    x = x * 2 + 1"
    run(work, source, kernels="*:100ns")
    assert finding(work, "launch-bound", "torch.compile", severity="warning")["site"]["line"] == 4


def test_a_leak_leads_the_failure_that_it_causes(work):
    source = "kept = []\nwhile True:\n    kept.append(torch.ones(16 << 20, device='cuda'))"
    run(work, source, status=1, devices="Small:8.0:2G")
    assert finding(work, "memory-growth", "64.0 MiB", "no_grad", along=["out-of-memory"])["site"]["line"] == 4
    leak, failure = work.json("diagnose")
    assert leak["id"] == "memory-growth" and "Lower the batch" not in failure["fix"]


@pytest.mark.parametrize(
    ("first", "fix"),
    [
        ("torch.empty(1900 << 20, dtype=torch.uint8, device='cuda')", "expandable_segments:True"),
        ("eval(compile(RESERVE, '/site-packages/jax/backend.py', 'eval'))", "XLA_PYTHON_CLIENT_PREALLOCATE=false"),
    ],
    ids=["cache", "reservation"],
)
def test_what_holds_the_memory(work, first, fix):
    source = f"""import ctypes
RESERVE = "ctypes.CDLL('libcudart.so.12').cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1900 << 20))"
held = {first}
torch.empty(400 << 20, dtype=torch.uint8, device="cuda")"""
    run(work, source, status=1, devices="Small:8.0:2G")
    finding(work, "out-of-memory", fix)


BLOCKS = """
from torch import nn
class Net(nn.Module):
    def __init__(self, width, depth, device="cpu"):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, width, device=device) for _ in range(depth)).cuda()
    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
            x = x.sin() * 2
        return x
x = torch.empty(1 << 15, 256, device="cuda")
"""


@pytest.mark.parametrize(
    "source",
    ["Net(256, 60)(x).sum().backward()", "Net(4096, 60, 'cuda')", "nn.Sequential(*Net(256, 90).layers)(x)"],
    ids=["forward", "constructor", "container"],
)
def test_memory_that_runs_out_in_the_first_pass_is_no_leak(work, source):
    run(work, BLOCKS + source, status=1, devices="Small:8.0:2G")
    assert "put this off" not in finding(work, "out-of-memory", "Lower the batch size")["fix"]


def test_one_pass_that_fits_is_no_leak(work):
    run(work, BLOCKS + "Net(256, 40)(x)", devices="Small:8.0:8G")
    assert work.json("diagnose") == []


def test_a_model_whose_results_are_kept_leaks(work):
    source = "net, total = Net(256, 2), 0\nwhile True:\n    total = total + net(x).mean()"
    run(work, BLOCKS + source, status=1, devices="Small:8.0:4G")
    finding(work, "memory-growth", "no_grad", along=["out-of-memory"])
