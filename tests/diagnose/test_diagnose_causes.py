"""The cause of a failed call or a fault, from the first run."""

import pytest
import simulator
import timed
from diagnosing import finding, simulate
from harness import real_stack

STEP = 'launch("a"); launch("b"); launch("c"); launch("d"); launch("nll_loss_kernel"); launch("e");'
EAGER = f"cudaFree(0); for (int i = 0; i < 2; i++) {{ {STEP} if (cudaDeviceSynchronize()) return 1; }}"
GRAPH = f"""cudaStream_t s; cudaGraph_t g; cudaGraphExec_t e; cudaStreamCreate(&s); launch("warm");
    cudaStreamBeginCapture(s, 0); {STEP.replace("launch(", "launch_on(").replace('")', '", s)')}
    cudaStreamEndCapture(s, &g); cudaGraphInstantiate(&e, g, 0);
    for (int i = 0; i < 2; i++) {{ cudaGraphLaunch(e, s); if (cudaDeviceSynchronize()) return 1; }}"""


@pytest.mark.parametrize("main", [EAGER, GRAPH], ids=["eager", "graph"])
@pytest.mark.parametrize(("cupti", "lead"), [("", "The kernel "), ("mute-after-fault", "A kernel, likely ")])
def test_the_asserting_kernel_is_named(work, main, cupti, lead):
    simulate(work, main, status=1, fault="nll*:2:710", cupti=cupti)
    assert finding(work, "device-fault", "label")["title"].startswith(lead + "nll_loss_kernel")


def test_without_evidence_no_kernel_is_certain(work):
    simulate(work, EAGER, status=1, fault="c:2", cupti="mute-after-fault")
    assert finding(work, "device-fault", "c by cuLaunchKernel", "COREDUMP")["title"].startswith("A kernel accessed")


@pytest.mark.parametrize(("xid", "words"), [(31, "the program, not the card"), (79, "A hardware error")])
def test_the_xid_tells_the_card_from_the_program(work, xid, words):
    main = 'use(0); usleep(300000); launch("bad"); return !!cudaDeviceSynchronize()'
    simulate(work, main, status=1, fault="bad", xid=xid, env=simulator.WITH_NVML)
    finding(work, "device-fault", f"Xid {xid}", words)


@pytest.mark.parametrize(
    ("sizes", "words"),
    [("1, 70000, 1, 1, 1, 1, 0", "70,000"), ("1, 1, 1, 64, 32, 1, 0", "2,048"), ("1, 1, 1, 1, 1, 1, 65536", "49,152")],
)
def test_limits_of_a_launch(work, sizes, words):
    main = f"""CUmodule m; CUfunction f; cudaFree(0); cuModuleLoadData(&m, ""); cuModuleGetFunction(&f, m, "k");
        return cuLaunchKernel(f, {sizes}, 0, 0, 0)"""
    simulate(work, main, status=1, inject="cuLaunchKernel:1:1")
    finding(work, "limit-exceeded", words)


def test_real_cudnns_limit_on_elements(work):
    source = """#include <cudnn.h>
        int main() { cudnnTensorDescriptor_t t; cudnnCreateTensorDescriptor(&t);
            return !!cudnnSetTensor4dDescriptor(t, 0, 0, 2, 1024, 1024, 1024); }"""
    work.compile("app", source, *real_stack("cuda13", "cudnn"))
    work.run_both_ways(status=1)
    finding(work, "limit-exceeded", "2,147,483,648")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("cudaStreamSynchronize(s)", ["cudaStreamSynchronize broke", "A consequence: cudaStreamEndCapture"]),
        ("cudaHostAlloc(&buffer, 4, 0)", ["Allocate pinned memory before"]),
    ],
    ids=["waiting", "pinning memory"],
)
def test_a_call_that_breaks_a_capture(work, call, words):
    main = f"""cudaStream_t s; cudaGraph_t g; cudaStreamCreate(&s); cudaStreamBeginCapture(s, 0);
        {call}; return !!cudaStreamEndCapture(s, &g)"""
    simulate(work, main, status=1)
    finding(work, "capture-broken", *words)


