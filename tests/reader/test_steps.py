"""Steps, from C programs on the simulator."""

from typing import Any

import pytest
import simulator
from diagnosing import build

KERNELS = """
static CUfunction kernel(const char *name) {
    CUmodule module; CUfunction found; cuModuleLoadData(&module, "image"); cuModuleGetFunction(&found, module, name);
    return found;
}
#define RUN(name) ({ static CUfunction f; cuLaunchKernel(f = f ?: kernel(name), 1, 1, 1, 1, 1, 1, 0, 0, 0, 0); })
#define TIMES(i, count) for (int i = 0; i < (count); i++)
#define SYNC cudaDeviceSynchronize()
"""
LAYERS = 'TIMES(j, %s) { RUN("attend"); RUN("mix"); }'
STEP = f'RUN("embed"); {LAYERS % 6} RUN("update");'


def steps_of(work, main, env=None, **settings):
    build(work, f"cudaSetDevice(0); {main}", KERNELS)
    assert work.run(env=simulator.settings(work, **settings) | (env or {})).returncode == 0
    return work.json("steps")


@pytest.mark.parametrize(
    "main",
    [
        f"TIMES(i, 40) {{ {STEP} }}",
        f'TIMES(i, 60) RUN("initialise"); TIMES(i, 40) {{ {STEP} }} TIMES(i, 30) RUN("save")',
        f'TIMES(i, 40) {{ {STEP} if (i % 5 == 4) {{ RUN("log"); SYNC; }} }}',
        f'TIMES(epoch, 4) {{ TIMES(i, 10) {{ {STEP} }} TIMES(i, 3) {{ {LAYERS % 6} RUN("score"); }} }}',
        f'TIMES(i, 40) {{ TIMES(part, 4) {{ RUN("embed"); {LAYERS % 3} }} RUN("clip"); RUN("update"); }}',
        f'TIMES(i, 40) {{ RUN("embed"); {LAYERS % "6 + i * 7 % 5"} RUN("update"); }}',
        'TIMES(i, 40) RUN("only")',
        'TIMES(i, 40) { RUN("embed"); if (i < 25) { RUN("cast"); RUN("half"); RUN("back"); } else RUN("full"); }',
    ],
    ids=["plain", "set-up", "logging", "validation", "accumulation", "varying", "one kernel", "other kernels"],
)
def test_the_loop_is_found(work, main):
    assert [step["step"] for step in steps_of(work, main)] == list(range(40))


@pytest.mark.parametrize(
    ("inner", "end", "launches"),
    [
        ('RUN("add");', "SYNC", 32),
        ('RUN("add");', "cudaMemcpy(&argc, buffer, 4, 2)", 32),
        ('RUN("scale"); RUN("add");', 'RUN("sum"); SYNC', 65),
    ],
)
def test_a_bare_inner_loop_is_no_step(work, inner, end, launches):
    main = f'cudaMalloc(&buffer, MiB); RUN("fill"); TIMES(i, 20) {{ TIMES(j, 32) {{ {inner} }} {end}; }}'
    assert [step["launches"] for step in steps_of(work, main)] == [launches] * 20


