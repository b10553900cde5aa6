"""`gputrace run`, and reading a process while it lives."""

import os
import re
import shutil
import signal
import subprocess

import pytest
from harness import READER, ROOT, SHIM

RUNTIME = """int cudaSetDevice(int n) { if (n == 9) raise(SIGKILL); return 0; }
int cudaDeviceSynchronize(void) { puts("waiting"); fflush(stdout); for (;;) pause(); }"""


def build(work, body):
    work.library("lib/libcudart.so.12", RUNTIME)
    work.compile("app", f"int main() {{ {body} }}", "lib/libcudart.so.12", "-Wl,-rpath,$ORIGIN/lib")


def start(work):
    child = subprocess.Popen(
        [READER, "run", "./app"], cwd=work.path, env=work.environment(), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    assert child.stdout.readline() == b"waiting\n"
    return child


def test_output_and_status_are_the_commands(work):
    build(work, 'cudaSetDevice(0); puts("mine"); return 7;')
    done = work.gputrace("run", "--", "./app", status=(7,))
    assert done.stdout == "mine\n"
    assert "exited with status 7" in done.stderr and "1 GPU call " in done.stderr


def test_each_run_is_new_even_inside_another(work):
    build(work, "return cudaSetDevice(0);")
    for _ in range(2):
        assert "1 GPU call " in work.gputrace("run", "./app", env={"GPUTRACE_RUN": "outer"}).stderr
    assert len(work.json("summary", "--all-runs")) == 2


def test_a_kill_is_stamped_into_the_trace(work):
    build(work, "cudaSetDevice(9);")
    assert "died of SIGKILL" in work.gputrace("run", "./app", status=(-signal.SIGKILL,)).stderr
    (process,) = work.json("summary")[0]["processes"]
    assert (process["state"], process["signal"], process["in_flight"]) == ("signalled", "SIGKILL", 1)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_signals_reach_the_command(work, number):
    build(work, f"signal({number}, SIG_DFL); cudaDeviceSynchronize();")
    with start(work) as child:
        child.send_signal(number)
        assert child.wait(timeout=20) == -number
    assert work.json("summary")[0]["processes"][0]["signal"] == number.name


def test_a_running_process_can_be_read(work):
    build(work, "for (int i = 0; i < 30000; i++) cudaSetDevice(0); cudaDeviceSynchronize();")
    with start(work) as child:
        try:
            (summary,), (stuck,) = work.json("summary"), work.json("calls", "--failed")
        finally:
            child.terminate()
    assert (summary["calls"], summary["processes"][0]["state"], summary["caveats"]) == (30001, "running", [])
    assert (stuck["function"], stuck["outcome"]) == ("cudaDeviceSynchronize", "in_flight")


def test_options_become_variables_and_the_preload_is_kept(work):
    other = work.library("other.so", "int other;")
    options = "-oout", "--max-size=5M", "--include=a*", "--exclude=b*", "--timing=off", "--sync", "--paused", "-q"
    done = work.gputrace("run", *options, "env", preload=[other], env={"ASAN_OPTIONS": "verify_asan_link_order=0"})
    seen = dict(line.split("=", 1) for line in done.stdout.splitlines() if "=" in line)
    expected = {"MAX_SIZE": "5M", "INCLUDE": "a*", "EXCLUDE": "b*", "TIMING": "off", "DIR": str(work.path / "out")}
    expected |= dict.fromkeys(("SYNC", "PAUSED", "QUIET"), "1")
    assert {name: seen[f"GPUTRACE_{name}"] for name in expected} == expected
    assert (seen["LD_PRELOAD"], done.stderr) == (f"{other}:{SHIM.resolve()}", "")


def test_it_says_why_there_is_no_trace(work):
    assert "no GPU activity" in work.gputrace("run", "true").stderr
    assert "No such file" in work.gputrace("run", "./absent", status=(127,)).stderr
    static = work.compile("static", "int main() { return 0; }", "-static")
    assert "statically linked" in work.gputrace("run", static).stderr


@pytest.mark.parametrize("folder", ["bin", "lib", "lib/gputrace"])
def test_the_shim_is_found_in_an_installation(work, folder):
    (work.path / "usr/bin").mkdir(parents=True)
    reader = shutil.copy(READER, work.path / "usr/bin")
    assert "cannot find libgputrace.so" in work.run(reader, "run", "true", traced=False).stderr
    (work.path / "usr" / folder).mkdir(parents=True, exist_ok=True)
    shim = shutil.copy(SHIM, work.path / "usr" / folder)
    assert work.run(reader, "run", "printenv", "LD_PRELOAD", traced=False).stdout == f"{shim}\n"


@pytest.mark.parametrize("flags", ["-static", "-static-pie"])
def test_a_static_program_on_the_path_gets_a_warning_and_still_runs(work, flags):
    work.compile("bin/static", "int main() { return 3; }", flags)
    (warning,) = work.gputrace("run", "static", env={"PATH": work.path / "bin"}, status=(3,)).stderr.splitlines()
    assert "bin/static is statically linked" in warning


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize(("mode", "owner", "warns"), [(0o4755, 1, True), (0o2755, 1, True), (0o4755, 0, False)])
def test_a_program_that_changes_its_user_gets_a_warning(work, mode, owner, warns):
    program = work.compile("app", "int main() { return 0; }")
    os.chown(program, owner, owner)
    os.chmod(program, mode)
    assert ("setuid" in work.gputrace("run", program).stderr) == warns


def test_each_documented_timing_and_size_is_taken(work):
    build(work, "return cudaSetDevice(0);")
    manual = (ROOT / "docs/recording.md").read_text()
    for option, variable in ("--timing", "GPUTRACE_TIMING"), ("--max-size", "GPUTRACE_MAX_SIZE"):
        values = re.findall(r"`(\w+)`", re.search(rf"^\| `{variable}` (.*)", manual, re.MULTILINE)[1])
        assert len(values) >= 5
        for value in values:
            done = work.gputrace("run", option, value, "sh", "-c", f"./app && printenv {variable}")
            assert done.stdout == f"{value}\n" and "ignoring" not in done.stderr


@pytest.mark.parametrize("removal", ["rm -r traces", "rm traces/*", "mv traces elsewhere", "truncate -s 0 traces/*"])
def test_a_trace_that_is_gone_is_not_taken_for_no_activity(work, removal):
    build(work, "return cudaSetDevice(0);")
    told = work.gputrace("run", "sh", "-c", f"./app; {removal}").stderr
    assert "deleted, moved or damaged" in told and "no GPU activity" not in told


def test_deleting_another_runs_trace_is_still_no_activity(work):
    build(work, "return cudaSetDevice(0);")
    work.run()
    assert "no GPU activity" in work.gputrace("run", "rm", "-r", "traces").stderr


@pytest.mark.parametrize(("script", "status"), [("kill -SEGV $$", -signal.SIGSEGV), ("exit 139", 139)])
def test_a_crash_before_any_trace_is_named(work, script, status):
    told = work.gputrace("run", "sh", "-c", script, status=(status,)).stderr
    assert "crashed with SIGSEGV before any trace" in told and "no GPU activity" not in told


def test_a_broken_shim_is_blamed(work):
    reader = shutil.copy(READER, work.path)
    work.library("libgputrace.so", "__attribute__((constructor)) static void start(void) { raise(SIGSEGV); }")
    done = work.run(reader, "run", "true", traced=False, env={"ASAN_OPTIONS": "verify_asan_link_order=0:handle_segv=0"})
    assert done.returncode == -signal.SIGSEGV and "the tracer crashes on this machine" in done.stderr
    (work.path / "libgputrace.so").write_text("not a library")
    done = work.run(reader, "run", "true", traced=False)
    assert done.returncode == 0 and "the tracer does not load" in done.stderr and "no GPU activity" not in done.stderr


def test_failures_that_a_job_got_past_do_not_lead_its_summary(work):
    work.library("lib/libcudart.so.12", "int cudaSetDevice(int n) { return n ? 101 : 0; }")
    source = "int main(int count) { cudaSetDevice(1); cudaSetDevice(0); return count - 1; }"
    work.compile("app", source, "lib/libcudart.so.12", "-Wl,-rpath,$ORIGIN/lib")
    told = work.gputrace("run", "./app").stderr
    assert "1 failed, and the program went on." in told and "Failed calls" not in told
    assert "Failed calls, after which the program went on" in work.gputrace("summary").stdout
    told = work.gputrace("run", "./app", "fail", status=(1,)).stderr
    assert "1 failed." in told and "Failed calls\n" in told
