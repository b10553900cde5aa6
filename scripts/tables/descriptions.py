"""Reads `common/api/libraries/`, whose README explains the keys."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomllib

API = Path(__file__).resolve().parents[2] / "common/api"
EFFECTS = re.findall(r'^EFFECT\(\w+, "([\w-]+)"', (API / "effects.def").read_text(), flags=re.M)
ROLES = ("creates", "allocates", "initialises", "registers", "sets", "gets", "destroys", "frees")


def matches(patterns: str | list[str], name: str) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in ([patterns] if isinstance(patterns, str) else patterns))


@dataclass
class Library:
    family: str
    title: str
    files: list[str]
    releases: dict[str, int]
    functions: str
    headers: list[str]
    layer: int = 2
    part_of: str = ""
    views: list[list[str]] = field(default_factory=lambda: [[]])
    more_declarations: str = ""
    version: dict[str, str] = field(default_factory=dict)
    log_switches: list[str] = field(default_factory=list)
    not_ready: str = ""
    host_pointers_in: str = r"\w+"
    parameters: list[list[str]] = field(default_factory=list)
    types: dict[str, str] = field(default_factory=dict)
    effects: dict[str, list[str]] = field(default_factory=dict)
    without_effect: list[str] = field(default_factory=list)
    objects: dict[str, list[str]] = field(default_factory=dict)
    subjects: dict[str, str] = field(default_factory=dict)
    variant: dict[str, Any] = field(default_factory=dict)
    limits: list[dict[str, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        unknown = (set(self.effects) - set(EFFECTS)) | (set(self.objects) - set(ROLES))
        if unknown:
            raise ValueError(f"{self.family}.toml has unknown effects or roles: {', '.join(sorted(unknown))}")

    def does(self, function: str, *roles: str) -> bool:
        return any(matches(self.objects.get(role, []), function) for role in roles)

    def definition(self) -> str:
        """Its line of `libraries.def`."""
        product, form = (self.part_of or self.family).upper(), self.version.get("form", "none").upper()
        texts = [self.family, self.title, " ".join(self.files), self.version.get("function", "")]
        quoted = ", ".join(f'"{text}"' for text in [*texts, " ".join(self.log_switches), self.not_ready])
        return f"LIBRARY({self.family.upper()}, {product}, {form}, {max(self.releases.values()) // 100}, {quoted})"


LIBRARIES = sorted(
    (Library(file.stem, **tomllib.loads(file.read_text())) for file in API.glob("libraries/*.toml")),
    key=lambda library: (library.layer, library.family),
)


def type_patterns(kind: str) -> list[str]:
    """Libraries use one another's types."""
    return [library.types[kind] for library in LIBRARIES if kind in library.types]
