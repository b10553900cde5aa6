"""A filter or a pause hides only what could have been in it."""

import pytest
from diagnosing import finding, silent, simulate
from harness import READER

RECOMMENDED = "cudaGetDevice,cudaGetLastError,cuDevicePrimaryCtxGetState,__cuda*CallConfiguration"
PAUSE, RESUME = (f'system("{READER} {command}");' for command in ("pause", "resume"))
START = "use(0); cudnnCreate(&handle); describe(8, 16);"
GARBAGE = "x = calloc(1, 999); ask(1);"
REFUSED = "*WorkspaceSize:1:2000"


def never_created(work):
    return any("never created" in each["title"] for each in work.json("diagnose"))


@pytest.mark.parametrize(
    ("env", "is_known"),
    [
        ({"GPUTRACE_EXCLUDE": RECOMMENDED}, True),
        ({"GPUTRACE_EXCLUDE": "cudnnCreateFilterDescriptor, cudaEvent*"}, True),
        ({"GPUTRACE_INCLUDE": "cudnn*"}, True),
        ({"GPUTRACE_EXCLUDE": "cudnnCreateTensor*"}, False),
        ({"GPUTRACE_INCLUDE": "cudnnGet*"}, False),
    ],
)
def test_a_handle_that_was_never_created(work, env, is_known):
    simulate(work, f"{START} {GARBAGE} return 1", status=1, env=env, inject=REFUSED)
    assert never_created(work) == is_known


@pytest.mark.parametrize(
    "body",
    [f"{GARBAGE} {PAUSE} use(0); {RESUME} return 1", f"{PAUSE} use(0); {RESUME} {GARBAGE} return 1"],
    ids=["pause-after", "pause-before"],
)
def test_a_pause_hides_no_creation(work, body):
    simulate(work, START + body, status=1, inject=REFUSED)
    assert never_created(work)


@pytest.mark.parametrize(("excluded", "is_partial"), [(RECOMMENDED, False), ("cudaFree,cuMemFree*", True)])
def test_memory_is_exact_unless_its_calls_are_left_out(work, excluded, is_partial):
    simulate(work, "use(0); cudaMalloc(&buffer, MiB); cudaFree(buffer)", env={"GPUTRACE_EXCLUDE": excluded})
    assert work.json("memory")[0]["partial"] == is_partial


def test_a_leak_needs_the_destructions_of_its_own_type(work):
    leak = "for (int i = 0; i < 100; i++) cudnnCreate(&handle), use(0)"
    simulate(work, leak, env={"GPUTRACE_EXCLUDE": "cudnnDestroyTensorDescriptor"})
    finding(work, "handle-leak", severity="warning")
    simulate(work, leak, env={"GPUTRACE_EXCLUDE": "cudnnDestroy"})
    silent(work, "handle-leak")


def test_an_unused_gpu_needs_the_calls_that_give_work(work):
    simulate(work, "cudaSetDevice(0)", env={"GPUTRACE_EXCLUDE": f"{RECOMMENDED},cublas*"})
    finding(work, "gpu-unused", severity="note")
    simulate(work, "use(0)", env={"GPUTRACE_EXCLUDE": "*Launch*"})
    silent(work, "gpu-unused")