@pytest.mark.parametrize("every", [7, 8, 10, 25])
@pytest.mark.parametrize(("turn", "is_a_step"), [('RUN("add");', False), ('RUN("scale"); RUN("add");', True)])
def test_it_does_not_matter_how_many_turns_lie_between_waits(work: Any, turn: str, is_a_step: bool, every: int) -> None:
    main = f"TIMES(i, 1400) {{ {turn} if (i % {every} == {every - 1}) SYNC; }}"
    assert len(steps_of(work, main)) == (1400 if is_a_step else 1400 // every)


@pytest.mark.parametrize(("every", "at"), [(8, 0), (10, 0), (9, 8), (16, 15)])
def test_a_loop_of_one_line_may_end_between_two_waits(work: Any, every: int, at: int) -> None:
    steps = steps_of(work, f'TIMES(i, 600) {{ RUN("add"); if (i % {every} == {at}) SYNC; }}')
    assert sum(step["launches"] for step in steps) == 600 and {step["launches"] for step in steps[1:-1]} == {every}


BLOCK = 'RUN("norm"); RUN("gemm"); RUN("act"); RUN("norm"); RUN("gemm");'
PASS = f'RUN("embed"); TIMES(j, 32) {{ {BLOCK} }} RUN("head");'


@pytest.mark.parametrize(
    "main",
    [
        f"{PASS} SYNC",
        f"TIMES(i, 2) {{ {PASS} SYNC; }}",
        f'cudaMalloc(&buffer, MiB); TIMES(i, 99) cudaMemcpy(buffer, argv[0], 1, 1); TIMES(i, 9) RUN("fill"); {PASS}',
        'RUN("embed"); TIMES(j, 700) RUN("cell"); RUN("head")',
        'RUN("embed"); TIMES(j, 12) { RUN("split"); TIMES(k, 8) RUN("attend"); RUN("join"); } RUN("head")',
        'cudnnCreate(&handle); describe(1, 8); RUN("stem"); TIMES(j, 16) { convolve(0); RUN("relu"); } RUN("pool")',
    ],
    ids=["one pass", "two passes", "set-up", "one kernel", "heads", "library"],
)
def test_layers_are_no_steps(work: Any, main: str) -> None:
    assert steps_of(work, main) == []
    assert "likely the layers of a model" in work.gputrace("steps").stdout


@pytest.mark.parametrize("end", ["", "SYNC;"])
def test_passes_through_layers_are_the_steps(work: Any, end: str) -> None:
    assert [step["launches"] for step in steps_of(work, f"TIMES(i, 20) {{ {PASS} {end} }}")] == [162] * 20


def test_a_last_pass_that_is_cut_short_is_a_step(work: Any) -> None:
    layers = f"TIMES(j, 32) {{ {BLOCK} if (i == 9 && j == 20) return 0; }}"
    assert len(steps_of(work, f'TIMES(i, 20) {{ RUN("embed"); {layers} RUN("head"); SYNC; }}')) == 10


@pytest.mark.parametrize(
    "main",
    [
        f'RUN("fill"); TIMES(i, 32) {{ {BLOCK} SYNC; }} RUN("save")',
        f'RUN("fill"); TIMES(i, 32) {{ {BLOCK} if (i % 8 == 7) SYNC; }} RUN("save")',
        f'cudaMalloc(&buffer, 8); RUN("fill"); TIMES(i, 32) {{ cudaMemcpy(buffer, &i, 4, 1); {BLOCK} }} RUN("save")',
        f'RUN("fill"); TIMES(i, 32) {{ {BLOCK} }} SYNC',
        f'TIMES(i, 32) {{ {BLOCK} }} RUN("save")',
    ],
    ids=["waits", "rare waits", "copies", "nothing after", "nothing before"],
)
def test_loops_that_are_no_layers(work: Any, main: str) -> None:
    assert len(steps_of(work, main)) == 32


def test_logging_between_like_layers_adds_no_step(work):
    layers = 'for (volatile int j = 0; j < 2; j++) { convolve(0); if (!j) RUN("gelu"); }'
    loop = f'TIMES(i, 200) {{ {layers} if (i % 10 == 9) {{ RUN("log"); SYNC; }} }}'
    assert len(steps_of(work, f"cudnnCreate(&handle); describe(1, 8); {loop}")) == 200


def test_a_loop_of_one_line_goes_on_with_another_kernel(work):
    main = """CUfunction volatile kernels[] = {kernel("half"), kernel("full")};
        TIMES(i, 40) { cuLaunchKernel(kernels[i / 25], 1, 1, 1, 1, 1, 1, 0, 0, 0, 0); SYNC; }"""
    assert len(steps_of(work, main)) == 40


@pytest.mark.parametrize("layers", [0, 6])
@pytest.mark.parametrize("change", [10, 20, 30])
def test_a_loop_that_waits_goes_on_in_another_branch(work, layers, change):
    main = f"""for (volatile int i = 0; i < 40; i++) {{
        TIMES(j, {layers}) RUN("layer");
        if (i < {change}) RUN("half");
        else RUN("full");
        SYNC; }}"""
    assert [step["launches"] for step in steps_of(work, main)] == [1 + layers] * 40


def test_a_short_loop_that_waits_in_each_turn_is_the_step(work):
    assert len(steps_of(work, 'TIMES(i, 20) { TIMES(j, 5) { RUN("add"); SYNC; } SYNC; }')) == 100


def test_steps_that_end_in_a_wait_outlive_the_size_cap(work):
    main = 'TIMES(i, 20000) { TIMES(j, 14) RUN("add"); SYNC; }'
    steps = steps_of(work, main, env={"GPUTRACE_MAX_SIZE": "2M"}, kernels="*:1us")
    assert sum(step["steps"] for step in steps) == 20000 and any(step["estimated"] for step in steps)


def test_a_step_starts_with_the_first_of_its_layers(work):
    main = 'TIMES(i, 40) { TIMES(j, 2) { RUN("linear"); if (!j) { RUN("bias"); RUN("gelu"); } } SYNC; }'
    assert [step["launches"] for step in steps_of(work, main)] == [4] * 40


def test_each_step_has_its_own_work_time_and_memory(work):
    main = f'TIMES(i, 12) {{ {STEP} cudaMalloc(&buffer, 2 * MiB); SYNC; if (i == 7) usleep(200000); }} RUN("save")'
    steps = steps_of(work, main, kernels="*:1ms")
    assert [(step["launches"], step["device_ns"]) for step in steps] == [(14, 14_000_000)] * 12
    assert [step["live_bytes"] >> 20 for step in steps] == list(range(2, 26, 2))
    assert steps[7]["host_ns"] >= 2e8 and steps[7]["duration_ns"] >= 2.14e8
    assert sum(step["wait_ns"] for step in steps) > 5e7
    text = work.gputrace("steps").stdout
    assert "12 steps, typically" in text and "the device works for 14.0 ms" in text and "█" in text


def test_the_device_sets_the_pace_of_a_host_that_runs_ahead(work):
    steps = steps_of(work, f"TIMES(i, 20) {{ {STEP} }} SYNC", kernels="*:2ms")
    assert [step["duration_ns"] for step in steps[2:-1]] == pytest.approx([28e6] * 17, rel=0.05)


def test_without_timing_the_device_time_is_unknown(work):
    steps = steps_of(work, f"TIMES(i, 5) {{ {STEP} }}", env={"GPUTRACE_TIMING": "off"})
    assert [step["device_ns"] for step in steps] == [None] * 5


def test_where_nothing_repeats(work):
    uploads = "cudaMalloc(&buffer, MiB); TIMES(i, 50) cudaMemcpy(buffer, argv[0], 1, 1);"
    assert steps_of(work, f'{uploads} RUN("a"); RUN("b"); RUN("c")') == []
    assert "nothing in this run's GPU work repeats" in work.gputrace("steps").stdout


def test_steps_outlive_the_size_cap(work):
    steps = steps_of(work, f"TIMES(i, 20000) {{ {STEP} SYNC; }}", env={"GPUTRACE_MAX_SIZE": "2M"}, kernels="*:1us")
    assert sum(step["steps"] for step in steps) == 20000 and steps[-1]["step"] == 19999
    estimated = [step for step in steps if step["estimated"]]
    assert sum(step["steps"] for step in estimated) > 5000 and not steps[-1]["estimated"]
    assert sorted(step["launches"] for step in estimated)[len(estimated) // 2] in (13, 14)
    assert "estimated" in work.gputrace("steps").stdout


def test_too_many_steps_share_rows(work):
    steps = steps_of(work, 'TIMES(i, 300000) RUN("only")', env={"GPUTRACE_TIMING": "off"}, kernels="*:1ns")
    assert len(steps) < 200000 and sum(step["steps"] for step in steps) == 300000
