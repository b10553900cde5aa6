"""--since, --until and --steps, and the views that rest on steps and lines, over one small job on the simulator."""

import csv
import io
import re
import sys

import pytest
import simulator
import timed
import viewers
from harness import Workspace

MIB = 1 << 20
A100 = "NVIDIA A100-SXM4-80GB:8.0:80G"
# Steps 0-19 multiply in fp16 and 20-39 in fp32. Each keeps 1 MiB, and step 5 borrows 100 more.
MAIN = r"""
    cublasHandle_t handle; float one = 1; void *kept, *borrowed; CUfunction quick = named("quick");
    OK(cublasCreate(&handle)); OK(cudaMalloc(&kept, 64 << 20));
    launch("medium", 0); usleep(100000);
    for (int i = 0; i < 40; i++) {
#define HALF_PRODUCT(n) OK(cublasGemmEx(handle, 0, 0, 1024, n, 2048, &one, kept, CUDA_R_16F, 1024, kept, \
    CUDA_R_16F, 2048, &one, kept, CUDA_R_16F, 1024, CUBLAS_COMPUTE_32F, -1))
#line 100 "train.c"
        OK(cuLaunchKernel(quick, 1, 1, 1, 32, 1, 1, 0, 0, 0, 0));
        if (i < 20) HALF_PRODUCT(512 + 8 * (i % 5));
        else OK(cublasSgemm(handle, 0, 0, 1024, 512, 2048, &one, kept, 1024, kept, 2048, &one, kept, 1024));
        OK(cudaMalloc(&borrowed, 1 << 20)); cudaSetDevice(0);
        if (i == 5) { OK(cudaMalloc(&borrowed, 100 << 20)); OK(cudaFree(borrowed)); }
        OK(cudaDeviceSynchronize());
    }
    cudaMalloc(&borrowed, 1UL << 40)"""


def record(work, timing="cupti", devices=A100):
    timed.build(work, MAIN, libraries=["cublas"])
    timed.run(work, timing, kernels="*Sgemm*:20ms,*Gemm*:2ms," + timed.PLANTED, devices=devices)
    return work


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return record(Workspace(tmp_path_factory.mktemp("windows")))


def table(job, name, *options):
    return list(csv.DictReader(io.StringIO(job.gputrace("export", "-f", "csv", "-t", name, *options).stdout)))


def test_steps_keep_their_numbers(job):
    assert [row["step"] for row in job.json("steps", "--steps", "3-5")] == [3, 4, 5]
    assert job.json("steps", "--steps", "7") == [job.json("steps")[7]]


def test_work_counts_with_its_call(job):
    ops = job.json("ops", "--steps", "15-24")
    assert sum(op["calls"] for op in ops) == 10 and sum(op["device_ns"] for op in ops) == 5 * 22_000_000
    assert {row["name"]: row["launches"] for row in job.json("kernels", "--steps", "15-24")}["quick"] == 10
    assert len(job.json("calls", "-f", "cuLaunchKernel", "--depth", 0, "--steps", "15-24")) == 10


def test_two_windows_add_up_to_the_run(job):
    middle = job.json("steps")[20]["start_ns"] + 1000
    parts = [job.json("ops", "--until", f"{middle}ns"), job.json("ops", "--since", f"{middle + 1}ns")]
    for key in ("calls", "device_ns"):
        assert sum(op[key] for part in parts for op in part) == sum(op[key] for op in job.json("ops"))


def test_memory_from_before_is_held_and_its_peak_is_forgotten(job):
    (whole,), (part,) = job.json("memory"), job.json("memory", "--steps", "10-19")
    assert (whole["peak_bytes"], whole["failed"]) == (170 * MIB, 1)
    assert (part["peak_bytes"], part["live_bytes"], part["failed"]) == (84 * MIB, 84 * MIB, 0)
    assert {row["line"]: row["live_bytes"] for row in job.json("lines", "--steps", "10-19")}[103] == 10 * MIB


def test_findings_are_those_of_the_window(job):
    assert "out-of-memory" in {
        row["id"] for row in job.json("diagnose", "--since", f"{job.json('steps')[39]['start_ns']}ns")
    }
    assert job.json("diagnose", "--steps", "8-18") == job.json("diagnose", "--since", "1h") == []


