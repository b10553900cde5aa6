"""Checks gputrace on a real GPU, and writes one report. The status is 0 only if a real GPU passed every check."""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path

import assumptions
import contracts
import measurements
from lab import Failed, Lab

CHECKS = [
    contracts.initialisation,
    contracts.launch_counts,
    contracts.cupti_start,
    contracts.attribution,
    contracts.lookups,
    contracts.handle_kinds,
    contracts.captures,
    contracts.giving_way,
    contracts.endings,
    contracts.event_floor,
    assumptions.event_starts,
    assumptions.sampled_totals,
    assumptions.window_costs,
    assumptions.window_totals,
    assumptions.hand_over,
    assumptions.killed_job,
    assumptions.graph_kernels,
    assumptions.fault_evidence,
    assumptions.fault_moment,
    assumptions.refusals,
    assumptions.parameters,
    assumptions.bad_pointers,
    assumptions.reach,
    assumptions.not_finite,
    measurements.accuracy,
    measurements.sameness,
    measurements.slowdown,
    contracts.fixtures,
]

LOOK = """
import ctypes
driver, name, version = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(256), ctypes.c_int()
assert driver.cuInit(0) == 0 and driver.cuDeviceGetName(name, 255, 0) == 0
driver.cuDriverGetVersion(ctypes.byref(version))
print("simulated" if "libgpusim" in open("/proc/self/maps").read() else "real")
print(f"{name.value.decode()}, driver for CUDA {version.value // 1000}.{version.value % 1000 // 10}")
"""


def find_device():
    """Whether it is real, and its description. In a child, so that this process holds no part of the device."""
    done = subprocess.run([sys.executable, "-c", LOOK], capture_output=True, text=True, timeout=60)
    if done.returncode:
        sys.exit("gpu-check: this machine has no usable NVIDIA GPU. Nothing was checked.")
    kind, description = done.stdout.splitlines()
    return kind == "real", description


def perform(check, lab):
    """Whether it held, and its lines. One that breaks does not stop the others, since the GPU may not come again."""
    lines = []
    try:
        for line in check(lab):
            lines.append(line)  # noqa: PERF402
    except Failed as failure:
        return False, [*lines, str(failure)]
    except (subprocess.TimeoutExpired, OSError, LookupError, TypeError, ValueError) as error:
        return False, [*lines, f"could not be checked: {error!r}"]
    return True, lines


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="holds gputrace and libgputrace.so")
    parser.add_argument("--probes", type=Path, help="holds the probes (default BUILD/gpu)")
    parser.add_argument("--output", type=Path, help="for the report, traces and fixtures (default BUILD/gpu-check)")
    parser.add_argument("--seconds", type=float, default=3, help="for each measurement of speed")
    parser.add_argument("--only", nargs="+", choices=[check.__name__ for check in CHECKS], help="a partial run")
    parser.add_argument("--only-look", action="store_true", help="stop once a GPU and the build are found")
    return parser.parse_args()


def main():
    options = parse_options()
    is_real, device = find_device()
    build = options.build.resolve()
    if not (build / "gputrace").exists() or not (build / "libgputrace.so").exists():
        sys.exit(f"gpu-check: {build} lacks gputrace or libgputrace.so. Run `make`, here or on another machine.")
    if options.only_look:
        return 0
    folder = (options.output or build / "gpu-check").resolve()
    for part in ("traces", "fixtures"):
        shutil.rmtree(folder / part, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    lab = Lab(build, (options.probes or build / "gpu").resolve(), folder, options.seconds)
    chosen = [check for check in CHECKS if not options.only or check.__name__ in options.only]
    start, sections, held = time.monotonic(), [], 0
    for check in chosen:
        holds, lines = perform(check, lab)
        held += holds
        title = f"{'FAILED' if not holds else 'passed' if is_real else 'simulated'}: {check.__doc__}"
        print(title, *([] if holds else lines[-1:]), sep="\n    ", flush=True)
        sections.append("\n".join([f"## {title}\n", *(f"- {line}" for line in lines), ""]))
    passed = is_real and held == len(CHECKS)
    verdict = "Passed" if passed else "Not passed" if is_real else "Not passed, since this is the simulator and no GPU"
    headline = f"{verdict}: {held} of {len(CHECKS)} checks held on {device}, in {time.monotonic() - start:.0f} s."
    (folder / "report.md").write_text("\n".join(["# gputrace on a GPU\n", f"{headline}\n", *sections]))
    print(f"{headline}\nThe report is {folder / 'report.md'}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
