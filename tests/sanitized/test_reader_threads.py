"""The reader's threads, under ThreadSanitizer."""

import jobs
import pytest
from harness import BUILD
from recordings import import_ranks

FORKS = """
    for (int child = 0; child < 5; child++)
        if (!fork()) {
            for (int i = 0; i < 40; i++) launch(0), multiply(8 + child), cudaDeviceSynchronize();
            return cudaFree((void *)8) == 0;
        }
    while (wait(0) > 0) {}"""


@pytest.mark.parametrize("source", ["imported", "native"])
def test_reading_many_processes_has_no_race(work, source):
    if source == "imported":
        import_ranks(work, 8, 50)
    else:
        jobs.record(work, FORKS)
    for command in (["diagnose"], ["summary"], ["report", "-o", "report.html"]):
        done = work.run("setarch", "-R", BUILD / "threads/gputrace", *command, work.traces, traced=False)
        assert done.returncode in (0, 1) and "ThreadSanitizer" not in done.stderr, done.stderr
    assert len(work.json("summary")[0]["processes"]) >= 5
