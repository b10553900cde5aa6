"""What `gputrace crash` makes of a trace: symbols, suspects and the calls around the crash."""

import os
import shutil
import subprocess

import crashing
import pytest
import simulator
from crashing import die, symbols
from diagnosing import simulate
from harness import READER

CRASH = "int main() { return 1 + cudaSetDevice(SEGV); }"


def tool(work, *command):
    subprocess.run(command, cwd=work.path, check=True, capture_output=True)


def top_frame(work):
    return work.json("crash")[0]["frames"][0]


def line_of(path, text):
    return 1 + next(i for i, line in enumerate(path.read_text().splitlines()) if text in line)


def test_files_lines_and_inlined_frames(work):
    source = """
        static inline __attribute__((always_inline)) int inner(void) { return 2 * cudaSetDevice(SEGV); }
        static inline __attribute__((always_inline)) int outer(void) { return 3 + inner(); }
        int main() { return outer(); }"""
    crash = die(work, source, flags=["-O2"])
    app = work.path / "app.c"
    assert [(f["symbol"], f["file"], f["line"], f["inlined"]) for f in crash["frames"][1:4]] == [
        ("inner", str(app), line_of(app, "int inner"), True),
        ("outer", str(app), line_of(app, "int outer"), True),
        ("main", str(app), line_of(app, "int main"), False),
    ]


def test_a_stripped_function_is_not_named_after_its_neighbour(work):
    crashing.build(work, "int main() { cudaSetDevice(OVERFLOW); }")
    tool(work, "strip", crashing.LIBRARY)
    work.run()
    frame = work.json("crash")[0]["frames"][1]
    assert (frame["symbol"], frame["file"], frame["line"]) == (None, None, None)
    assert f"libcudart.so.12+{frame['offset']}" in work.gputrace("crash").stdout


def test_a_call_at_the_very_end_of_a_function_belongs_to_it(work):
    source = """
        __attribute__((noinline, noreturn)) void last_words(void) { cudaSetDevice(SEGV); __builtin_unreachable(); }
        __attribute__((noinline)) void innocent(void) { puts(""); }
        int main() { last_words(); }"""
    assert symbols(die(work, source, flags=["-g0", "-fno-toplevel-reorder"]))[1:3] == ["last_words", "main"]


def test_a_separate_debug_file_is_used_only_with_the_right_build_id(work):
    crashing.build(work, CRASH)
    debug = "lib/runtime.debug"
    tool(work, "objcopy", "--only-keep-debug", crashing.LIBRARY, debug)
    tool(work, "objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", crashing.LIBRARY)
    work.run()
    assert top_frame(work)["line"] == line_of(work.path / f"{crashing.LIBRARY}.c", "case SEGV")
    shutil.copy(work.path / "app", work.path / debug)
    assert (top_frame(work)["symbol"], top_frame(work)["line"]) == ("cudaSetDevice", None)


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_library_that_has_changed_gives_no_symbols(work, build_id):
    crashing.build(work, CRASH)
    work.library(crashing.LIBRARY, crashing.WAYS + crashing.RUNTIME, f"-Wl,--build-id={build_id}")
    work.run()
    assert top_frame(work)["symbol"] == "cudaSetDevice"
    work.library(crashing.LIBRARY, 'void impostor(void) { asm(".fill 9000"); }', f"-Wl,--build-id={build_id}")
    (crash,) = work.json("crash")
    assert (symbols(crash)[:2], crash["modules"][0]["state"]) == ([None, "main"], "changed")
    assert "libcudart.so.12 has changed since the run" in work.gputrace("crash").stdout


@pytest.mark.parametrize("kind", ["absent", "fifo", "folder", "truncated"])
def test_a_module_that_is_no_longer_a_library(work, kind):
    die(work, CRASH)
    path = work.path / crashing.LIBRARY
    start = path.read_bytes()[:100]
    path.unlink()
    {"fifo": os.mkfifo, "folder": os.mkdir, "truncated": lambda p: p.write_bytes(start), "absent": str}[kind](path)
    assert work.gputrace("crash", timeout=10).stdout.count("libcudart.so.12+0x") == 1


