#!/usr/bin/env python3
"""Builds for other platforms, and runs their programs on this machine.

platforms.py PLATFORM compiler       prints the C compiler's command
platforms.py PLATFORM COMMAND...     runs a command in namespaces where the platform's programs start
"""

import functools
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from fetch import fetch

PLATFORMS = ("aarch64", "glibc-2.17", "glibc-2.28")
VARIABLE = "GPUTRACE_TEST_PLATFORM"
CURRENT = os.environ.get(VARIABLE)

OLD_LOADER = "/lib64/ld-old.so"
AARCH64_ELF_HEADER = r"\x7fELF\x02\x01\x01" + r"\x00" * 9 + r"\x02\x00\xb7\x00"
ANY_PROGRAM_MASK = r"\xff" * 7 + r"\x00" + r"\xff" * 8 + r"\xfe\xff\xff\xff"


@functools.cache
def sysroot(platform: str) -> Path:
    return fetch(platform) if platform == "aarch64" else fetch(platform) / "x86_64-conda-linux-gnu/sysroot"


def cross_compiler(name: str, platform: str) -> list[str]:
    root = sysroot(platform)
    if platform == "aarch64":
        return [f"aarch64-linux-gnu-{name}", f"--sysroot={root}"]
    # Debian's gcc would look among the machine's own libraries first.
    return [name, f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64", f"-Wl,-rpath-link,{root}/lib64"]


def compiler(name: str) -> list[str]:
    """The command that builds a test's program for the platform that has been entered."""
    if CURRENT not in PLATFORMS:
        return [name]
    command = cross_compiler(name, CURRENT)
    return command if CURRENT == "aarch64" else [*command, "-L/lib64", f"-Wl,--dynamic-linker={OLD_LOADER}"]


def old_libraries(platform: str) -> list[Path]:
    return [*sysroot(platform).glob("lib64/*.so*"), *fetch(platform).glob("lib/*.so*")]


def admit_aarch64(scratch: Path) -> None:
    """Since Linux 6.7, a user namespace has its own table of interpreters."""
    subprocess.run(["mount", "-t", "binfmt_misc", "none", scratch], check=True)
    emulator = shutil.which("qemu-aarch64-static")
    (scratch / "register").write_text(f":aarch64:M::{AARCH64_ELF_HEADER}:{ANY_PROGRAM_MASK}:{emulator}:F")
    os.environ["QEMU_LD_PREFIX"] = str(sysroot("aarch64"))
    # The architecture's own signing algorithm is very slow to emulate.
    os.environ.setdefault("QEMU_CPU", "max,pauth-impdef=on")


def admit_old_glibc(platform: str, scratch: Path) -> None:
    """Without a cache, the old loader searches only /lib64, where Debian keeps nothing but its own loader."""
    subprocess.run(["mount", "-t", "tmpfs", "none", scratch], check=True)
    own_loader = Path("/lib64/ld-linux-x86-64.so.2")
    for library in old_libraries(platform):
        if library.name == own_loader.name:
            (scratch / library.name).symlink_to(own_loader.resolve())
            (scratch / Path(OLD_LOADER).name).symlink_to(library)
        else:
            (scratch / library.name).symlink_to(library)
    subprocess.run(["mount", "--bind", "/dev/null", "/etc/ld.so.cache"], check=True)
    subprocess.run(["mount", "--bind", scratch, "/lib64"], check=True)


def enter(platform: str, command: list[str]) -> int:
    sysroot(platform)
    with tempfile.TemporaryDirectory() as scratch:
        again = [sys.executable, __file__, platform, "--inside", scratch, *command]
        return subprocess.run(["unshare", "--map-root-user", "--mount", *again]).returncode


def main(words: list[str]) -> int:
    if len(words) < 2 or words[0] not in PLATFORMS:
        sys.exit(f"{__doc__}\nplatforms: {' '.join(PLATFORMS)}")
    platform, *command = words
    if command == ["compiler"]:
        print(shlex.join(cross_compiler("gcc", platform)))
        return 0
    if command[0] != "--inside":
        return enter(platform, command)
    if platform == "aarch64":
        admit_aarch64(Path(command[1]))
    else:
        admit_old_glibc(platform, Path(command[1]))
    os.execvpe(command[2], command[2:], {**os.environ, VARIABLE: platform})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
