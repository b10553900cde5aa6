"""Real PyTorch with a random mix of losses, each of which times itself."""

import json
import random
from collections import Counter

import pytest
import simulator

JOB = """import gc, json, sys, time, torch
from torch import nn
plan, spent = json.loads(sys.argv[1]), {"input": 0, "checkpoint": 0, "garbage-collection": 0, "host": 0}
def timed(part, action, *arguments):
    start = time.perf_counter_ns()
    action(*arguments)
    spent[part] += time.perf_counter_ns() - start
class State:
    def __reduce__(self):
        return time.sleep(plan["checkpoint"] * 5) or (dict, ())
def collate(_):
    timed("input", time.sleep, plan["input"])
def log():
    time.sleep(plan["host"] * 2)
net, x = nn.Linear(512, 512).cuda().half(), torch.empty(512, 512, device="cuda").half()
optimizer, heap = torch.optim.SGD(net.parameters()), [None] * int(plan["garbage-collection"] * 6e8)
torch.save({}, "last.pt"), gc.collect(), gc.freeze(), gc.disable()
heap = heap.copy()
for step, _ in enumerate(torch.utils.data.DataLoader(range(44), collate_fn=collate)):
    if step == 2:
        spent = dict.fromkeys(spent, 0)
    if step == 42:
        print(json.dumps(spent))
    net(x).sum().backward(), optimizer.step(), optimizer.zero_grad(), torch.cuda.synchronize()
    if step % 5 == 0 and plan["checkpoint"]:
        timed("checkpoint", torch.save, State(), "last.pt")
    if step % 4 == 1 and plan["garbage-collection"]:
        timed("garbage-collection", gc.collect)
    if step % 2 == 0 and plan["host"]:
        timed("host", log)
"""
FINDINGS = {"input": "input-starved", "checkpoint": "checkpoint-stall", "garbage-collection": "garbage-collection"}


def parts_of(work, steps):
    parts = Counter()
    for row in work.json("time", "--steps", steps):
        parts[row["part"]] += row["time_ns"]
    return parts


@pytest.mark.parametrize("seed", range(4))
def test_planted_losses_are_found_and_the_largest_comes_first(work, seed):
    chance, names = random.Random(seed), [*FINDINGS, "host"]
    plan = {name: chance.choice([0, chance.uniform(0.02, 0.03)]) for name in names}
    plan[names[seed]] = chance.uniform(0.08, 0.1)
    (work.path / "job.py").write_text(JOB)
    spent = json.loads(simulator.run_pytorch(work, work.path / "job.py", json.dumps(plan), kernels="*:2ms").stdout)
    parts = parts_of(work, "2-41")
    whole = sum(step["duration_ns"] for step in work.json("steps", "--steps", "2-41"))
    assert parts.total() == pytest.approx(whole, rel=0.01)
    # The job's own clock also runs while it has no core.
    for name in filter(plan.get, names):
        assert 0.85 * spent[name] - parts["descheduled"] <= parts[name] <= 1.15 * spent[name], (name, spent, parts)
    largest = max(names, key=lambda name: parts[name])
    assert work.json("diagnose")[0]["id"] in (
        [FINDINGS[largest]] if largest in FINDINGS else ["host-stall", "input-starved"]
    )
    assert parts["forward"] and parts["backward"] and parts["optimizer"]


ON_ONE_CORE = """import os, subprocess, sys, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import torch
net = torch.nn.Sequential(*[torch.nn.Linear(64, 64) for _ in range(8)]).cuda()
optimizer, x = torch.optim.SGD(net.parameters()), torch.empty(8, 64, device="cuda")
rivals = [subprocess.Popen(["timeout", "60", "sh", "-c", "while :; do :; done"]) for _ in range(int(sys.argv[1]))]
for step in range(1100):
    if step == 100:
        start = time.process_time_ns()
    net(x).sum().backward(), optimizer.step(), optimizer.zero_grad()
print(time.process_time_ns() - start)
for rival in rivals:
    rival.terminate()
"""


@pytest.mark.parametrize("rivals", [0, 1])
def test_on_one_core_the_time_that_the_job_ran_is_its_own(work, rivals):
    """The backward thread's turns are no delay, and a rival's turns are no work of the host's."""
    (work.path / "job.py").write_text(ON_ONE_CORE)
    cpu_ns = int(simulator.run_pytorch(work, work.path / "job.py", str(rivals)).stdout)
    parts = parts_of(work, "100-1099")
    assert parts.total() - parts["descheduled"] > 0.8 * cpu_ns and parts["launching"] > parts["host"], (parts, cpu_ns)
