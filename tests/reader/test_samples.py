"""Traces that a release wrote keep opening with the same content. Never rewrite a sample: add one.

`format1-crash` is real cuDNN 9, and the others ran on the simulated stack. Beside each trace lies what the reader said
of it, in the fields that are fixed; a later reader may add to that. A sample is recorded under /opt/demo on a host
named demo, outside any cgroup (`unshare -rumC` can do that), so that it says nothing of its machine.
"""

import json
import lzma

import pytest
from harness import ROOT

SAMPLES = sorted((ROOT / "tests/samples").glob("*.gtrace.xz"))
FIELDS = {
    "calls": "id pid tid function library depth start_ns duration_ns status status_name args site",
    "summary": "functions dropped_calls",
    "libs": "name path version requested_by error",
    "ops": "op function calls algorithm workspace_bytes host_ns device_ns x w y stride padding groups m n k batch",
    "memory": "device peak_bytes live_bytes allocations failed",
    "kernels": "name launches device_ns source",
    "lines": "file line function device_ns backward_ns launches wait_ns allocated_bytes live_bytes",
    "crash": "pid signal call python",
}


def content(work, sample):
    work.traces.mkdir()
    (work.traces / "sample.gtrace").write_bytes(lzma.decompress(sample.read_bytes()))
    calls = work.gputrace("calls", "--json").stdout.split("\n")[:-1]
    rows = {command: work.json(command) for command in FIELDS if command != "calls"}
    rows["calls"] = map(json.loads, calls[:100] + calls[100:][-100:])
    result = {
        command: [{key: row[key] for key in fields.split() if key in row} for row in rows[command]]
        for command, fields in FIELDS.items()
    }
    result["layers"], result["holders"] = work.json("layers"), [row["holders"] for row in rows["memory"]]
    result["exceptions"] = [process["exception"] for run in rows["summary"] for process in run["processes"]]
    result["call count"] = len(calls)
    result["frames"] = [[frame["module"], frame["offset"]] for row in work.json("crash") for frame in row["frames"]]
    return result


def without_additions(actual, expected):
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: without_additions(value, expected[key]) for key, value in actual.items() if key in expected}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return [without_additions(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_sample_opens_with_the_same_content(work, sample):
    expected = json.loads(lzma.decompress(sample.with_name(sample.name.replace("gtrace", "json")).read_bytes()))
    assert without_additions(content(work, sample), expected) == expected
