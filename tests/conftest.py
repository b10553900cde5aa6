import pytest

pytest.register_assert_rewrite("harness")


@pytest.fixture
def work(tmp_path):
    from harness import Workspace

    return Workspace(tmp_path)


def pytest_unconfigure(config):
    """Ends the output with the totals on a line of their own."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter:
        count = {kind: len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")}
        skipped = f", {count['skipped']} skipped" if count["skipped"] else ""
        print(f"{count['passed']} passed, {count['failed'] + count['error']} failed{skipped}")
