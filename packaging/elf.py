"""What a built file asks of the machine that runs it."""

import re
import subprocess
from pathlib import Path


def read(option: str, file: Path) -> str:
    return subprocess.check_output(["readelf", "--wide", option, file], text=True)


def needed_libraries(file: Path) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.*)\]", read("--dynamic", file))


def needed_glibc(file: Path) -> tuple[int, int]:
    versions = re.findall(r"Name: GLIBC_(\d+)\.(\d+)", read("--version-info", file))
    return max(((int(major), int(minor)) for major, minor in versions), default=(2, 0))


def processor(file: Path) -> str:
    return "aarch64" if "AArch64" in read("--file-header", file) else "x86_64"


def is_part_of_glibc(library: str) -> bool:
    return re.match(r"(lib(c|m|dl|rt|pthread)\.so|ld-linux)", library) is not None
