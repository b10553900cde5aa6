"""The commands in the README and in docs/ run as they are printed, and the links lead somewhere."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import simulator
from harness import BUILD, ROOT, Workspace, fetched
from notebooks import in_notebook_environment, run_cells
from recordings import Profile, write_nsight

PAGES = {page: page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

# What this file leaves out, and why. Any other line of a shell block is run.
LEFT_OUT = {
    r"pip install ": "tests/packages/test_pip.py runs it",
    r"(sudo )?make install|tar xf |sudo apt install ": "tests/packages/test_packages.py runs it",
    r"make demo": "tests/crash/test_crash_real_cudnn.py runs its script",
    r"make( check| test| sim)?$": "it builds or starts the tests",
    r".* make gpu-check|mkdir -p build/lib ": "it is for a machine with a GPU",
    r"docker |srun ": "it needs Docker or a cluster",
    r"nsys ": "it needs Nsight Systems",
    r"gputrace COMMAND": "it is a synopsis",
    r"python -m gputrace install-kernel": "the test of Jupyter below runs it",
}
# In running text these are names, since they need operands or a live job.
ONLY_NAMED = re.compile(r"gputrace (run|pause|resume|diff|export|import)$")

# Stands in for the user's script: steps of one allocation, three kernels and a wait. It starts far faster than PyTorch.
TRAIN = """
import ctypes
cuda, context, module, kernel, memory = ctypes.CDLL("libcuda.so.1"), *(ctypes.c_void_p() for _ in range(4))
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0), cuda.cuCtxSetCurrent(context)
cuda.cuModuleLoadData(ctypes.byref(module), b"image")
def train_one_epoch():
    for step in range(80):
        cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(4096))
        for name in b"forward", b"backward", b"update":
            cuda.cuModuleGetFunction(ctypes.byref(kernel), module, name)
            cuda.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, None, None)
        cuda.cuCtxSynchronize()
train_one_epoch()
"""

RANK = """
import os, torch
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
model, batch = torch.nn.Linear(8, 8).cuda(), torch.ones(4, 8, device="cuda")
"""


def blocks(language, *pages):
    texts = [PAGES[ROOT / page] for page in pages] or PAGES.values()
    return [block for text in texts for block in re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)]


def prose(text):
    return re.sub(r"^```.*?^```", "", text, flags=re.S | re.M)


def commands_of(lines):
    commands = [re.sub(r"(^|\s+)#.*", "", line) for line in lines]
    return tuple(each for each in commands if each and not any(re.match(pattern, each) for pattern in LEFT_OUT))


def recipes():
    """Each shell block, each command above an output, and each `gputrace …` in running text."""
    found = [block.replace("\\\n", "").splitlines() for block in blocks("sh")]
    found += [re.findall(r"^\$ (.*)", block, re.M) for block in blocks("console")]
    for text in PAGES.values():
        for command in re.findall(r"`!?(gputrace [^`]+)`", prose(text)):
            found.append([" ".join(command.split()) + " --help" * bool(ONLY_NAMED.match(command))])
    return sorted({commands_of(lines) for lines in found} - {()})


def follow(work, recipe, python_folder, **env):
    """Runs the commands in one shell. Only `diagnose` and `doctor` may end with 1, for an error that they found."""
    lines = [f"{line} || [ $? = 1 ]" if re.match(r"gputrace (diagnose|doctor)", line) else line for line in recipe]
    env |= {"PATH": f"{BUILD}:{python_folder}:{os.defpath}", "LD_LIBRARY_PATH": f"{BUILD}:{simulator.FOLDER}"}
    done = work.run("bash", "-ec", "\n".join(["unset GPUTRACE_DIR", *lines]), traced=False, env=env, timeout=600)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    return done


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """One run of the script, which crashes in its last step."""
    work = Workspace(tmp_path_factory.mktemp("recorded"))
    settings = {"LD_LIBRARY_PATH": simulator.FOLDER, "GPUSIM_INJECT": "cuMemAlloc_v2:80:segv"}
    assert work.run(sys.executable, "-c", TRAIN, env=settings).returncode == -11
    return work


def furnish(work, recorded):
    """Gives the folder what the pages speak of."""
    (work.path / "train.py").write_text(TRAIN)
    for folder in "gputrace-out", "good", "bad", "last-week", "today", "traces", "traces/job":
        shutil.copytree(recorded.traces, work.path / folder)
    for name in "trace.json.gz", "rank0.json", "rank1.json", "worker0.1623143089861.pt.trace.json.gz":
        Profile().train().write(work.path / name)
    write_nsight(work.path / "report.sqlite", [Profile().train()])
    (work.path / "build").symlink_to(BUILD)
    (work.path / "scripts").symlink_to(ROOT / "scripts")


@pytest.mark.parametrize("recipe", [each for each in recipes() if "torchrun" not in each[0]], ids="; ".join)
def test_commands(work, recorded, recipe):
    furnish(work, recorded)
    call = recorded.calls("cuMemAlloc_v2")[0]["id"]  # A page's ids are those of its own trace.
    follow(work, [re.sub(r"--call \d+", f"--call {call}", line) for line in recipe], Path(sys.executable).parent)
    if any("train.py" in line for line in recipe):
        (run,) = work.json("summary", "gputrace-out")
        assert "train.py" in str(run["processes"]), "the newest run is the recipe's"
    for name in re.findall(r" (?:-o|>) (\w+\.\w+)", " ".join(recipe)):
        assert (work.path / name).stat().st_size


def test_torchrun_and_nvtx_ranges(work):
    (recipe,) = [each for each in recipes() if "torchrun" in each[0]]
    (ranges,) = blocks("python", "docs/exports.md")
    (work.path / "train.py").write_text(RANK + ranges)
    on_a_free_port = {"PET_RDZV_BACKEND": "c10d", "PET_RDZV_ENDPOINT": "127.0.0.1:0", "PET_LOCAL_ADDR": "127.0.0.1"}
    preload = " ".join(map(str, simulator.PRELOAD))
    done = follow(work, recipe, fetched("torch") / "bin", LD_PRELOAD=preload, GPUSIM_DEVICES="A,B", **on_a_free_port)
    assert "rank 0" in done.stdout and "rank 1" not in done.stdout
    assert [(op["op"], op["range"], op["calls"]) for op in work.json("ops", "--by-range")] == [("matmul", "forward", 2)]


def test_jupyter_and_the_python_examples(work, recorded):
    furnish(work, recorded)
    assert blocks("sh", "docs/python.md") == ["python -m gputrace install-kernel\n"], "which is what run_cells runs"
    reading, recording = blocks("python", "docs/python.md")
    shutil.rmtree(work.traces / "job")
    examples = [reading, TRAIN, recording, "%%gputrace\ntrain_one_epoch()", "!gputrace crash --all-runs"]
    cells = run_cells(work, *examples, "len(kernels), len(gputrace.load().calls(function='cuLaunchKernel'))")
    assert [cell["status"] for cell in cells] == ["ok"] * 6, cells
    assert "[crash]" in cells[0]["text"] and "SIGSEGV" in cells[4]["text"]
    assert re.search(r"cell #.* 240\b", cells[3]["text"]), "the launches of that cell alone"
    assert cells[5]["result"]["text/plain"] == f"(3, {3 * 80 * 3})"

    removed = in_notebook_environment(work, "-m", "jupyter", "kernelspec", "remove", "gputrace", "-y")
    assert removed.returncode == 0 and not list(work.path.glob("jupyter/kernels/*")), removed.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(PAGES[page])):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