def test_cxx_names_are_demangled_and_shortened(work):
    source = """
        #include <map>
        #include <string>
        #include <vector>
        namespace net {
        template <class T> struct Layer {
            template <class U> __attribute__((noinline)) int operator<<(const U &) { return 1 + cudaSetDevice(SEGV); }
        };
        }
        using Table = std::map<std::string, std::vector<std::string>>;
        int main() { return 1 + (net::Layer<Table>() << Table()); }"""
    crashing.build(work, source, "-O0", language="c++")
    work.run()
    whole = symbols(work.json("crash")[0])[1]
    assert whole.startswith("int net::Layer<std::map<std::") and len(whole) > 1000
    assert "#1   net::Layer<std::map<…> >::operator<< <std::map<…> > at " in work.gputrace("crash").stdout
    assert whole in work.gputrace("crash", "--full").stdout


def named(symbol):
    return f"""
        int named(void) asm("\\"{symbol}\\"");
        __attribute__((noinline)) int named(void) {{ return 1 + cudaSetDevice(SEGV); }}
        int main() {{ return 1 + named(); }}"""


def substitution(index):
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return f"S{digits[index // 36] if index >= 36 else ''}{digits[index % 36]}_"


def test_a_name_of_32_kb_is_demangled(work):
    crash = die(work, named("_Z6kernelI" + ("3boxI" * 100 + "i" + "E" * 100) * 54 + "Evv"), flags=["-g0"])
    assert symbols(crash)[1].startswith("void kernel<box<box<") and symbols(crash)[1].count("box") == 5400
    assert "#1   kernel<…> in app" in work.gputrace("crash").stdout


@pytest.mark.parametrize("start", ["_Z1f1aIiiE", "_Z1fDp1aIiiE"], ids=["output", "pack"])
def test_a_name_that_doubles_at_every_step_stays_as_it_is(work, start):
    name = start + "".join(f"S_I{substitution(i)}{substitution(i)}E" for i in range(80))
    assert symbols(die(work, named(name), flags=["-g0"]))[1:3] == [name, "main"]


def test_names_cannot_control_the_terminal(work):
    die(work, named("red\\033[31m"), flags=["-g0"])
    assert "red\\x1b[31m" in work.gputrace("crash").stdout


def test_last_calls_and_other_threads(work):
    source = """
        static void *hang(void *unused) { cudaSetDevice(FAIL + 50); cudaSetDevice(HANG); }
        int main() {
            pthread_t thread;
            pthread_create(&thread, NULL, hang, NULL);
            for (int i = 0; i < 100000; i++) cudaSetDevice(i < 99980 ? FINE : FAIL + i - 99980);
            usleep(200000);
            cudaSetDevice(SEGV);
        }"""
    crash = die(work, source)
    assert [call["status"] for call in crash["last_calls"]] == list(range(112, 120))
    (other,) = crash["other_threads"]
    assert (other["args"]["device"], other["outcome"]) == (8, "in_flight")
    assert f"thread {other['tid']}  cudaSetDevice(device=8) has not returned" in work.gputrace("crash").stdout
    assert len(work.json("crash", "--last", 15)[0]["last_calls"]) == 15


def test_a_killed_process_shows_its_calls_in_flight(work):
    crashing.build(work, "int main() { cudaSetDevice(KILL); }")
    assert work.run().returncode == -9
    (crash,) = work.json("crash")
    assert (crash["kind"], crash["signal"], crash["call"]["args"], crash["frames"]) == (
        "vanished",
        None,
        {"device": 7},
        [],
    )
    assert "ended in an unknown way, while in cudaSetDevice" in work.gputrace("crash").stdout
    work.run(READER, "run", "--", "./app", traced=False)
    assert work.json("crash")[0]["signal"] == "SIGKILL"


