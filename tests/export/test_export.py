"""The timeline, the database and CSV, read back by Perfetto's classes, SQLite and DuckDB."""

import csv
import io
import json
import re
import resource
import sqlite3

import jobs
import pytest
import viewers
from harness import ROOT, Workspace

BODY = """
    cudaStream_t stream; void *big, *absurd; pthread_t thread;
    cudaStreamCreate(&stream);
    cudaMalloc(&big, 8 << 20);
    nvtxRangePushA("step");
    for (int i = 0; i < 3; i++) launch(stream), multiply(64);
    cudaDeviceSynchronize();
    nvtxRangePop();
    pthread_create(&thread, 0, worker, 0); pthread_join(thread, 0);
    cudaMalloc(&absurd, 1ULL << 50);
    cudaFree(big);"""
WORKER = "static void *worker(void *unused) { cudaFree(0); launch(0); cudaStreamSynchronize(0); return 0; }"
ESCAPED = "=1+1\"',</script><img src=x onerror=alert(1)><!--\\x1b[2J\\x0a\\xff"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("job"))
    jobs.record(work, BODY, WORKER, env={"GPUSIM_KERNELS": "*scale*:40us,*:5us"})
    return work


def database(work, *options):
    work.gputrace("export", "--format", "sqlite", "-o", "run.sqlite", *options)
    return sqlite3.connect(work.path / "run.sqlite")


def csv_rows(work, *options):
    return list(csv.DictReader(io.StringIO(work.gputrace("export", "--format", "csv", *options).stdout)))


def call_slices(timeline):
    return {item["args"]["call_id"]: item for item in timeline["slices"] if "call_id" in item["args"]}


