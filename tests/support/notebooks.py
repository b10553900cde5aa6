"""Runs cells in a real Jupyter kernel, with real PyTorch on the simulator."""

import json
import os

import simulator
from harness import BUILD, ROOT, fetched


def in_notebook_environment(work, *arguments, env=None):
    (torch,) = fetched("torch").glob("lib/*/site-packages")
    settings = {
        "PYTHONPATH": f"{ROOT}/python:{torch}",
        "PATH": f"{BUILD}:{os.defpath}",
        "JUPYTER_DATA_DIR": work.path / "jupyter",
        "IPYTHONDIR": work.path / "ipython",
    }
    python = fetched("notebook") / "bin/python"
    return work.run(python, *arguments, traced=False, env=settings | (env or {}), timeout=300)


def run_cells(work, *cells, kernel="gputrace", env=None):
    """Returns for each cell its `status`, the `text` that it printed, and its `result` by media type."""
    simulator.require()
    installed = in_notebook_environment(work, "-m", "gputrace", "install-kernel")
    assert installed.returncode == 0, installed.stderr
    request = json.dumps({"kernel": kernel, "cells": cells, "preload": " ".join(map(str, simulator.PRELOAD))})
    done = in_notebook_environment(work, simulator.WORKLOADS / "notebook.py", request, env=env)
    assert done.returncode == 0, done.stderr
    return json.loads((work.path / "cells.json").read_text())
