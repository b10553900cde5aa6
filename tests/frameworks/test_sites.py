"""The lines of real PyTorch's work, forward and backward."""

import linecache

import pytest
import simulator


def text_of(row):
    return linecache.getline(row["file"], row["line"]).strip()


@pytest.mark.parametrize(
    ("model", "costly"),
    [("resnet50", "self.body(x)"), ("gpt2", "self.mix(x)")],
)
def test_device_time_has_lines_and_backward_work_is_at_the_forward_line(work, model, costly):
    simulator.run_pytorch(work, "models.py", model, "--steps", 2)
    rows = [row for row in work.json("lines") if row["device_ns"]]
    named = [row for row in rows if row["file"] and row["file"].startswith(str(simulator.WORKLOADS))]
    assert sum(row["device_ns"] for row in named) >= 0.95 * sum(row["device_ns"] for row in rows)

    # Only a line that launched forward work can have caused backward work, and `backward()` is not one.
    forward = [row for row in named if row["device_ns"] > row["backward_ns"] and "backward()" not in text_of(row)]
    backward_ns = sum(row["backward_ns"] for row in rows)
    assert sum(row["backward_ns"] for row in forward) >= 0.95 * backward_ns > 0
    assert costly in text_of(max(rows, key=lambda row: row["backward_ns"]))
    assert [row["backward_ns"] for row in named if "optimizer.step()" in text_of(row)] == [0]


THREADS = """import threading, torch
x, losses = torch.empty(4, 3, 32, 32, device="cuda"), []
first, second = torch.nn.Conv2d(3, 8, 3).cuda(), torch.nn.Conv2d(3, 8, 5).cuda()
def one(): losses.append(first(x).sum())
def other(): losses.append(second(x).sum())
for forward in one, other:
    thread = threading.Thread(target=forward); thread.start(); thread.join()
for loss in losses:
    loss.backward()
torch.cuda.synchronize()
"""


def test_threads_whose_nodes_have_the_same_numbers_keep_their_own_lines(work):
    (work.path / "job.py").write_text(THREADS)
    simulator.run_pytorch(work, work.path / "job.py")
    lines = [(op["w"][-1], [site["line"] for site in op["sites"]]) for op in work.json("ops") if op.get("w")]
    assert sorted(lines) == [(3, [4]), (3, [4]), (5, [5]), (5, [5])]
