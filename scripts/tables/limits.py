"""Writes the libraries' documented limits as `limits.def`."""

import json
import re
from collections.abc import Iterable, Iterator

from .descriptions import LIBRARIES, matches

HEADING = """/*
 * Made by `make tables`.
 * LIMIT(functions, when, what, value, relation, bound, fix)
 */"""
RELATIONS = ("most", "least", "multiple_of")


def rows(functions: Iterable[str]) -> Iterator[str]:
    stems = {name: re.sub(r"(_v\d|_64|_ptsz|_ptds)+$", "", name) for name in sorted(functions)}
    yield HEADING
    for library in LIBRARIES:
        for limit in library.limits:
            names = [name for name, stem in stems.items() if matches(limit["functions"], stem)]
            relations = [relation for relation in RELATIONS if relation in limit]
            if (
                not names
                or len(relations) != 1
                or set(limit) - {*RELATIONS, "functions", "when", "what", "value", "fix"}
            ):
                raise ValueError(f"{library.family}.toml: this limit has no function, or the wrong keys: {limit}")
            texts = [f" {' '.join(names)} ", limit.get("when", ""), limit.get("what", limit["value"]), limit["value"]]
            bound, fix = json.dumps(limit[relations[0]]), json.dumps(limit["fix"])
            yield f"LIMIT({', '.join(map(json.dumps, texts))}, {relations[0].upper()}, {bound}, {fix})"
