"""Each way of installing gputrace explains a crash in real cuDNN, away from the checkout."""

import shutil
import sys

import platforms
import pytest
from harness import PREAMBLE, ROOT, fetched
from installing import ISOLATE, assert_explains_crash, assert_traces_crash, build_crash, on_private_system, package

BY_NAME_ALONE = "! LD_PRELOAD=libgputrace.so ./app --crash; gputrace crash"


def unpack_tarball(folder, processor="x86_64"):
    shutil.unpack_archive(package(f"*-{processor}.tar.gz"), folder)
    (tree,) = folder.glob("gputrace-*")
    return tree


@pytest.mark.parametrize(("platform", "stack"), [("glibc-2.17", "cuda10"), ("glibc-2.28", "cuda12")])
def test_tarball_in_a_root_that_has_only_an_old_glibc(work, platform, stack):
    build_crash(work, stack, platform)
    unpack_tarball(work.path).rename(work.path / "moved")
    (work.path / "lib64").mkdir()
    for library in platforms.old_libraries(platform):
        shutil.copy(library, work.path / "lib64")
    if stack == "cuda12":  # cuDNN 9 needs zlib.
        shutil.copy(fetched("bundled") / "lib/libz.so.1", work.path / "lib64")
    mounts = [f"mkdir -p .{folder}; mount --rbind {folder} .{folder}" for folder in ("/proc", "/dev", fetched(stack))]

    def run_reader(*arguments):
        script = "; ".join([*mounts, 'PATH=$PATH:/sbin:/usr/sbin exec chroot . /moved/bin/gputrace "$@"'])
        return work.run(*ISOLATE, script, "sh", *arguments, traced=False, env={"GPUTRACE_DIR": "/traces"})

    assert_traces_crash(run_reader)


@pytest.mark.parametrize(("processor", "licence"), [("x86_64", "elfutils/COPYING"), ("aarch64", "libdw1/LGPL-3")])
def test_tarball_has_a_licence_for_each_library(work, processor, licence):
    tree = unpack_tarball(work.path, processor)
    notice = (tree / "share/doc/gputrace/NOTICE").read_text()
    libraries = {file.name for file in tree.glob("lib/**/*.so.*")}
    assert "libdw.so.1" in libraries
    assert [library for library in libraries if library not in notice] == []
    assert "GENERAL PUBLIC LICENSE" in (tree / "share/doc/gputrace" / licence).read_text()


@pytest.mark.parametrize("kind", ["tarball", "wheel"])
def test_portable_package_for_aarch64_in_a_root_that_has_only_glibc(work, kind):
    if kind == "tarball":
        unpack_tarball(work.path, "aarch64").rename(work.path / "tree")
    else:
        # As pip would on Arm.
        shutil.unpack_archive(package("*_aarch64.whl"), work.path, "zip")
        (data,) = work.path.glob("gputrace-*.data")
        (data / "data").rename(work.path / "tree")
        (data / "scripts").rename(work.path / "tree/bin")
        (work.path / "tree/bin/gputrace").chmod(0o755)
    (work.path / "root/lib").mkdir(parents=True)
    for name in ("ld-linux-aarch64.so.1", "libc.so.6", "libm.so.6"):
        shutil.copy(fetched("aarch64") / "lib/aarch64-linux-gnu" / name, work.path / "root/lib")
    source = 'int main() { dlopen("libcuda.so.1", RTLD_NOW); return 1; }'
    (work.path / "app.c").write_text(PREAMBLE + source)
    work.run(*platforms.cross_compiler("gcc", "aarch64"), "app.c", "-o", "app", traced=False, check=True)
    command = ["env", "QEMU_LD_PREFIX=root", "tree/bin/gputrace", "run", "--", "./app"]
    done = work.run(sys.executable, platforms.__file__, "aarch64", *command, traced=False)
    assert "[driver-missing]" in done.stderr


def test_debian_package(work):
    build_crash(work)
    script = f"""dpkg --no-triggers --install {package("*_amd64.deb")}
        {BY_NAME_ALONE}
        gputrace run -q -- printenv LD_PRELOAD
        dpkg --no-triggers --remove gputrace
        test ! -e /usr/lib/libgputrace.so"""
    output = on_private_system(work, script)
    assert_explains_crash(output)
    assert "\n/usr/lib/libgputrace.so\n" in output


def test_debian_package_for_aarch64(work):
    deb = package("*_arm64.deb")
    work.run("dpkg-deb", "--extract", deb, ".", traced=False)
    emulated = work.run("qemu-aarch64-static", "-L", fetched("aarch64"), "usr/bin/gputrace", "--version", traced=False)
    assert emulated.stdout == work.gputrace("--version").stdout
    assert "libdw1" in work.run("dpkg-deb", "--field", deb, "Depends", traced=False).stdout


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="the source is not a git repository")
def test_make_install_from_a_clone(work):
    build_crash(work)
    script = f"""git clone --quiet file://{ROOT} clone
        export MAKEFLAGS="-s -j$(nproc)"
        make -C clone install
        mv clone moved
        {BY_NAME_ALONE}
        make -C moved install DESTDIR=$PWD/staged PREFIX=/opt/tracer
        make -C moved uninstall
        test -z "$(find /usr/local/bin /usr/local/lib /usr/local/share -maxdepth 3 -name '*gputrace*')"
        rm -rf moved"""
    assert_explains_crash(on_private_system(work, script))
    (work.path / "staged/opt/tracer").rename(work.path / "elsewhere")
    assert_traces_crash(lambda *arguments: work.run("elsewhere/bin/gputrace", *arguments, traced=False))
