"""Runs each cmocka program of tests/unit."""

import pytest
from harness import BUILD, ROOT


@pytest.mark.parametrize("name", sorted(source.stem for source in (ROOT / "tests/unit").glob("*_test.c")))
def test_unit(work, name):
    # Older ThreadSanitizers cannot place their shadow memory under a kernel that randomises many bits.
    done = work.run(*(["setarch", "-R"] if "threads" in name else []), BUILD / "unit" / name, traced=False)
    assert done.returncode == 0 and "PASSED" in done.stderr, done.stdout + done.stderr
