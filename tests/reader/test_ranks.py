"""Jobs of many ranks: the straggler, the rank that skips a collective, and a thousand traces."""

import contextlib
import re
import resource
import shutil

import jobs
import pytest
from harness import READER


@pytest.mark.parametrize(
    ("waits", "kernels", "straggler"),
    [
        ([900, 880, 10, 910], [0] * 4, 2),
        ([900, 900, 900, 900], [500, 5, 480, 510], 1),
        ([900, 880, 850, 910], [50, 52, 49, 55], None),
        ([9, 8, 0, 9], [0] * 4, None),
        ([5, 5, 900, 5], [0] * 4, None),
    ],
    ids=["slow host", "slow device", "even", "too little to matter", "one fast rank"],
)
def test_the_straggler_is_the_rank_that_waits_least(work, waits, kernels, straggler):
    for rank in range(4):
        jobs.write_rank(work, rank, waits[rank], kernels[rank])
    assert work.json("summary")[0]["straggler"] == straggler
    verdict = "No rank stands out" if straggler is None else f"Rank {straggler} on node0 is the straggler"
    assert verdict in work.gputrace("summary").stdout


@pytest.mark.parametrize("asynchronous", [0, 1])
def test_the_rank_that_skips_a_collective_is_named(work, asynchronous):
    body = """
        ncclUniqueId id; ncclComm_t communicator; int rank = atoi(getenv("RANK")), total;
        if (!rank) ncclGetUniqueId(&id), fwrite(&id, sizeof id, 1, fopen("id", "w")), fflush(0);
        else fread(&id, sizeof id, 1, fopen("id", "r"));
        puts("up");
        ncclCommInitRank(&communicator, 4, id, rank);
        for (int i = 0; i < 3 - (rank == 2); i++)
            ncclAllReduce(&rank, &total, 1, ncclInt, ncclSum, communicator, 0), cudaStreamSynchronize(0);
        getchar();"""
    jobs.build(work, body)
    with contextlib.ExitStack() as stack:
        for rank in range(4):
            env = {"RANK": rank, "WORLD_SIZE": 4, "TORCHELASTIC_RUN_ID": "job", "GPUSIM_NCCL_ASYNC": asynchronous}
            stack.enter_context(jobs.running(work, env=env)).stdout.readline()

        def stuck_ranks():
            views = work.json("watch", "--stuck-after", "300ms")
            return [view["rank"] for view in views if any(thread["stuck"] for thread in view["threads"])]

        jobs.eventually(lambda: stuck_ranks() == [0, 1, 3])
        (hang,) = jobs.eventually(lambda: [row for row in work.json("diagnose") if row["id"] == "hang"], seconds=40)
    assert re.search(r"[Rr]ank 2\b", hang["title"]), hang


def test_every_command_takes_rank(work):
    commands = re.findall(r"^  (\w+)  ", work.gputrace("--help").stdout, re.M)
    assert len(commands) > 10
    without = [name for name in commands if "--rank" not in work.gputrace(name, "--help").stdout]
    assert without == ["doctor", "import"], "which read no trace"
    jobs.build(work, "launch(0);")
    assert "(rank 1, " in work.gputrace("run", "--rank", 1, "--", "sh", "-c", "RANK=0 ./app; RANK=1 ./app").stderr


def test_1024_ranks_need_little_memory_and_few_descriptors(work):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    for rank in range(1024):
        jobs.write_rank(work, rank, waits_ms=10 if rank == 777 else 500)
    for command in ("export -o a.pftrace", "export -o a.db", "report", "watch", "summary"):
        done = work.run("time", "-f", "%M", READER, *command.split(), traced=False, preexec_fn=limit)
        assert done.returncode == 0 and int(done.stderr.split()[-1]) < 256 << 10, done.stderr
    assert "2,048 GPU calls in 1,024 processes" in done.stdout
    assert "Rank 777 on node97 is the straggler" in done.stdout
    assert "128 machines agree only as well as their wall clocks" in done.stdout
    assert (work.path / "report.html").stat().st_size < 5e6
    shutil.rmtree(work.traces)
