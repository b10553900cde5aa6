"""How a PyTorch job ended: a stuck loader or rank, a broken capture, an extension that does not load."""

import pytest
import simulator

LOADER = """import ctypes, os, signal, threading, time, torch
class Batches(torch.utils.data.Dataset):
    def __len__(self): return 1000
    def __getitem__(self, index):
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)
        time.sleep(DELAY)
        return torch.zeros(64)
net = torch.nn.Linear(64, 64).cuda()
optimizer = torch.optim.SGD(net.parameters())
for step, batch in enumerate(torch.utils.data.DataLoader(Batches(), num_workers=1)):  # here
    net(batch.cuda()).sum().backward(), optimizer.step(), optimizer.zero_grad()
    if step == 3: threading.Timer(7, os.kill, (os.getpid(), signal.SIGTERM)).start()
"""
CAPTURE = """import threading, torch
from torch.utils.data._utils.pin_memory import pin_memory
x = torch.ones(4, device="cuda") + 1
with torch.cuda.graph(torch.cuda.CUDAGraph()):  # here
    thread = threading.Thread(target=pin_memory, args=(torch.zeros(1 << 20),))
    thread.start(), thread.join()
    x = x + 1
"""


def first_finding(work, script, status):
    (work.path / "job.py").write_text(script)
    arguments, options = simulator.pytorch(work, work.path / "job.py")
    assert work.run(*arguments, **options).returncode == status
    finding = work.json("diagnose")[0]
    return finding, next(number for number, line in enumerate(script.splitlines(), 1) if "# here" in line)


def test_a_loader_that_stops_is_a_hang(work):
    finding, line = first_finding(work, LOADER.replace("DELAY", "0 if index < 20 else 99"), -15)
    assert (finding["id"], finding["site"]["line"]) == ("hang", line) and "spawn" in finding["fix"]
    assert "A forked worker was stuck at job.py:6." in finding["title"]


def test_a_loader_that_was_always_slow_is_not(work):
    first_finding(work, LOADER.replace("DELAY", "1 if index < 5 else 99"), -15)
    assert "hang" not in [finding["id"] for finding in work.json("diagnose")]


def test_a_capture_that_a_frameworks_thread_breaks_is_at_its_own_line(work):
    finding, line = first_finding(work, CAPTURE, 1)
    assert (finding["id"], finding["site"]["line"]) == ("capture-broken", line)


@pytest.mark.parametrize(
    ("symbol", "kind", "words"),
    [
        ("_ZN3c105ErrorC2ENS_14SourceLocationESs", "undefined-symbol", "PyTorch, or for the other C++ ABI."),
        ("_ZN2at4_ops7removed4callERKNS_6TensorE", "undefined-symbol", "another release of PyTorch."),
        ("_ZN5other6helperEv", "program-failed", "undefined symbol: _ZN5other6helperEv"),
    ],
)
def test_an_extension_that_was_built_for_another_pytorch(work, symbol, kind, words):
    source = f"void {symbol}(void); void *PyInit_fast(void) {{ {symbol}(); return 0; }}"
    work.compile("fast.so", source, "-shared", "-fPIC")
    finding, line = first_finding(work, "import torch\ntorch.ones(1).cuda()\nimport fast  # here", 1)
    assert (finding["id"], finding["site"]["line"]) == (kind, line) and words in finding["title"], finding


@pytest.mark.parametrize(
    ("using", "load", "symbol", "product"),
    [
        ("torch", "import torch; load = torch.ops.load_library", "_ZN2at4_ops7removed4callEv", "PyTorch"),
        ("frameworks", "from tensorflow import load_op_library as load", "_ZN10tensorflow7removedEv", "TensorFlow"),
    ],
)
def test_a_library_of_operators_for_another_release(work, using, load, symbol, product):
    work.compile("ops.so", f"void {symbol}(void), (*entry)(void) = {symbol};", "-shared", "-fPIC")
    (work.path / "job.py").write_text(f"{load}\nload('./ops.so')")
    arguments, options = simulator.workload(work, using, work.path / "job.py")
    assert work.run(*arguments, **options).returncode == 1
    finding = work.json("diagnose")[0]
    assert f"ops.so was likely built for another release of {product}." == finding["title"], finding
    assert finding["site"]["line"] == 2


RANKS = """import os, signal, threading, time, torch, torch.distributed as dist
rank = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(rank), dist.init_process_group("nccl")
dist.barrier()
if rank == 0:
    threading.Timer(5, os.kill, (os.getpid(), signal.SIGKILL)).start()
    dist.barrier()  # here
"""


@pytest.mark.parametrize(
    ("rest", "is_extra"), [("dist.barrier()\n", True), ("else: dist.barrier()\nif not rank: dist.barrier()", False)]
)
def test_a_barrier_that_only_one_rank_comes_to(work, rest, is_extra):
    (work.path / "job.py").write_text(RANKS + rest)
    launcher = "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"
    arguments, options = simulator.pytorch(work, *launcher, work.path / "job.py", devices="A,B")
    assert work.run(*arguments, **options).returncode == 1
    finding = next(finding for finding in work.json("diagnose") if finding["id"] == "hang")
    assert ("at job.py:7, which rank 1 skipped" in finding["title"]) == is_extra, finding


UNEVEN = """net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64).cuda())
optimizer = torch.optim.SGD(net.parameters())
for batch in range(11 - rank):
    if batch == 10: threading.Timer(5, os.kill, (os.getpid(), signal.SIGKILL)).start()
    net(torch.ones(8, 64, device="cuda")).sum().backward(), time.sleep(0.1), optimizer.step()
dist.destroy_process_group()
"""


def test_a_rank_with_a_batch_more(work):
    (work.path / "job.py").write_text(RANKS[: RANKS.index("if rank")] + UNEVEN)
    launcher = "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"
    arguments, options = simulator.pytorch(work, *launcher, work.path / "job.py", devices="A,B")
    assert work.run(*arguments, **options).returncode == 1
    finding = work.json("diagnose")[0]
    assert "rank 0 likely has a batch more than rank 1" in finding["title"] and finding["site"]["line"] == 7, finding
    assert "Rank 0 began 11 steps" in finding["evidence"][0] and "model.join()" in finding["fix"]
