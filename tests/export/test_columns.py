"""Every form of a table has every column, and the manual lists them."""

import json
import re
import sqlite3
import subprocess

import jobs
import pytest
from harness import BUILD, ROOT, Workspace

BODY = """
    nvtxRangePushA("step");
    for (int i = 0; i < 3; i++) launch(0), multiply(64);
    nvtxRangePop();
    multiply(128);
    void *absurd;
    cudaMalloc(&absurd, 1ULL << 50);
    cudaDeviceSynchronize();"""
MANUAL = (ROOT / "docs/fields.md").read_text()
TABLES = {"calls": "calls", "ops": "ops", "kernels": "kernels", "libs": "libraries", "memory": "memory"}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("job"))
    jobs.record(work, BODY)
    return work


def fields(table):
    """Each field's line in the manual, by its key."""
    section = MANUAL.split(f"\n## {table}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| `(\w+)` \| (.*)", section, re.M))


def text_rows(work, *arguments):
    lines = work.gputrace(*arguments).stdout.split("\n")
    titles = arguments[arguments.index("--columns") + 1].split(",")
    below = lines[[line.split() for line in lines].index(titles) + 1 :]
    return [line.split() for line in below[: below.index("")]]


def test_the_manual_is_current():
    done = subprocess.run([BUILD / "describe", "--fields"], input=MANUAL, text=True, capture_output=True, check=True)
    assert done.stdout == MANUAL, "run `make fields`"


@pytest.mark.parametrize(("command", "table"), TABLES.items())
def test_text_and_json_have_every_field(job, command, table):
    assert list(fields(table)) in [line.split() for line in job.gputrace(command, "-c", "all").stdout.split("\n")]
    keys = {key for row in job.json(command) for key in row}
    assert keys >= {key for key, line in fields(table).items() if "| only " not in line} - {
        "details",
        "captured",
        "backward",
    }
    assert table == "ops" or keys <= set(fields(table))


def test_the_database_has_every_field(job):
    job.gputrace("export", "-o", "run.sqlite")
    query = sqlite3.connect(job.path / "run.sqlite").execute
    exported = re.findall(r"^## (\w+)\n\n.*\nIn exports it starts with (.*)", MANUAL, re.M)
    assert {name for (name,) in query("SELECT name FROM sqlite_master")} == {table for table, _ in exported}
    for table, origin in exported:
        names = [(re.findall(r"Exported as `(\w+)`", line) or [key])[0] for key, line in fields(table).items()]
        expected = list(dict.fromkeys(re.findall(r"`(\w+)`", origin) + names))
        assert [row[1] for row in query(f"PRAGMA table_info({table})")] == expected
        job.gputrace("export", "-f", "csv", "--table", table)
    assert list(query("SELECT id, parent_id, nvtx_range FROM calls")) == [
        (call["id"], call["parent_id"], call.get("nvtx_range")) for call in job.json("calls")
    ]
    assert "step" in {call.get("nvtx_range") for call in job.json("calls")}


def test_the_report_has_every_field(job):
    page = job.gputrace("report", "-o", "-").stdout
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    for table in "ops", "kernels", "functions", "ranks", "libraries":
        assert {column["key"] for column in data[table]["columns"]["all"]} == set(fields(table)) - {"details"}
    # The page refers to its own list of lines.
    assert [row | {"sites": None} for row in data["ops"]["items"]] == [row | {"sites": None} for row in job.json("ops")]


def test_the_report_shows_lines_as_text(job):
    data = json.loads(re.search(r'id="data">(.*?)</script>', job.gputrace("report", "-o", "-").stdout)[1])
    for table in "ops", "kernels":
        lines = {row["sites"].split()[0] for row in data[table]["items"]}
        assert lines == {f"app.c:{row['sites'][0]['line']}" for row in job.json(table)}


def test_columns_are_chosen_and_sorted_by_their_keys(job):
    assert text_rows(job, "ops", "--columns", "calls,errors,op", "--sort", "calls") == [
        ["3", "0", "matmul"],
        ["1", "0", "matmul"],
    ]
    assert [op["m"] for op in job.json("ops", "--sort", "tensor_bytes")] == [128, 64]
    assert [op["m"] for op in job.json("ops", "--sort", "shape")] == [128, 64]
    assert [op["m"] for op in job.json("ops", "--sort", "first_id")] == [64, 128]
    assert [op["range"] for op in job.json("ops", "--by-range", "--sort", "range")] == ["step", None]
    assert text_rows(job, "calls", "-f", "cublasSgemm*", "--columns", "nvtx_range") == [["step"]] * 3 + [["-"]]


@pytest.mark.parametrize(("command", "table"), [("ops", "ops"), ("kernels", "kernels")])
def test_any_field_that_is_not_json_sorts(job, command, table):
    for key, line in fields(table).items():
        job.gputrace(command, "--sort", key, status=(2,) if line.startswith("JSON") else (0,))


@pytest.mark.parametrize("command", [*TABLES, "kernels --slowest 3", "ops --searches"])
def test_an_unknown_column_is_refused_before_any_output(job, command):
    done = job.gputrace(*command.split(), "--columns", "size", status=(2,))
    assert "has no column 'size': choose among" in done.stderr and not done.stdout


def test_all_columns_keep_hostile_names_text(work):
    jobs.write_hostile(work)
    for command in [f"{command} -c all" for command in TABLES] + ["summary --all-columns", "memory --all-columns"]:
        assert not re.search("[\x1b\u202e\ufffd]", work.gputrace(*command.split()).stdout), command
