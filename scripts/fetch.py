#!/usr/bin/env python3
"""Fetches what the tests need into a cache outside the checkout, and prints where each part is.

A *stack* is one generation of NVIDIA's libraries, with `include/` and `lib/` folders of links into
the packages' own layout. An *environment* is a Python virtual environment. A *root* holds the headers
and libraries of another platform, or a build of CPython. An *add-on* has only `site-packages/`.
`pins.py` lists them all.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
import zipfile
from pathlib import Path

from pins import ADD_ONS, CONDA_CHANNEL, ENVIRONMENTS, GROUPS, ROOTS, STACKS, CondaPackage, Root, Stack


def cache_folder() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("GPUTRACE_CACHE") or user_cache / "gputrace")


def pip_install(environment: Path, *arguments: str) -> None:
    options = ["--quiet", "--disable-pip-version-check", "--no-cache-dir"]
    command = [str(environment / "bin/python"), "-m", "pip", "install", *options, *arguments]
    subprocess.run(command, check=True, stdout=sys.stderr)


def make_environment(folder: Path, requirements: tuple[str, ...]) -> None:
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    if requirements:
        pip_install(folder, *requirements)


def unpack_conda(package: CondaPackage, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        archive = Path(scratch) / package.file
        digest = hashlib.sha256()
        url = f"{CONDA_CHANNEL}/{package.platform}/{package.file}"
        with urllib.request.urlopen(url, timeout=120) as source, archive.open("wb") as copy:
            while chunk := source.read(1 << 20):
                digest.update(chunk)
                copy.write(chunk)
        if digest.hexdigest() != package.sha256:
            sys.exit(f"{package.file} does not have the pinned checksum")
        if archive.suffix == ".conda":
            with zipfile.ZipFile(archive) as outer:
                outer.extractall(scratch)
            (archive,), (info,) = Path(scratch).glob("pkg-*"), Path(scratch).glob("info-*")
            subprocess.run(["tar", "-xf", info, "-C", folder], check=True)
        if archive.suffix == ".bz2":
            shutil.unpack_archive(archive, folder)
        else:
            subprocess.run(["tar", "-xf", archive, "-C", folder, "--wildcards", *package.members], check=True)
    # The licences, the recipe and the list of files, which the next package would overwrite.
    (folder / "info").rename(folder / f"{package.file}.info")


def link_files(source: Path, target: Path) -> None:
    for file in source.rglob("*"):
        link = target / file.relative_to(source)
        if file.is_file() and file.suffix not in (".py", ".pyc", ".a") and not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.relpath(file, link.parent))


def make_stack(folder: Path, stack: Stack) -> None:
    site, conda = folder / "site-packages", folder / "conda"
    conda.mkdir(parents=True)
    if stack.wheels:
        pip_install(fetch("pip"), "--no-deps", "--no-compile", "--target", str(site), *stack.wheels)
    for package in stack.conda:
        unpack_conda(package, conda)
    for kind in ("include", "lib"):
        for source in [*site.glob(f"nvidia/*/{kind}"), conda / kind, *conda.glob(f"targets/*/{kind}")]:
            link_files(source, folder / kind)
    # Wheels lack the unversioned names that the linker looks for.
    for library in sorted((folder / "lib").glob("*.so.*")):
        plain = library.with_name(library.name.partition(".so.")[0] + ".so")
        if not plain.exists():
            plain.symlink_to(library.name)


def unpack_debian(packages: tuple[str, ...], architecture: str, folder: Path) -> None:
    """With their dependencies. apt works on a state of its own, so the machine's packages are not touched."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for part in ("lists/partial", "archives/partial"):
            (Path(scratch) / part).mkdir(parents=True)
        settings = [f"Dir::State={scratch}", f"Dir::Cache={scratch}", "Dir::State::status=/dev/null"]
        settings += ["APT::Sandbox::User=root"]
        if architecture:
            settings += [f"APT::Architecture={architecture}", f"APT::Architectures={architecture}"]
        apt = ["apt-get", "-qq", "-oDebug::NoLocking=1", *(f"-o{setting}" for setting in settings)]
        subprocess.run([*apt, "update"], stdout=sys.stderr)  # A source that lacks the architecture may fail.
        download = ["install", "--download-only", "--no-install-recommends", *packages]
        subprocess.run([*apt, *download], check=True, stdout=sys.stderr)
        for archive in Path(scratch).glob("archives/*.deb"):
            subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)


def make_root(folder: Path, root: Root) -> None:
    folder.mkdir(parents=True)
    for package in root.conda:
        unpack_conda(package, folder)
    if root.debian:
        unpack_debian(root.debian, root.architecture, folder)
    for link in folder.rglob("*"):
        if link.is_symlink() and link.readlink().is_absolute():
            target = folder / link.readlink().relative_to("/")
            link.unlink()
            link.symlink_to(os.path.relpath(target, link.parent))


def fetch(name: str) -> Path:
    """Returns the folder of anything in `pins.py`, making it first if its pins have changed."""
    folder = cache_folder() / name
    pins = repr({**STACKS, **ROOTS, **ENVIRONMENTS, **ADD_ONS}[name])
    stamp = folder / "pins.txt"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        usable = name not in ENVIRONMENTS or (folder / "bin/python").exists()
        if not (usable and stamp.exists() and stamp.read_text() == pins):
            print(f"Fetching {name} into {folder}", file=sys.stderr, flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            if name in STACKS:
                make_stack(folder, STACKS[name])
            elif name in ROOTS:
                make_root(folder, ROOTS[name])
            elif name in ADD_ONS:
                pip_install(fetch("pip"), "--no-deps", "--target", str(folder / "site-packages"), *ADD_ONS[name])
            else:
                make_environment(folder, ENVIRONMENTS[name])
            stamp.write_text(pins)
    return folder


def main(names: list[str]) -> None:
    known = [*STACKS, *ROOTS, *ENVIRONMENTS, *ADD_ONS, *GROUPS]
    if not names or not set(names) <= set(known):
        sys.exit(f"usage: fetch.py NAME...\nnames: {' '.join(known)}")
    for name in [member for each in names for member in GROUPS.get(each, (each,))]:
        try:
            print(fetch(name))
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"Could not fetch {name}: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