def test_a_module_without_code_names_its_architectures(work):
    main = 'CUmodule m; cudaFree(0); return !!cuModuleLoadData(&m, ".version 8.0\\n.target sm_90a\\n")'
    simulate(work, main, status=1, inject="cuModuleLoadData:1:209")
    finding(work, "arch-unsupported", "compute_90a")


def test_a_failure_of_the_programs_own(work):
    simulate(work, "use(0); return 3", status=3)
    finding(work, "program-failed", "status 3")


def suspects(work):
    found = finding(work, "device-fault")
    assert not found["title"].startswith("The kernel")
    return [line.split()[0] for line in found["evidence"] if " by cuLaunchKernel (call" in line]


@pytest.mark.parametrize(
    ("guilty", "fault"),
    [
        ('if (i == 2) launch("guilty")', "guilty:1"),
        ("cuLaunchKernel(f, i == 2 ? 9000 : 8, 1, 1, 32, 1, 1, 0, 0, 0, 0)", "guilty:3"),
        ('launch("guilty")', "guilty:3:700:2"),
    ],
    ids=["new", "larger", "latest"],
)
def test_an_illegal_address_with_a_silent_cupti(work, guilty, fault):
    innocents = "for (char name[] = \"%s0\"; name[1] < '9'; name[1]++) if (launch(name)) return 1"
    main = f"""CUmodule m; CUfunction f; cudaFree(0); cuModuleLoadData(&m, ""); cuModuleGetFunction(&f, m, "guilty");
        for (int i = 0; i < 3; i++) {{
            {innocents % "a"}; {guilty}; {innocents % "b"}; if (cudaDeviceSynchronize()) return 1; }}"""
    simulate(work, main, status=1, fault=fault, cupti="mute-after-fault")
    assert "guilty" in suspects(work)[:3]


@pytest.mark.parametrize("timing", ["auto", "sampled"])
@pytest.mark.parametrize("guilty", ["k4", "k8"])
def test_a_familiar_kernel_is_found_by_the_moment_of_the_fault(work, guilty, timing):
    main = """cudaFree(0); for (int i = 0; i < 3; i++) {
        for (char name[] = "k0"; name[1] <= '9'; name[1]++) launch(name);
        if (cudaDeviceSynchronize()) return 1;
        usleep(700000 * !i); }"""
    settings = {"kernels": "*:100ms", "cupti": "mute-after-fault", "env": {"GPUTRACE_TIMING": timing}}
    simulate(work, main, status=1, fault=f"{guilty}:3", **settings)
    assert guilty in suspects(work)[:3]


def launches(letter, count):
    return "".join(f'launch_on("{letter}{i}", s);' for i in range(count))


def captured(instance, body):
    return f"""cudaGraphExec_t {instance}; cudaStreamBeginCapture(s, 0); {body}
        cudaStreamEndCapture(s, &g); cudaGraphInstantiate(&{instance}, g, 0);"""


@pytest.mark.parametrize(
    ("timing", "start", "step", "fault"),
    [
        ("auto", captured("a", launches("k", 9)), "cudaGraphLaunch(a, s);", "k6:2"),
        ("sampled", launches("k", 9) + captured("a", launches("k", 9)), "cudaGraphLaunch(a, s);", "k6:3"),
        ("sampled", captured("a", launches("g", 2)), "cudaGraphLaunch(a, s);" + launches("k", 9), "k6:2"),
        (
            "auto",
            captured("a", launches("k", 6) + launches("short", 1)) + captured("b", launches("g", 5)),
            "cudaGraphLaunch(a, s); cudaGraphLaunch(b, s);",
            "short0:2",
        ),
    ],
    ids=["inside", "timed before the capture", "after one with no times", "between two"],
)
def test_so_is_one_among_graphs(work, timing, start, step, fault):
    main = f"""cudaStream_t s; cudaGraph_t g; cudaStreamCreate(&s); {start} cudaDeviceSynchronize();
        for (volatile int i = 0; i < 2; i++) {{ {step} if (cudaDeviceSynchronize()) return 1; usleep(700000); }}"""
    settings = {"kernels": "short*:100us,*:100ms", "cupti": "mute-after-fault", "env": {"GPUTRACE_TIMING": timing}}
    simulate(work, main, status=1, fault=fault, **settings)
    assert fault.split(":")[0] in suspects(work)[:3]


