"""Layers, phases and tensors of real PyTorch, held against what PyTorch itself says."""

import json

import pytest
import simulator
from harness import fetched

BOTH = ["torch", "torch-newest"]
TIMES = "*conv_*:1ms,*:5us"
MS = 10**6

MODEL = """import json, threading, torch
from torch import nn
from torch.utils.checkpoint import checkpoint
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.drop = nn.Conv2d(64, 64, 3, padding=1), nn.Dropout()
    def forward(self, x):
        y = self.conv(x)  # conv
        return self.drop(y.relu())
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.blocks = nn.Conv2d(3, 64, 3, padding=1), nn.ModuleList(Block() for _ in range(3))
    def forward(self, x, run=lambda block, x: block(x)):
        x = self.stem(x)
        for block in self.blocks:
            x = run(block, x)
        return x.mean()
net, x = Net().cuda(), torch.empty(4, 3, 64, 64, device="cuda")
names = {name: type(layer).__name__ for name, layer in net.named_modules()}
optimizer = torch.optim.AdamW(net.parameters())
def step(model=net, **options):
    model(x, **options).backward(), optimizer.step(), optimizer.zero_grad(), torch.cuda.synchronize()
"""


def command(work, script, using="torch", env=None, **values):
    (work.path / "job.py").write_text(MODEL + script)
    return simulator.workload(work, using, work.path / "job.py", env=env, **{"kernels": TIMES} | values)


def run(work, script, status=0, **settings):
    """Returns the last line of its output, as JSON."""
    arguments, options = command(work, script, **settings)
    done = work.run(*arguments, **options)
    assert done.returncode == status, done.stderr
    return done.stdout and json.loads(done.stdout.splitlines()[-1])


def line_of(work, mark):
    return next(n for n, text in enumerate((work.path / "job.py").read_text().splitlines(), 1) if f"# {mark}" in text)


def layers(work):
    return {row["layer"]: row for row in work.json("layers")}


def convolutions(rows, field):
    return [round(rows[f"blocks.{index}.conv"][field] / MS) for index in range(3)]


@pytest.mark.parametrize("using", BOTH)
def test_layers_phases_and_tensors(work, using):
    """The short path, a small cap and a long run change none of the totals."""
    script = """
for _ in range(1000): step()
with torch.no_grad():
    for _ in range(10): net(x).item()
print(json.dumps([names, sum(p.nbytes for p in net.parameters()), torch.cuda.max_memory_allocated()]))
"""
    env = {"GPUTRACE_FULL_CALLS": 1000, "GPUTRACE_MAX_SIZE": "2M"}
    names, weights, peak = run(work, script, using=using, env=env, kernels="*conv_*:100us,*:1ns")
    (summary,), rows = work.json("summary"), layers(work)
    assert summary["dropped_calls"] and not [caveat for caveat in summary["caveats"] if "does not see" in caveat]
    assert {name: row["type"] for name, row in rows.items()} == names
    assert [convolutions(rows, field) for field in ("forward_ns", "backward_ns", "evaluation_ns")] == [
        [101] * 3,
        [200] * 3,
        [1] * 3,
    ]
    assert rows["blocks"]["device_ns"] == sum(rows[f"blocks.{index}"]["device_ns"] for index in range(3))
    assert summary["phases"]["optimizer"] > 0 and summary["phases"]["backward"] >= rows[""]["backward_ns"]
    assert {op["layer"] for op in work.json("ops") if op["op"] == "conv_fwd"} == {"stem", "blocks.*.conv"}
    assert "blocks.0…2.conv" in work.gputrace("layers").stdout

    (memory,) = work.json("memory")
    held = {each["holder"]: each["bytes"] for each in memory["holders"] if each["holder"] != "process"}
    assert memory["tensor_peak_bytes"] == peak == sum(held.values()) - held["cached"]
    assert sum(each["bytes"] for each in memory["tensors"]) == peak
    assert held["weights"] == pytest.approx(weights, rel=0.01)
    assert held["optimizer"] == 2 * held["weights"]
    image = 4 * 64 * 64 * 64 * 4
    assert held["activations"] > 6 * image and image < rows["blocks.1"]["peak_bytes"] < rows[""]["peak_bytes"] < peak


