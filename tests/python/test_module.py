"""`import gputrace` gives what the commands do."""

import datetime
import gzip
import html
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import gputrace
import pytest
from diagnosing import simulate
from harness import BUILD, ROOT

WORK = 'cudaMalloc(&buffer, 3 * MiB); launch("first"); usleep(300000); launch("second"); cudaDeviceSynchronize()'


@pytest.fixture(autouse=True)
def reader_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{BUILD}:{os.environ['PATH']}")


@pytest.mark.parametrize(
    "command", ["summary", "diagnose", "calls", "libs", "ops", "kernels", "memory", "time", "crash"]
)
def test_rows_are_those_of_the_command(work, command):
    simulate(work, f"{WORK}; cudnnCreate(&handle); describe(1, 4); convolve(0); abort()", status=-6)
    rows = getattr(gputrace.load(work.traces), command)()
    assert rows and rows == work.json(command)


def test_keywords_become_options(work):
    simulate(work, WORK)
    run = gputrace.load(work.traces)
    first, second = run.calls(function="cuLaunchKernel", failed=False, rank=None)
    between = datetime.timedelta(microseconds=(first["start_ns"] + second["start_ns"]) // 2000)
    assert run.calls(function="cuLaunchKernel", since=between) == [second]
    assert run.calls(function="cuLaunchKernel", slower_than="10s") == run.calls(failed=True) == []
    assert (
        run.text("kernels", columns=["launches", "name"]) == work.gputrace("kernels", "--columns=launches,name").stdout
    )


def test_steps_can_be_marked(work: Any) -> None:
    simulate(work, 'cudaSetDevice(0); for (int i = 0; i < 2; i++) {\nlaunch("first");\nlaunch("second"); }')
    line = (work.path / "app.c").read_text().splitlines().index('launch("first");') + 1
    run = gputrace.load(work.traces)
    assert (len(run.steps()), len(run.steps(step_at=f"app.c:{line}"))) == (0, 2)
    with pytest.raises(gputrace.Error, match="--step-at 'turn'"):
        run.lines(step_at="turn")


def test_bad_input_names_its_cause(work):
    with pytest.raises(gputrace.Error, match="nowhere"):
        gputrace.load(work.path / "nowhere")
    simulate(work, WORK)
    with pytest.raises(gputrace.Error, match="did you mean.*--failed"):
        gputrace.load(work.traces).calls(faild=True)


def test_a_missing_reader_is_named(work):
    shutil.copytree(ROOT / "python/gputrace", work.path / "gputrace")
    done = work.run(sys.executable, "-c", "import gputrace; gputrace.load()", traced=False, env={"PATH": "/nowhere"})
    assert "Error: the gputrace command is neither in" in done.stderr


def test_a_run_stays_itself_beside_a_newer_one_and_compares_with_it(work, monkeypatch):
    simulate(work, WORK)
    monkeypatch.chdir(work.path)
    good = gputrace.load("traces")
    simulate(work, f'{WORK}; launch("third"); return 3', status=3)
    bad = gputrace.load("traces")
    monkeypatch.chdir("/")
    assert (len(good.kernels()), len(bad.kernels())) == (2, 3)
    (ending,) = [row for row in good.diff(bad) if row["field"] == "ending"]
    assert "3" in ending["bad"] and "3" not in ending["good"]


def test_a_run_of_several_processes_and_a_gzipped_one(work):
    simulate(work, "pid_t child = fork(); use(0); if (child) wait(0)")
    for file in list(work.traces.glob("*.gtrace")):
        file.with_suffix(".gtrace.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    (summary,) = gputrace.load(work.traces).summary()
    assert len(summary["processes"]) == 2


def test_what_a_trace_lacks_is_a_warning(work):
    simulate(work, WORK, env={"GPUTRACE_EXCLUDE": "cuLaunchKernel"})
    run = gputrace.load(work.traces)
    with pytest.warns(gputrace.TraceWarning, match="left functions out"):
        run.kernels()


def test_a_stream_can_be_left_early(work):
    simulate(work, 'use(0); for (int i = 0; i < 5000; i++) launch("step")')
    children = Path("/proc/thread-self/children")
    before = children.read_text()
    calls = gputrace.load(work.traces).stream("calls", function="cuLaunchKernel")
    assert next(calls)["function"] == "cuLaunchKernel"
    assert children.read_text() != before
    del calls
    assert children.read_text() == before


def test_text_from_the_trace_stays_text_in_a_notebook(work):
    simulate(work, 'launch("\\"></iframe><img src=x>"); cudaDeviceSynchronize()')
    shown = gputrace.load(work.traces)._repr_html_()
    assert shown.count("<") == 2 and shown.count('"') == 6
    assert "img src=x" in html.unescape(shown)
