import os

import platforms
import pytest

pytest.register_assert_rewrite("harness")


@pytest.fixture
def work(tmp_path):
    from harness import Workspace

    return Workspace(tmp_path)


@pytest.fixture
def simulated() -> None:
    import simulator

    simulator.require()


@pytest.fixture
def on_tmpfs(work):
    """Runs a traced script whose traces go to a disk of its own with these mount options, and copies them out."""
    from harness import SHIM

    isolate = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    (work.path / "disk").mkdir()
    if work.run(*isolate, "mount -t tmpfs none disk", traced=False).returncode:
        pytest.skip("this user cannot mount a tmpfs")

    def run(options, script="./app"):
        traced = f"LD_PRELOAD={SHIM} GPUTRACE_DIR=disk/out sh -ec '{script}' && cp -rT disk copy"
        done = work.run(*isolate, f"mount -t tmpfs -o {options} none disk && {traced}", traced=False)
        assert done.returncode == 0, done.stderr
        if (work.path / "copy/out").exists():
            (work.path / "copy/out").rename(work.traces)
        return done

    return run


def pytest_runtest_setup(item):
    if reason := os.environ.get("GPUTRACE_TEST_SKIP"):
        pytest.skip(reason)
    for platform, name in (("aarch64", "not_emulated"), ("gvisor", "not_in_gvisor")):
        for mark in item.iter_markers(name) if platform == platforms.CURRENT else ():
            if mark.kwargs.get("case", "") in item.name:
                pytest.skip(mark.args[0])


def pytest_unconfigure(config):
    """Ends the output with the totals on a line of their own."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter:
        count = {kind: len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")}
        skipped = f", {count['skipped']} skipped" if count["skipped"] else ""
        print(f"{count['passed']} passed, {count['failed'] + count['error']} failed{skipped}")