def test_slices_agree_with_calls(job):
    slices, calls = call_slices(viewers.timeline(job, "--all")), job.json("calls")
    assert {call["depth"] for call in calls} >= {0, 1} and len({call["tid"] for call in calls}) == 2
    assert {id: (s["name"], s["time"], s["depth"], s["track"]["tid"]) for id, s in slices.items()} == {
        call["id"]: (call["function"], call["start_ns"], call["depth"], call["tid"]) for call in calls
    }
    # A slice also covers what the shim itself did inside the call, such as starting CUPTI.
    surplus = sorted(slices[call["id"]]["duration"] - call["duration_ns"] for call in calls)
    assert surplus[0] == surplus[len(calls) * 3 // 4] == 0
    product = next(item for item in slices.values() if item["name"] == "cublasSgemm_v2")
    assert product["args"]["shape"].startswith("m 64, n 64, k 64") and product["args"]["lda"] == "64"


@pytest.mark.parametrize("timing", ["cupti", "events"])
def test_arrows_lead_from_launches_to_kernels_on_streams(work, timing):
    jobs.record(work, BODY, WORKER, env={"GPUSIM_KERNELS": "*scale*:40us,*:5us", "GPUTRACE_TIMING": timing})
    timeline = viewers.timeline(work)
    launches = {item["flows"][0]: item for item in call_slices(timeline).values() if item["flows"]}
    kernels = [item for item in timeline["slices"] if item["name"] == "scale(float*)"]
    assert [kernel["duration"] for kernel in kernels] == pytest.approx(
        [40_000] * 4, abs=20 if timing == "cupti" else 30_000
    )
    assert len({kernel["track"]["name"] for kernel in kernels}) == 2
    for kernel in kernels:
        launch = launches.pop(kernel["flows"][0])
        assert launch["name"] == "cudaLaunchKernel" and launch["time"] <= kernel["time"] and kernel["depth"] == 0
        assert ("earliest possible" in kernel["track"]["name"]) == (timing == "events")


def test_memory_counter_and_failure_marker(job):
    timeline = viewers.timeline(job)
    assert [item["value"] >> 20 for item in timeline["counters"]] == [8, 9, 1]
    assert "Failed: cudaErrorMemoryAllocation" in [item["name"] for item in timeline["instants"]]


def test_a_crash_is_marked_and_its_call_is_closed(work):
    jobs.record(work, "multiply(8);", env={"GPUSIM_INJECT": "cublasSgemm_v2:1:segv"}, status=-11)
    timeline = viewers.timeline(work)
    assert [item["name"] for item in timeline["instants"]] == ["Crash: SIGSEGV"]
    assert timeline["slices"][-1]["args"]["outcome"] == "in_flight"


def test_a_time_range_takes_what_overlaps_it(job):
    first, _, last = job.calls("cublasSgemm_v2")
    since, until = first["start_ns"] + 1, last["start_ns"]
    window = "--since", f"{since}ns", "--until", f"{until}ns"
    wanted = {
        c["id"] for c in job.json("calls") if c["start_ns"] <= until and c["start_ns"] + c["duration_ns"] >= since
    }
    timeline = viewers.timeline(job, "--all", *window)
    assert set(call_slices(timeline)) == {int(row["id"]) for row in csv_rows(job, *window)} == wanted
    assert [item["value"] >> 20 for item in timeline["counters"]] == [9]


def test_equal_pids_on_two_machines_stay_apart(work):
    jobs.write_rank(work, 0, 1), jobs.write_rank(work, 8, 1)
    tracks = viewers.timeline(work)["tracks"]
    assert len({track["pid"] for track in tracks if track["kind"] == "process"}) == 2
    assert len({track["tid"] for track in tracks if track["kind"] == "thread"}) == 2


def test_database_totals_equal_the_commands(job):
    query, summary = database(job).execute, job.json("summary")[0]
    totals = {(row["function"], row["calls"], row["errors"], row["host_ns"]) for row in summary["functions"]}
    assert set(query("SELECT function, count(*), sum(failed), sum(duration_ns) FROM calls GROUP BY 1")) == totals
    assert set(query("SELECT function, calls, errors, host_ns FROM functions")) == totals
    assert list(query("SELECT calls, errors, host_ns FROM processes")) == [
        (summary["calls"], summary["errors"], summary["host_ns"])
    ]
    assert [json.loads(args) for (args,) in query("SELECT args FROM calls")] == [c["args"] for c in job.json("calls")]
    assert [json.loads(details) for (details,) in query("SELECT details FROM ops")] == job.json("ops")
    assert list(query("SELECT op, count(*) FROM calls JOIN ops ON op_id = ops.id GROUP BY 1")) == [("matmul", 3)]
    assert list(query("SELECT launches FROM kernels WHERE name = 'scale(float*)'")) == [(4,)]
    assert set(query("SELECT bytes, end_ns IS NULL FROM allocations")) == {(8 << 20, 0), (1 << 20, 1)}
    assert [path for (path,) in query("SELECT path FROM libraries")] == [row["path"] for row in summary["libraries"]]
    assert [id for (id,) in query("SELECT id FROM findings")] == [row["id"] for row in job.json("diagnose")] != []


def test_csv_has_the_rows_of_the_database(job):
    query = database(job).execute
    for (table,) in list(query("SELECT name FROM sqlite_master")):
        for text, row in zip(csv_rows(job, "--table", table), query(f"SELECT * FROM {table}"), strict=True):
            cells = zip(text.values(), row, strict=True)
            assert tuple(word or None if cell is None else type(cell)(word) for word, cell in cells) == row, table


def test_the_manuals_queries_run(job, work):
    manual, query = (ROOT / "docs/exports.md").read_text(), database(job).execute
    *for_sqlite, for_duckdb = re.findall(r"```sql\n(.*?)```", manual, re.S)
    assert for_sqlite and all(query(sql).fetchall() for sql in for_sqlite)
    (work.path / "exports").mkdir()
    for name, ranks in ("a", (0, 8)), ("b", (9, 16)):
        files = [jobs.write_rank(work, rank, waits_ms=1000 * rank, job=name) for rank in ranks]
        work.gputrace("export", "-o", f"exports/{name}.csv", *files)
    assert viewers.duckdb_rows(work.path, for_duckdb) == [["node2", 1, 16.0], ["node1", 2, 8.5], ["node0", 1, 0.0]]


def test_hostile_names_stay_text(work):
    jobs.write_hostile(work)
    assert sum(item["name"].startswith(ESCAPED) for item in viewers.timeline(work)["slices"]) == 2
    query = database(work).execute
    assert query("SELECT name FROM kernels").fetchone()[0].startswith(ESCAPED)
    for (table,) in list(query("SELECT name FROM sqlite_master")):
        cells = [cell for row in csv_rows(work, "--table", table) for cell in row.values()]
        assert not [cell for cell in cells if re.search(r"^[=+@-]|[\x1b\ufffd\u202e]", cell)], table
    assert csv_rows(work)[0]["host"].startswith("'" + ESCAPED)
    for command in ("watch", "summary", "ops --by-range", "kernels --by-range", "report -o -"):
        assert not re.search("[\x1b\u202e]", work.gputrace(*command.split()).stdout), command
    assert "<img" not in work.gputrace("report", "-o", "-").stdout


def test_every_view_says_what_the_size_cap_dropped(work):
    jobs.write_capped(work)
    for command in ("export -o a.pftrace", "export -o a.db", "export -o a.csv", "report", "watch"):
        assert "the size cap dropped 5 calls" in work.gputrace(*command.split()).stderr, command
    assert "the size cap dropped 5 calls" in (work.path / "report.html").read_text()
    assert "The size cap dropped 5 calls" in [item["name"] for item in viewers.timeline(work)["slices"]]
    query = database(work).execute
    assert list(query("SELECT nvtx_range FROM calls")) == [(None,)]
    assert list(query("SELECT name, duration_ns FROM ranges")) == [("early", None)]
    assert list(query("SELECT calls FROM functions")) == [(6,)] == [(work.json("summary")[0]["calls"],)]


@pytest.mark.parametrize("command", ["export -f perfetto", "export -f sqlite", "export -f csv", "report"])
def test_a_failed_export_leaves_the_old_file_and_no_other(job, work, command):
    (work.path / "out").write_text("old")
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))}
    assert "cannot write out" in work.gputrace(*command.split(), "-o", "out", job.traces, status=(2,), **limit).stderr
    assert [(file.name, file.read_text()) for file in work.path.iterdir()] == [("out", "old")]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("-o x", "needs --format"),
        ("-f sqlite", "needs a file"),
        ("-f sqlite -o -", "needs a regular file"),
        ("-f csv -o x.gtrace", "the name of a trace"),
        ("-o x.db -t ops", "--table is for"),
        ("-o nowhere/x.csv", "No such file"),
    ],
)
def test_bad_usage(job, options, reason):
    assert reason in job.gputrace("export", *options.split(), status=(2,)).stderr
