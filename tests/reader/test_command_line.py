"""Options, help, filters, and text that is safe and fits."""

import os
import pty
import struct
import subprocess

import pytest
from harness import READER
from synthetic import Trace

COMMANDS = "summary", "calls", "libs", "ops", "memory"
HOSTILE = b'<b>"\\\x1b[31m\xff\xc2\x9b\n'


@pytest.fixture
def traced(work):
    trace = Trace(arg=["app", HOSTILE[:-1]])
    trace.note("library", id=0, name=b"libcudart.so.12" + HOSTILE, path=b"/a/long/path" * 12 + HOSTILE)
    trace.note("device", index=0, name=HOSTILE)
    main, other = trace.lane(tid=1), trace.lane(tid=2)
    main.call("cudaGetDevice", 8, outputs=[struct.pack("<i", 0)], at=1000)
    main.begin("cudaMalloc", 8, 1 << 20, at=2000)
    main.call("cuCtxSynchronize")
    main.end(0, struct.pack("<Q", 0x7000), at=3_000_000)
    other.call("cudaSetDevice", 9, status=101, at=5_000_000)
    trace.write(work.traces)
    return work


def on_a_terminal(work, *arguments, env=None):
    ours, theirs = pty.openpty()
    subprocess.run([READER, *arguments], stdout=theirs, env=work.environment(env={"TERM": "xterm"} | (env or {})))
    os.close(theirs)
    with open(ours, "rb", buffering=0) as output:
        return output.read(4096)


def test_help_and_version(work):
    overview = work.gputrace("--help").stdout
    for command in "run", *COMMANDS:
        assert f"\n  {command} " in overview
        assert work.gputrace(command, "--help").stdout.startswith(f"Usage: gputrace {command} ")
    assert work.gputrace("--version").stdout.endswith(" (trace format 3)\n")
    assert work.gputrace(status=(2,)).stderr == overview


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sumary"], "did you mean 'summary'"),
        (["calls", "--jsno"], "did you mean '--json'"),
        (["calls", "-json"], "did you mean '--json'"),
        (["calls", "--since", "soon"], "needs a time"),
        (["calls", "--limit"], "needs a value"),
        (["calls", "--tid=1,"], "needs numbers"),
        (["ops", "--sort", "size"], "needs one of"),
        (["run"], "needs a command"),
        (["summary"], "gputrace run -- COMMAND"),
    ],
)
def test_bad_usage_gets_one_line(work, words, message):
    done = work.gputrace(*words, status=(2,))
    assert message in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ([], [1, 2, 3, 4]),
        (["-f", "cu[A-Z]*,cudaSet*"], [3, 4]),
        (["--exclude=cuda*"], [3]),
        (["--tid", "2"], [4]),
        (["--id", "1,3-4"], [1, 3, 4]),
        (["--failed"], [4]),
        (["--since", "2us", "--until", "4ms"], [2, 3]),
        (["--slower-than", "1.5ms"], [2]),
        (["--depth", "0", "-n3"], [1, 2, 4]),
    ],
)
def test_filters(traced, options, ids):
    assert [call["id"] for call in traced.json("calls", *options)] == ids


def test_text_folds_bookkeeping_unless_it_failed(traced):
    text = traced.gputrace("calls").stdout
    assert "cudaGetDevice" not in text and "1 bookkeeping call " in text
    assert "cudaSetDevice(device=9) = cudaErrorInvalidDevice <10 ns>" in text
    assert "cudaMalloc(devPtr=0x7000, size=1048576) = cudaSuccess <3.00 ms>" in text
    assert "cudaGetDevice(device=0)" in traced.gputrace("calls", "--all").stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_text_is_escaped_and_fits(traced, command):
    text = traced.gputrace(command, env={"COLUMNS": 72}).stdout
    assert all(line.isprintable() and len(line) <= 72 for line in text.split("\n")), text
    assert "\ufffd" not in text


def test_json_holds_any_bytes(traced):
    assert "<" not in traced.gputrace("summary", "--json").stdout
    assert traced.json("memory")[0]["name"] == HOSTILE.decode(errors="replace")


def test_colour_only_on_a_terminal(traced):
    assert b"\x1b[1m" in on_a_terminal(traced, "summary")
    assert b"\x1b" not in on_a_terminal(traced, "summary", env={"NO_COLOR": "1"})


def test_output_that_cannot_be_written_is_an_error(traced):
    with open("/dev/full", "w") as full:
        done = subprocess.run([READER, "calls"], stdout=full, stderr=subprocess.PIPE, env=traced.environment())
    assert done.returncode == 2 and b"cannot write" in done.stderr
