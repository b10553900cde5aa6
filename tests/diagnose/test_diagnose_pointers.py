"""After a fault, the pointers that the suspected kernels were given."""

import re

import pytest
import simulator
from diagnosing import build, finding, simulate

SCALE = "_Z5scaleP6__halfPKS_S2_l"  # scale(__half *, const __half *, const __half *, long)
SECRET = 0x5EC2E75EC2E7
HELPERS = f"""
static char *good, *given;
static long count = {SECRET};
static CUfunction named(const char *name) {{
    CUmodule module; CUfunction kernel;
    cuModuleLoadData(&module, "image"), cuModuleGetFunction(&kernel, module, name);
    return kernel;
}}
static int scale_on(const char *name, void *third, CUstream stream) {{
    return cuLaunchKernel(named(name), 1, 1, 1, 32, 1, 1, 0, stream, (void *[]){{&good, &good, &third, &count}}, 0);
}}
static int scale(void *third) {{ return scale_on("{SCALE}", third, 0); }}
static int by_buffer(const char *name) {{
    struct {{ void *pointers[3]; long count; }} all = {{{{good, good, given}}, count}};
    size_t size = sizeof all;
    void *extra[] = {{CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_BUFFER_POINTER, &all, CU_LAUNCH_PARAM_END}};
    return cuLaunchKernel(named(name), 1, 1, 1, 32, 1, 1, 0, 0, 0, extra);
}}
void __cudaRegisterFunction(void *, void *, char *, const char *, int, void *, void *, void *, void *, void *);
static int by_runtime(void) {{
    static char stub;
    __cudaRegisterFunction(0, &stub, 0, "{SCALE}", 0, 0, 0, 0, 0, 0);
    dim3 one = {{1, 1, 1}};
    return cudaLaunchKernel(&stub, one, one, (void *[]){{&good, &good, &given, &count}}, 0, 0);
}}
static void map_on_1(int reader) {{
    CUmemGenericAllocationHandle memory;
    cuMemAddressReserve((CUdeviceptr *)&given, 2 * MiB, 0, 0, 0);
    cuMemCreate(&memory, 2 * MiB, &(CUmemAllocationProp){{.location = {{CU_MEM_LOCATION_TYPE_DEVICE, 1}}}}, 0);
    cuMemMap((CUdeviceptr)given, 2 * MiB, 0, memory, 0);
    cuMemSetAccess((CUdeviceptr)given, 2 * MiB, &(CUmemAccessDesc){{{{CU_MEM_LOCATION_TYPE_DEVICE, reader}}, 3}}, 1);
}}
"""
START = "cudaMalloc(&good, MiB);"
ON_1 = "cudaSetDevice(1); cudaMalloc(&given, MiB); cudaSetDevice(0);"
FREED = "cudaMalloc(&given, MiB); cudaFree(given);"


def fault(work, setup, launch="scale(given)", fault="*scale*", **settings):
    main = f"{START} {setup}; {launch}; return !!cudaDeviceSynchronize()"
    simulate(work, main, status=1, before=HELPERS, devices="A,B", fault=fault, **settings)
    return finding(work, "device-fault")


def blames_no_pointer(found):
    return not re.search(r"its argument|its buffers are", str(found)) and "compute-sanitizer" in found["fix"]


@pytest.mark.parametrize(
    ("setup", "cause", "fix"),
    [
        (ON_1, "is memory of device 1 (B)", "cudaSetDevice"),
        (
            ON_1 + "cudaDeviceEnablePeerAccess(1, 0); cudaDeviceDisablePeerAccess(1)",
            "memory of device 1",
            "cudaSetDevice",
        ),
        ("cudaSetDevice(1); cudaDeviceEnablePeerAccess(0, 0);" + ON_1, "memory of device 1", "cudaSetDevice"),
        ("map_on_1(1)", "memory of device 1", "cudaSetDevice"),
        (FREED + "given += 64", "had been freed", "after its last use"),
        ("cudaMallocAsync(&given, MiB, 0); cudaFreeAsync(given, 0)", "had been freed", "after its last use"),
        ("map_on_1(0); cuMemUnmap((CUdeviceptr)given, 2 * MiB)", "had been freed", "after its last use"),
        ("given = malloc(64)", "is host memory", "cudaMemcpy"),
    ],
    ids=[
        "foreign",
        "peer no more",
        "peer the other way",
        "foreign mapping",
        "freed",
        "freed in order",
        "unmapped",
        "host",
    ],
)
def test_a_bad_pointer_is_the_cause(work, setup, cause, fix):
    found = fault(work, setup)
    assert "its argument 3 " in found["title"] and cause in found["title"], found
    assert fix in found["fix"] and "indices" not in found["fix"]