def test_watch_gives_the_figures_of_a_part(job):
    (early,), (late,) = job.json("watch", "--steps", "10-19"), job.json("watch", "--steps", "30-35")
    assert (early["live_bytes"], early["peak_bytes"], late["live_bytes"]) == (84 * MIB, 84 * MIB, 100 * MIB)
    assert early["calls"] == sum(row["calls"] for row in job.json("summary", "--steps", "10-19")[0]["functions"])
    assert late["step_ns"] >= 20_000_000
    assert late["launches_per_second"] == pytest.approx(late["calls_per_second"] * 12 / late["calls"])
    assert "a part that lasts" in job.gputrace("watch", "--until", "1h").stdout


def test_repro_keeps_to_the_window(job):
    call = job.calls("cublasSgemm_v2")[0]["id"]
    assert job.gputrace("repro", "--call", call, "--steps", "20").stdout == job.gputrace("repro", "--call", call).stdout
    assert "not in this part" in job.gputrace("repro", "--call", call, "--steps", "3", status=(2,)).stderr
    assert "nothing crashed in this part" in job.gputrace("repro", "--since", "1", status=(2,)).stderr


@pytest.mark.parametrize(
    "command", ["summary", "lines", "ops", "kernels", "memory", "steps", "crash", "libs", "calls", "watch"]
)
def test_an_empty_window_is_no_error(job, command):
    assert "cublasSgemm" not in job.gputrace(command, "--since", "1h").stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--steps 90-99", "no step 90"),
        ("--steps 5-2", "one range"),
        ("--steps 1,3", "one range"),
        ("--since 2 --until 1", "later"),
    ],
)
def test_a_bad_window_names_its_cause(job, options, cause):
    assert cause in job.gputrace("ops", *options.split(), status=(2,)).stderr


def test_diff_of_two_stretches_opens_with_the_step(job):
    stretches = "--steps", "8-18", "--bad-steps", "25-35"
    assert job.gputrace("diff", *stretches).stdout.startswith("A step went from")
    causes = {
        (row["name"], row["field"]): (row["good"], row["bad"])
        for row in job.json("diff", *stretches)
        if row["kind"] == "cause"
    }
    assert causes["matmul", "dtype"] == ("fp16", "fp32")
    assert causes["matmul", "device_time"] == (2_000_000, 20_000_000)
    assert causes["train.c:102", "device_time"] == (0, 20_000_000)
    assert "two stretches" in job.gputrace("diff", "--steps", "1-2", status=(2,)).stderr


def test_a_layer_whose_shapes_vary_is_one_row_in_text(job):
    (row,) = [line for line in job.gputrace("ops").stdout.splitlines() if "fp16" in line]
    assert re.search(r"m 1024, n 512…544, k 2048.*variants 5 +20 +40.0 ms", row)
    assert job.gputrace("ops", "--each-shape").stdout.count("fp16") == 5 == len(job.json("ops")) - 1


def test_the_share_of_the_peak_needs_a_known_card(job, work):
    peaks = {op["dtype"]: op["tflops"] / op["peak_share"] for op in job.json("ops")}
    assert peaks == pytest.approx({"fp16": 312, "fp32": 19.5}, rel=1e-3)
    assert {op["peak_share"] for op in record(work, devices="NVIDIA A100 MIG 1g.5gb:8.0:5G").json("ops")} == {None}


def test_summary_opens_with_the_answer_and_start_up_is_no_gap(job):
    text = job.gputrace("summary").stdout
    assert text.index(" steps") < text.index("train.c:102") < text.index("Devices")
    first_step_ns = job.json("steps")[0]["start_ns"]
    assert all(gap["start_ns"] >= first_step_ns for gap in timed.summary(job)["devices"][0]["idle_gaps"])


def test_calls_and_crash_name_the_line(job):
    call = job.calls("cublasSgemm_v2")[0]
    assert "at train.c:102" in job.gputrace("calls", "--id", call["id"]).stdout
    assert "train.c:102 in main" in job.gputrace("crash", "--call", call["id"]).stdout
    assert "**At:** train.c:" in job.gputrace("diagnose", "--markdown", status=(0, 1)).stdout


