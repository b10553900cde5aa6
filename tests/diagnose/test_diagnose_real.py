"""Faults made of NVIDIA's own libraries."""

import re
import shutil

import pytest
from diagnosing import CACHED, alarms, finding, own_cudnn, place, rerun_with_fix, silent
from harness import fetched, real_stack, without_a_driver

COUNT = "#include <cuda_runtime_api.h>\nint main() { int count; return cudaGetDeviceCount(&count) != 0; }"


@without_a_driver
@pytest.mark.parametrize("stack", ["cuda10", "cuda11", "cuda13"])
def test_the_runtime_with_no_driver_and_with_the_stub(work, stack):
    work.compile("app", COUNT, *real_stack(stack, "cudart"))
    work.run()
    finding(work, "driver-missing", "libcudart")

    (work.path / "borrowed").mkdir()
    shutil.copy(fetched("cuda13") / "lib/stubs/libcuda.so", work.path / "borrowed/libcuda.so.1")
    env = {"LD_LIBRARY_PATH": work.path / "borrowed"}
    work.run(env=env)
    rerun_with_fix(work, finding(work, "driver-stub", "borrowed/libcuda.so.1"), env=env)
    assert "driver-stub" not in alarms(work)


def test_whole_cudnn_is_silent(work):
    own_cudnn(work, "libcudnn_graph.so.9", "libcudnn_ops.so.9")
    assert work.run().returncode == 0
    silent(work, "mixed-install", "library-missing", "library-version-missing")


def test_cudnn_with_a_part_removed(work):
    own_cudnn(work, "libcudnn_graph.so.9")
    place(fetched("cuda12") / "lib/libcudnn_ops.so.9", work.path / "cuda/lib64")
    env = {"CUDA_HOME": work.path / "cuda"}
    work.run(env=env)
    first = work.json("diagnose")[0]
    # Where the machine has a cuDNN of its own, the loader fills the gap from that.
    assert first["id"] == ("mixed-install" if b"libcudnn_ops.so.9" in CACHED else "library-not-on-path")
    assert "libcudnn_ops.so.9" in first["title"]
    assert rerun_with_fix(work, first, env=env).returncode == 0
    assert alarms(work) == []


def test_cudnn_with_a_part_of_another_release(work):
    own_cudnn(work, "libcudnn_graph.so.9", "libcudnn_ops.so.9")
    place(fetched("cuda13") / "lib/libcudnn_graph.so.9", work.path / "stranger")
    env = {"LD_LIBRARY_PATH": work.path / "stranger"}
    work.run(env=env)
    found = work.json("diagnose")[0]
    assert found["id"] == "mixed-install" and "stranger/libcudnn_graph.so.9" in str(found)
    assert re.search(r"libcudnn.so.9 is 9.\d+.\d+, but libcudnn_graph.so.9 is 9.\d+.\d+", found["title"])
    assert rerun_with_fix(work, found, env=env).returncode == 0
    silent(work, "mixed-install", "undefined-symbol")


def test_cudnn_with_a_part_overwritten_by_another_release(work):
    own_cudnn(work, "libcudnn_ops.so.9")
    place(fetched("cuda13") / "lib/libcudnn_graph.so.9", work.path / "lib")
    work.run()
    finding(work, "mixed-install", "two releases", "Install one release whole")


def test_cublas_on_an_older_cublaslt(work):
    """The stacks have one cuBLASLt of each soname, so the older one is the last release's under this one's name."""
    older = (
        (fetched("cuda11") / "lib/libcublasLt.so.11")
        .read_bytes()
        .replace(b"libcublasLt.so.11\0", b"libcublasLt.so.12\0")
    )
    (work.path / "old").mkdir()
    (work.path / "old/libcublasLt.so.12").write_bytes(older)
    cublas = fetched("cuda12") / "lib/libcublas.so.12"
    loads = f'dlopen("old/libcublasLt.so.12", RTLD_NOW); return !dlopen("{cublas}", RTLD_NOW);'
    work.compile("app", f"int main() {{ {loads} }}")
    assert work.run().returncode == 1
    found = work.json("diagnose")[0]
    assert found["id"] == "undefined-symbol" and "old/libcublasLt.so.12" in str(found["evidence"])
    assert rerun_with_fix(work, found).returncode == 0
    assert not {"undefined-symbol", "mixed-install"} & set(alarms(work))
    (work.path / "old/libcublasLt.so.12").unlink()
