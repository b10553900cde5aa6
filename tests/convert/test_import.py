"""Other profilers' files: what is taken from them, and what is said of those that cannot be read."""

import gzip
import hashlib
import json
import sqlite3
import tarfile

import pytest
from recordings import BACKWARD, Profile, write_nsight


def kernels_of(work, *paths):
    return {row["name"]: (row["launches"], row["device_ns"]) for row in work.json("kernels", *paths)}


def refusal(work, path, command="import"):
    return work.gputrace(command, path, status=(2,)).stderr


TRAINED = {f"forward_{number}": (4, 4_000_000) for number in range(4)}
TRAINED |= {"backward": (4, 4_000_000), "update": (4, 404_000)}


@pytest.mark.parametrize("name", ["new.json", "old.json", "new.json.gz", "run.sqlite", "run.sqlite.gz"])
def test_every_spelling_gives_the_same_run(work, name):
    path, profile = work.path / name, Profile().train()
    if "sqlite" not in name:
        profile.write(path, name[:3])
    elif write_nsight(work.path / "run.sqlite", [profile]) != path:
        path.write_bytes(gzip.compress((work.path / "run.sqlite").read_bytes()))
    assert "gputrace diagnose" in work.gputrace("import", path).stdout
    assert kernels_of(work) == kernels_of(work, path) == TRAINED
    (summary,) = work.json("summary")
    assert summary["steps"] == 4 and summary["devices"][0]["busy_ns"] == 20_444_000
    assert summary["processes"][0]["state"] == "imported" and summary["devices"][0]["peak_bytes"] is None
    assert work.json("memory")[0]["copies"]["host_to_device"]["bytes"] == 4 * 4096
    assert work.json("diagnose") == []


def test_fractions_of_a_microsecond_survive_a_time_since_1970(work):
    profile = Profile()
    profile.launch("short", 7777)
    text = profile.text("old").replace('"dur": 7777', '"dur": 1.234').replace("10011,", "10011.567,")
    (work.path / "trace.json").write_text(text)
    (launch,) = work.json("kernels", "--slowest", 1, "trace.json")
    assert (launch["start_ns"], launch["device_ns"]) == (11_567, 1234)


@pytest.mark.parametrize(
    ("marks", "steps", "basis"),
    [
        (("optimizer", "profiler", "loader"), 2, "one step of the optimizer"),
        (("optimizer",), 5, "one step of the optimizer"),
        (("profiler", "loader"), 3, "one step of the profiler"),
        (("loader",), 4, "one batch of the loader"),
        ((), 8, "one backward pass"),
    ],
)
def test_steps_come_from_the_best_marks(work, marks, steps, basis):
    path = Profile().train(steps, marks=marks).write(work.path / "trace.json")
    assert len(work.json("steps", path)) == steps
    assert basis in work.gputrace("steps", path).stdout


def test_two_optimizers_in_a_row_end_one_step(work):
    profile = Profile()
    for _ in range(4):
        profile.train(1)
        with profile.scope("Optimizer.step#Adam.step"):
            profile.launch("adam")
    assert len(work.json("steps", profile.write(work.path / "trace.json"))) == 4


def test_work_counts_without_its_launch_and_a_launch_without_its_work_does_not(work):
    profile = Profile()
    profile.run("earlier", 500)
    profile.call("cudaGraphLaunch")
    for name in ("first", "second", "second"):
        profile.run(name, 10)
    profile.call("cudaLaunchKernel")
    path = profile.write(work.path / "trace.json")
    assert kernels_of(work, path) == {"earlier": (1, 500_000), "first": (1, 10_000), "second": (2, 20_000)}


def test_lines_come_from_python_and_backward_work_goes_to_its_forward_line(work):
    profile = Profile()
    with profile.function("train.py(10): main"):
        with (
            profile.function("models/net.py(7): forward"),
            profile.function("torch/nn/functional.py(99): relu"),
            profile.scope("aten::relu", "cpu_op", **{"Sequence number": 3}),
        ):
            profile.launch("forward", 100)
        with profile.function("torch/_tensor.py(500): backward"):
            with profile.scope("ReluBackward0", "cpu_op", BACKWARD, **{"Sequence number": 3}):
                profile.launch("backward", 200, BACKWARD)
            with profile.scope("torch::autograd::AccumulateGrad", "cpu_op", BACKWARD):
                profile.launch("sum", 40, BACKWARD)
    rows = work.json("lines", profile.write(work.path / "trace.json"))
    found = {(row["file"], row["line"]): (row["device_ns"], row["backward_ns"]) for row in rows}
    assert found == {("models/net.py", 7): (300_000, 200_000), ("train.py", 10): (40_000, 40_000)}