@pytest.mark.parametrize(
    ("setup", "settings"),
    [
        ("given = good + 2", {}),
        ("given = 0", {}),
        (ON_1 + "cudaDeviceEnablePeerAccess(1, 0); good = given", {}),
        (ON_1 + "CUcontext peer; cuDevicePrimaryCtxRetain(&peer, 1); cuCtxEnablePeerAccess(peer, 0)", {}),
        (ON_1 + "cudaDeviceEnablePeerAccess(1, 0)", {"inject": "cu*EnablePeerAccess:1:704"}),
        ("map_on_1(0)", {}),
        ("cudaSetDevice(1); cudaMallocManaged(&given, MiB, 1); cudaSetDevice(0)", {}),
        ("cudaMallocHost(&given, MiB)", {}),
        ("cudaHostRegister(given = malloc(MiB), MiB, cudaHostRegisterMapped)", {}),
        ("given = malloc(64)", {"pageable_access": 1}),
        (FREED + "cudaMalloc(&given, MiB)", {}),
        ("given = good; count = (long)malloc(64)", {}),
    ],
    ids=[
        "odd",
        "null",
        "peer",
        "context",
        "open already",
        "mapping",
        "managed",
        "pinned",
        "registered",
        "coherent",
        "reused",
        "size",
    ],
)
def test_a_pointer_that_is_in_order_is_not(work, setup, settings):
    assert blames_no_pointer(fault(work, setup, **settings))


def test_nor_is_one_of_a_launch_that_ended_well(work):
    loop = "for (int i = 0; i < 2; i++) { scale(i ? good : given); if (!i) cudaDeviceSynchronize(); }"
    assert blames_no_pointer(fault(work, ON_1, loop, fault="*scale*:2"))


def test_nor_one_whose_free_reports_the_fault(work):
    assert blames_no_pointer(fault(work, "cudaMalloc(&given, MiB)", "scale(given); cudaFree(given)"))


def test_a_freed_pointer_has_both_its_lines_however_late_it_comes(work):
    loop = "for (int i = 0; i < 50; i++) { if (i == 49)\ncudaFree(given);\nscale(given); }"
    found = fault(work, "\ncudaMalloc(&given, MiB);\n", loop, fault="*scale*:50")
    made, freed = re.search(r"MiB allocated at app.c:(\d+), and freed by cudaFree at app.c:(\d+)", str(found)).groups()
    assert int(freed) == int(made) + 2


def test_a_misaligned_pointer_is_measured(work):
    found = fault(work, "given = good + 6; good += 8", fault="*scale*:1:716")
    assert "its argument 3 is 6 bytes past a multiple of 16" in found["title"] and "float4" in found["fix"]


def test_a_misaligned_address_can_be_the_kernels_own(work):
    found = fault(work, "given = good + 32", fault="*scale*:1:716")
    assert "its argument" not in str(found) and "float4" in found["fix"] and "indices" not in found["fix"]


@pytest.mark.parametrize(
    ("status", "word"),
    [(702, "display"), (710, "label"), (714, "StackSize"), (715, "PTX"), (717, "atomic"), (718, "virtual")],
)
def test_each_status_has_its_advice_and_no_pointer_explains_these(work, status, word):
    found = fault(work, ON_1, fault=f"*scale*:1:{status}")
    assert word in found["fix"] and "its argument" not in str(found)


def test_the_pointer_picks_the_kernel_when_nothing_else_does(work):
    launches = 'scale_on("_Z1aPfS_S_l", good, 0); scale(given); scale_on("_Z1bPfS_S_l", good, 0)'
    assert fault(work, FREED, launches, cupti="mute-after-fault")["title"].startswith("A kernel, likely scale")


