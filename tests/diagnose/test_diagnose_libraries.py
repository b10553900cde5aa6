"""Libraries that are missing, in the wrong place, too old or mixed. The names exist on no test machine."""

import os
import shutil

import pytest
from diagnosing import RPATH, alarms, finding, rerun_with_fix, silent, simulate

NAME = "libcudnn.so.6"


def opener(work, *names, failure="return 1", flags=()):
    """A program that needs one of the names."""
    tries = " && ".join(f'!dlopen("{name}", RTLD_NOW)' for name in names)
    work.compile("app", f"int main() {{ if ({tries}) {failure}; return 0; }}", *flags)


@pytest.mark.parametrize(
    ("folder", "variable", "value"),
    [
        ("cuda/lib64", "CUDA_HOME", "cuda"),
        ("cuda/targets/x86_64-linux/lib", "CUDA_PATH", "cuda"),
        ("toolkit/lib64", "PATH", "toolkit/bin"),
        ("conda/lib", "CONDA_PREFIX", "conda"),
        ("venv/lib/python3.11/site-packages/nvidia/cudnn/lib", "VIRTUAL_ENV", "venv"),
        ("it's a $(false) `folder`\n/lib", "CUDA_HOME", "it's a $(false) `folder`\n"),
    ],
)
def test_a_library_where_the_loader_does_not_look(work, folder, variable, value):
    work.library(f"{folder}/{NAME}", "int unused;")
    opener(work, NAME, failure="abort()")
    env = {variable: f"{work.path / value}" + (f":{os.environ['PATH']}" if variable == "PATH" else "")}
    work.run(env=env | {"LD_LIBRARY_PATH": "/nowhere"})
    found = finding(work, "library-not-on-path", NAME, "LD_LIBRARY_PATH: /nowhere", "/etc/ld.so.cache")
    assert f"{work.path / folder}/{NAME}" in found["title"]
    assert rerun_with_fix(work, found, env=env).returncode == 0
    silent(work, "library-not-on-path")


def test_a_path_that_the_program_sets_too_late(work):
    work.library(f"late/{NAME}", "int unused;")
    work.compile("app", f'int main() {{ setenv("LD_LIBRARY_PATH", "late", 1); return !dlopen("{NAME}", RTLD_NOW); }}')
    work.run()
    assert rerun_with_fix(work, finding(work, "library-not-on-path", "only at start")).returncode == 0


def test_a_file_that_lacks_its_link(work):
    os.rename(work.library(f"lib/{NAME}", "int unused;"), work.path / f"lib/{NAME}.0.21")
    opener(work, NAME, flags=[RPATH])
    work.run()
    assert rerun_with_fix(work, finding(work, "library-not-on-path", "link", f"{NAME}.0.21")).returncode == 0


def other_architecture(path):
    data = bytearray(path.read_bytes())
    data[18:20] = (21).to_bytes(2, "little")
    path.write_bytes(data)


def dangling(path):
    path.unlink()
    path.symlink_to("gone")


@pytest.mark.parametrize(
    ("spoil", "word"),
    [(dangling, "dangling"), (other_architecture, "architecture"), (lambda path: path.write_text("x"), "not a shared")],
)
@pytest.mark.parametrize("asked", [NAME, f"lib/{NAME}", "./module.so"])
def test_a_file_that_is_of_no_use(work, spoil, word, asked):
    library = work.library(f"lib/{NAME}", "int f() { return 0; }")
    work.library("module.so", "int g() { return f(); }", library, RPATH)
    spoil(work.path / "lib" / NAME)
    opener(work, asked, flags=[RPATH])
    work.run()
    finding(work, "library-not-on-path", word, f"lib/{NAME}")


def test_a_file_without_permission(work):
    work.library(f"lib/{NAME}", "int unused;")
    (work.path / "lib" / NAME).chmod(0)
    drop_privileges = "syscall(SYS_capset, (int[]){0x20080522, 0}, (int[6]){0})"
    work.compile(
        "app",
        f'#include <sys/syscall.h>\nint main() {{ {drop_privileges}; return !dlopen("{NAME}", RTLD_NOW); }}',
        RPATH,
    )
    work.run()
    assert rerun_with_fix(work, finding(work, "library-not-on-path", "permission")).returncode == 0


