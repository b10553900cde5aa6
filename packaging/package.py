"""Makes packages of what `make install PREFIX=/usr` has put into a folder, and prints their names."""

import argparse
import os
import subprocess
from pathlib import Path

import elf
from bundle import add_libraries
from debian_package import write_debian_package
from fetch import fetch
from project import SOURCE
from tarball import write_tarball


def write_wheel(tree: Path, glibc: tuple[int, int], output: Path) -> None:
    """Through the back end that pip uses, whose hook takes this tree in place of building one."""
    kinds = ["manylinux_{}_{}".format(*glibc)]
    if glibc == (2, 17):
        kinds.append("manylinux2014")  # The same, as pip 19.3 to 20.2 knows it.
    platform = ".".join(f"{kind}_{elf.processor(tree / 'bin/gputrace')}" for kind in kinds)
    environment = os.environ | {"GPUTRACE_WHEEL_TREE": str(tree.resolve()), "GPUTRACE_WHEEL_PLATFORM": platform}
    command = [str(fetch("dist") / "bin/hatchling"), "build", "-t", "wheel", "-d", str(output.resolve())]
    subprocess.run(command, cwd=SOURCE, env=environment, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["debian", "portable"])
    parser.add_argument("stage", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    os.umask(0o022)
    arguments.output.mkdir(parents=True, exist_ok=True)
    if arguments.kind == "debian":
        print(write_debian_package(arguments.stage, arguments.output))
        return
    tree = arguments.stage / "usr"
    glibc = add_libraries(tree)
    print(write_tarball(tree, arguments.output), flush=True)
    write_wheel(tree, glibc, arguments.output)


if __name__ == "__main__":
    main()
