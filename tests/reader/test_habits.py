"""What people type and send without reading the manual."""

import gzip
import shlex
import shutil

import pytest
from harness import READER, SHIM, Workspace

RUNTIME = "int cudaSetDevice(int n) { if (n < 0) *(volatile int *)0 = 1; return 0; }"


def build(work, body="cudaSetDevice(0);"):
    work.library("lib/libcudart.so.12", RUNTIME)
    work.compile("app", f"int main() {{ {body} return 0; }}", "lib/libcudart.so.12", "-Wl,-rpath,$ORIGIN/lib")


def test_gzipped_traces(work):
    build(work, "for (int i = 0; i < 600000; i++) cudaSetDevice(rand());")
    work.run("sh", "-c", "./app; ./app")
    expected = work.json("summary")[0]["functions"]
    for trace in list(work.traces.glob("*.gtrace")):
        assert trace.stat().st_size > 2 << 20, "more than is unpacked to tell whose it is"
        packed = trace.with_suffix(".gtrace.gz")
        packed.write_bytes(gzip.compress(trace.read_bytes(), 1))
        assert work.json("summary")[0]["calls"] == 1200000
        trace.unlink()
    (summary,) = work.json("summary")
    assert (summary["functions"], summary["caveats"]) == (expected, [])
    assert "cannot be unpacked" in work.gputrace("summary", packed, env={"TMPDIR": "/absent"}, status=(2,)).stderr
    packed.write_bytes(packed.read_bytes()[: packed.stat().st_size // 2])
    (summary,) = work.json("summary", packed)
    assert summary["calls"] == 600000 and "truncated" in summary["caveats"][0], "the table has the totals"
    assert 0 < work.json("summary", "--since", 0, packed)[0]["calls"] < 600000


def test_values_as_people_type_them(work):
    build(work)
    home = {"HOME": work.path}
    options = "--dir=~/kept", "--timing", "OFF", "--sync=True", "--paused=no", "--rank", "0, 2"
    seen = work.gputrace("run", *options, "env", env=home).stdout.splitlines()
    assert {f"GPUTRACE_DIR={work.path}/kept", "GPUTRACE_TIMING=off", "GPUTRACE_SYNC=1"} <= set(seen)
    assert "GPUTRACE_PAUSED=1" not in seen
    work.gputrace("run", "./app", env=home | {"GPUTRACE_DIR": "~/kept"})
    assert "cudaSetDevice" in work.gputrace("calls", "--all", "--until", "20 S", "~/kept", env=home).stdout
    work.gputrace("summary", "--top", "1 2", "kept", status=(2,))


@pytest.mark.parametrize("folder", ["My Project", "a:b"])
def test_an_installation_that_the_loader_cannot_name(work, folder):
    build(work)
    (work.path / folder).mkdir()
    reader, _ = (shutil.copy(file, work.path / folder) for file in (READER, SHIM))
    for _ in range(2):
        done = work.run(reader, "run", "sh", "-c", "./app", traced=False, env={"XDG_CACHE_HOME": work.path})
        assert "1 GPU call " in done.stderr and "preload" not in done.stderr
    assert len(list(work.path.glob("gputrace-links-*/*"))) == 1


def test_suggested_commands_can_be_pasted(work):
    build(work, "cudaSetDevice(-1);")
    folder, narrow = "it's my long folder $name", {"COLUMNS": 30}
    told = work.gputrace("run", "-o", folder, "./app", env=narrow, status=(-11,)).stderr
    assert shlex.split(told.splitlines()[-1]) == ["More:", "gputrace", "diagnose", folder]
    told = work.gputrace("crash", folder, env=narrow).stdout
    assert shlex.split(told.splitlines()[-1])[-5:] == ["gputrace", "repro", "--call", "1", folder]
    assert "`gputrace run -- python train.py`" in work.gputrace("--help", env=narrow).stdout


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (["python", "train.py", "--name", "a b"], "run -- python train.py --name 'a b'"),
        (["train.py"], "run -- python train.py"),
        (["./app"], "run -- ./app"),
        (["--", "env"], "run -- env"),
        (["old.gtrace"], "summary old.gtrace"),
    ],
)
def test_a_forgotten_command_is_suggested(work, typed, meant):
    assert work.gputrace(*typed, status=(2,)).stderr.endswith(f"gputrace {meant}\n")


def test_the_report_masks_home_and_host(work):
    build(work, "cudaSetDevice(-1);")
    home = work.path / 'the "home" <of\u2028me'
    home.mkdir()
    work.run("./app", env={"HOME": work.path, "GPUTRACE_DIR": home, "RANK": 0})
    host = work.json("summary", home)[0]["processes"][0]["host"]
    page = work.gputrace("report", "-o", "-", home, env={"HOME": home}).stdout
    assert "~/lib/libcudart.so.12" in page and '"host":"HOST"' in page
    assert str(work.path) not in page and 'the \\"home' not in page and f'"{host}"' not in page


@pytest.mark.parametrize("command", ["report -o -", "diagnose --markdown"])
@pytest.mark.parametrize(
    ("home", "used", "is_elsewhere"), [("link", "disk", False), ("link", "disk", True), ("disk", "link", False)]
)
def test_a_home_behind_a_link_is_masked(work, command, home, used, is_elsewhere):
    ada = Workspace(work.path / "disk")
    build(ada, "cudaSetDevice(-1);")
    (work.path / "link").symlink_to("disk")
    env = {"HOME": work.path / home, "LD_LIBRARY_PATH": work.path / used / "lib"}
    work.run(work.path / used / "app", env=env)
    if is_elsewhere:
        (work.path / "link").unlink()
    text = work.gputrace(*command.split(), status=(0, 1)).stdout
    assert "~/lib/libcudart.so.12" in text and f"{work.path}/disk" not in text and f"{work.path}/link" not in text
