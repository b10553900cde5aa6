"""The shim's sanitizers catch what they are there for."""

import signal

import pytest
from harness import BUILD, SHIM

PROGRAM = BUILD / "planted_faults"

pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="the shim is sanitized only on x86-64")


def test_the_shim_under_test_is_sanitized():
    assert b"__asan_report_" in SHIM.read_bytes()


@pytest.mark.parametrize("way", ["store", "copy"])
@pytest.mark.parametrize("place", ["stack", "global", "arena", "pages"])
def test_one_byte_too_many(work, place, way):
    assert work.run(PROGRAM, place, way, "21", traced=False).returncode == 0
    run = work.run(PROGRAM, place, way, "22", traced=False)
    assert run.returncode == 99 and "bad access" in run.stderr


def test_undefined_behaviour(work):
    assert work.run(PROGRAM, "stack", "sum", "21", traced=False).returncode == 0
    assert work.run(PROGRAM, "stack", "sum", "22", traced=False).returncode == -signal.SIGILL
