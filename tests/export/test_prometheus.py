"""`export --format prometheus`, and the figures that it shares with `watch`."""

import re
import subprocess
import time

import simulator
import timed
from harness import fetched

MAIN = """void *kept, *borrowed; CUfunction first = named("quick"), second = named("medium");
    for (int i = 0; i < atoi(argv[1]); i++) {
        cuLaunchKernel(first, 1 + i % 97, 1, 1, 32, 1, 1, 0, 0, 0, 0);
        cuLaunchKernel(second, 1, 1, 1, 32, 1, 1, 0, 0, 0, 0);
        if (i == atoi(argv[1]) / 2) { cudaMalloc(&kept, 3 << 20); cudaMalloc(&borrowed, 5 << 20); cudaFree(borrowed); }
        cudaDeviceSynchronize();
    }
    if (argc > 2) { sleep(1); puts("stuck"); fflush(stdout); launch("endless", 0); cudaDeviceSynchronize(); }
    cudaMalloc(&borrowed, 1UL << 40)"""


def scrape(work):
    """Values by name and by the labels after the process's."""
    done = work.gputrace("export", "--format", "prometheus")
    check = subprocess.run(
        [fetched("promtool") / "usr/bin/promtool", "check", "metrics"],
        input=done.stdout,
        text=True,
        capture_output=True,
    )
    assert (check.returncode, check.stdout + check.stderr, done.stderr) == (0, "", "")
    samples = re.findall(r"^gputrace_(\w+)\{(.*)\} (\S+)$", done.stdout, re.M)
    return {
        (name, *re.findall(r',(?:device|id|severity)="([\w-]+)"', labels)): float(value)
        for name, labels, value in samples
    }


def test_a_running_job_that_is_stuck(work):
    timed.build(work, MAIN)
    env = simulator.settings(work, kernels="*endless*:60s,*medium*:10ms,*:1us") | {"GPUTRACE_RUN": 'a"b\\c'}
    with subprocess.Popen(
        ["./app", "30", "stuck"], cwd=work.path, env=work.environment(True, env=env), stdout=subprocess.PIPE
    ) as job:
        try:
            job.stdout.readline()
            time.sleep(1.2)
            metrics, (watched,) = scrape(work), work.json("watch")
        finally:
            job.kill()
    assert metrics["running",] == 1 and metrics["oldest_open_call_seconds",] > 1
    assert 0.009 < metrics["step_seconds",] < 0.1 and 9e6 < watched["step_ns"] < 1e8
    assert 0 < metrics["device_busy_ratio", "0"] < 0.3
    assert (metrics["memory_bytes", "0"], metrics["memory_peak_bytes", "0"]) == (3 << 20, 8 << 20)
    assert watched["threads"][0]["site"]["function"] == "main"


def test_a_capped_job_that_has_ended(work):
    timed.build(work, MAIN)
    timed.run(work, "cupti", "150000", kernels="*:1us", env={"GPUTRACE_MAX_SIZE": "2M"})
    summary, metrics, (watched,) = timed.summary(work), scrape(work), work.json("watch")
    assert summary["dropped_calls"] and metrics["calls_total",] == summary["calls"]
    assert (watched["live_bytes"], watched["peak_bytes"]) == (3 << 20, 8 << 20)
    assert metrics["running",] == 0 and 0 < metrics["step_seconds",] < 0.01
    assert [key[1] for key in metrics if key[0] == "finding" and key[2] == "error"] == ["out-of-memory"]


def test_only_the_end_of_a_long_trace_is_read(work):
    early_failure = 'cuLaunchKernel(named("quick"), 1, 1, 1, 4096, 1, 1, 0, 0, 0, 0); cudaFree((void *)8);'
    timed.build(work, early_failure + MAIN.rsplit("\n", 1)[0])
    timed.run(work, "off", "250000", kernels="*:1ns")
    early = {finding["id"] for finding in work.json("diagnose") if finding["severity"] != "warning"}
    metrics = scrape(work)
    assert early and not early & {key[1] for key in metrics if key[0] == "finding"}
    assert metrics["memory_peak_bytes", "0"] == 8 << 20