@pytest.mark.parametrize("using", BOTH)
def test_recomputed_work_belongs_to_its_forward_layer_and_line(work, using):
    script = """
for again in False, True:
    for _ in range(5): step(run=lambda block, x: checkpoint(block, x, use_reentrant=again))
"""
    run(work, script, using=using)
    rows = layers(work)
    assert (convolutions(rows, "forward_ns"), convolutions(rows, "backward_ns")) == ([10] * 3, [30] * 3)
    assert rows[""]["evaluation_ns"] == 0 and rows["blocks.1.drop"]["device_ns"] < MS
    (line,) = [row for row in work.json("lines") if row["line"] == line_of(work, "conv") and "job" in row["file"]]
    assert line["device_ns"] == pytest.approx(120 * MS, rel=0.02)


DISTRIBUTED = """
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
def sharded(net):
    return [fully_shard(part) for part in (*net.blocks, net)][-1]
def compiled(net):
    net.blocks = nn.ModuleList(torch.compile(block, backend="eager") for block in net.blocks)
    return net
for wrap in (nn.parallel.DistributedDataParallel, compiled, sharded,
             lambda net: FullyShardedDataParallel(net, auto_wrap_policy=ModuleWrapPolicy([Block]))):
    model = wrap(Net().cuda())
    model(x).backward(), torch.cuda.synchronize()
torch.distributed.destroy_process_group()
print(json.dumps(names))
"""


@pytest.mark.parametrize("using", BOTH)
def test_wrappers_are_looked_through(work, using):
    names = run(work, DISTRIBUTED, using=using)
    rows = work.json("layers")
    assert {row["layer"] for row in rows} == set(names)
    assert {row["type"].removeprefix("FSDP") for row in rows} == set(names.values())
    blocks = [row for row in rows if row["layer"] == "blocks.1"]
    assert [round(sum(row[field] for row in blocks) / MS) for field in ("forward_ns", "backward_ns")] == [4, 8]


def test_compiled_kernels_belong_to_the_users_function(work):
    script = """
def fused(x):
    return (x.sin() * 2).relu()
net.stem.register_forward_hook(lambda module, inputs, y, fused=torch.compile(fused): fused(y))
for _ in range(3): step()
"""
    env = {"TORCHINDUCTOR_CACHE_DIR": work.path / "cache", "TORCHINDUCTOR_COMPILE_THREADS": 1}
    run(work, script, env=env | {"TRITON_LIBCUDA_PATH": simulator.FOLDER})
    kernels = [kernel for kernel in work.json("kernels") if kernel["name"].startswith("triton_")]
    assert len(kernels) == 2 and {kernel["layer"] for kernel in kernels} == {"stem"}
    assert {site["function"] for kernel in kernels for site in kernel["sites"]} == {"fused"}


UNHARMED = """
import gc, weakref
from torch._dynamo.utils import counters
gc.disable(), torch.autograd.set_multithreading_enabled(False)  # or the order of frees would vary
torch.cuda.memory._record_memory_history()
compiled = torch.compile(net, backend="aot_eager")
for _ in range(3): step(compiled)
with torch.profiler.profile(profile_memory=True, activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
    step()
print(sorted((event.key, event.count, event.self_device_memory_usage) for event in profile.key_averages()))
print([(event["action"], event["size"]) for event in torch.cuda.memory._snapshot()["device_traces"][0]])
print(dict(counters["stats"]), dict(counters["graph_break"]), torch.cuda.memory_stats())
class Kept(torch.autograd.Function):
    forward = staticmethod(lambda context, x: setattr(context, "kept", nn.Identity()) or x * 2)
    backward = staticmethod(lambda context, gradient: gradient * 2)
y = Kept.apply(x.requires_grad_())
kept = weakref.ref(y.grad_fn.kept)
y.sum().backward(); step(); del y; gc.collect()
print("the graph is freed:", kept() is None)
"""


@pytest.mark.parametrize("using", BOTH)
def test_the_profiler_snapshots_and_the_compiler_see_no_difference(work, using):
    arguments, options = command(work, UNHARMED, using)
    assert "the graph is freed: True" in work.run_both_ways(*arguments, **options).stdout
    assert layers(work)[""]["backward_ns"] > 0


def test_turned_off_it_has_only_lines(work):
    run(work, "for _ in range(3): step()", env={"GPUTRACE_FRAMEWORKS": 0})
    assert work.json("layers") == [] and work.json("memory")[0]["tensor_peak_bytes"] is None
    assert line_of(work, "conv") in [row["line"] for row in work.json("lines")] and len(work.json("steps")) == 3


