"""The Debian package, which uses the distribution's own libraries."""

import gzip
import subprocess
import textwrap
from pathlib import Path

import elf
from project import DESCRIPTION, LIBIBERTY_NOTICE, MAINTAINER, SOURCE, SUMMARY, VERSION

# Releases that renamed a package still provide its old name.
PACKAGE_OF = {"libdw.so.1": "libdw1", "libelf.so.1": "libelf1", "liblz4.so.1": "liblz4-1"}
PACKAGE_OF |= {"libsqlite3.so.0": "libsqlite3-0", "libyajl.so.2": "libyajl2", "libz.so.1": "zlib1g"}
PACKAGE_OF |= {"libbz2.so.1.0": "libbz2-1.0", "liblzma.so.5": "liblzma5", "libzstd.so.1": "libzstd1"}

COMPILED_IN_NOTICE = """LZ4 and xxHash, by Yann Collet
Licence: BSD-2-Clause, as in /usr/share/doc/liblz4-1/copyright
"""


def dependencies(programs: list[Path]) -> list[str]:
    libraries = {library for program in programs for library in elf.needed_libraries(program)}
    packages = sorted(PACKAGE_OF[library] for library in libraries if not elf.is_part_of_glibc(library))
    major, minor = max(map(elf.needed_glibc, programs))
    return [f"libc6 (>= {major}.{minor})", *packages]


def follow_conventions(share: Path) -> None:
    (share / "zsh/site-functions").rename(share / "zsh/vendor-completions")
    for page in list(share.glob("man/man1/*.1")):
        page.with_suffix(".1.gz").write_bytes(gzip.compress(page.read_bytes(), mtime=0))
        page.unlink()
    (share / "doc/gputrace").mkdir(parents=True)
    notices = [(SOURCE / "LICENSE").read_text(), COMPILED_IN_NOTICE, LIBIBERTY_NOTICE]
    (share / "doc/gputrace/copyright").write_text("\n".join(notices))


def write_debian_package(stage: Path, output: Path) -> Path:
    programs = [stage / "usr/bin/gputrace", stage / "usr/lib/libgputrace.so"]
    architecture = "arm64" if elf.processor(programs[0]) == "aarch64" else "amd64"
    follow_conventions(stage / "usr/share")
    control = {
        "Package": "gputrace",
        "Version": VERSION,
        "Architecture": architecture,
        "Maintainer": MAINTAINER,
        "Installed-Size": sum(file.stat().st_size for file in stage.rglob("*")) // 1024,
        "Depends": ", ".join(dependencies(programs)),
        "Section": "devel",
        "Priority": "optional",
        "Description": f"{SUMMARY}\n{textwrap.indent(DESCRIPTION, ' ')}",
    }
    (stage / "DEBIAN").mkdir()
    (stage / "DEBIAN/control").write_text("".join(f"{field}: {value}\n" for field, value in control.items()))
    (stage / "DEBIAN/triggers").write_text("activate-noawait ldconfig\n")
    path = output / f"gputrace_{VERSION}_{architecture}.deb"
    subprocess.run(["dpkg-deb", "--root-owner-group", "--build", stage, path], check=True, stdout=subprocess.DEVNULL)
    return path
