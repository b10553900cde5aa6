"""What sampled timing and the causes of failures take for granted. The checks are written as in contracts.py."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator

from contracts import LAUNCHES
from lab import Lab, Run, require


def start_lag(run: Run) -> int:
    """The median time from a launch's call to its kernel's start. The probe's streams are idle at each launch."""
    rows = run.succeeded().read("kernels", "--slowest", "200")
    lags = sorted(row["start_ns"] - row["call_start_ns"] for row in rows if row["start_ns"] and row["call_start_ns"])
    require(lags, "no kernel has a start time")
    return int(lags[len(lags) // 2])


def event_starts(lab: Lab) -> Iterator[str]:
    """Events of different pairs and streams give start times within 50 microseconds of CUPTI's"""
    cupti, events = (start_lag(lab.probe("streams", timing)) for timing in ("cupti", "events"))
    yield f"from call to start: {cupti} ns by CUPTI, {events} ns by events"
    require(abs(cupti - events) < 50_000, "the start times differ")


def sampled_totals(lab: Lab) -> Iterator[str]:
    """Totals from sampled events are within 5% of CUPTI's, for long kernels on idle streams"""
    exact, sampled = (
        {row["name"]: row["device_ns"] or 0 for row in lab.probe("streams", timing).succeeded().read("kernels")}
        for timing in ("cupti", "sampled")
    )
    require(sum(exact.values()), "CUPTI timed nothing")
    for name, total in exact.items():
        yield f"{name}: {total} ns by CUPTI, {sampled[name]} ns sampled"
        require(100 * total < sum(exact.values()) or abs(sampled[name] - total) <= 0.05 * total, "they differ")


def long_run(lab: Lab, timing: str | None) -> Run:
    return lab.probe("long", timing, env={"GPUTRACE_CUPTI_RECORDS": "20000"}).succeeded()


def window_costs(lab: Lab) -> Iterator[str]:
    """What a launch and a graph of 100 kernels cost before CUPTI, in a window and between windows"""
    for title, timing in (
        ("untraced", None),
        ("before CUPTI", "off"),
        ("in a window", "cupti"),
        ("between windows", "auto"),
    ):
        facts = long_run(lab, timing).facts()
        yield (
            f"{title}: a launch takes {facts['launch']} ns, a graph's launch {facts['graph-launch']} ns, "
            f"and its whole replay {facts['replay']} ns"
        )


def window_totals(lab: Lab) -> Iterator[str]:
    """For short kernels, in a graph and outside it, windows give CUPTI's counts, and its totals within 5%"""
    timing = long_run(lab, "auto").summary()["timing"]
    require([each["source"] for each in timing["sources"]] == ["cupti", "sampled"], f"there were no windows: {timing}")
    yield f"{timing['lost']} times were lost"
    for name in ("probe_empty", "probe_spin", "probe_node"):
        exact, told = (long_run(lab, timing).kernel(name) for timing in ("cupti", "auto"))
        yield f"{name}: {exact['device_ns']} ns by continuous CUPTI, {told['device_ns']} ns by windows"
        require(told["launches"] == exact["launches"], f"{told['launches']} launches for {exact['launches']}")
        require(abs(told["device_ns"] - exact["device_ns"]) <= 0.05 * exact["device_ns"], "the totals differ")


def hand_over(lab: Lab) -> Iterator[str]:
    """torch.profiler gets CUPTI after the first stretch"""
    profiled = lab.torch("profiled", "auto", env={"GPUTRACE_CUPTI_RECORDS": "1"}, repeat="-handed-over").result()
    yield f"it reports {len(profiled)} kernels"
    require(set(profiled) == set(lab.torch("profiled", None).result()), "torch.profiler reports other kernels")


def killed_job(lab: Lab) -> Iterator[str]:
    """A busy job that is killed keeps most of its times, since CUPTI heeds the number of records in a buffer"""
    row = lab.probe("killed", "auto").kernel("probe_long")
    yield f"{row['timed_launches']} of {row['launches']} launches have a time"
    require(row["timed_launches"] >= row["launches"] / 2, "more than the last second was lost")


def graph_kernels(lab: Lab) -> Iterator[str]:
    """A graph's kernels come back under their launch's correlation id"""
    kernels = lab.probe("graph", "cupti").succeeded().summary()["timed_work"]["kernels"]
    yield f"{kernels['count']} kernels, {kernels['unattributed']} without a call"
    require(kernels["count"] > LAUNCHES and not kernels["unattributed"], "some are not tied to their launch")


def fault_evidence(lab: Lab) -> Iterator[str]:
    """A forced flush shows the faulting kernel, and NVML gives its Xid"""
    finding = lab.probe("late-fault", "cupti").succeeded().read("diagnose")[0]
    yield finding["title"]
    require("had started and not ended" in str(finding) and "probe_fault" in finding["title"], "CUPTI did not name it")
    require("Xid" in str(finding), "NVML gave no Xid")


def fault_moment(lab: Lab) -> Iterator[str]:
    """A wait fails soon after the fault, and not once the work behind that would have ended"""
    waits = lab.probe("queued-fault", "off").succeeded().read("calls", "--function", "cudaDeviceSynchronize")
    whole, cut_short = (wait["duration_ns"] for wait in waits)
    yield f"a fault after about {whole // 2} ns was reported after {cut_short} ns"
    require(0.4 * whole < cut_short < 0.75 * whole, "the wait does not tell when the fault came")


def refusals(lab: Lab) -> Iterator[str]:
    """A refused launch has its limit, and from CUDA 12.9 the driver's reason"""
    run = lab.probe("deep", "off").succeeded()
    require(run.output == lab.probe("deep", None).output, "the program saw something else untraced")
    require("limit-exceeded" in [finding["id"] for finding in run.read("diagnose")], "the limit was not found")
    reasons = [call["reason"] for call in run.read("calls") if call.get("reason")]
    yield f"the driver says: {reasons[0] if reasons else 'nothing'}"
    require(reasons or not hasattr(ctypes.CDLL("libcuda.so.1"), "cuLogsDumpToMemory"), "the driver's log had no reason")


def parameters(lab: Lab) -> Iterator[str]:
    """The driver gives the places of a kernel's parameters, and the tracer's questions add nothing to its log"""
    facts = lab.probe("parameters", None).succeeded().facts()
    yield f"count: {facts['count']}, offsets and sizes: {facts['layout']}"
    require(facts["count"] in ("3", "untried") and facts["layout"] in ("0+1;8+16;24+8;", "untried"), "they are wrong")
    logged = lab.probe("freed", "off", env={"CUDA_LOG_FILE": "stderr"}).succeeded().errors
    require("GetParam" not in logged, f"the log has: {logged[:300]}")


def blamed(lab: Lab, experiment: str) -> tuple[dict[str, str], str]:
    """What the probe printed, and the title of its fault."""
    run = lab.probe(experiment, "off", env={"CUDA_LOG_FILE": "stderr"}).succeeded()
    require(run.output == lab.probe(experiment, None).output, "the program saw something else untraced")
    return run.facts(), "".join(each["title"] for each in run.read("diagnose") if each["id"] == "device-fault")


def bad_pointers(lab: Lab) -> Iterator[str]:
    """A freed pointer gives status 700 and a misaligned one 716, and each is named in the dead context"""
    for experiment, status, words in (("freed", "700", "had been freed"), ("misaligned", "716", "is 2 bytes past")):
        facts, title = blamed(lab, experiment)
        yield f"{experiment}: status {facts['status']}. {title}"
        require(facts["status"] == status and f"its argument 3 {words}" in title, "it was not named")


def reach(lab: Lab) -> Iterator[str]:
    """Host memory faults unless the device says that it can reach it, and a second GPU's unless access is enabled"""
    for experiment, words in (("host", "is host memory"), ("foreign", "is memory of device 1"), ("peer", "")):
        facts, title = blamed(lab, experiment)
        yield f"{experiment}: status {facts['status']}. {title}"
        if facts["status"] != "untried" and words and facts.get("access") != "1":
            require(f"its argument 3 {words}" in title, "it was not named")
        else:
            require(facts["status"] in ("0", "untried"), "memory that counts as in reach was not")


def not_finite(lab: Lab) -> Iterator[str]:
    """A NaN that the device made has a known pattern, and has arrived when the program's wait returns"""
    run = lab.probe("nan", "off").succeeded()
    yield f"its bits are {run.facts()['bits']}"
    steps = [each["step"] for each in run.read("diagnose") if each["id"] == "not-finite"]
    require(steps == [20], f"it came in step 20, and was told for {steps}")
