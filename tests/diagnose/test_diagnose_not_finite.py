"""A number that the host reads in each step stops being finite. Simulated kernels compute nothing, so it is planted."""

import struct

import pytest
from diagnosing import finding, silent, simulate

COPY = "cudaMemcpy(&seen, buffer, sizeof seen, cudaMemcpyDeviceToHost)"
LATER = "cudaMemcpyAsync(pinned, buffer, sizeof seen, cudaMemcpyDeviceToHost, s); cudaStreamSynchronize(s)"
DRIVERS = "cuMemcpyDtoH(&seen, (CUdeviceptr)buffer, sizeof seen)"
SHORT = {"GPUTRACE_FULL_CALLS": "0"}


def train(work, type, value, read=COPY, step="", **settings):
    main = f"""{type} seen, *pinned; cudaStream_t s; cudaStreamCreate(&s); cudaMalloc(&buffer, 8);
        cudaMallocHost(&pinned, 8);
        for (int i = 0; i < 40; i++) {{
            launch("forward"); {step}; launch("update");
            cudaMemcpy(buffer, &({type}){{{value}}}, sizeof seen, cudaMemcpyHostToDevice);
            {read}; }}"""
    simulate(work, main, before="#include <math.h>\n#include <stdint.h>\n", **settings)


@pytest.mark.parametrize(
    ("type", "value", "read", "word"),
    [
        ("float", "i < 25 ? 2.71828 : NAN", COPY, "NaN"),
        ("float", "i < 25 ? 2.71828 : NAN", LATER, "NaN"),
        ("double", "i < 20 ? 2.71828 : i < 25 ? 1e300 : -INFINITY", DRIVERS, "infinite"),
        ("uint32_t", "i < 25 ? 0x40200000 : 0x7fffffff", COPY, "NaN"),
        ("uint16_t", "i < 25 ? 0x4100 : 0x7c00", COPY, "infinite"),
        ("uint16_t", "i < 25 ? 0x4020 : 0x7fc0", COPY, "NaN"),
    ],
    ids=["fp32", "asynchronous", "fp64", "a GPU's NaN", "fp16", "bf16"],
)
def test_it_has_its_step_and_line_and_never_its_value(work, type, value, read, word):
    train(work, type, value, read, env=SHORT)
    found = finding(work, "not-finite", f"became {word} in step 25", severity="warning", along=others(work))
    assert read in (work.path / "app.c").read_text().splitlines()[found["site"]["line"] - 1]
    assert "fp16" not in found["fix"] and "new work" not in found["fix"]
    trace = b"".join(path.read_bytes() for path in work.traces.glob("*.gtrace"))
    assert struct.pack("f", 2.71828) not in trace and struct.pack("d", 2.71828) not in trace


def others(work):
    """A loop of empty kernels may well be slow."""
    return {each["id"] for each in work.json("diagnose") if each["saving_ns"] and each["severity"] != "note"}


@pytest.mark.parametrize(
    ("type", "value"),
    [
        ("int", "i < 25 ? i + 1 : -1"),
        ("int", "i < 25 ? 1000 * i : INT32_MAX"),
        ("int", "i < 25 ? 1000000000 + i : -1"),
        ("long", "i < 25 ? i << 20 : INT64_MAX"),
        ("short", "i < 25 ? 20000 : INT16_MAX"),
        ("float", "i % 8 == 5 || i > 37 ? INFINITY : 2.5"),
        ("float", "i > 9 && i < 30 ? NAN : 2.5"),
        ("float", "NAN"),
    ],
    ids=["minus one", "saturated", "large", "long", "short", "skipped steps", "recovered", "never finite"],
)
def test_near_misses(work, type, value):
    train(work, type, value)
    assert "not-finite" not in [each["id"] for each in work.json("diagnose")]


def test_what_changed_just_before(work):
    train(work, "float", "i < 25 ? 2.5 : NAN", step='if (i == 24) launch("rescale")')
    finding(work, "not-finite", "rescale at app.c", "new work", severity="warning", along=others(work))


def test_a_program_that_gives_up_at_once(work):
    train(work, "float", "i < 25 ? 2.5 : NAN", COPY + "; if (isnan(seen)) return 3", status=3)
    finding(work, "not-finite", "the program then failed", along=others(work))


def test_a_read_into_memory_that_has_gone_does_no_harm(work):
    main = """cudaMalloc(&buffer, 8); for (int i = 0; i < 9; i++) {
        void *page = mmap(0, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        cudaMemcpyAsync(page, buffer, 4, cudaMemcpyDeviceToHost, 0); if (i % 2) munmap(page, 4096);
        cudaStreamSynchronize(0); if (i % 2 == 0) munmap(page, 4096); }"""
    simulate(work, main, before="#include <sys/mman.h>\n")
    silent(work, "not-finite")


def test_a_read_that_is_still_awaited_at_a_fork_is_the_parents(work):
    """What a driver answers in a child is undefined, and this one agrees. The child maps where the trace was."""
    functions = "int cuMemcpyDtoHAsync_v2(void *a, long b, long c, void *d) ; int cuStreamSynchronize(void *a) ;"
    driver = work.library("libcuda.so.1", functions.replace(" ;", " { return 0; }"))
    main = """int main() { float seen = 1; int status; cuMemcpyDtoHAsync_v2(&seen, 4096, 4, 0);
        if (!fork()) { static char *own[200], zeros[1 << 16];
            for (int i = 0; i < 200; i++) own[i] = mmap(0, sizeof zeros, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            cuStreamSynchronize(0);
            for (int i = 0; i < 200; i++) if (memcmp(own[i], zeros, sizeof zeros)) _exit(1);
            _exit(0); }
        wait(&status), printf("%d", status); }"""
    work.compile(
        "app", f"#include <sys/mman.h>\n#include <sys/wait.h>\n{functions}\n{main}", driver, "-Wl,-rpath,$ORIGIN"
    )
    assert work.run_both_ways().stdout == "0"
