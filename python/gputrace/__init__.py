"""Reads gputrace's traces, and chooses what a traced program records.

import gputrace

run = gputrace.load("gputrace-out")
pandas.DataFrame(run.kernels())
"""

from ._magic import load_ipython_extension
from ._reader import Error, Row, TraceWarning
from ._recording import record
from ._run import Run, load

__all__ = ["Error", "Row", "Run", "TraceWarning", "load", "load_ipython_extension", "record"]
