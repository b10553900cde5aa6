"""Makes an installed tree self-contained: the libraries that it needs go beside the shim, with their licences."""

import json
import shutil
import sys
from pathlib import Path

import elf
from fetch import fetch
from pins import CONDA_CHANNEL
from project import LIBIBERTY_NOTICE, SOURCE

OLDEST_GLIBC = (2, 17)
COMPILED_IN = ["liblz4.a", "libxxhash.a"]


def copy_with_dependencies(names: list[str], source: Path, target: Path) -> set[str]:
    """Returns the names of all that it copied."""
    copied = set()
    target.mkdir(exist_ok=True)
    for name in names:
        if not elf.is_part_of_glibc(name) and not (target / name).exists():
            shutil.copyfile(source / name, target / name)
            copied |= {name} | copy_with_dependencies(elf.needed_libraries(target / name), source, target)
    return copied


def write_licences(libraries: set[str], bundled: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    shutil.copyfile(SOURCE / "LICENSE", folder / "LICENSE")
    notices = ["gputrace comes with these works of others. Their licences are in the folders of the same names.\n"]
    for info in sorted(bundled.glob("*.info")):
        files = {Path(entry["_path"]).name for entry in json.loads((info / "paths.json").read_text())["paths"]}
        if not files & libraries:
            continue
        package, about = (json.loads((info / name).read_text()) for name in ("index.json", "about.json"))
        notices.append(
            f"{package['name']} {package['version']}: {', '.join(sorted(files & libraries))}\n"
            f"Licence: {package['license']}\nSource: {about['home']}\n"
            f"Unchanged, from: {CONDA_CHANNEL}/{package['subdir']}/{info.stem}\n"
        )
        if package["license"] != "Unlicense":  # SQLite is in the public domain, and comes without a text.
            shutil.copytree(info / "licenses", folder / package["name"])
        if package["license"].startswith("LGPL-3"):  # It is a set of additions to the GPL.
            shutil.copyfile("/usr/share/common-licenses/GPL-3", folder / package["name"] / "COPYING")
    (folder / "NOTICE").write_text("\n".join([*notices, LIBIBERTY_NOTICE]))


def add_libraries(tree: Path) -> None:
    bundled, private = fetch("bundled"), tree / "lib/gputrace"
    private.mkdir()
    (tree / "lib/libgputrace.so").rename(private / "libgputrace.so")
    libraries = copy_with_dependencies(elf.needed_libraries(tree / "bin/gputrace"), bundled / "lib", private)
    write_licences(libraries | set(COMPILED_IN), bundled, tree / "share/doc/gputrace")
    for file in [tree / "bin/gputrace", *private.rglob("*.so*")]:
        if elf.needed_glibc(file) > OLDEST_GLIBC:
            sys.exit(f"{file} needs a newer glibc than the package promises")