def test_exports_have_lines_steps_and_single_launches(job):
    quick = [row for row in table(job, "launches") if row["name"] == "quick"]
    assert [int(row["step"]) for row in quick] == list(range(40))
    assert all(row["device_ns"] == "4000" and int(row["start_ns"]) > 0 and '"line":100' in row["site"] for row in quick)
    assert [row["step"] for row in table(job, "steps", "--steps", "3-4")] == ["3", "4"]
    assert (table(job, "lines")[0]["label"], table(job, "lines")[0]["text"]) == ("train.c:102", "")


def test_the_timeline_has_steps_and_sites_but_no_bookkeeping(job):
    slices = viewers.timeline(job)["slices"]
    names = {item["name"] for item in slices}
    assert {"Step 0", "Step 39"} <= names and "cudaSetDevice" not in names
    assert {item["args"]["site"] for item in slices if item["name"] == "quick"} == {"train.c:100"}
    assert "cudaSetDevice" in {item["name"] for item in viewers.timeline(job, "--all")["slices"]}


def test_estimates_are_marked(job, work):
    timed.build(work, 'for (int i = 0; i < 20000; i++) launch("quick", 0); cudaDeviceSynchronize()')
    timed.run(work, "sampled")
    for command in ("summary", "kernels", "lines"):
        assert re.search(r"~\d", work.gputrace(command).stdout) and not re.search(r"~\d", job.gputrace(command).stdout)
    figures = re.findall(r"~(\d\S*) .s", work.gputrace("kernels", "--columns", "mean_ns,max_ns,p50_ns,p99_ns").stdout)
    assert len(figures) == 5 and float(figures[3]) == pytest.approx(4, rel=0.05), "the total, and then the columns"


def test_an_idle_gap_names_the_line_where_python_was(work, simulated):
    script = f"""import ctypes, time
cuda, p = ctypes.CDLL("{simulator.FOLDER}/libcuda.so.1"), ctypes.c_void_p()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(p), 0), cuda.cuCtxSetCurrent(p)
cuda.cuModuleLoadData(ctypes.byref(p), b""), cuda.cuModuleGetFunction(ctypes.byref(p), p, b"step")
cuda.cuLaunchKernel(p, 1, 1, 1, 32, 1, 1, 0, None, None, None)
time.sleep(0.5)
cuda.cuLaunchKernel(p, 1, 1, 1, 32, 1, 1, 0, None, None, None), cuda.cuCtxSynchronize()"""
    (work.path / "loader.py").write_text(script)
    assert work.run(sys.executable, "loader.py", env={"GPUTRACE_TIMING": "events"}).returncode == 0
    assert "at loader.py:6" in work.gputrace("summary").stdout.split("Longest idle gaps")[1]


def test_a_window_on_a_capped_trace_says_what_it_lacks(work):
    launch = "cuLaunchKernel(f, 1 + rand() % 999, 1, 1, 32, 1, 1, 0, 0, 0, 0)"
    timed.build(work, f'CUfunction f = named("quick"); for (int i = 0; i < 300000; i++) {launch}')
    timed.run(work, "off", kernels="*:1ns", env={"GPUTRACE_MAX_SIZE": "2M"})
    start, end = map(float, re.search(r"between (\S+) s and (\S+) s", work.gputrace("kernels").stderr).groups())
    assert work.json("kernels", "--since", 0)[0]["launches"] == 300000
    assert "this window lacks them" in work.gputrace("kernels", "--since", (start + end) / 2).stderr
    (caveat,) = work.gputrace("kernels", "--since", end + 1e-5).stderr.splitlines()
    assert "more kinds of call than the trace has room for" in caveat, "its 999 grids fill the table of a small cap"
    after = work.json("calls", "-f", "cuLaunchKernel", "--since", end + 1e-5)
    assert work.json("kernels", "--since", end + 1e-5)[0]["launches"] == len(after)


def test_a_short_name_keeps_its_functor(work):
    stem = "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_"
    names = [
        stem + "11FillFunctorIfEESt5arrayIPcLm1EEEEviT0_T1_",
        stem + "15CUDAFunctor_addIfEESt5arrayIPcLm3EEEEviT0_T1_",
    ]
    timed.build(work, "".join(f'launch("{name}", 0);' for name in names) + "cudaDeviceSynchronize()")
    timed.run(work, "cupti")
    for width in (80, 120):
        text = work.gputrace("kernels", env={"COLUMNS": width}).stdout
        assert "FillFunctor" in text and "CUDAFunctor_add" in text
