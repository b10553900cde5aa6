"""Memory, faults, handles, crashes and other calls that fail."""

import os
import struct

import pytest
from diagnosing import RPATH, alarms, build, finding, silent, simulate, start, stop

FILL = "while (!cudaMalloc(&buffer, 700 * MiB)); return 1"
CARDS = "Tesla:8.0:11G,Display:8.0:2G"


def test_a_full_card(work):
    simulate(work, f"use(0); {FILL}", 1, devices=CARDS)
    finding(work, "out-of-memory", "device 0 (Tesla)", "could not get 700 MiB", "held 10.9 GiB in 16 allocations")


def test_a_full_card_beside_a_large_idle_one(work):
    simulate(work, f"use(1); {FILL}", 1, devices=CARDS)
    finding(work, "out-of-memory", "device 1 (Display)", along=["idle-larger-device"])
    finding(
        work, "idle-larger-device", "Tesla", "CUDA_VISIBLE_DEVICES=GPU-", severity="warning", along=["out-of-memory"]
    )


@pytest.mark.parametrize("first", ["use(0)", 'if (argc > 1) return use(0); system("./app other")'])
def test_a_larger_card_that_is_in_use(work, first):
    simulate(work, f"{first}; use(1); {FILL}", 1, devices=CARDS)
    finding(work, "out-of-memory", "Display")


def test_a_card_that_others_have_filled(work):
    simulate(work, f"use(0); {FILL}", 1, devices="Shared:8.0:16G:01:15G")
    finding(work, "out-of-memory", "other programs and the contexts 15.0 GiB", "query-compute-apps")


@pytest.mark.parametrize("ending", [0, 1])
def test_a_library_that_finds_no_room(work, ending):
    main = f"use(0); cudaMalloc(&buffer, 4 * GiB - 4096); cudnnCreate(&handle); return {ending}"
    simulate(work, main, ending, devices="Small:8.0:4G")
    finding(work, "out-of-memory", "cudnnCreate", "Small", "4.00 KiB free")


def test_the_same_status_with_room_to_spare(work):
    simulate(work, "use(0); return !!cudnnCreate(&handle)", 1, inject="cudnnCreate:1:4004")
    finding(work, "call-failed", "cudnnCreate", "40.0 GiB free")


@pytest.mark.parametrize(
    "retry", ["cudaFree(other); cudaMalloc(&buffer, 20 * GiB)", "cudaMalloc(&buffer, 5 * GiB)", "use(0)"]
)
def test_an_allocation_that_the_program_gets_over(work, retry):
    simulate(work, f"use(0); cudaMalloc(&other, 30 * GiB); if (!cudaMalloc(&buffer, 20 * GiB)) return 1; {retry}")
    silent(work, "out-of-memory", "call-failed")


def set_host_memory(work, used, limit, kills):
    """The header's fields of host memory, which only a machine that is really out of memory would set like this."""
    (trace,) = work.traces.glob("*.gtrace")
    with open(trace, "r+b") as file:
        file.seek(184)
        assert 0 < struct.unpack("<Q", file.read(8))[0] < 1 << 50
        file.seek(184)
        file.write(struct.pack("<3Q", used, limit, kills))


@pytest.mark.parametrize(("used", "kills", "word"), [(7 << 30, 1, "rose by 1"), ((8 << 30) - 4096, 0, "likely")])
def test_a_process_that_the_kernel_killed(work, used, kills, word):
    simulate(work, "use(0); raise(SIGKILL)", -9)
    silent(work, "host-out-of-memory")
    set_host_memory(work, used, 8 << 30, kills)
    finding(work, "host-out-of-memory", "8.00 GiB", word)


def test_a_process_near_the_limit_that_ends_well(work):
    simulate(work, "use(0)")
    set_host_memory(work, 8 << 30, 8 << 30, 0)
    silent(work, "host-out-of-memory")


WORKSPACE = "use(0); cudnnCreate(&handle); describe(%d, 16); ask(2);"


def test_a_workspace_that_dwarfs_its_tensors(work):
    simulate(work, WORKSPACE % 8 + "cudaMalloc(&buffer, needed); return convolve(2)", workspace="3G")
    finding(work, "huge-workspace", "6.00 GiB", "8×3×32×32", "FWD_ALGO_GEMM", severity="warning")


def test_a_workspace_that_cannot_be_allocated(work):
    simulate(work, WORKSPACE % 8 + "return !!cudaMalloc(&buffer, needed)", 1, workspace="30G")
    finding(work, "huge-workspace", "60.0 GiB", "could not be allocated", along=["out-of-memory"])
    assert alarms(work) == ["huge-workspace", "out-of-memory"]


