import platforms
import pytest

pytest.register_assert_rewrite("harness")


@pytest.fixture
def work(tmp_path):
    from harness import Workspace

    return Workspace(tmp_path)


def pytest_runtest_setup(item):
    mark = item.get_closest_marker("not_emulated")
    if mark and platforms.CURRENT == "aarch64" and mark.kwargs.get("case", "") in item.name:
        pytest.skip(mark.args[0])


def pytest_unconfigure(config):
    """Ends the output with the totals on a line of their own."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter:
        count = {kind: len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")}
        skipped = f", {count['skipped']} skipped" if count["skipped"] else ""
        print(f"{count['passed']} passed, {count['failed'] + count['error']} failed{skipped}")