def test_the_crash_comes_before_the_processes_that_were_killed_for_it(work):
    source = """int main() {
        cudaSetDevice(FINE);
        if (!fork()) cudaSetDevice(KILL);
        wait(NULL);
        cudaSetDevice(SEGV);
    }"""
    crashing.build(work, source)
    work.run()
    assert [crash["kind"] for crash in work.json("crash")] == ["fault", "killed"]
    text = work.gputrace("crash", "traces").stdout
    assert text.count("Call in flight") == 1
    assert f"gputrace repro --call {work.json('crash')[0]['call']['id']} traces\n" in text


def test_a_clean_run_says_so(work):
    crashing.survive(work, "int main() { return cudaSetDevice(FINE); }")
    assert work.gputrace("crash").stdout == "No crash is recorded: app exited with status 0.\n"


def test_a_run_that_failed_without_a_crash_is_sent_to_diagnose(work):
    simulate(work, 'launch("step"); return 3', status=3)
    assert "run `gputrace diagnose`" in work.gputrace("crash").stdout


def test_the_first_failures_have_backtraces(work):
    source = """
        __attribute__((noinline)) static int choose(int way) { return 1 + cudaSetDevice(way); }
        int main() { for (int i = 0; i < 5; i++) choose(FAIL); choose(FAIL + 1); }"""
    crashing.survive(work, source)
    reports = [work.json("crash", "--call", call["id"])[0] for call in work.json("calls")]
    assert [symbols(each)[:2] for each in reports] == [["choose", "main"]] * 3 + [[]] * 2 + [["choose", "main"]]
    assert "cudaSetDevice failed with cudaErrorNoDevice" in work.gputrace("crash", "--call", 1).stdout
    assert "has no call 99" in work.gputrace("crash", "--call", 99, status=(2,)).stderr


def test_the_initialisation_has_a_backtrace(work):
    source = """#include <cuda_runtime_api.h>
        __attribute__((noinline)) static int first_use(void) { void *p; return 1 + cudaMalloc(&p, 8); }
        int main() { return first_use() - 1; }"""
    work.compile("app", source, *simulator.flags("cudart"))
    work.run()
    (report,) = work.json("crash", "--call", work.calls("cuInit")[0]["id"])
    assert {"first_use", "main"} <= set(symbols(report))


SUSPECTS = {
    "": [],
    "handle = (void *)0xfefefefefefefefe;": [("handle", "never_created")],
    "handle = NULL;": [("handle", "null")],
    "cudnnDestroyTensorDescriptor(y);": [("yDesc", "destroyed")],
    "cudnnCreateTensorDescriptor(&x);": [("xDesc", "never_set")],
    "cudnnCreateFilterDescriptor((void *)&y);": [("yDesc", "wrong_type")],
    "data += 2;": [("x", "misaligned"), ("y", "misaligned")],
    "one = NULL;": [("alpha", "null"), ("beta", "null")],
    "one = (void *)data;": [("alpha", "unreadable"), ("beta", "unreadable")],
}


@pytest.mark.parametrize("mistake", SUSPECTS)
def test_suspect_arguments(work, mistake):
    source = f"""#include <cudnn.h>
        int main() {{
            cudnnHandle_t handle;
            cudnnTensorDescriptor_t x, y;
            float *one = &(float){{1}};
            char *data;
            cudnnCreate(&handle), cudaMalloc((void **)&data, 4096);
            cudnnCreateTensorDescriptor(&x), cudnnSetTensor4dDescriptor(x, 0, CUDNN_DATA_FLOAT, 1, 2, 3, 4);
            cudnnCreateTensorDescriptor(&y), cudnnSetTensor4dDescriptor(y, 0, CUDNN_DATA_FLOAT, 1, 2, 3, 4);
            {mistake}
            cudnnTransformTensor(handle, one, x, data, one, y, data + 1024);
        }}"""
    work.compile("app", source, *simulator.flags("cudnn", "cudart"))
    work.run(env=simulator.settings(work, inject="cudnnTransformTensor:1:segv"))
    (crash,) = work.json("crash")
    assert [(each["argument"], each["kind"]) for each in crash["suspects"]] == SUSPECTS[mistake]
    text = work.gputrace("crash").stdout
    assert text.count("<--") == len(SUSPECTS[mistake])
    assert "Simulated A100" in text and "libcudnn.so.9" in text