@pytest.mark.parametrize("asked", ["./module.so", NAME])
def test_a_dependency_of_another_cuda(work, asked):
    gone = work.library("gone/libcudart.so.9.0", "int f() { return 0; }")
    work.library("module.so" if "module" in asked else f"lib/{NAME}", "int g() { return f(); }", gone)
    os.unlink(gone)
    work.library("cuda/lib64/libcudart.so.10.1", "int unused;")
    opener(work, asked, failure="_exit(1)", flags=[RPATH])
    work.run(env={"CUDA_HOME": work.path / "cuda"})
    words = "libcudart.so.9.0 (from CUDA 9.0)", "libcudart.so.10.1 (from CUDA 10.1)", "cudatoolkit=9.0"
    assert finding(work, "library-version-missing", *words)["title"].startswith(os.path.basename(asked))
    assert alarms(work) == ["library-version-missing", "gpu-unused"]


@pytest.mark.parametrize(
    ("name", "words"),
    [("libcutensorMg.so.1", ["cuTENSOR", "cutensor-cu12==1"]), ("libcudnn_adv_train.so.8", ["nvidia-cudnn-cu12==8"])],
)
def test_no_copy_anywhere(work, name, words):
    opener(work, name)
    work.run()
    finding(work, "library-missing", name, *words)


def test_several_libraries_in_one_folder_make_one_finding(work):
    names = [f"libcu{name}.so.9.1" for name in ("blas", "fft", "rand")]
    for name in names:
        work.library(f"cuda/lib64/{name}", "int unused;")
    opener(work, *names, failure="return 0")
    work.run(env={"CUDA_HOME": work.path / "cuda"})
    assert len(finding(work, "library-not-on-path", *names)["commands"]) == 1


def test_trying_names_and_optional_libraries_is_no_fault(work):
    names = "libcudnn.so.9.99.1", "libcudnn.so.7", "libcudnn.so.9", "libnvinfer.so.5", "libcudnn_engines_none.so.9"
    simulate(work, "".join(f'dlopen("{name}", RTLD_NOW);' for name in names) + "use(0)")
    silent(work, "library-missing", "library-version-missing", "library-not-on-path")


def test_a_module_that_loads_at_the_second_try(work):
    library = work.library(f"wheel/{NAME}", "int cudnnCreate() { return 0; }")
    work.library("module.so", "int g() { return cudnnCreate(); }", library)
    loads = f'dlopen("./module.so", RTLD_NOW); dlopen("{library}", RTLD_NOW); return !dlopen("./module.so", RTLD_NOW);'
    work.compile("app", f"int main() {{ {loads} }}")
    assert work.run().returncode == 0
    silent(work, "library-not-on-path", "library-missing")


def older_provider(work, user, provider):
    """`user` lies beside a provider that has its symbol, and `old/` has one that does not."""
    work.library(f"old/{provider}", "int cublasLtCreate() { return 0; }")
    new = work.library(f"new/{provider}", "int newer() { return 0; }", "-Wl,--default-symver")
    return work.library(f"new/{user}", "int call() { return newer(); }", new, "-Wl,-z,now,-rpath,$ORIGIN")


@pytest.mark.parametrize(
    ("user", "provider"), [("libcublas.so.11", "libcublasLt.so.11"), ("libcusparse.so.12", "libnvJitLink.so.12")]
)
def test_a_symbol_that_an_older_provider_lacks(work, user, provider):
    opener(work, older_provider(work, user, provider))
    env = {"LD_LIBRARY_PATH": work.path / "old"}
    assert work.run(env=env).returncode == 1
    found = finding(work, "undefined-symbol", f"new/{user}", f"old/{provider}", "newer", "LD_LIBRARY_PATH")
    assert rerun_with_fix(work, found, env=env).returncode == 0
    silent(work, "undefined-symbol", "mixed-install")


def test_a_function_that_is_missing_at_its_first_call(work):
    library = work.library("lib/libcudnn.so.7", "int cudnnCreate() { return 0; }")
    work.compile("app", "int main() { return cudnnCreate(0); }", library, RPATH, "-Wl,-z,lazy")
    work.library("lib/libcudnn.so.7", "int cudnnDestroy() { return 0; }")
    work.run_both_ways(status=127)
    finding(work, "undefined-symbol", "cudnnCreate", "lib/libcudnn.so.7")


