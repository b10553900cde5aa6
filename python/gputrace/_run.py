"""A recorded run."""

from __future__ import annotations

import contextlib
import html
import os
import tempfile
import warnings
from dataclasses import dataclass, field
from typing import Iterator

from . import _reader
from ._reader import Row, TraceWarning
from ._recording import own_trace


@dataclass(frozen=True)
class Run:
    """Each method runs the command of its name, and returns the rows of `--json`.

    Keyword arguments are the command's options: `calls(failed=True, slower_than="1ms")`.
    """

    name: str | None
    start_realtime_ns: int = field(repr=False)
    files: tuple[str, ...]

    def summary(self, **options: object) -> list[Row]:
        """One row, with the run's totals, processes, devices and libraries."""
        return list(self.stream("summary", **options))

    def diagnose(self, **options: object) -> list[Row]:
        """The findings, causes first."""
        return list(self.stream("diagnose", **options))

    def lines(self, **options: object) -> list[Row]:
        """Device time, waiting and memory by line of the program, the costliest first."""
        return list(self.stream("lines", **options))

    def time(self, **options: object) -> list[Row]:
        """Where the time of the steps went, in parts that add up."""
        return list(self.stream("time", **options))

    def layers(self, **options: object) -> list[Row]:
        """Device time and memory by layer of the model, each followed by its children."""
        return list(self.stream("layers", **options))

    def steps(self, **options: object) -> list[Row]:
        """The steps of the job, with where each one's time went."""
        return list(self.stream("steps", **options))

    def calls(self, **options: object) -> list[Row]:
        """Every call, in order. For a long run, choose some, or use `stream`."""
        return list(self.stream("calls", **options))

    def libs(self, **options: object) -> list[Row]:
        """The libraries that were loaded, and the loads that failed."""
        return list(self.stream("libs", **options))

    def ops(self, **options: object) -> list[Row]:
        """Each distinct convolution, matmul, norm, attention or collective."""
        return list(self.stream("ops", **options))

    def kernels(self, **options: object) -> list[Row]:
        """Each kernel, with its time on the device."""
        return list(self.stream("kernels", **options))

    def memory(self, **options: object) -> list[Row]:
        """Peak and live memory, for each process and device."""
        return list(self.stream("memory", **options))

    def crash(self, **options: object) -> list[Row]:
        """A report on each process that died."""
        return list(self.stream("crash", **options))

    def watch(self, **options: object) -> list[Row]:
        """Each process as it is now."""
        return list(self.stream("watch", **options))

    def diff(self, bad: Run, **options: object) -> list[Row]:
        """What differs between this run, taken as the good one, and another."""
        with self._as_one_operand() as good_folder, bad._as_one_operand() as bad_folder:
            return list(_reader.rows("diff", options, [good_folder, bad_folder]))

    def stream(self, command: str, **options: object) -> Iterator[Row]:
        """A command's rows one at a time, however many there are."""
        return _reader.rows(command, options, self.files)

    def text(self, command: str, **options: object) -> str:
        """What a command prints for people."""
        return "".join(_reader.output_lines(command, options, self.files))

    @contextlib.contextmanager
    def _as_one_operand(self) -> Iterator[str]:
        with tempfile.TemporaryDirectory() as folder:
            for number, file in enumerate(self.files):
                os.symlink(file, f"{folder}/{number}-{os.path.basename(file)}")
            yield folder

    def _repr_html_(self) -> str:
        # The sandbox keeps the report apart from the notebook. Without the base, its links would lead to the notebook.
        page = html.escape(self.text("report", output="-").replace("<head>", '<head><base href="about:srcdoc">', 1))
        return f'<iframe sandbox="allow-scripts" style="width:100%;height:40em;border:0" srcdoc="{page}"></iframe>'


def load(path: str | os.PathLike[str] | None = None) -> Run:
    """The run in a trace or in another profiler's file, or the newest run in a folder.

    With no path: this process if it is being traced, and otherwise $GPUTRACE_DIR or ./gputrace-out.
    """
    if path is None:
        trace = own_trace()
        path = trace.path if trace else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TraceWarning)  # Each answer will come with its own.
        (summary,) = _reader.rows("summary", {}, [] if path is None else [os.fspath(path)])
    # By its files, so that it stays the same run when a newer one is written beside it.
    files = tuple(dict.fromkeys(os.path.abspath(process["file"]) for process in summary["processes"]))
    return Run(summary["run"], summary["start_realtime_ns"], files)
