"""The shim takes nothing that the program may need, and its own work is not the program's."""

import subprocess

import pytest
from stand_ins import QUIET, devices, program


def test_static_tls_is_the_programs(work):
    program(work, "cudaSetDevice(1); return !dlopen(argv[1], RTLD_NOW)", source="int cudaSetDevice() { return 1; }")

    def loads(size, traced):
        work.library("tls.so", f"__thread char room[{size}]; char *f() {{ return room; }}", "-ftls-model=initial-exec")
        return work.run("./app", "./tls.so", traced=traced).returncode == 0

    largest = next(size for size in range(2048, 0, -64) if loads(size, traced=False))
    assert loads(largest - 64, traced=True)


@pytest.mark.parametrize(
    ("move", "is_told"), [('close(2), creat("data", 0600)', 0), ('dup2(creat("data", 0600), 2)', 1)]
)
def test_a_warning_goes_only_to_what_is_meant_as_standard_error(work, move, is_told):
    work.library("libcudart.so.12", QUIET)
    work.compile("app", f'int main() {{ {move}; dlopen("./libcudart.so.12", RTLD_NOW); }}')
    work.run(env={"GPUTRACE_TIMING": "sometimes"})
    assert (work.path / "data").read_text().count("gputrace: ") == is_told


def test_upkeep_is_not_part_of_a_call(work):
    program(work, "for (int i = 0; i < 5; i++) usleep(260000), cudaSetDevice(1)", source=QUIET)
    work.run()
    assert min(call["duration_ns"] for call in work.calls("cudaSetDevice")[1:]) < 20000


def test_settings_as_people_type_them(work):
    program(work, "cudaSetDevice(1)", source=QUIET)
    typed = {"SYNC": "True", "PAUSED": "no\r", "TIMING": '"OFF"', "MAX_SIZE": " 500 MB", "DIR": "~/traces"}
    env = {f"GPUTRACE_{name}": value for name, value in typed.items()} | {"HOME": work.path}
    assert work.run(env=env).stderr == ""
    assert devices(work) == [1]


@pytest.mark.parametrize(
    ("shell", "newest"), [("bash --norc", [2]), ("sh -i", [2]), ("bash -c '. ./job'", [1, 2]), ("bash job -i", [1, 2])]
)
def test_each_command_that_is_typed_is_a_run(work, shell, newest):
    program(work, "cudaSetDevice(argc)", source=QUIET)
    job = "./app\n./app again\nexit\n"
    (work.path / "job").write_text(job)
    options = {"cwd": work.path, "env": work.environment(traced=True), "capture_output": True, "timeout": 30}
    subprocess.run(["script", "-qc", shell, "/dev/null"], input=job.encode(), check=True, **options)
    assert devices(work) == newest


@pytest.mark.parametrize("wait", ["wait(NULL)", "waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED)"])
def test_a_parent_writes_the_ending_of_a_child_that_was_killed(work, wait):
    program(work, f"if (!fork()) cudaSetDevice(1), raise(SIGKILL); {wait}", source=QUIET)
    work.run_both_ways()
    assert [crash["signal"] for crash in work.json("crash")] == ["SIGKILL"]
