"""`gputrace.record()` and `gputrace.load()` inside a traced program."""

import os
import sys

import pytest
import simulator
from harness import BUILD, ROOT

PRELUDE = """
import ctypes, os, threading, gputrace
def mark(number):
    ctypes.CDLL("libcudart.so.12").cudaMemset(None, 0, ctypes.c_size_t(number))
"""
PAUSED = {"GPUTRACE_PAUSED": 1}


def run(work, program, env=None, traced=True):
    simulator.require()
    paths = {"PYTHONPATH": ROOT / "python", "LD_LIBRARY_PATH": simulator.FOLDER, "PATH": f"{BUILD}:{os.defpath}"}
    done = work.run(sys.executable, "-c", PRELUDE + program, env=paths | (env or {}), traced=traced)
    assert done.returncode == 0, done.stderr
    return done


def marks(work):
    return [call["args"]["count"] for call in work.calls("cudaMemset")]


NESTED = """
mark(1)
with gputrace.record():
    mark(2)
    with gputrace.record():
        mark(3)
    mark(4)
mark(5)
try:
    with gputrace.record():
        mark(6)
        1 / 0
except ZeroDivisionError:
    mark(7)
"""


@pytest.mark.parametrize(("env", "recorded"), [(PAUSED, [2, 3, 4, 6]), ({}, [1, 2, 3, 4, 5, 6, 7])])
def test_blocks_nest_and_leave_the_job_as_it_was(work, env, recorded):
    run(work, NESTED, env)
    assert marks(work) == recorded


def test_a_block_that_begins_before_any_gpu_library_is_loaded(work):
    run(work, "with gputrace.record(): mark(1)\nmark(2)", PAUSED)
    assert marks(work) == [1]


def test_a_block_in_a_forked_worker_leaves_its_parent_paused(work):
    program = """
ctypes.CDLL("libcudart.so.12")
if os.fork() == 0:
    with gputrace.record(): mark(1)
    mark(2)
    os._exit(0)
os.wait()
mark(3)"""
    run(work, program, PAUSED)
    assert marks(work) == [1]


def test_untraced_it_does_nothing(work):
    assert run(work, NESTED, PAUSED, traced=False).stderr == ""
    assert not work.traces.exists()


def test_a_program_reads_its_own_trace_and_not_a_newer_one(work):
    program = """
mark(1)
other = 'import ctypes; ctypes.CDLL("libcudart.so.12").cudaFree(0)'
os.system(f"GPUTRACE_RUN=other {os.sys.executable} -c '{other}'")
print([call["args"]["count"] for call in gputrace.load().calls(function="cudaMemset")])"""
    assert run(work, program).stdout == "[1]\n"
    assert work.calls("cudaFree") and marks(work) == []
