"""Makes packages of what `make install PREFIX=/usr` has put into a folder, and prints their names."""

import argparse
import os
from pathlib import Path

from bundle import add_libraries
from debian_package import write_debian_package
from portable_packages import write_tarball, write_wheel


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
    add_libraries(tree)
    print(write_tarball(tree, arguments.output))
    print(write_wheel(tree, arguments.output))


if __name__ == "__main__":
    main()
