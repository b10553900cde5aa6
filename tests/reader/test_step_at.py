"""--step-at: steps that the user marks by a line or by an NVTX range."""

import re
from typing import Any

import jobs
import pytest

OUTSIDE = """
static void three(void) { launch(0); launch(0); launch(0); }
static void request(void) { multiply(8); for (volatile int i = 0; i < 5; i++) three(); }
"""
BODY = """
for (volatile int epoch = 0; epoch < 2; epoch++) {
    nvtxRangeId_t whole = nvtxRangeStartA("epoch");
    for (volatile int i = 0; i < 6; i++) {
        char name[20];
        sprintf(name, "batch #%d", i), nvtxRangePushA(name);
        usleep(i == 3 ? 100000 : 0), nvtxRangePushA("inner");
        request(); // request
        nvtxRangePop();
        for (volatile int j = 0; j < 4 + i; j++)
            three(); // bare
        nvtxRangePop();
        nvtxMarkA("done");
        cudaDeviceSynchronize(); // wait
    }
    nvtxRangeEnd(whole);
}
// nothing
multiply(16); // once
"""


def record(work: Any) -> dict[str, str]:
    """Gives the place of each line that ends in a comment, by its word."""
    jobs.build(work, BODY, OUTSIDE, flags=["-O0"])
    assert work.run().returncode == 0
    (source,) = work.path.glob("app*.c")
    lines = enumerate(source.read_text().splitlines(), 1)
    return {line.split("// ")[1]: f"{source.name}:{number}" for number, line in lines if "// " in line}


def launches(work: Any, place: str) -> list[int]:
    return [step["launches"] for step in work.json("steps", "--step-at", place)]


def test_a_step_begins_at_each_run_of_a_line(work: Any) -> None:
    places = record(work)
    first, *_ = steps = launches(work, places["request"])
    assert steps[:11] == [first + 3 * (i % 6) for i in range(11)] and len(steps) == 12
    assert len(launches(work, places["bare"])) == 2 * sum(range(4, 10))
    assert len(launches(work, places["wait"])) == 12
    assert len(launches(work, places["once"])) == 1
    assert launches(work, f"./{places['request']}") == launches(work, f"{work.path}/{places['request']}") == steps
    assert f"A step is what begins at {places['wait']}." in work.gputrace("steps", "--step-at", places["wait"]).stdout


def test_a_step_begins_with_each_range(work: Any) -> None:
    record(work)
    steps = work.json("steps", "--step-at", "batch")
    assert [step["launches"] - steps[0]["launches"] for step in steps] == [0, 3, 6, 9, 12, 15] * 2
    assert steps[3]["host_ns"] >= 1e8 and steps[9]["host_ns"] >= 1e8
    assert launches(work, "epoch") == [sum(step["launches"] for step in steps) // 2] * 2
    assert (len(launches(work, "batch #4")), len(launches(work, "done"))) == (2, 12)


def test_steps_are_chosen_by_the_marked_numbers(work: Any) -> None:
    record(work)
    assert [op["calls"] for op in work.json("ops", "--step-at", "epoch", "--steps", 1)] == [6]
    assert [step["step"] for step in work.json("steps", "--step-at", "batch", "--steps", "3-4")] == [3, 4]
    assert work.json("summary", "--step-at", "epoch")[0]["steps"] == 2
    work.gputrace("diff", "--step-at", "batch", "--steps", "0-2", "--bad-steps", "9-11")
    assert "no step 2" in work.gputrace("diff", "--step-at=epoch", "--steps=0", "--bad-steps=2", status=(2,)).stderr


def test_a_place_that_marks_nothing_is_refused_by_every_reading_command(work: Any) -> None:
    places = record(work)
    assert places["once"] in work.gputrace("steps", "--step-at", places["nothing"], status=(2,)).stderr
    for place in ("bat", "", "app.c:", ":1", places["wait"][1:], places["wait"] + "x", "app.c:99999999999999999999"):
        assert work.gputrace("steps", "--step-at", place, status=(2,)).stderr.startswith(
            f"gputrace: --step-at '{place}'"
        )
    commands = re.findall(r"^  (\w+)  ", work.gputrace("--help").stdout, re.M)
    for command in sorted(set(commands) - {"run", "doctor", "pause", "resume", "clean", "import"}):
        more = {"diff": [work.traces] * 2, "export": ["-o", "run.db"]}.get(command, [])
        assert "'epoch', 'batch', 'inner'" in work.gputrace(command, "--step-at", "epochs", *more, status=(2,)).stderr


@pytest.mark.parametrize("by_range", [False, True])
def test_marked_steps_outlive_the_size_cap(work: Any, by_range: bool) -> None:
    body = 'for (int i = 0; i < 20000; i++) { nvtxRangePushA("turn");\nlaunch(0);\nthree(), three(), nvtxRangePop(); }'
    jobs.record(work, body, OUTSIDE, env={"GPUTRACE_MAX_SIZE": "2M", "GPUSIM_KERNELS": "*:1us"})
    (source,) = work.path.glob("app*.c")
    line = f"{source.name}:{source.read_text().splitlines().index('launch(0);') + 1}"
    steps = work.json("steps", "--step-at", "turn" if by_range else line)
    assert sum(step["steps"] for step in steps) == 20000 and any(step["estimated"] for step in steps)
