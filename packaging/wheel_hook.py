"""Adds the reader and the shim to the wheel that hatchling makes. `pip install` runs this, on Python 3.8 too."""

from __future__ import annotations

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def build_tree(source: str, scratch: Path) -> Path:
    if sys.platform != "linux":
        sys.exit("gputrace runs only on Linux. On Windows, use WSL2.")
    # The script names what is missing.
    if subprocess.run(["sh", "scripts/packages.sh", "check", "make", "build"], cwd=source).returncode:
        sys.exit(1)
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    settings = [f"BUILD={scratch}/build", f"DESTDIR={scratch}", "PREFIX=/tree", "WERROR="]
    if subprocess.run(["make", jobs, *settings, "install"], cwd=source).returncode:
        sys.exit("gputrace did not compile: the compiler's messages are above.")
    # An environment's lib folder may be on the loader's path, and the shim has no business there.
    os.renames(scratch / "tree/lib/libgputrace.so", scratch / "tree/lib/gputrace/libgputrace.so")
    return scratch / "tree"


class NativeFiles(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        # `make dist` has a portable tree ready.
        tree = Path(os.environ.get("GPUTRACE_WHEEL_TREE") or build_tree(self.root, Path(self.scratch.name)))
        platform = os.environ.get("GPUTRACE_WHEEL_PLATFORM") or sysconfig.get_platform().replace("-", "_")
        build_data["tag"] = f"py3-none-{platform}"
        build_data["pure_python"] = False
        build_data["shared_scripts"] = {str(tree / "bin/gputrace"): "gputrace"}
        build_data["shared_data"] = {str(tree / folder): folder for folder in ("lib", "share")}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
