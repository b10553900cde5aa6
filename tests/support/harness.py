"""Builds small programs, runs them with and without the shim, and reads their traces."""

import functools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import fetch
import pins
import platforms
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUTRACE_BUILD", ROOT / "build")).resolve()
SHIM = Path(os.environ.get("GPUTRACE_TEST_SHIM", BUILD / "libgputrace.so")).resolve()
READER = BUILD / "gputrace"

HEADERS = "dlfcn errno fcntl pthread signal stdint stdio stdlib string sys/mman sys/wait unistd"
PREAMBLE = "#define _GNU_SOURCE 1\n" + "".join(f"#include <{name}.h>\n" for name in HEADERS.split())

# Whatever the machine has set must not decide a test.
FOREIGN_VARIABLES = ("LD_", "GPUTRACE_", "GPUSIM_", "CUDA", "CUDNN", "CONDA", "NO_COLOR", "COLUMNS", "LIBRARY_PATH")

# `make check` sets "quick". With "chosen", make has left the downloads and the simulator to the tests that need them.
SCOPE = os.environ.get("GPUTRACE_TEST_SCOPE")


@functools.cache
def fetched(name: str) -> Path:
    if SCOPE == "quick" and name not in pins.GROUPS["quick"]:
        pytest.skip(f"`make check` does not download {name}")
    return fetch.fetch(name)


def has_driver():
    probe = "import ctypes; ctypes.CDLL('libcuda.so.1')"
    return subprocess.run([sys.executable, "-c", probe], env={}, capture_output=True).returncode == 0


without_a_driver = pytest.mark.skipif(has_driver(), reason="this machine has a CUDA driver")


def real_stack(name, *libraries):
    """Compiler flags for NVIDIA's own headers and libraries."""
    stack = fetched(name)
    headers = {stack, fetched("cuda11")} if name == "cuda10" else {stack}  # CUDA 10 comes without headers.
    return [
        *(f"-isystem{folder}/include" for folder in sorted(headers)),
        f"-L{stack}/lib",
        f"-Wl,--disable-new-dtags,-rpath,{stack}/lib",
        *(f"-l{library}" for library in libraries),
    ]


class Workspace:
    """A scratch folder with the programs of one test and the traces of their runs."""

    def __init__(self, folder):
        self.path = Path(folder)
        self.traces = self.path / "traces"

    def compile(self, output, source, *flags, language="c"):
        """`source` is program text, or the Path of a file."""
        (self.path / output).parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(source, Path):
            file = self.path / f"{output}.{'c' if language == 'c' else 'cpp'}"
            file.write_text(PREAMBLE + source)
            source = file
        compiler = platforms.compiler("gcc" if language == "c" else "g++")
        lenient = ["-std=gnu11", "-fpermissive"] if language == "c" else []
        command = [*compiler, source, *lenient, "-w", "-g", "-O1", "-pthread", "-o", output, *flags, "-ldl"]
        built = subprocess.run(command, cwd=self.path, env=self.environment(), text=True, capture_output=True)
        assert built.returncode == 0, built.stderr
        return str(self.path / output)

    def library(self, output, source, *flags, language="c"):
        """A name that starts like NVIDIA's is linked as theirs are: symbolic, and versioned by soname."""
        name = Path(output).name
        link = ["-shared", "-fPIC", f"-Wl,-soname,{name}"]
        if name.startswith("libcu"):
            link += ["-Wl,-Bsymbolic"] if name.startswith("libcuda.") else ["-Wl,-Bsymbolic,--default-symver"]
        return self.compile(output, source, *link, *flags, language=language)

    def environment(self, traced=False, preload=(), env=None):
        result = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN_VARIABLES)}
        result["GPUTRACE_DIR"] = str(self.traces)
        if traced or preload:
            result["LD_PRELOAD"] = " ".join(map(str, [SHIM, *preload] if traced else preload))
        return result | {name: str(value) for name, value in (env or {}).items()}

    def run(self, *command, traced=True, preload=(), env=None, timeout=120, **options):
        done = subprocess.run(
            command or ["./app"],
            cwd=self.path,
            env=self.environment(traced, preload, env),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            **options,
        )
        done.stderr = re.sub("qemu: uncaught target signal .*\n", "", done.stderr)
        return done

    def run_both_ways(self, *command, status=0, **options):
        """Checks that tracing changes neither the output nor the exit status. Returns the traced run."""
        plain = self.run(*command, traced=False, **options)
        assert plain.returncode == status, plain.stdout + plain.stderr
        traced = self.run(*command, **options)
        assert (traced.returncode, traced.stdout) == (plain.returncode, plain.stdout), traced.stderr
        return traced

    def gputrace(self, *arguments, status=(0,), **options):
        """Runs the reader, whose default trace is this workspace's."""
        done = self.run(READER, *map(str, arguments), traced=False, **options)
        assert done.returncode in status, done.stdout[-2000:] + done.stderr
        return done

    def json(self, command, *arguments):
        output = self.gputrace(command, "--json", *arguments, status=(0, 1)).stdout
        return [json.loads(line) for line in output.split("\n") if line]

    def calls(self, function):
        return self.json("calls", "--function", function)
