"""Ranks that have gone different ways: the finding leads with the rank and the line to change."""

import os
import signal
import subprocess
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import pythons
import simulator
from diagnosing import finding, simulate
from harness import Workspace

RANK = """import atexit, ctypes, os, threading, time
class Id(ctypes.Structure): _fields_ = [("bytes", ctypes.c_char * 128)]
nccl, cudart = ctypes.CDLL("libnccl.so.2"), ctypes.CDLL("libcudart.so.12")
rank, id, comm, data = int(os.environ["RANK"]), Id(), ctypes.c_void_p(), ctypes.c_void_p()
if rank == 0: nccl.ncclGetUniqueId(ctypes.byref(id)); open("new", "wb").write(bytes(id)); os.rename("new", "id")
while not os.path.exists("id"): time.sleep(0.05)
id = Id.from_buffer_copy(open("id", "rb").read())
cudart.cudaSetDevice(rank), cudart.cudaMalloc(ctypes.byref(data), 64)
nccl.ncclCommInitRank(ctypes.byref(comm), int(os.environ["WORLD_SIZE"]), id, rank)
def reduce(count=4): nccl.ncclAllReduce(data, data, ctypes.c_size_t(count), 7, 0, comm, None)
def barrier(): reduce(1)
print(flush=True)
"""
LOOP = "for batch in range(10 + (rank == 1)):  # here\n    reduce()\n"
EPOCHS = "for epoch in range(3):\n" + textwrap.indent(LOOP + "barrier()\n", "    ")
SLOW_EXIT = "atexit.register(exec, compile('import time; time.sleep(99)', '/site-packages/tidy.py', 'exec'), {})\n"
EVEN = "for batch in range(10):\n    reduce()\n"
MORE, SKIPPED = "rank 1 likely has a batch more than rank 0", "which rank 0 skipped"

# Name: the number of ranks, the script, and words of the title.
CASES = {
    "the other exits": (2, LOOP, MORE),
    "the other is in an exit handler": (2, SLOW_EXIT + LOOP, MORE),
    "the other waits after the loop": (2, LOOP + "threading.Event().wait()", MORE),
    "the other rests under a test of the rank": (2, LOOP + "if rank == 0:\n    time.sleep(99)", MORE),
    "a barrier after each epoch": (2, EPOCHS, MORE),
    "it pairs with the barrier": (2, LOOP.replace("reduce()", "reduce(1)") + "barrier()", MORE),
    "one of three is short": (3, LOOP.replace("+", "-") + "barrier()", "rank 1, which likely has a batch fewer"),
    "a branch on the rank": (2, EVEN + "    if rank == 1 and batch == 5:\n        barrier()  # here", SKIPPED),
    "a branch on the data": (2, "bad = rank * 5 or 99\n" + EVEN + "    if batch == bad: barrier()  # here", SKIPPED),
    "one rank evaluates": (2, f"for _ in 1, 2:\n{textwrap.indent(EVEN, '  ')}  if rank: barrier()  # here", SKIPPED),
    "stuck in the loop": (2, EVEN + "    if rank and batch == 5: threading.Event().wait()  # here", "waits for rank 1"),
    "lines that rightly differ": (2, "if rank: barrier()\nelse: barrier()\nif rank: reduce()  # here", SKIPPED),
}


def run_case(folder, name):
    size, script, _ = CASES[name]
    work = Workspace(folder)
    (folder / "job.py").write_text(RANK + script)
    env = {"LD_LIBRARY_PATH": simulator.FOLDER, "GPUSIM_DEVICES": "A,B,C", "WORLD_SIZE": size, "GPUTRACE_RUN": "job"}
    command, options = [pythons.path("3.12"), "job.py"], {"cwd": folder, "stdout": subprocess.PIPE}
    ranks = [
        subprocess.Popen(command, env=work.environment(True, env=env | {"RANK": i}), **options) for i in range(size)
    ]
    try:
        assert all(rank.stdout.readline() for rank in ranks)
        time.sleep(7)
    finally:
        for rank in ranks:
            rank.kill(), rank.communicate()
    return work


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    simulator.require(), pythons.path("3.12")
    folders = [tmp_path_factory.mktemp("ranks") for _ in CASES]
    with ThreadPoolExecutor(len(CASES)) as pool:
        return dict(zip(CASES, pool.map(run_case, folders, CASES), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_the_rank_and_the_line_to_change(runs, name):
    _, script, words = CASES[name]
    first = runs[name].json("diagnose")[0]
    line = next(number for number, text in enumerate((RANK + script).splitlines(), 1) if "# here" in text)
    assert first["id"] == "hang" and words in first["title"] and first["site"]["line"] == line, first
    assert "tidy.py" not in str(first)


def test_without_its_source_a_finished_rank_still_has_no_line(runs, work):
    other = runs["the other is in an exit handler"]
    source = other.path / "job.py"
    os.rename(source, work.path / "job.py")
    first = other.json("diagnose")[0]
    assert first["id"] == "hang" and "rank 0" in first["title"] and "tidy.py" not in str(first)


WATCHDOG = """#include <nccl.h>
static ncclComm_t comm;
static void *watch(void *unused) { usleep(2500000); return (void *)(long)ABORT; }"""


@pytest.mark.parametrize("aborts", [True, False])
def test_a_wait_that_returns_because_a_watchdog_aborted_it(work, aborts):
    main = """ncclUniqueId id; pthread_t thread; use(0); ncclGetUniqueId(&id); ncclCommInitRank(&comm, 1, id, 0);
        pthread_create(&thread, 0, watch, 0); cudaStreamSynchronize(0); use(0); abort()"""
    before = WATCHDOG.replace("ABORT", "ncclCommAbort(comm)" if aborts else "0")
    simulate(work, main, -signal.SIGABRT, before, inject="cudaStreamSynchronize:1:sleep:4s")
    finding(work, *(("hang", "aborted its communicator") if aborts else ("killed",)))