def test_operators_have_the_shapes_of_their_libraries_calls(work):
    profile = Profile(rank=0)
    product = {"Input Dims": [[96], [32, 64], [64, 96]], "Input Strides": [[1], [64, 1], [1, 64]]}
    with profile.scope("aten::addmm", "cpu_op", **product, **{"Input type": ["c10::Half"] * 3}):
        profile.launch("gemm")
    with (
        profile.scope("record_param_comms", "cpu_op", **{"In msg nelems": 1000, "dtype": "Float", "Group size": 2}),
        profile.scope("nccl:all_reduce"),
    ):
        profile.launch("ncclDevKernel_AllReduce", 50)
    matmul, collective = work.json("ops", profile.write(work.path / "trace.json"))
    assert [matmul[key] for key in ("op", "m", "n", "k", "dtype", "layout")] == ["matmul", 96, 32, 64, "fp16", "TN"]
    assert [collective[key] for key in ("op", "bytes", "ranks", "device_ns")] == ["all_reduce", 4000, 2, 50_000]


def test_several_files_are_ranks_and_so_are_the_processes_of_one(work):
    files = [Profile(rank).train().write(work.path / f"{rank}.json") for rank in (1, 0)]
    work.gputrace("import", *files)
    work.gputrace("import", *files)
    assert len(list(work.traces.iterdir())) == 2
    both = write_nsight(work.path / "both.sqlite", [Profile().train(), Profile().train()])
    for paths in ([], files, [both]):
        (summary,) = work.json("summary", *paths)
        assert sorted(process["rank"] for process in summary["processes"]) == [0, 1]
    assert kernels_of(work, "--rank", 1, both) == TRAINED


def test_a_long_recording_is_whole(work):
    profile = Profile(rank=1)
    for number in range(40_000):
        profile.launch(f"kernel_{number * 7919 % 1009}", number % 997 + 1)
    work.gputrace("import", profile.write(work.path / "trace.json"))
    assert next(work.traces.iterdir()).stat().st_size > 1 << 20
    assert sum(launches for launches, _ in kernels_of(work, "--rank", 1).values()) == 40_000


def test_nsight_has_statuses(work):
    profile = Profile().train()
    profile.call("cudaEventQuery")
    profile.call("cudaMalloc")
    path = write_nsight(work.path / "run.sqlite", [profile], {"cudaEventQuery": 600, "cudaMalloc": 2})
    assert [(call["function"], call["status_name"]) for call in work.json("calls", "--failed", path)] == [
        ("cudaMalloc", "cudaErrorMemoryAllocation")
    ]


@pytest.mark.parametrize(
    ("job", "cause"),
    [({"loading": 3000}, "input-starved"), ({"kernel": 2, "launches": 20, "between": 20}, "launch-bound")],
)
def test_a_few_short_steps_are_judged_by_their_shares(work, job, cause):
    path = Profile().train(3, **job).write(work.path / "trace.json")
    assert [finding["id"] for finding in work.json("diagnose", path)] == [cause]
    assert work.gputrace("diagnose", path).stderr.count("A profiler slows its host") == 1


