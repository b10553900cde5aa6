"""Runs the `gputrace` command, which does all the reading."""

from __future__ import annotations

import datetime
import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
import warnings
from pathlib import Path
from typing import Any, Dict, Iterator, Mapping, Sequence

Row = Dict[str, Any]

FOUND_AN_ERROR = 1  # The exit status of a `diagnose` that worked.


class Error(Exception):
    """gputrace could not do what was asked, and says why."""


class TraceWarning(UserWarning):
    """The answer is incomplete, as when the recording was paused or the size cap dropped calls."""


def find_reader() -> str:
    """The one that was installed with this module comes first, whether or not its environment is activated."""
    folders = [sysconfig.get_path("scripts"), *os.get_exec_path()]
    if Path(__file__).match("lib*/python*/*-packages/gputrace/*"):
        folders.insert(0, str(Path(__file__).parents[4] / "bin"))
    reader = shutil.which("gputrace", path=os.pathsep.join(folders))
    if not reader:
        raise Error(f"the gputrace command is neither in {folders[0]} nor on PATH: install gputrace with pip")
    return reader


def option_value(value: object) -> str:
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds():.6f}s"
    if isinstance(value, range) and value and value.step == 1:
        return f"{value[0]}-{value[-1]}"
    if isinstance(value, (list, tuple, range)):
        return ",".join(map(str, value))
    return str(value)


def option_words(options: Mapping[str, object]) -> Iterator[str]:
    for keyword, value in options.items():
        option = "--" + keyword.replace("_", "-")
        if value is True:
            yield option
        elif value is not None and value is not False:
            yield f"{option}={option_value(value)}"


def output_lines(command: str, options: Mapping[str, object], operands: Sequence[str]) -> Iterator[str]:
    """What the reader says on standard error becomes an Error if it failed, and otherwise warnings."""
    words = [find_reader(), command, *option_words(options), "--", *operands]
    # In a traced program the reader would be traced too.
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    with tempfile.TemporaryFile() as messages:
        with subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=messages, env=environment
        ) as reader:
            try:
                for line in reader.stdout or ():
                    yield line.decode(errors="replace")
            except BaseException:
                reader.kill()
                raise
        messages.seek(0)
        said = messages.read().decode(errors="replace").splitlines()
    if reader.returncode not in (0, FOUND_AN_ERROR):
        raise Error("\n".join(said) or f"gputrace {command} ended with status {reader.returncode}")
    for message in said:
        # With no place in the source, which would be a line of this module.
        warnings.warn_explicit(message, TraceWarning, "gputrace", 0)


def rows(command: str, options: Mapping[str, object], operands: Sequence[str]) -> Iterator[Row]:
    return map(json.loads, output_lines(command, {**options, "json": True}, operands))