@pytest.mark.parametrize(
    "main", [WORKSPACE % 8 + "ask(0); convolve(0)", WORKSPACE % 40000 + "cudaMalloc(&buffer, needed); convolve(2)"]
)
def test_a_workspace_that_is_only_asked_about_or_fits_its_tensors(work, main):
    simulate(work, main, workspace="1G")
    silent(work, "huge-workspace")


@pytest.mark.parametrize(
    ("create", "steps", "function"),
    [
        ("cudnnCreate(&handle)", 60, "cudnnCreate"),
        ("cudnnCreateTensorDescriptor(&x)", 1500, "cudnnCreateTensorDescriptor"),
    ],
)
def test_handles_that_pile_up(work, create, steps, function):
    simulate(work, f'use(0); for (int i = 0; i < {steps}; i++) {create}, launch("step")')
    finding(work, "handle-leak", f"{function} is called", f"{steps:,}", severity="warning")


@pytest.mark.parametrize(
    "main",
    [
        "for (int i = 0; i < 100; i++) cudnnCreate(&handle), use(0), cudnnDestroy(handle)",
        "use(0); for (int i = 0; i < 100; i++) cudnnCreate(&handle); for (int i = 0; i < 100; i++) use(0)",
    ],
)
def test_handles_that_are_destroyed_or_pooled(work, main):
    simulate(work, main)
    silent(work, "handle-leak")


def test_a_fault_lists_the_launches_since_the_last_clean_wait(work):
    main = 'use(0); launch("innocent"); launch("_Z6gatherPf"); cudaDeviceSynchronize(); return !!cudnnCreate(&handle)'
    simulate(work, main, 1, fault="*gather*:1:710", cupti="mute-after-fault")
    found = finding(work, "device-fault", "assertion", "innocent", "gather(float*)", "A consequence: cudnnCreate")
    assert not any(line.startswith("step") for line in found["evidence"])


def test_a_wait_on_one_stream_does_not_vouch_for_another(work):
    main = """CUstream a, b; use(0); cuStreamCreate(&a, 1); cuStreamCreate(&b, 1);
              launch_on("elsewhere", a);
              launch_on("finished", b); cuStreamSynchronize(b); return !!cuCtxSynchronize()"""
    simulate(work, main, 1, inject="cuCtxSynchronize:2:700", env={"GPUTRACE_TIMING": "off"})
    assert "finished" not in str(finding(work, "device-fault", "The kernel elsewhere"))


def test_a_library_error_before_the_fault_is_seen(work):
    main = 'use(0); launch("bad"); cudnnCreate(&handle); cudaDeviceSynchronize(); return 1'
    simulate(work, main, 1, fault="bad:1:700", inject="cudnnCreate:1:4000")
    finding(work, "device-fault", "illegal address", "bad", "cudnnCreate")


def test_synchronous_tracing_pins_the_fault(work):
    main = 'use(0); launch("before"); launch("bad"); launch("after"); return !!cudaDeviceSynchronize()'
    simulate(work, main, 1, fault="bad:1:700", env={"GPUTRACE_SYNC": "1"})
    finding(work, "device-fault", "The kernel bad")


@pytest.mark.parametrize(("soname", "status", "expected"), [("10.0", 77, True), ("9.2", 4, True), ("10.1", 4, False)])
def test_sticky_statuses_go_by_the_release(work, soname, status, expected):
    source = f"int cudaLaunchKernel() {{ return 0; }} int cudaDeviceSynchronize() {{ return {status}; }}"
    runtime = work.library(f"lib/libcudart.so.{soname}", source)
    work.compile(
        "app", "int main() { cudaLaunchKernel(0, 0, 0, 0, 0, 0, 0, 0); cudaDeviceSynchronize(); }", runtime, RPATH
    )
    work.run()
    assert alarms(work) == ["device-fault"] * expected


@pytest.mark.parametrize(
    ("prepare", "inject", "status", "word", "along"),
    [
        ("handle = (void *)0xbad0", "", -11, "0xbad0", ["crash"]),
        ("cudnnCreate(&handle); cudnnDestroyFilterDescriptor(w)", "*WorkspaceSize:1:2000", 1, "destroyed by", []),
        (
            "cudnnCreate(&handle)",
            "cudnnCreate:1:1001,*WorkspaceSize:1:2000",
            1,
            "failure of cudnnCreate",
            ["call-failed"],
        ),
    ],
)
def test_a_handle_that_is_not_alive(work, prepare, inject, status, word, along):
    simulate(work, f"use(0); describe(8, 16); {prepare}; return !!ask(1)", status, inject=inject)
    finding(work, "invalid-handle", word, along=along)
    assert alarms(work)[0] == (along[0] if along == ["call-failed"] else "invalid-handle")


