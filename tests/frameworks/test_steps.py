"""Steps and the findings about speed and memory, on real PyTorch."""

from typing import Any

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
        ("torch.empty(1900 << 20, dtype=torch.uint8, device='cuda')", "free them sooner"),
        (
            "torch.empty(1900 << 18, device=0).device, [torch.empty(50 << 20, device=0) for _ in range(9)][::2]",
            "expandable_segments:True",
        ),
        ("eval(compile(RESERVE, '/site-packages/jax/backend.py', 'eval'))", "XLA_PYTHON_CLIENT_PREALLOCATE=false"),
    ],
    ids=["a tensor", "fragments", "reservation"],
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
    [
        "Net(256, 60)(x).sum().backward()",
        "Net(4096, 60, 'cuda')",
        "nn.Sequential(*Net(256, 90).layers)(x)",
        "for layer in Net(256, 60).layers:\n    x = layer(x).sin()",
    ],
    ids=["forward", "constructor", "container", "list"],
)
def test_memory_that_runs_out_in_the_first_pass_is_no_leak(work, source):
    run(work, BLOCKS + source, status=1, devices="Small:8.0:2G")
    fix = "Use a smaller model" if "'cuda'" in source else "Lower the batch size"
    assert "put this off" not in finding(work, "out-of-memory", fix)["fix"]


def test_one_pass_that_fits_is_no_leak(work):
    run(work, BLOCKS + "Net(256, 40)(x)", devices="Small:8.0:8G")
    assert work.json("diagnose") == []


def test_a_model_whose_results_are_kept_leaks(work):
    source = "net, total = Net(256, 2), 0\nwhile True:\n    total = total + net(x).mean()"
    run(work, BLOCKS + source, status=1, devices="Small:8.0:4G")
    finding(work, "memory-growth", "no_grad", along=["out-of-memory"])


MODELS = """
from torch import nn
def mlp():
    return nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256)).cuda()
def stack(make, depth):
    return nn.Sequential(*(make() for _ in range(depth))).cuda()
def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 4, 512, batch_first=True), 12).cuda()
class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.Linear(256, 256, device="cuda")
    def forward(self, h):
        for _ in range(20):
            h = self.cell(h).tanh()
        return h
x, image = torch.empty(8, 16, 256, device="cuda"), torch.empty(2, 8, 16, 16, device="cuda")
"""
WITHOUT_STEPS = {
    "inference": "with torch.no_grad():\n    encoder()(x).sum().item()",
    "backward": "encoder()(x).sum().backward()",
    "optimizer": "net = encoder()\nnet(x).sum().backward()\ntorch.optim.Adam(net.parameters(), foreach=False).step()",
    "two passes": "net = encoder()\nfor _ in range(2):\n    net(x).sum().item()",
    "convolutions": "stack(lambda: nn.Conv2d(8, 8, 3, padding=1), 32)(image)",
    "no weights": "stack(nn.GELU, 32)(x)",
    "recurrent": "Recurrent()(x)",
    "constructor": "stack(lambda: nn.Linear(256, 256, device='cuda'), 40)",
}
CALLS_OF_A_MODEL = {
    "nothing between": ("encoder()", "net(x)"),
    "one layer": ("nn.Conv2d(8, 8, 3).cuda()", "net(image)"),
    "convolutions": ("stack(lambda: nn.Conv2d(8, 8, 3, padding=1), 6)", "net(image)"),
    "reads": ("encoder()", "net(x).sum().item()"),
    "rare reads": ("mlp()", "y = net(x); i % 8 == 7 and y.sum().item()"),
    "recurrent": ("Recurrent()", "net(x); torch.cuda.synchronize()"),
    "long set-up": ("stack(lambda: nn.Linear(256, 256, device='cuda'), 400)[:2]", "net(x).cpu()"),
}


@pytest.mark.parametrize("name", WITHOUT_STEPS)
def test_layers_are_no_steps(work: Any, name: str) -> None:
    run(work, MODELS + WITHOUT_STEPS[name])
    assert work.json("steps") == []


@pytest.mark.parametrize("name", CALLS_OF_A_MODEL)
def test_a_call_of_the_model_is_a_step(work: Any, name: str) -> None:
    model, turn = CALLS_OF_A_MODEL[name]
    run(work, MODELS + f"net = {model}\ntorch.set_grad_enabled(False)\nfor i in range(24):\n    {turn}")
    launches = [step["launches"] for step in work.json("steps")]
    assert len(launches) == 24 and launches[1] == launches[2] == launches[22] > 0
    assert "A step is one call of the model at job.py:" in work.gputrace("steps").stdout


def test_the_users_mark_comes_before_the_optimizer(work: Any) -> None:
    source = f"""{MODELS}
net = Recurrent()
optimizer = torch.optim.Adam(net.parameters())
def train():
    for _ in range(3):
        loss = net(x).sum()
        loss.backward()
    optimizer.step()
    return loss
for epoch in range(2):
    with torch.cuda.nvtx.range(f"epoch {{epoch}}"):
        for i in range(8):
            loss = train()
            if i % 4 == 3:
                loss.item()
"""
    run(work, source)
    lines = [line.strip() for line in (work.path / "job.py").read_text().splitlines()]

    def count(place: str) -> int:
        return len(work.json("steps", "--step-at", f"job.py:{lines.index(place) + 1}"))

    assert len(work.json("steps")) == count("optimizer.step()") == count("loss = train()") == 16
    assert count("loss = net(x).sum()") == count("loss.backward()") == 48
    assert count("h = self.cell(h).tanh()") == 48 * 20
    assert count("loss.item()") == 4
    assert len(work.json("steps", "--step-at", "epoch")) == 2


@pytest.mark.parametrize(("passes", "steps"), [(1, 0), (2, 0), (6, 6)])
def test_the_newest_pytorch_has_no_steps_inside_backward(work: Any, passes: int, steps: int) -> None:
    # Its backward thread can abort a Python that is shutting down.
    loop = f"net = encoder()\nfor _ in range({passes}):\n    net(x).sum().backward()\nos._exit(0)"
    (work.path / "job.py").write_text(f"import os, torch\n{MODELS}{loop}")
    command, options = simulator.workload(work, "torch-newest", work.path / "job.py")
    assert work.run(*command, **options).returncode == 0
    assert len(work.json("steps")) == steps
