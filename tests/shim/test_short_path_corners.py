"""Calls that are nearly alike, or that lie in one another, on the short path."""

import re

import pytest
import timed
from harness import ROOT
from stand_ins import RPATH, total

SHORT = {"GPUTRACE_FULL_CALLS": 0}


def test_grids_and_blocks_that_nearly_trade_places_are_two_kinds(work):
    main = """const void *kernel = registered("k"); for (int i = 0; i < 2000; i++)
        OK(cudaLaunchKernel(kernel, (dim3){131 + i % 2 * 128, 1, 1}, (dim3){256 - i % 2 * 128, 1, 1}, 0, 0, 0))"""
    timed.build(work, main)
    timed.run(work, "off", env=SHORT)
    grids = [str(call["args"]["gridDim"]) for call in work.calls("cudaLaunchKernel")]
    assert grids[0] != grids[1] and grids == grids[:2] * 1000


@pytest.mark.parametrize("setters_after", [0, 1])
def test_a_setter_that_is_left_by_longjmp(work, setters_after):
    source = """#include <setjmp.h>
        int cudnnCreateTensorDescriptor(void **made) { *made = malloc(sizeof(jmp_buf)); return 0; }
        int cudnnSetTensor(void) { return 0; }
        int cudnnSetTensor4dDescriptor(void *d, int f, int t, int n) { if (n == 50) longjmp(d, 1); return 0; }"""
    work.library("lib/libcudnn.so.9", source)
    main = f"""#include <setjmp.h>
        int cudnnCreateTensorDescriptor(), cudnnSetTensor4dDescriptor(), cudnnSetTensor();
        void *d; volatile int n;
        int main() {{ cudnnCreateTensorDescriptor(&d); cudnnSetTensor(0, d, 0, 0, 0, 0, 0); setjmp(d);
        while (n < 50 + {setters_after}) cudnnSetTensor4dDescriptor(d, 0, 0, ++n, 3, 5, 7);
        return cudnnSetTensor(0, d, 0, 0, 0, 0, 0); }}"""
    work.compile("app", main, "lib/libcudnn.so.9", RPATH)
    assert work.run(env=SHORT).returncode == 0
    assert len(work.calls("cudnnSetTensor")) == 2


def test_events_that_the_runtime_hands_to_the_driver_are_only_counted(work):
    main = "for (int i = 0; i < 1000; i++) { cudaEvent_t e; OK(cudaEventCreate(&e)); OK(cudaEventDestroy(e)); }"
    timed.build(work, main)
    timed.run(work, "off", env=SHORT)
    assert total(work, "cudaEventDestroy")["calls"] == 1000 and len(work.calls("cudaEventDestroy")) < 300


def test_threads_that_make_descriptors_at_once_keep_errno(work):
    work.library("lib/libcudnn.so.9", "int cudnnCreateTensorDescriptor(void **made) { *made = made; return 0; }")
    main = """int cudnnCreateTensorDescriptor(); void *made[8][10000]; int changed;
        void *make(void *places) { for (int i = 0; i < 10000; i++) {
            errno = 0, cudnnCreateTensorDescriptor((void **)places + i); if (errno) changed = 1; } return 0; }
        int main() { pthread_t threads[8];
        for (int i = 0; i < 8; i++) pthread_create(&threads[i], 0, make, made[i]);
        for (int i = 0; i < 8; i++) pthread_join(threads[i], 0);
        return changed; }"""
    work.compile("app", main, "lib/libcudnn.so.9", RPATH)
    assert work.run(env=SHORT).returncode == 0


@pytest.mark.parametrize("cap", ["1G", "1M"])
@pytest.mark.parametrize("copy", ["cudaMemcpyAsync(to, from, 64, 4, 0)", "cuMemcpyAsync((long)to, (long)from, 64, 0)"])
def test_copies_of_one_line_that_only_their_pointers_tell_apart(work, copy, cap):
    main = f"""void *places[3] = {{malloc(64)}}; OK(cudaMallocHost(places + 1, 64)); OK(cudaMalloc(places + 2, 64));
    for (int i = 0; i < 90000; i++) {{ void *from = places[i % 3], *to = places[i / 3 % 3]; OK({copy}); }}"""
    timed.build(work, main)
    timed.run(work, "off", env=SHORT | {"GPUTRACE_MAX_SIZE": cap})
    (device,) = work.json("memory")
    copies = {direction: row["calls"] for direction, row in device["copies"].items() if row["calls"]}
    assert copies == {
        "host_to_host": 40000,
        "host_to_device": 20000,
        "device_to_host": 20000,
        "device_to_device": 10000,
    }
    assert device["pageable_copies"]["calls"] == 20000


@pytest.mark.parametrize(("lines", "rows"), [(100, 100), (1100, 1025)])
def test_the_lines_of_a_kernel_add_up(work, lines, rows):
    main = 'CUfunction k = named("quick");\n' + "cuLaunchKernel(k, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0);\n" * (lines - 1)
    timed.build(work, f"{main} for (int i = 0; i < 50; i++) cuLaunchKernel(k, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)")
    timed.run(work, "off")
    sites = timed.kernels(work)["quick"]["sites"]
    assert (len(sites), sum(site["count"] for site in sites)) == (rows, lines + 49)
    assert sites[0]["count"] == 50 if lines == rows else sites[-1]["file"] == "(further lines)"


def test_a_child_restates_its_parents_many_functions_and_goes_on(work):
    table = (ROOT / "common/api/functions.txt").read_text()
    names = sorted(set(re.findall(r"^(cudnnGet\w+Descriptor|cudnnSet\w+Descriptor);", table, re.M)))
    work.library("lib/libcudnn.so.9", "".join(f"int {name}() {{ return 0; }}" for name in names))
    calls = "".join(f"{name}(0, 0, 0, 0, 0, 0);" for name in names)
    main = f"""int {", ".join(f"{name}()" for name in names)}; void all(void) {{ {calls} }}
        int main() {{ int status; all(); if (!fork()) all(), exit(0); wait(&status); return status != 0; }}"""
    work.compile("app", main, "lib/libcudnn.so.9", RPATH)
    work.run_both_ways()
    (summary,) = work.json("summary")
    assert len(names) > 40 and {row["function"]: row["calls"] for row in summary["functions"]} == dict.fromkeys(
        names, 2
    )