def test_an_extension_is_suspected_before_the_framework(work):
    main = """cudaFree(0); for (int i = 0; i < 2; i++) {
        for (char name[] = "_ZN2at6native2k0Ev"; name[15] < '9'; name[15]++) launch(name);
        launch("guilty"); if (cudaDeviceSynchronize()) return 1; }"""
    simulate(work, main, status=1, fault="guilty:2", cupti="mute-after-fault")
    assert suspects(work)[0] == "guilty"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-cubin -arch=sm_120", ["sm_120"]),
        (
            "-fatbin -gencode=arch=compute_90a,code=sm_90a -gencode=arch=compute_100f,code=[sm_100f,compute_100f]",
            ["compute_100f", "sm_100f", "sm_90a"],
        ),
    ],
    ids=["cubin", "fatbin"],
)
def test_the_architectures_of_nvccs_images(work, flags, words):
    (work.path / "k.cu").write_text("__global__ void k() {}")
    assert work.run(timed.nvcc(), "k.cu", "-o", "image", *flags.split(), traced=False).returncode == 0
    main = """static char image[1 << 20]; CUmodule m; fread(image, 1, sizeof image, fopen("image", "r"));
        cudaFree(0); return !!cuModuleLoadData(&m, image)"""
    simulate(work, main, status=1, inject="cuModuleLoadData:1:209")
    title = finding(work, "arch-unsupported")["title"]
    assert sorted(title.rstrip(".").split("only for ")[1].split()) == words


@pytest.mark.parametrize("launch", ["cudaLaunchKernel((void *)k, dim3(1), dim3(1), nullptr, 0, 0)", "k<<<1, 1>>>()"])
def test_the_package_of_a_kernel_without_code(work, launch):
    (work.path / "k.cu").write_text(f'__global__ void k() {{}} extern "C" int go() {{ {launch}; return 1; }}')
    assert work.run(timed.nvcc(), "-c", "k.cu", "-arch=sm_90", "-Xcompiler=-fPIC", traced=False).returncode == 0
    library = work.library(
        "site-packages/fast/libops.so", work.path / "k.o", *simulator.flags("cudart"), language="c++"
    )
    work.compile("app", "int main() { return !!go(); }", library, "-Wl,-rpath,$ORIGIN/site-packages/fast")
    assert work.run(env=simulator.settings(work, inject="*cudaLaunchKernel:1:209")).returncode == 1
    finding(work, "arch-unsupported", "libops.so, of the package fast, has no code", "sm_90")


@pytest.mark.parametrize(("devices", "kind"), [("A", "duplicate-gpu"), ("A,B", "call-failed")])
def test_a_refused_rank_whose_fellow_never_started(work, devices, kind):
    main = """ncclUniqueId id; ncclComm_t comm; int status; ncclGetUniqueId(&id);
        if (fork()) return wait(&status), 1;
        use(0); return !!ncclCommInitRank(&comm, 2, id, 0)"""
    before = "#include <nccl.h>\n#include <sys/wait.h>\n"
    simulate(work, main, status=1, before=before, inject="ncclCommInitRank:1:5", devices=devices)
    assert work.json("diagnose")[0]["id"] == kind
