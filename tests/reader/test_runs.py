"""Which traces make a run: the newest, the ranks of a job, and one clock for all."""

import resource
import socket

import pytest
from synthetic import Trace

SECOND = 10**9


def add(work, pid, run, second=1, **options):
    trace = Trace(pid=pid, start=second * SECOND + pid, run=run, **options)
    trace.lane().call("cudaSetDevice", 0, at=100)
    return trace.write(work.traces)


def runs(work, *options):
    return [sorted(process["pid"] for process in run["processes"]) for run in work.json("summary", *options)]


def test_a_folder_means_its_newest_run(work):
    old = add(work, 1, "old")
    add(work, 2, "new", second=5), add(work, 3, "new", second=6)
    assert runs(work) == [[2, 3]]
    assert runs(work, "--all-runs") == [[1], [2, 3]]
    assert runs(work, old) == [[1]]


LAUNCHERS = {
    "torchrun": lambda rank: {"RANK": rank, "TORCHELASTIC_RUN_ID": "4711"},
    "static torchrun": lambda rank: {"RANK": rank, "TORCHELASTIC_RUN_ID": "none", "MASTER_ADDR": "a", "MASTER_PORT": 1},
    "slurm": lambda rank: {"SLURM_PROCID": rank, "SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0},
    "open mpi": lambda rank: {"OMPI_COMM_WORLD_RANK": rank, "PMIX_NAMESPACE": "job@1", "SLURM_PROCID": 0},
}


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_ranks_are_one_run_and_a_repeat_is_another(work, launcher):
    for pid, rank, second in (1, 0, 1), (2, 1, 1), (3, 1, 3), (4, 0, 3):
        add(work, pid, f"run{pid}", second, env=LAUNCHERS[launcher](rank))
    assert runs(work, "--all-runs") == [[1, 2], [3, 4]]
    assert [(call["pid"], call["id"]) for call in work.json("calls", "--rank", 0)] == [(4, 10**12 + 1)]
    assert "no traced process has rank 5" in work.gputrace("summary", "--rank", 5, status=(2,)).stderr


@pytest.mark.parametrize(
    "environments",
    [
        [{"RANK": rank, "TORCHELASTIC_RUN_ID": "none"} for rank in (0, 1)],
        [LAUNCHERS["static torchrun"](rank) for rank in (0, 1)],
        [{"SLURM_JOB_ID": 7, "SLURM_PROCID": 0}] * 2,
        [{"SLURM_JOB_ID": 7}] * 2,
        [{"SLURM_JOB_ID": 7, "SLURM_STEP_ID": step, "SLURM_PROCID": step} for step in (0, 1)],
    ],
    ids=["default id", "same address much later", "batch script", "allocation", "two steps"],
)
def test_these_are_separate_runs(work, environments):
    for pid, env in enumerate(environments, 1):
        add(work, pid, f"run{pid}", second=100 * pid, env=env)
    assert runs(work, "--all-runs") == [[1], [2]]


def test_machines_meet_on_the_wall_clock_and_a_step_in_it_is_ignored(work):
    add(work, 1, "job", second=500, realtime=10**18)
    add(work, 2, "job", second=7, realtime=10**18 + 2 * SECOND, host="other", boot_id="other")
    add(work, 3, "job", second=501, realtime=10**18 + 60 * SECOND)
    starts = [(call["pid"], round(call["start_ns"] / SECOND)) for call in work.json("calls")]
    assert starts == [(1, 0), (3, 1), (2, 2)]
    assert "2 machines" in work.gputrace("summary").stdout


def test_a_bad_file_beside_good_ones_is_skipped_with_a_warning(work):
    add(work, 1, "run")
    (work.traces / "broken.gtrace").write_text("text")
    assert runs(work) == [[1]]
    assert "broken.gtrace is not a gputrace trace" in work.gputrace("libs").stderr


def test_more_ranks_than_descriptors(work):
    for rank in range(100):
        add(work, rank + 1, f"run{rank}", env=LAUNCHERS["slurm"](rank))

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))

    assert "100 GPU calls in 100 processes" in work.gputrace("summary", preexec_fn=limit).stdout
    assert work.gputrace("calls", "--json", preexec_fn=limit).stdout.count("\n") == 100


@pytest.mark.parametrize(("boot_id", "state"), [("an earlier one", "vanished"), ([], None)])
def test_a_process_in_a_sandbox_on_this_host_is_not_taken_for_dead(work, boot_id, state):
    """A trace from gVisor has neither a boot id nor a lock."""
    trace = Trace(host=socket.gethostname(), boot_id=boot_id)
    trace.lane().call("cudaSetDevice", 0, at=100)
    trace.ending = (0, 0)
    trace.write(work.traces)
    assert work.json("summary")[0]["processes"][0]["state"] == state
