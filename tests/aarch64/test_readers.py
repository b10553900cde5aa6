"""Either reader gives the same account of either processor's trace."""

import re

import crashing
import platforms
import pytest
from harness import BUILD

IN_LIBC = r'\{"file":"[^"]*/libc[.-][^}]*}'
SOURCE = "int main() { for (int i = 0; i < 9000; i++) cudaSetDevice(i % 2 * FAIL); return cudaSetDevice(SEGV) + 1; }"


@pytest.mark.parametrize(("platform", "build", "counter"), [(None, BUILD, "rip"), ("aarch64", BUILD / "aarch64", "pc")])
def test_both_readers_agree(work, monkeypatch, platform, build, counter):
    monkeypatch.setattr(platforms, "CURRENT", platform)
    crashing.build(work, SOURCE)
    work.run(traced=False, preload=[build / "libgputrace.so"])

    def on_aarch64(*arguments):
        return work.run(BUILD / "aarch64/gputrace", *arguments, traced=False).stdout

    for command in ("calls", "summary", "libs"):
        ours, theirs = work.gputrace(command, "--json").stdout, on_aarch64(command, "--json")
        assert re.sub(IN_LIBC, "", theirs) == re.sub(IN_LIBC, "", ours)
    (crash,) = work.json("crash")
    assert counter in crash["registers"] and len(work.json("calls")) == 9001
    # Only the emulator finds the aarch64 libc, so the frames are compared up to main.
    native, emulated = (text.partition(" main")[:2] for text in (work.gputrace("crash").stdout, on_aarch64("crash")))
    assert emulated == native and native[1]
