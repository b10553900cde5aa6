"""A Jupyter kernel that is traced from its start."""

from __future__ import annotations

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from ._reader import Error, find_reader

# `-m gputrace` would have the notebook's folder first on the path, and import a file such as html.py from there.
LAUNCHER = "import sys; sys.path[:] = filter(None, sys.path); from gputrace.__main__ import main; main()"


def install(name: str, display_name: str, in_environment: bool) -> str:
    """Returns the folder that describes it to Jupyter."""
    if not importlib.util.find_spec("ipykernel"):
        raise Error(f"a kernel needs ipykernel: {sys.executable} -m pip install ipykernel")
    from jupyter_client.kernelspec import KernelSpecManager

    description = {
        "argv": [sys.executable, "-c", LAUNCHER, "start-kernel", "{connection_file}"],
        "display_name": display_name,
        "language": "python",
        "metadata": {"debugger": True},
    }
    place = {"prefix": sys.prefix} if in_environment else {"user": True}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "kernel")  # Jupyter copies its permissions, and those of `scratch` are private.
        folder.mkdir()
        (folder / "kernel.json").write_text(json.dumps(description, indent=1))
        try:
            return str(KernelSpecManager().install_kernel_spec(str(folder), name, **place))
        except (OSError, ValueError) as error:
            raise Error(f"cannot install the kernel: {error}") from error


def start(connection_file: str) -> NoReturn:
    """Becomes the kernel. As a child of `gputrace run` it would not notice that Jupyter has gone, and keep its GPU."""
    asked = subprocess.run([find_reader(), "run", "-q", "--", "printenv", "LD_PRELOAD"], stdout=subprocess.PIPE)
    if asked.returncode:
        raise Error("cannot start a traced kernel")
    environment = {**os.environ, "LD_PRELOAD": os.fsdecode(asked.stdout).strip()}
    arguments = ["-m", "ipykernel_launcher", "--ext=gputrace", "-f", connection_file]
    os.execve(sys.executable, [sys.executable, *arguments], environment)
