"""Accuracy, sameness and cost, as checks like those of contracts.py."""

from lab import require

SHORTEST_COMPARED_NS = 50_000
TOLERANCE = 0.05
GOALS = {"GPU-bound": 0.01, "launch-bound": 0.05}


def accuracy(lab):
    """Kernels over 50 µs are within 5% of torch.profiler's times"""
    theirs = lab.torch("profiled", None).result()
    ours = {row["name"]: row["p50_ns"] for row in lab.torch("libraries", "cupti").succeeded().read("kernels")}
    errors = []
    for name, expected in theirs.items():
        if expected > SHORTEST_COMPARED_NS and not name.startswith(("Memcpy", "Memset")):
            require(ours.get(name), f"gputrace has no time for {name[:200]}")
            errors.append(ours[name] / expected - 1)
            yield f"{name[:80]}: {ours[name]} ns against {expected:.0f} ns ({errors[-1]:+.1%})"
    require(errors, "no kernel was long enough to compare")
    require(max(map(abs, errors)) <= TOLERANCE, "a time is off by more than 5%")


def sameness(lab):
    """Training gives the same bits traced and untraced"""
    digest = lab.training(None)["digest"]
    require(lab.training(None, repeat="-again")["digest"] == digest, "two untraced runs differ already")
    for timing in ("auto", "events"):
        require(lab.training(timing)["digest"] == digest, f"the weights differ with GPUTRACE_TIMING={timing}")
    yield f"SHA-256 of the weights: {digest}"


def slowdown(lab):
    """The slowdown is under 1% when GPU-bound, and under 5% when launch-bound"""
    missed = []
    for model, goal in GOALS.items():
        first, second = lab.training(None)[model], lab.training(None, repeat="-again")[model]
        plain = (first + second) / 2
        costs = {timing: lab.training(timing)[model] / plain - 1 for timing in ("auto", "events", "off")}
        figures = ", ".join(f"{timing} {cost:+.1%}" for timing, cost in costs.items())
        noise = abs(first - second) / plain
        missed += [model] if costs["auto"] + noise / 2 >= goal else []
        yield f"{model}, {plain / 1e6:.2f} ms a step: {figures}; two untraced runs differ by {noise:.1%}"
    require(not missed, f"the goal is missed, or lost in the noise, when {' and '.join(missed)}")
