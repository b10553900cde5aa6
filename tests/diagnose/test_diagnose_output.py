"""How findings are shown, and how they hold up on traces that are capped, many or damaged."""

import json
import random
import re
import socket

from diagnosing import build, finding, silent, simulate
from harness import ROOT

FULL = "use(0); while (!cudaMalloc(&buffer, GiB)); return 1"


def test_text_gives_the_cause_the_evidence_and_the_fix(work):
    simulate(work, FULL, 1)
    lines = work.gputrace("diagnose", status=(1,), env={"COLUMNS": 60}).stdout.splitlines()
    assert lines[0].startswith("error: Memory ran out on device 0")
    assert any(line.startswith("  Fix: ") for line in lines) and lines[-1] == "1 error."
    assert work.json("diagnose")[0]["commands"][0] in [line.strip() for line in lines]


def test_a_healthy_run_says_so(work):
    simulate(work, "use(0)")
    assert work.gputrace("diagnose").stdout.startswith("Nothing wrong was found. The device was idle for ")
    assert work.json("diagnose") == []
    assert "cannot be combined" in work.gputrace("diagnose", "--json", "--markdown", status=(2,)).stderr


def test_run_prints_the_findings_and_keeps_the_status(work):
    build(work, FULL.replace("return 1", "return 7"))
    done = work.gputrace("run", "./app", status=(7,))
    assert done.stdout == "" and "[out-of-memory]" in done.stderr and "More: gputrace diagnose" in done.stderr
    assert work.gputrace("run", "-q", "./app", status=(7,)).stderr == ""


def test_markdown_is_a_whole_report_without_home_or_host(work):
    simulate(work, FULL, 1, env={"HOME": work.path, "CUDA_HOME": work.path / "cuda"})
    report = work.gputrace("diagnose", "--markdown", status=(1,)).stdout
    for part in (
        "### error: `out-of-memory`",
        "Simulated A100, compute capability 8.0",
        "CUDA_HOME=~/cuda",
        "libcudart.so.12",
    ):
        assert part in report
    assert str(work.path) not in report and "app.HOST." in report
    assert not re.search(rf"\b{re.escape(socket.gethostname())}\b", report)


def test_names_from_a_trace_stay_text(work):
    name = "<img src=x>`*[a](b)\x1b[2J\udcff\n# heading"
    simulate(work, FULL, 1, devices=name)
    assert "\x1b" not in work.gputrace("diagnose", status=(1,)).stdout
    assert "<img src=x>" in work.json("diagnose")[0]["title"]
    report = work.gputrace("diagnose", "--markdown", status=(1,)).stdout
    prose = [line for line in report.splitlines() if not line.startswith("    ")]
    assert "\x1b" not in report and "# heading" not in prose
    assert any(r"\<img src=x\>\`\*\[a\](b)" in line for line in prose) and not any(
        "<img" in line.replace("\\<", "") for line in prose
    )


def test_what_many_processes_share_is_said_once(work):
    main = "for (int i = 0; i < 5; i++) if (!fork()) _exit(!!use(0)); while (wait(0) > 0);"
    simulate(work, main, devices="")
    assert finding(work, "no-device")["processes"] == 5


LONG = "use(0); cudnnCreate(&handle);"
LONG += "for (long i = 0; i < 30000; i++) describe(1 + random() % 30, 1 + random() % 30), convolve(0);"


def test_a_capped_trace(work):
    cap = {"GPUTRACE_MAX_SIZE": "1M", "GPUTRACE_TIMING": "off"}
    simulate(work, f"{LONG} if (argc > 1) {{ {FULL}; }}", env=cap, kernels="*:1ns")
    assert work.json("summary")[0]["dropped_calls"]
    silent(work, "gpu-unused", "invalid-handle", "gpu-idle")
    work.run("./app", "fill", env=cap | {"GPUSIM_KERNELS": "*:1ns"})
    finding(work, "out-of-memory", "1.00 GiB")


def test_damage_never_stops_a_diagnosis(work):
    simulate(
        work,
        'use(0); dlopen("libcublas.so.9.0", RTLD_NOW); launch("bad"); cudaDeviceSynchronize(); abort()',
        -6,
        fault="bad",
    )
    (trace,) = work.traces.glob("*.gtrace")
    whole, dice = trace.read_bytes(), random.Random(1)
    used = [at for at, byte in enumerate(whole) if byte and at >= 16]
    for _ in range(40):
        data = bytearray(whole)
        for at in dice.sample(used, 4):
            data[at] = dice.randrange(256)
        trace.write_bytes(data)
        output = work.gputrace("diagnose", "--json", status=(0, 1, 2)).stdout
        assert all(json.loads(line)["title"] for line in output.split("\n") if line)


def test_every_kind_has_a_section_and_a_test():
    kinds = re.findall(r'^KIND\(\w+, "([\w-]+)"', (ROOT / "tools/diagnose/kinds.def").read_text(), re.M)
    page = (ROOT / "docs/troubleshooting.md").read_text()
    tests = "".join(path.read_text() for path in (ROOT / "tests").glob("*/test_*.py"))
    assert len(kinds) > 30
    assert [kind for kind in kinds if f"### {kind}\n" not in page or f', "{kind}"' not in tests] == []
