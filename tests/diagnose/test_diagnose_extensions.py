"""A library that uses a GPU library or a framework does not load, however it is asked for."""

import platform

import pytest
import pythons
import simulator
from diagnosing import finding, silent, simulate

OLD_ABI = "_ZN3c105ErrorC2ENS_14SourceLocationESs"
CATCH = "\ntry: import fast\nexcept ImportError: pass\n"
WORK = "cuda.cuMemAlloc_v2(ctypes.byref(context), 8), cuda.cuMemsetD8_v2(context, 0, 8)\n"


def extension(work, symbol=OLD_ABI, *libraries):
    source = f"void {symbol}(void), (*entry)(void) = {symbol}; void *PyInit_fast(void) {{ return 0; }}"
    return work.compile("fast.so", source, "-shared", "-fPIC", "-Wl,--no-as-needed", *libraries)


def run(work, script, status):
    simulator.require()
    (work.path / "job.py").write_text(pythons.OPENING + script)
    work.run_both_ways(pythons.path("3.12"), "job.py", status=status)


def test_ctypes(work):
    extension(work)
    run(work, "\nctypes.CDLL('./fast.so')", 1)
    found = finding(work, "undefined-symbol", "other C++ ABI", "c10::Error::Error(c10::SourceLocation, std::", "ABI=0")
    assert found["site"]["line"] == 2
    assert [each["demangled"][:10] for each in work.json("libs") if each["failed"]] == ["c10::Error"]


@pytest.mark.parametrize("name", ["./fast.so", "fast.so"])
def test_a_native_program(work, name):
    extension(
        work, "_ZN6helper4scanERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE", *simulator.flags("cudart")
    )
    simulate(
        work, f'use(0); if (!dlopen("{name}", RTLD_NOW)) return puts(dlerror()), 1', 1, env={"LD_LIBRARY_PATH": "."}
    )
    found = finding(work, "undefined-symbol", "fast.so needs helper::scan(", "libcudart.so.12", "other C++ ABI")
    assert found["site"]["file"].endswith("app.c")


@pytest.mark.parametrize("failure", ["fast.forward()", "raise RuntimeError('operator fast::forward does not exist')"])
def test_a_caught_import_that_is_missed_later(work, failure):
    extension(work)
    run(work, CATCH + WORK + failure, 1)
    assert finding(work, "undefined-symbol", "caught that", "job.py:5")["site"]["line"] == 2


def test_a_caught_import_is_no_alarm_in_a_healthy_run(work):
    extension(work)
    run(work, CATCH + WORK, 0)
    silent(work)
    finding(work, "undefined-symbol", "went on without it", severity="note")


@pytest.mark.parametrize(("failure", "status"), [("1 / 0", 1), ("open('fast.txt')", 1), ("sys.exit(2)", 2)])
def test_a_caught_import_is_not_blamed_for_another_failure(work, failure, status):
    extension(work)
    run(work, "\n" + WORK + CATCH + failure, status)
    finding(work, "program-failed")


@pytest.mark.parametrize("is_caught", [False, True])
def test_a_part_of_the_framework_that_is_gone(work, is_caught):
    extension(work, "sched_getcpu_of_old", work.library("old/libtorch_cuda_cu.so", "int unused;"))
    run(work, (CATCH + WORK) if is_caught else "\nimport fast", not is_caught)
    if is_caught:
        silent(work, "library-missing")
    else:
        finding(work, "library-missing", "libtorch_cuda_cu.so of PyTorch", "another release")


def test_a_library_that_has_nothing_to_do_with_a_gpu(work):
    extension(work, "_ZN5other6helperEv")
    run(work, CATCH + WORK, 0)
    assert not any(each["failed"] for each in work.json("libs"))


# As a just-in-time compiler's code: its caller's place is not where the unwind information says.
MISLEADING = r"""
#include <dlfcn.h>
#include <stdio.h>
void load(void) { puts(dlopen("./fast.so", RTLD_NOW) ? "loaded" : dlerror()); }
__attribute__((naked)) static void generated(void) { __asm__(CODE); }
int main(void) { generated(); }
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="written in its assembly")
def test_a_load_from_a_stack_that_cannot_be_unwound_does_no_harm(work):
    extension(work)
    code = '"push %rbp; .cfi_def_cfa %rbp, 16; mov $64, %ebp; call load; pop %rbp; ret"'
    work.compile("app", MISLEADING.replace("CODE", code), "-ldl")
    assert OLD_ABI in work.run_both_ways("./app").stdout
    assert [each["demangled"][:10] for each in work.json("libs") if each["failed"]] == ["c10::Error"]
