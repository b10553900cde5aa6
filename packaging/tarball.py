"""The tarball and the wheel, which hold the same self-contained tree."""

import base64
import hashlib
import tarfile
import zipfile
from pathlib import Path

from bundle import OLDEST_GLIBC
from project import DESCRIPTION, MAINTAINER, SUMMARY, VERSION

# The second is the name by which pip 19.3 to 20.2 knows the first.
WHEEL_PLATFORMS = ["manylinux_{}_{}_x86_64".format(*OLDEST_GLIBC), "manylinux2014_x86_64"]


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member


def write_tarball(tree: Path, output: Path) -> Path:
    name = f"gputrace-{VERSION}-linux-x86_64"
    path = output / f"{name}.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        archive.add(tree, name, filter=without_owner)
    return path


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def write_wheel(tree: Path, output: Path) -> Path:
    """pip puts `scripts` into the environment's bin folder, and `data` into the folder above."""
    data, info = f"gputrace-{VERSION}.data", f"gputrace-{VERSION}.dist-info"
    files = {}
    for file in sorted(filter(Path.is_file, tree.rglob("*"))):
        place = f"scripts/{file.name}" if file.parent == tree / "bin" else f"data/{file.relative_to(tree)}"
        files[f"{data}/{place}"] = file.read_bytes()
    files[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: gputrace\nVersion: {VERSION}\nSummary: {SUMMARY}\nAuthor: {MAINTAINER}\n"
        f"License: MIT, and for the bundled libraries those in share/doc/gputrace\n\n{DESCRIPTION}\n"
    ).encode()
    tags = "".join(f"Tag: py3-none-{platform}\n" for platform in WHEEL_PLATFORMS)
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: gputrace\nRoot-Is-Purelib: false\n{tags}".encode()
    record = "".join(record_line(name, content) for name, content in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    path = output / f"gputrace-{VERSION}-py3-none-{'.'.join(WHEEL_PLATFORMS)}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if name.startswith(f"{data}/scripts/") else 0o100644) << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return path
