"""Makes an installed tree self-contained: the libraries that it needs go beside the shim, with their licences."""

import json
import shutil
import sys
from pathlib import Path

import elf
from debian_package import PACKAGE_OF
from fetch import fetch
from pins import CONDA_CHANNEL
from project import LIBIBERTY_NOTICE, SOURCE

COMPILED_IN = {"liblz4.a": "liblz4-dev", "libxxhash.a": "libxxhash-dev"}
COMMON_LICENCES = Path("/usr/share/common-licenses")
DEBIAN = "https://packages.debian.org"
OLDEST_GLIBC = (2, 17)


def copy_with_dependencies(names: list[str], sources: list[Path], target: Path) -> set[str]:
    """Returns the names of all that it copied."""
    copied = set()
    target.mkdir(exist_ok=True)
    for name in names:
        if not elf.is_part_of_glibc(name) and not (target / name).exists():
            shutil.copyfile(next(folder / name for folder in sources if (folder / name).exists()), target / name)
            copied |= {name} | copy_with_dependencies(elf.needed_libraries(target / name), sources, target)
    return copied


def copy_conda_licences(libraries: set[str], bundled: Path, folder: Path) -> list[str]:
    """Returns a notice for each package."""
    notices = []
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
            shutil.copyfile(COMMON_LICENCES / "GPL-3", folder / package["name"] / "COPYING")
    return notices


def copy_debian_licences(libraries: set[str], root: Path, folder: Path) -> list[str]:
    """Returns a notice for each package."""
    notices = []
    for library in sorted(libraries):
        package = (PACKAGE_OF | COMPILED_IN)[library]
        terms = (root / "usr/share/doc" / package / "copyright").read_text()
        (folder / package).mkdir()
        (folder / package / "copyright").write_text(terms)
        for licence in COMMON_LICENCES.iterdir():
            if str(licence) in terms:
                shutil.copyfile(licence, folder / package / licence.name)
        notices.append(f"{package}: {library}\nUnchanged, from, and with its source at: {DEBIAN}/{package}\n")
    return notices


def add_libraries(tree: Path) -> tuple[int, int]:
    """Returns the oldest glibc that the tree runs on."""
    reader, private, documents = tree / "bin/gputrace", tree / "lib/gputrace", tree / "share/doc/gputrace"
    is_arm = elf.processor(reader) == "aarch64"
    root = fetch("aarch64" if is_arm else "bundled")
    sources = [root / "lib/aarch64-linux-gnu", root / "usr/lib/aarch64-linux-gnu"] if is_arm else [root / "lib"]
    private.mkdir()
    (tree / "lib/libgputrace.so").rename(private / "libgputrace.so")
    libraries = copy_with_dependencies(elf.needed_libraries(reader), sources, private) | set(COMPILED_IN)

    documents.mkdir(parents=True)
    shutil.copyfile(SOURCE / "LICENSE", documents / "LICENSE")
    notices = (copy_debian_licences if is_arm else copy_conda_licences)(libraries, root, documents)
    heading = "gputrace comes with these works of others. Their licences are in the folders of the same names.\n"
    (documents / "NOTICE").write_text("\n".join([heading, *notices, LIBIBERTY_NOTICE]))

    newest = max([reader, *private.iterdir()], key=elf.needed_glibc)
    if not is_arm and elf.needed_glibc(newest) > OLDEST_GLIBC:
        sys.exit(f"{newest} needs a newer glibc than the package promises")
    return max(OLDEST_GLIBC, elf.needed_glibc(newest))