@pytest.mark.parametrize("name", ["cut.json", "cut.json.gz", "cut.sqlite"])
def test_a_file_that_was_cut_short_gives_what_it_has(work, name):
    path, profile = work.path / name, Profile().train(200)
    data = (write_nsight(path, [profile]) if "sqlite" in name else profile.write(path)).read_bytes()
    path.write_bytes(data[: len(data) // 2 if "json" in name else -len(data) // 10])
    done = work.gputrace("kernels", "--json", path)
    assert "cut short" in done.stderr
    assert 300 < sum(json.loads(line)["launches"] for line in done.stdout.splitlines()) <= 1200


def test_an_event_that_is_not_json_costs_only_itself(work):
    text = Profile().train().text().replace('"bytes": 4096', '"bytes": 4096, "memory bandwidth (GB/s)": inf')
    (work.path / "trace.json").write_text(text.replace('"turn"', '"a "quoted" range"', 1))
    assert kernels_of(work, "trace.json") == TRAINED
    assert "1 of its events" in work.gputrace("kernels", "trace.json").stderr


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("my run.nsys-rep", b"NVIDIA Tegra Profiler Report\0", "nsys export --type sqlite 'my run.nsys-rep'"),
        ("empty.json", b"", "is empty"),
        ("notes.txt", b"hello", "neither torch.profiler's JSON nor"),
        ("config.json", b'{"lr": 0.1}', "has no traceEvents"),
        ("chrome.json", b'{"traceEvents": [{"ph": "X", "cat": "v8", "ts": 1, "dur": 1}]}', "no event of torch"),
        ("cpu.json", b'[{"ph": "X", "cat": "cpu_op", "name": "a", "ts": 1, "dur": 1}]', "ProfilerActivity.CUDA"),
        ("broken.json", b"{nonsense", "is not valid JSON"),
        ("deep.json", b"[" * 1000, "nested more than"),
        ("host.xplane.pb", b"\n\x01", "TensorFlow or JAX"),
        ("header.sqlite", b"SQLite format 3\0", "cut short within its header"),
    ],
)
def test_any_other_file_is_refused_with_the_cause(work, name, content, words):
    (work.path / name).write_bytes(content)
    assert words in refusal(work, name)
    assert not work.traces.exists()


def test_reading_commands_give_the_same_causes(work):
    with tarfile.open(work.path / "ranks.tar.gz", "w:gz") as archive:
        archive.add(Profile().train().write(work.path / "trace.json"))
    sqlite3.connect(work.path / "other.sqlite").execute("CREATE TABLE other (a)").connection.commit()
    assert "unpack it" in refusal(work, "ranks.tar.gz", "diagnose")
    assert "nsys profile --trace=cuda" in refusal(work, "other.sqlite", "summary")
    assert "cannot be read" in refusal(work, "absent.json") and "not a regular file" in refusal(work, ".")


def test_a_database_is_only_read_and_its_views_are_not_run(work):
    path = write_nsight(work.path / "run.sqlite", [Profile().train()])
    database = sqlite3.connect(path)
    database.executescript("""PRAGMA journal_mode = WAL; DROP TABLE NVTX_EVENTS;
        CREATE VIEW NVTX_EVENTS AS
        WITH RECURSIVE n(start) AS (SELECT 1 UNION ALL SELECT start FROM n) SELECT * FROM n""")
    database.close()
    before = hashlib.sha256(path.read_bytes()).digest()
    assert kernels_of(work, path) == TRAINED
    assert hashlib.sha256(path.read_bytes()).digest() == before and list(work.path.iterdir()) == [path]


def test_clean_leaves_a_recording_alone(work):
    path = Profile().train().write(work.path / "trace.json")
    work.gputrace("clean", "--keep", 0, path, status=(2,))
    assert path.exists()


def test_shared_outputs_mask_homes_and_the_host(work):
    profile = Profile()
    with profile.function("/home/alice/project/train.py(3): main"):
        profile.train(loading=9000)
    whole = json.loads(profile.text()) | {"host_name": "secret-node"}
    (work.path / "trace.json").write_text(json.dumps(whole))
    work.gputrace("report", "-o", "page.html", "trace.json")
    shared = (work.path / "page.html").read_text() + work.gputrace("diagnose", "--markdown", "trace.json").stdout
    assert "~/project/train.py" in shared and "alice" not in shared and "secret-node" not in shared


@pytest.mark.parametrize(
    "command",
    ["calls --all", "libs", "crash", "watch --once", "ops --by-range", "diff trace.json", "summary --steps 1-2"]
    + [f"export --format {name} -o out" for name in ("perfetto", "sqlite", "csv", "prometheus")],
)
def test_every_reading_command_takes_the_file(work, command):
    Profile().train().write(work.path / "trace.json")
    done = work.gputrace(*command.split(), "trace.json")
    assert done.stdout or (work.path / "out").stat().st_size
    assert "damaged" not in done.stderr