def test_a_leak_names_the_line_whose_tensors_are_kept(work):
    """The pool grows under the larger tensor that is freed again."""
    script = """
history = []
while True:
    scratch = torch.empty(48 << 18, device="cuda")
    step(); del scratch
    history.append(torch.ones(12 << 18, device="cuda"))  # kept
"""
    run(work, script, status=1, devices="Small:8.0:1G")
    findings = {finding["id"]: finding for finding in work.json("diagnose")}
    assert findings["memory-growth"]["site"]["line"] == line_of(work, "kept")
    assert "Stop the growth" in findings["out-of-memory"]["fix"]


@pytest.mark.parametrize("using", BOTH)
def test_running_out_names_the_holders_and_the_layer(work, using):
    run(work, "x = torch.empty(160, 3, 64, 64, device='cuda'); step()", status=1, using=using, devices="Small:8.0:1G")
    finding, (memory,) = work.json("diagnose")[0], work.json("memory")
    assert finding["id"] == "out-of-memory" and finding["layer"].startswith("blocks.")
    assert "activations" in " ".join(finding["evidence"]) and "checkpoint" in finding["fix"]
    assert memory["refusal"]["final"] and memory["holders"][0]["holder"] == "activations"
    assert "OutOfMemoryError" in work.json("summary")[0]["processes"][0]["exception"]["type"]


LIMITED = """
torch.cuda.set_per_process_memory_fraction(0.01)
def ask():
    torch.empty(1 << 30, device="cuda")  # refused
"""


def test_a_refusal_needs_no_failed_call(work):
    run(work, LIMITED + "step(); ask()", status=1)
    (finding,) = work.json("diagnose")
    assert (finding["id"], finding["site"]["line"]) == ("out-of-memory", line_of(work, "refused"))
    assert "4.00 GiB" in finding["title"] and "set_per_process_memory_fraction" in finding["fix"]


def test_a_refusal_that_the_program_gets_past_is_no_finding(work):
    run(work, LIMITED + "try: ask()\nexcept torch.OutOfMemoryError: step()")
    assert work.json("diagnose") == [] and work.json("memory")[0]["refusal"]["final"] is False


def front_end(work, using, *arguments, kernels="*:50us"):
    env = {"PYTHONPATH": fetched("trainers") / "site-packages", "HF_HUB_OFFLINE": 1}
    arguments, options = simulator.workload(work, using, "front_ends.py", *arguments, env=env, kernels=kernels)
    done = work.run(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("using", BOTH)
@pytest.mark.parametrize("job", ["trainer", "generate", "lightning"])
def test_a_job_of_one_line_has_layers_and_steps(work, job, using):
    truth = front_end(work, using, job, "--steps", 8)
    (summary,), rows = work.json("summary"), layers(work)
    assert {name: row["type"] for name, row in rows.items()}.items() <= truth["layers"].items()
    assert len(rows) >= 0.9 * len(truth["layers"])
    assert rows[""]["device_ns"] + summary["phases"]["optimizer"] >= 0.95 * sum(summary["phases"].values())
    assert summary["phases"]["evaluation"] > 0 and (summary["phases"]["backward"] > 0) == (job != "generate")
    assert summary["steps"] == 8 and work.json("memory")[0]["tensor_peak_bytes"] == truth["peak"]
    if job != "lightning":
        assert "Top layers" in work.gputrace("summary").stdout
        assert "transformers/" in work.gputrace("lines").stdout.partition("Inside front_ends.py")[2]


def test_advice_is_in_the_words_of_trainer(work):
    front_end(work, "torch", "trainer", "--steps", 12, "--delay", 0.06)
    (finding,) = [finding for finding in work.json("diagnose") if finding["id"] == "input-starved"]
    assert "dataloader_num_workers" in finding["fix"] and "DataLoader(" not in finding["fix"]


def test_advice_is_in_the_words_of_generate(work):
    front_end(work, "torch", "generate", "--steps", 700, kernels="*:2us")
    (finding,) = [finding for finding in work.json("diagnose") if finding["id"] == "launch-bound"]
    assert '"static"' in finding["fix"] and "torch.compile(model.forward" in finding["fix"]
