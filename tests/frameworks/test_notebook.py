"""The traced kernel, in real Jupyter."""

import html
import re
import sys

from harness import ROOT
from notebooks import in_notebook_environment, run_cells


def test_a_kernel_reads_and_shows_its_own_run(work):
    cells = run_cells(
        work,
        "import gputrace, pandas, torch; x = torch.ones(64, 32, device='cuda'); x @ x.T",
        "with gputrace.record():\n    x.T @ x; x.T @ x",
        "frame = pandas.DataFrame(gputrace.load().ops()); print(frame[['op', 'm', 'calls']].values.tolist())",
        "gputrace.load()",
        env={"GPUTRACE_PAUSED": 1},
    )
    assert [cell["status"] for cell in cells] == ["ok"] * 4, cells
    assert "[['matmul', 32, 2]]" in cells[2]["text"]
    assert "matmul" in html.unescape(cells[3]["result"]["text/html"])
    assert [op["calls"] for op in work.json("ops")] == [2], "the trace outlives the kernel"
    assert any(re.fullmatch(r"cell #\d+:2", row["label"] or "") for row in work.json("lines"))


def test_the_magic_says_how_to_get_a_traced_kernel(work):
    cells = run_cells(work, "%load_ext gputrace", "%%gputrace\nprint('ran')", kernel="python3")
    assert cells[1]["status"] == "error"
    assert "-m gputrace install-kernel" in cells[1]["text"] and "ran\n" not in cells[1]["text"]


def test_a_kernel_that_cannot_be_installed(work):
    done = in_notebook_environment(work, "-m", "gputrace", "install-kernel", "--name", "no good")
    assert done.returncode == 2 and "cannot install the kernel" in done.stderr
    done = work.run(
        sys.executable, "-m", "gputrace", "install-kernel", traced=False, env={"PYTHONPATH": ROOT / "python"}
    )
    assert done.returncode == 2 and "pip install ipykernel" in done.stderr
