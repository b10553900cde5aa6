"""What rests on `lines`, `steps` and a window of time: `%%gputrace` in a real kernel, and the methods."""

import re

from notebooks import run_cells

SETUP = "import gputrace, pandas, torch; x = torch.ones(64, 64, device='cuda'); x @ x"


def line_numbers(cell):
    return {int(number) for number in re.findall(r"cell #\d+:(\d+)", cell["text"])}


def test_the_magic_gives_the_lines_and_findings_of_its_own_cell(work):
    _, working, failing, quiet = run_cells(
        work,
        SETUP,
        "%%gputrace\nimport math\ny = x @ x\n\nz = y + y\ntuple(z.shape)",
        "%%gputrace\ntorch.empty(1 << 40, device='cuda')",
        "%%gputrace\nw = z * 2",
    )
    assert (working["status"], working["result"]["text/plain"]) == ("ok", "(64, 64)")
    assert line_numbers(working) == {3, 5}
    assert failing["errors"] == ["OutOfMemoryError"] and "[out-of-memory]" in failing["text"]
    assert line_numbers(quiet) == {2} and "[out-of-memory]" not in quiet["text"]


def test_the_magic_records_its_cell_in_a_paused_kernel(work):
    _, cell = run_cells(work, SETUP, "%%gputrace\nx + x", env={"GPUTRACE_PAUSED": 1})
    assert line_numbers(cell) == {2}


def test_lines_and_steps_go_into_pandas(work):
    *_, steps, lines = run_cells(
        work,
        SETUP,
        "import time\nfor _ in range(30):\n    y = x @ x\n    (y + y).sum().item()\ntime.sleep(1)",
        "run = gputrace.load(); pandas.DataFrame(run.steps(steps=range(3, 6))).step.tolist()",
        "frame = pandas.DataFrame(run.lines(steps='3-5')); sorted(set(frame[frame.launches > 0].line.tolist()))",
    )
    assert steps["result"]["text/plain"] == "[3, 4, 5]"
    assert lines["result"]["text/plain"] == "[3, 4]"
