"""A short, seeded run of the fuzzer. `make fuzz` is the long one."""

import re

from harness import BUILD
from seeds import write_seeds


def test_mutated_traces_do_the_reader_no_harm(work):
    corpus = work.path / "corpus"
    corpus.mkdir()
    work.traces.mkdir()
    write_seeds(corpus)
    options = ["-seed=1", "-runs=3000", "-timeout=60", "-close_fd_mask=3", "-print_final_stats=1"]
    # A direct child would inherit pytest's peak memory, and count it against its own limit.
    done = work.run("sh", "-c", '"$@"; exit', "sh", BUILD / "reader_fuzz", *options, corpus, traced=False, timeout=900)
    assert done.returncode == 0, done.stderr[-4000:]
    # Seeds that stopped at the header would cover a few hundred edges.
    assert int(re.findall(r"cov: (\d+)", done.stderr)[-1]) > 3000