def test_a_handle_whose_creation_was_not_recorded(work):
    main = "use(0); cudnnCreate(&handle); describe(8, 16); return !!ask(1)"
    simulate(work, main, 1, inject="*WorkspaceSize:1:2000", env={"GPUTRACE_EXCLUDE": "cudnnCreate"})
    finding(work, "call-failed")


def test_a_communicator_that_was_made_with_the_others(work):
    main = "ncclComm_t comm; use(0); ncclCommInitAll(&comm, 1, 0); return !!ncclAllReduce(0, 0, 1, 0, 0, comm, 0)"
    simulate(work, main, 1, before="#include <nccl.h>\n", inject="ncclAllReduce:1:4")
    assert alarms(work) == ["call-failed"]


def test_a_crash_in_a_call(work):
    simulate(work, "use(0); cudnnCreate(&handle); describe(8, 16); ask(1)", -11, inject="*WorkspaceSize:1:segv")
    found = finding(
        work, "crash", "SIGSEGV in cudnnGetConvolutionForwardWorkspaceSize", "libcudnn.so.9", "gputrace repro"
    )
    assert found["call"]["args"]["xDesc"]["dims"] == [8, 3, 32, 32]


def test_a_crash_in_an_exit_handler(work):
    before = "static void clean_up(void) { cudnnDestroy(handle); }"
    simulate(work, "use(0); cudnnCreate(&handle); atexit(clean_up)", -11, before, inject="cudnnDestroy:1:segv")
    finding(work, "crash-at-exit", "cudnnDestroy")


@pytest.mark.parametrize(("main", "status"), [("*(volatile int *)8 = 0", -11), ("atexit(abort)", -6)])
def test_a_crash_of_the_programs_own(work, main, status):
    simulate(work, f"use(0); {main}", status)
    finding(work, "killed", "died of")


def test_an_abort_from_outside_is_no_crash(work):
    build(work, 'use(0); puts("ready"); fflush(stdout); cudaDeviceSynchronize()')
    process = start(work, env={"GPUSIM_INJECT": "cudaDeviceSynchronize:2:hang"})
    stop(process, by=6)
    assert os.WTERMSIG(-process.returncode) == 6
    finding(work, "killed", "killed by SIGABRT", f"Process {os.getpid()} sent")


@pytest.mark.parametrize(("ending", "severity"), [(1, "error"), (0, "warning")])
def test_a_failure_that_nothing_explains(work, ending, severity):
    main = f"use(0); cudnnCreate(&handle); describe(8, 16); convolve(0); return {ending}"
    simulate(work, main, ending, inject="cudnnConvolutionForward:1:2000")
    finding(work, "call-failed", "cudnnConvolutionForward", "CUDNN_STATUS_BAD_PARAM", "8×3×32×32", severity=severity)
    assert work.gputrace("diagnose", status=(ending,))


def test_refusals_and_not_ready_are_no_failures(work):
    main = """use(0); cudnnCreate(&handle); describe(8, 16); if (!ask(5)) return 1;
              launch("slow"); if (!cudaStreamQuery(0)) return 2; convolve(0); cudaDeviceSynchronize()"""
    simulate(work, main, inject="*WorkspaceSize:1:3000", kernels="slow:200ms")
    silent(work, "call-failed")


@pytest.mark.parametrize(("devices", "kind"), [("0, 0", "duplicate-gpu"), ("0, 1", "call-failed")])
def test_two_ranks_on_one_device(work, devices, kind):
    main = f"ncclComm_t comms[2]; return !!ncclCommInitAll(comms, 2, (int[]){{{devices}}})"
    simulate(work, main, 1, before="#include <nccl.h>\n", inject="ncclCommInitAll:1:5", devices="A,B")
    assert {"duplicate-gpu", "call-failed"} & set(alarms(work)) == {kind}


@pytest.mark.parametrize(
    ("freeing", "words"),
    [
        ("cudaFree(memory + 256)", "lies 256 B into an allocation that was made at app.c"),
        ("cudaFree(memory) || cudaFree(memory)", "No allocation was alive"),
        ("cudaFree((void *)0xcdcdcdcdcdcdcdcd)", "No allocation was alive"),
        ("cudaFreeHost(memory)", "check the values"),
    ],
)
def test_a_free_of_the_wrong_address(work, freeing, words):
    simulate(work, f"char *memory; use(0); cudaMalloc((void **)&memory, 4096); return {freeing}", status=1)
    finding(work, "call-failed", words)
