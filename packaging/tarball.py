"""The tarball, which holds the same self-contained tree as the portable wheel."""

import tarfile
from pathlib import Path

import elf
from project import VERSION


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member


def write_tarball(tree: Path, output: Path) -> Path:
    name = f"gputrace-{VERSION}-linux-{elf.processor(tree / 'bin/gputrace')}"
    path = output / f"{name}.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        archive.add(tree, name, filter=without_owner)
    return path
