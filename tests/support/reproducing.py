"""Builds and runs what `gputrace repro` writes."""

import subprocess

import simulator
from harness import Workspace

LIBRARIES = ("cudnn", "cublas", "cublasLt", "cudart", "cuda")
# What depends on the moment, on the calls around the operation, or on how often it ran.
INCIDENTAL = (
    "layer",
    "sites",
    "calls",
    "share",
    "total_flops",
    "errors",
    "first_id",
    "candidates",
    "workspace_required_bytes",
    "source",
    "timed_calls",
)


def build(work, *arguments, flags=None):
    """Returns a workspace of the reproducer's own, with `repro.c` and `app`, which has to build without warnings."""
    source = work.gputrace("repro", *arguments).stdout
    own = Workspace(work.path / f"repro{len(list(work.path.glob('repro*')))}")
    own.path.mkdir()
    (own.path / "repro.c").write_text(source)
    if flags is None:
        (command,) = (line.split() for line in source.splitlines() if line.startswith(" *   cc "))
        flags = simulator.flags(*(library for library in LIBRARIES if f"-l{library}" in command))
    strict = ["-std=c11", "-Wall", "-Wextra", "-Werror"]
    built = subprocess.run(
        ["gcc", *strict, "repro.c", "-o", "app", *flags],
        cwd=own.path,
        env=own.environment(),
        text=True,
        capture_output=True,
    )
    assert built.returncode == 0, built.stderr + source
    return own


def source(own):
    return (own.path / "repro.c").read_text()


def essence(row):
    return {key: value for key, value in row.items() if key not in INCIDENTAL and not key.endswith("_ns")}


def round_trip(work):
    """Reproduces every operation of the traced run on the simulator, and returns their rows."""
    rows = work.json("ops")
    for row in rows:
        own = build(work, "--call", row["first_id"])
        done = own.run(env=simulator.settings(own))
        assert done.returncode == 0, done.stdout + done.stderr + source(own)
        assert [essence(each) for each in own.json("ops")] == [essence(row)]
        assert simulator.violations(own) == []
    return rows
