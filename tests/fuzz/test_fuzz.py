"""A short, seeded run of the fuzzer. `make fuzz` is the long one."""

import re

from harness import BUILD
from repeating import CAPPED, SHORT, record
from seeds import write_seeds


def test_mutated_traces_do_the_reader_no_harm(work):
    corpus = work.path / "corpus"
    corpus.mkdir()
    work.traces.mkdir()
    crashing = "start(); for (int i = 0; i < 20; i++) step(i); activate(3, 0); raise(SIGSEGV);"
    runs = [
        record(work.path / "capped", SHORT | CAPPED | {"GPUTRACE_TIMING": "sampled"}),
        record(work.path / "crashed", SHORT, crashing, status=-11),
    ]
    write_seeds(corpus, [trace for run in runs for trace in run.traces.glob("*.gtrace")])
    options = ["-seed=1", "-runs=3000", "-timeout=60", "-close_fd_mask=3", "-print_final_stats=1"]
    # A direct child would inherit pytest's peak memory, and count it against its own limit.
    done = work.run("sh", "-c", '"$@"; exit', "sh", BUILD / "reader_fuzz", *options, corpus, traced=False, timeout=900)
    assert done.returncode == 0, done.stderr[-4000:]
    # Seeds that stopped at the header would cover a few hundred edges.
    assert int(re.findall(r"cov: (\d+)", done.stderr)[-1]) > 3000
