#!/usr/bin/env python3
"""Runs a command in gVisor, as hosted GPUs often do: on this machine's files, and with no network.

usage: sandbox.py COMMAND...

Where gVisor cannot start, the command runs outside it, and GPUTRACE_TEST_SKIP tells the tests why they are skipped.
"""

import os
import subprocess
import sys
import tempfile

from platforms import VARIABLE


def runsc(state: str) -> list[str]:
    options = [f"--root={state}", "--network=none", "--ignore-cgroups", *(["--rootless"] if os.geteuid() else [])]
    return ["runsc", *options, "do", "-force-overlay=false", f"-cwd={os.getcwd()}"]


def obstacle(sandbox: list[str]) -> str | None:
    try:
        tried = subprocess.run([*sandbox, "true"], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (tried.stderr.strip() or f"status {tried.returncode}").splitlines()[-1] if tried.returncode else None


def run_through_a_pipe(command: list[str]) -> int:
    """gVisor would write a log file from its start, over what it holds."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
        subprocess.run(["cat"], stdin=job.stdout)
    return job.returncode


def main(command: list[str]) -> int:
    if not command:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as state:
        sandbox = runsc(state)
        if reason := obstacle(sandbox):
            skip = {"GPUTRACE_TEST_SKIP": f"gVisor cannot start here: {reason}"}
            return subprocess.run(command, env=os.environ | skip).returncode
        return run_through_a_pipe([*sandbox, "env", f"{VARIABLE}=gvisor", *command])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