def cudnn_part(work, folder, version, name="libcudnn_ops_infer.so.8"):
    """As in NVIDIA's archives: a file with its full version, and a link."""
    path = work.library(f"{folder}/{name}", "int f() { return 0; }")
    if version:
        os.rename(path, f"{path}.{version}")
        os.symlink(f"{name}.{version}", path)
    return path


def cudnn_in_parts(work, version, status=0):
    own = cudnn_part(work, "lib", version)
    source = f"int cudnnCreate(void **h) {{ return f() + {status}; }}"
    main = work.library("lib/libcudnn.so.8", source, own, "-Wl,-rpath,$ORIGIN")
    if version:
        os.rename(main, f"{main}.{version}")
        os.symlink(f"libcudnn.so.8.{version}", main)
    work.compile("app", "int main() { void *h; return cudnnCreate(&h); }", main, RPATH)


@pytest.mark.parametrize(
    ("ours", "theirs", "status", "severity", "word"),
    [
        ("9.7", "2.1", 0, "warning", "8.2.1"),
        ("", "", 0, "warning", "installations"),
        ("9.7", "2.1", 14, "error", "MISM"),
    ],
)
def test_a_part_from_another_installation(work, ours, theirs, status, severity, word):
    cudnn_in_parts(work, ours, status)
    cudnn_part(work, "stranger", theirs)
    env = {"LD_LIBRARY_PATH": f"/nowhere:{work.path}/stranger/"}
    work.run(env=env)
    found = finding(work, "mixed-install", word, f"LD_LIBRARY_PATH entry {work.path}/stranger", severity=severity)
    rerun_with_fix(work, found, env=env)
    assert all("stranger" not in library["path"] for library in work.json("libs"))


def test_the_same_release_in_two_folders_is_no_alarm(work):
    cudnn_in_parts(work, "9.7")
    cudnn_part(work, "copy", "9.7")
    work.run(env={"LD_LIBRARY_PATH": work.path / "copy"})
    silent(work)


def test_two_whole_releases_in_one_process_are_no_mix(work):
    cudnn_in_parts(work, "9.7")
    others = [cudnn_part(work, "nine", "1.0", name) for name in ("libcudnn.so.9", "libcudnn_ops.so.9")]
    work.run(preload=others)
    silent(work, "mixed-install")


def test_run_explains_a_program_that_lacks_a_library(work):
    library = work.library(f"cuda/lib64/{NAME}", "int cudnnCreate() { return 0; }")
    work.compile("app", "int main() { return cudnnCreate(0); }", library)
    env = {"CUDA_HOME": work.path / "cuda"}
    printed = work.gputrace("run", "./app", env=env, status=(127,)).stderr
    assert "[library-not-on-path]" in printed and "export LD_LIBRARY_PATH=" in printed
    assert rerun_with_fix(work, finding(work, "library-not-on-path", "app asked for"), env=env).returncode == 0


def test_run_explains_a_program_that_lacks_a_symbol(work):
    user = older_provider(work, "libcublas.so.11", "libcublasLt.so.11")
    work.compile("app", "int main() { return call(); }", user, "-Wl,-rpath,$ORIGIN/new")
    work.gputrace("run", "./app", env={"LD_LIBRARY_PATH": work.path / "old"}, status=(127,))
    finding(work, "undefined-symbol", "old/libcublasLt.so.11")


def test_run_leaves_other_failures_to_start_alone(work):
    gone = work.library("libother.so", "int f() { return 0; }")
    work.compile("app", "int main() { return f(); }", gone)
    os.unlink(gone)
    assert "no GPU activity" in work.gputrace("run", "./app", status=(127,)).stderr


def test_the_verdict_travels_with_the_trace(work):
    work.library(f"cuda/lib64/{NAME}", "int unused;")
    opener(work, NAME)
    work.run(env={"CUDA_HOME": work.path / "cuda"})
    before = work.json("diagnose")
    shutil.move(work.traces, work.path / "elsewhere")
    shutil.rmtree(work.path / "cuda")
    os.unlink(work.path / "app")
    assert before and work.json("diagnose", "elsewhere") == before