@pytest.mark.parametrize(
    ("launch", "settings", "name"),
    [
        ("by_runtime()", {}, "its argument 3"),
        (f'by_buffer("{SCALE}")', {}, "its argument 3"),
        ('by_buffer("scale")', {}, "the pointer at byte 16 of its arguments"),
        ('scale_on("scale", given, 0)', {"parameters": "scale:8+8+8+8"}, "its argument 3"),
        ('by_buffer("_Z5scale4Pack")', {"parameters": "*scale*:32"}, "the pointer at byte 16 of its argument 1"),
        (
            'CUlibrary l; CUkernel k; cuLibraryLoadData(&l, "", 0, 0, 0, 0, 0, 0);'
            'cuLibraryGetKernel(&k, l, "_Z5scalePf");'
            "cuLaunchKernelEx(&(CUlaunchConfig){1, 1, 1, 1, 1, 1}, (CUfunction)k, (void *[]){&given}, 0)",
            {},
            "its argument 1",
        ),
        (
            'cuLaunchCooperativeKernel(named("_Z5scalePf"), 1, 1, 1, 1, 1, 1, 0, 0, (void *[]){&given})',
            {},
            "its argument 1",
        ),
    ],
    ids=["runtime", "buffer", "buffer alone", "C name", "struct", "kernel handle", "cooperative"],
)
def test_each_way_to_pass_arguments(work, launch, settings, name):
    assert f"{name} is memory of device 1" in fault(work, ON_1, launch, **settings)["title"]
    trace = b"".join(path.read_bytes() for path in work.traces.glob("*.gtrace"))
    assert not any(form in trace for form in (SECRET.to_bytes(6, "little"), b"%d" % SECRET, b"%x" % SECRET))


def test_a_blocking_launch_is_its_own_culprit(work):
    env = {"CUDA_LAUNCH_BLOCKING": "1"}
    found = fault(
        work, ON_1, 'launch("a"); return !!by_runtime()', fault="none", inject="cuLaunchKernel:2:700", env=env
    )
    assert "scale" in found["title"] and "its argument 3 is memory of device 1" in found["title"]


CAPTURE = f"""cudaStream_t s; cudaGraph_t g; cudaGraphExec_t e; cudaGraphExecUpdateResultInfo info;
    cudaStreamCreate(&s); cudaMalloc(&given, MiB); cudaStreamBeginCapture(s, 0); scale_on("{SCALE}", given, s);
    cudaStreamEndCapture(s, &g); cudaGraphInstantiate(&e, g, 0);"""


def test_a_graph_outlives_its_buffer(work):
    found = fault(work, CAPTURE + "cudaFree(given)", "cudaGraphLaunch(e, s)")
    assert "its argument 3 had been freed" in found["title"] and "capture it again" in found["fix"]


@pytest.mark.parametrize(
    "launch",
    [
        "cudaGraphLaunch(e, s); cudaFree(given)",
        "cudaFree(given); cudaGraphExecUpdate(e, g, &info); cudaGraphLaunch(e, s)",
    ],
    ids=["freed later", "updated"],
)
def test_a_graph_that_may_not_have(work, launch):
    assert blames_no_pointer(fault(work, CAPTURE, launch))


def driver_without(work, *words):
    """As an older release, which lacks some functions."""
    image = (simulator.FOLDER / "libcuda.so.1").read_bytes()
    for word in words:
        image = image.replace(word.encode(), word.upper().encode())
    (work.path / "libcuda.so.1").write_bytes(image)
    return [work.path / "libcuda.so.1"]


@pytest.mark.parametrize(
    ("lacks", "launch", "env", "is_found"),
    [
        ([], "scale(given)", {}, True),
        (["GetParamCount"], "scale(given)", {}, True),
        (["GetParamCount"], 'scale_on("scale", given, 0)', {}, False),
        (["GetParamCount"], 'scale_on("scale", given, 0)', {"GPUTRACE_SYNC": "1"}, True),
        (["GetParamCount", "LogsCurrent"], 'scale_on("scale", given, 0)', {}, True),
        (["GetParamCount", "GetParamInfo"], "scale(given)", {}, True),
        (["GetParamCount", "GetParamInfo"], f'by_buffer("{SCALE}")', {}, True),
        (["GetParamCount", "GetParamInfo"], 'scale_on("scale", given, 0)', {}, False),
    ],
    ids=["13.2", "12.9", "12.9 C name", "12.9 sync", "12.4 C name", "12.0", "12.0 buffer", "12.0 C name"],
)
def test_older_drivers_and_their_logs(work, lacks, launch, env, is_found):
    build(work, f"{START} {ON_1} {launch}; return !!cudaDeviceSynchronize()", HELPERS)
    settings = simulator.settings(work, devices="A,B", fault="*scale*", parameters="scale:8+8+8+8")
    done = work.run(env=settings | env | {"CUDA_LOG_FILE": "stderr"}, preload=driver_without(work, *lacks))
    assert ("its argument 3 is memory of device 1" in finding(work, "device-fault")["title"]) == is_found
    assert "getparam" not in done.stderr.lower() or env or "LogsCurrent" in lacks, done.stderr
