"""Merges the releases into one table, with a row per distinct meaning of a name."""

import ctypes
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeVar

from fetch import fetch

from . import functions, headers, limits
from .descriptions import LIBRARIES
from .types import Definition, TypeTable

# The runtime's statuses were renumbered in this release.
RENUMBERED_RUNTIME = 1001

LIBRARIES_HEADING = """/*
 * Made by `make tables`.
 * LIBRARY(constant, product, form of version, newest major, word, title, files, version function, log switches,
 *         not-ready status)
 */"""

Content = TypeVar("Content")


def with_ranges(variants: list[tuple[int, Content]]) -> Iterator[tuple[str, Content]]:
    """Each variant holds from its own version until the next one's. The ends are open."""
    for index, (version, content) in enumerate(variants):
        last = variants[index + 1][0] - 1 if index + 1 < len(variants) else ""
        yield f"{version if index else ''}-{last}", content


def shape(row: str) -> list[list[str]]:
    """What decides how a call is read, without the names, which change freely."""
    return [parameter.split(",")[2:] for parameter in row.split(";")[4:]]


def add_function(variants: list[tuple[int, str]], version: int, row: str) -> None:
    if variants and (variants[-1][0] == version or shape(variants[-1][1]) == shape(row)):
        variants[-1] = (variants[-1][0], row)
    else:
        variants.append((version, row))


def add_type(variants: list[tuple[int, Definition]], version: int, new: Definition) -> None:
    if not variants:
        variants.append((version, new))
        return
    since, old = variants[-1]
    if new.kind.startswith("struct"):
        compatible = new.kind == old.kind and set(old.members) <= set(new.members)
        if compatible or (version <= since and new.kind == old.kind):
            variants[-1] = (since, new)
        elif version > since:
            variants.append((version, new))
        return
    old_values = dict(member.split(",") for member in old.members)
    new_values = dict(member.split(",") for member in new.members)
    moved = [
        name
        for name, value in old_values.items()
        if new_values.get(name, value) != value and not re.search(r"(?i)_(MAX|END|COUNTS?)$|_num|max[A-Z]", name)
    ]
    if new.kind == "enum" and moved and version > since:
        variants.append((version, new))
    else:
        taken = set(new_values.values()) if new.kind == "enum" else set()
        retired = [
            f"{name},{value}" for name, value in old_values.items() if name not in new_values and value not in taken
        ]
        variants[-1] = (since, Definition(new.kind, new.members + retired))


def old_runtime_statuses() -> Definition:
    """No headers of CUDA 10.0 can be fetched, so its library is asked."""
    name_of = ctypes.CDLL(str(fetch("cuda10") / "lib/libcudart.so.10.0")).cudaGetErrorName
    name_of.restype = ctypes.c_char_p
    names = ((name_of(status).decode(), status) for status in range(10001))
    return Definition("enum", [f"{name},{status}" for name, status in names if name.startswith("cuda")])


def lookup_rows(driver_functions: set[str]) -> Iterator[str]:
    """Which export `cuGetProcAddress` means by a name, a version and a default stream."""
    versions: dict[tuple[str, bool], set[int]] = defaultdict(set)
    for stack in LIBRARIES[0].releases:
        text = (fetch(stack) / "include/cudaTypedefs.h").read_text()
        for name, version, suffix in re.findall(r"\*\s*PFN_(\w+?)_v(\d{4,5})(_ptsz|_ptds)?\)", text):
            versions[name, bool(suffix)].add(int(version))
    for (name, per_thread), numbers in versions.items():
        form = re.compile(name + r"(_v\d)?" + ("(_ptsz|_ptds)" if per_thread else ""))
        exports = sorted(filter(form.fullmatch, driver_functions), key=lambda export: re.sub("_pt..$", "", export))
        # The oldest forms may be missing from either list, so they are paired from the newest.
        paired = list(zip(sorted(numbers, reverse=True), reversed(exports), strict=False))[::-1]
        for index, (version, export) in enumerate(paired):
            last = paired[index + 1][0] - 1 if index + 1 < len(paired) else ""
            yield f"{name};{version}-{last};{'per-thread' if per_thread else 'legacy'};{export}"


def tables() -> dict[str, str]:
    """The text of each file of `common/api/`."""
    rows: dict[str, list[tuple[int, str]]] = defaultdict(list)
    types: dict[str, list[tuple[int, Definition]]] = defaultdict(list)
    owners: dict[str, str] = {}
    types["cudaError_t"].append((0, old_runtime_statuses()))
    for library, stack in [(each, stack) for each in LIBRARIES for stack in each.releases]:
        table = TypeTable()
        for function in headers.declarations(library, stack):
            add_function(rows[function.spelling], library.releases[stack], functions.describe(function, library, table))
        for name, definition in table.definitions.items():
            # Versions of different families cannot be compared, so a shared type only gains names.
            version = library.releases[stack] if owners.setdefault(name, library.family) == library.family else 0
            if name == "cudaError_t" and len(types[name]) == 1:
                version = RENUMBERED_RUNTIME
            add_type(types[name], version, definition)

    driver = {name for name, variants in rows.items() if variants[0][1].startswith("driver;")}
    lines = {
        "functions.txt": [f"{name};{span};{row}" for name in rows for span, row in with_ranges(rows[name])],
        "types.txt": [
            ";".join([name, span, definition.kind, *definition.members])
            for name in types
            for span, definition in with_ranges(types[name])
        ],
        "lookups.txt": list(lookup_rows(driver)),
    }
    # The shim searches the files by bisection on the name.
    for text in lines.values():
        text.sort(key=lambda row: row.partition(";")[0])
    lines["libraries.def"] = [LIBRARIES_HEADING, *(library.definition() for library in LIBRARIES)]
    lines["limits.def"] = list(limits.rows(rows))
    return {file: "\n".join(text) + "\n" for file, text in lines.items()}
