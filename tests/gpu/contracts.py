"""What only a real driver can tell. Each check gives its findings, or raises Failed. Its docstring is its title."""

import json

from lab import require

LAUNCHES = 100  # as in probe.cu
SOFTWARE_VALIDITY_NOT_ESTABLISHED = 103


def initialisation(lab):
    """cudart, cuBLAS and cuDNN initialise under the shim"""
    run = lab.torch("libraries", "cupti")
    versions = run.result()
    statuses = {failure["status"] for row in run.summary()["functions"] for failure in row["failures"]}
    require(SOFTWARE_VALIDITY_NOT_ESTABLISHED not in statuses, "a call returned status 103")
    yield ", ".join(f"{name} {version}" for name, version in versions.items())


def launch_counts(lab):
    """The shim sees every launch that CUPTI sees"""
    wrong = []
    for name, make in {
        "convolutions and matrix products": lambda timing: lab.torch("libraries", timing),
        "a shared runtime": lambda timing: lab.probe("launches", timing),
        "a static runtime": lambda timing: lab.probe("launches", timing, "static"),
    }.items():
        seen = sum(row["launches"] for row in make("off").succeeded().read("kernels"))
        timed = sum(row["timed_launches"] for row in make("cupti").succeeded().read("kernels"))
        wrong += [name] if seen != timed or not seen else []
        yield f"{name}: {seen} by the shim, {timed} by CUPTI"
    require(not wrong, f"the counts differ for {' and '.join(wrong)}")


def cupti_start(lab):
    """CUPTI starts at the first piece of work"""
    for run in (lab.torch("libraries", "cupti"), lab.probe("launches", "cupti")):
        timing = run.succeeded().summary()["timing"]
        require([each["source"] for each in timing["sources"]] == ["cupti"], json.dumps(timing["sources"]))
        require(not timing["lost"], f"{timing['lost']} records were lost")
        require(run.read("kernels", "--slowest", "1")[0]["start_ns"], "CUPTI's clock is not the wall clock")
        yield f"{run.traces.name}: no record was lost"


def attribution(lab):
    """Kernels, copies and memsets are tied to their calls"""
    run = lab.torch("libraries", "cupti").succeeded()
    ops = run.read("ops")
    require({"conv_fwd", "matmul"} <= {op["op"] for op in ops}, "a convolution or a matmul is missing")
    for op in ops:
        yield f"{op['op']} {op['shape']}: {op['timed_calls']} of {op['calls']} calls timed, {op['tflops']} TFLOP/s"
        require(op["timed_calls"] == op["calls"], "some calls have no time")
    work = lab.probe("launches", "cupti").succeeded().summary()["timed_work"]
    for kind in ("kernels", "copies", "memsets"):
        require(work[kind]["count"] and not work[kind]["unattributed"], f"{kind}: {work[kind]}")


def lookups(lab):
    """Looked-up driver functions are the exported ones, and are traced"""
    pointers = lab.probe("lookups", None).succeeded().facts()
    yield ", ".join(f"{name} {verdict}" for name, verdict in pointers.items())
    require(set(pointers.values()) == {"equal"}, "a looked-up pointer is not the exported symbol")
    calls = lab.probe("lookups", "off").succeeded().read("calls", "-f", "cuCtxGetFlags")
    require(len(calls) >= LAUNCHES, "calls through cudaGetDriverEntryPoint were not seen")


def handle_kinds(lab):
    """Asking for a kernel's name is safe with either kind of handle"""
    run = lab.probe("handles", "off")
    facts = run.facts()
    launched = {call["args"]["f"] for call in run.read("calls", "-f", "cuLaunchKernel*")}
    kinds = [kind for kind in ("function", "kernel") if facts.get(kind) in launched]
    yield f"the runtime launches by: {' or '.join(kinds) or 'a handle of its own'}"
    yield from (f"{key}: {value}" for key, value in facts.items() if "(" in key)
    run.succeeded()
    require(lab.probe("launches", "off", "static").kernel("probe_empty")["launches"] == LAUNCHES, "names are missing")


def captures(lab):
    """A global capture survives while another thread is traced"""
    for timing in (None, "cupti", "events"):
        lab.probe("capture", timing).succeeded()
        yield f"{timing or 'untraced'}: 20 captures ended well"


def giving_way(lab):
    """torch.profiler works after the shim has given way"""
    plain, run = lab.torch("profiled", None).result(), lab.torch("profiled", "auto")
    require(plain and set(run.result()) == set(plain), "it reports other kernels than it does untraced")
    sources = [each["source"] for each in run.summary()["timing"]["sources"]]
    yield f"{len(plain)} kernels; the shim's sources: {', '.join(sources)}"
    require(sources[-1] == "sampled", "events did not take over")


def endings(lab):
    """What exit, a reset and a device fault leave"""
    for timing in ("cupti", "events"):
        for experiment in ("exit", "reset", "fault"):
            run = lab.probe(experiment, timing).succeeded()
            row = run.kernel("probe_spin")
            yield f"{experiment}, {timing}: {row['timed_launches']} of {row['launches']} launches timed"
            require(experiment == "fault" or row["timed_launches"] >= LAUNCHES, "finished work has no time")
            require(run.output == lab.probe(experiment, None).output, "the program saw something else untraced")
    titles = [finding["title"] for finding in lab.probe("fault", "auto", sync=True).read("diagnose")]
    require(any("probe_fault" in title for title in titles), f"GPUTRACE_SYNC did not name the kernel: {titles}")


def event_floor(lab):
    """The time of an empty kernel"""
    for timing in ("cupti", "events"):
        median = lab.probe("launches", timing).succeeded().kernel("probe_empty")["p50_ns"]
        require(median, f"{timing} gave no time")
        yield f"{timing}: {median} ns"


def fixtures(lab):
    """Fixtures for tests without a GPU"""
    folder = lab.folder / "fixtures"
    folder.mkdir(exist_ok=True)
    records = lab.torch("libraries", "cupti").succeeded().read("kernels", "--slowest", "1000")
    (folder / "cupti-records.json").write_text(json.dumps(records, indent=1))
    logs = {"CUDNN_LOGLEVEL_DBG": "3", "CUDNN_LOGDEST_DBG": str(folder / "cudnn.log")}
    logs |= {"CUBLASLT_LOG_LEVEL": "5", "CUBLASLT_LOG_FILE": str(folder / "cublasLt.log")}
    lab.torch("fixtures", "auto", folder / "cudnn-device.json", env=logs).succeeded()
    for name in ("cupti-records.json", "cudnn.log", "cublasLt.log", "cudnn-device.json"):
        yield f"{name}: {'saved' if (folder / name).exists() else 'the library wrote none'}"
