"""The folders of the shim and of the reader keep the order that docs/architecture.md gives them."""

import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def sources_of(part):
    return {path.relative_to(ROOT): path.read_text() for path in sorted(ROOT.glob(f"{part}/*/**/*.[ch]"))}


def includes_of(part):
    return {
        path: list(map(Path, re.findall(f'#include "({part}/.+)"', text))) for path, text in sources_of(part).items()
    }


def rows_of_the_tree(part):
    table = (ROOT / "docs/architecture.md").read_text().split(f"| `{part}/` |")[1].split("\n\n")[0]
    return {
        folder: row
        for row, line in enumerate(table.splitlines()[2:])
        for folder in re.findall(r"`(\w+)/`", line.split("|")[1])
    }


@pytest.mark.parametrize("part", ["shim", "tools"])
def test_a_folder_includes_only_those_above_it(part):
    rows, includes = rows_of_the_tree(part), includes_of(part)
    assert set(rows) == {path.parts[1] for path in includes}
    upwards = [
        (path, header)
        for path, headers in includes.items()
        for header in headers
        if header.parts[1] != path.parts[1] and rows.get(header.parts[1], len(rows)) >= rows[path.parts[1]]
    ]
    assert upwards == []


@pytest.mark.parametrize("part", ["shim", "tools"])
def test_no_headers_include_each_other(part):
    includes = includes_of(part)
    assert len(list(graphlib.TopologicalSorter(includes).static_order())) >= len(includes) > 100


def names_a_function(literal):
    """Not text for people, a call in a reproducer's source, a type, a file or a product."""
    if re.search(r" |^\w+\(.*\)$|_t\b|\.(h|so)\b|^cuFile$", literal):
        return False
    prefixes = "cu|cuda|cudnn|cublas|cublasLt|cufft|curand|cusolver|cusparse|nccl|nvrtc|nvJitLink"
    start = re.search(rf"(?:^|[|(*])(?:{prefixes})(?!Error|Lt$)(?:[A-Z][a-z]+|[?@]\()", literal)
    return bool(start) or bool(re.search(r"\*[A-Z][a-z]+[A-Z][a-z]|^(Async|Symbol|Managed)$", literal))


def test_only_the_libraries_modules_know_functions_by_name():
    assert all(map(names_a_function, ["cuInit", "cu?(da)StreamCreate*", "a|ncclSend", "*EnablePeerAccess", "Async"]))
    code = {path: re.sub(r"/\*.*?\*/", "", text, flags=re.S) for path, text in sources_of("tools").items()}
    found = {
        (str(path), literal)
        for path, text in code.items()
        for literal in re.findall(r'"((?:[^"\\\n]|\\.)*)"', text)
        if not path.match("tools/libraries/*/*") and names_a_function(literal)
    }
    found -= {("tools/doctor/driver.c", "cuDriverGetVersion")}  # which it calls, not reads from a trace
    found -= {("tools/frameworks/pytorch/assertions.c", "*EmbeddingBag*")}  # a kernel of PyTorch's
    found = {each for each in found if not each[1].startswith(("cudaMemcpyKind", "cuDevice,"))}  # a type, a column
    kernel_words = "*[Ff]unctor?*|?*[Ff]unctor|*_kernel*|*KernelImpl*|launch_*|*_cuda*|*Ops|*Op|*_op|*_*_*_*_*"
    found -= {("tools/symbols/shorten.c", kernel_words)}
    assert found == set()


@pytest.mark.parametrize("folder", ["shim/bind", "shim/record", "shim/store", "shim/timing", "tools/repro"])
def test_no_modules_depend_on_each_other(folder):
    uses = {}
    for path in ROOT.glob(f"{folder}/*.[ch]"):
        used = re.findall(rf'#include "{folder}/(\w+)\.h"', path.read_text())
        uses.setdefault(path.stem, set()).update(set(used) - {path.stem})
    assert len(list(graphlib.TopologicalSorter(uses).static_order())) > 3
