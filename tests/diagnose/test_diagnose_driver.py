"""The driver, the devices that it shows, and whether the libraries have code for them."""

import pytest
from diagnosing import RPATH, alarms, finding, rerun_with_fix, silent, simulate
from harness import fetched, without_a_driver

# A runtime that only looks for the driver and compares versions. Old ones answer 35 to everything.
RUNTIME = """
int cudaGetDeviceCount(int *count) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    return *count = 1, driver && dlsym(driver, "is_new_enough") ? %d : 35;
}
"""


def runtime_program(work, soname="10.0", status=0):
    runtime = work.library(f"lib/libcudart.so.{soname}", RUNTIME % status)
    work.compile("app", "int main() { int count; return cudaGetDeviceCount(&count) != 0; }", runtime, RPATH)


def small_driver(work, folder, body):
    work.library(f"{folder}/libcuda.so.1", body)
    return {"LD_LIBRARY_PATH": f"/nowhere:{work.path / folder}"}


@without_a_driver
def test_no_driver(work):
    runtime_program(work)
    work.run()
    finding(work, "driver-missing", "libcuda.so.1", "cudaErrorInsufficientDriver")
    assert alarms(work) == ["driver-missing", "gpu-unused"]
    finding(work, "gpu-unused", "driver-missing", along=["driver-missing"])


@without_a_driver
def test_a_driver_that_is_only_off_the_path(work):
    runtime_program(work)
    small_driver(work, "nvidia/lib64", "int is_new_enough;")
    env = {"CUDA_HOME": work.path / "nvidia"}
    work.run(env=env)
    assert rerun_with_fix(work, finding(work, "library-not-on-path", "libcuda.so.1"), env=env).returncode == 0


@pytest.mark.parametrize(
    ("folder", "body"), [("stubs", "int unused;"), ("copied", "int cuDriverGetVersion() { return 34; }")]
)
def test_the_stub_behind_status_35(work, folder, body):
    runtime_program(work)
    work.run(env=small_driver(work, folder, body))
    found = finding(work, "driver-stub", f"{folder}/libcuda.so.1")
    assert found["commands"] == ["export LD_LIBRARY_PATH=/nowhere"]


@pytest.mark.parametrize(
    ("soname", "version", "words"), [("10.0", 9010, ["9.1", "410.48"]), ("13", 12040, ["12.4", "580"])]
)
def test_an_old_driver_behind_status_35(work, soname, version, words):
    runtime_program(work, soname)
    work.run(env=small_driver(work, "driver", f"int cuDriverGetVersion(int *v) {{ *v = {version}; return 0; }}"))
    finding(work, "driver-too-old", f"CUDA {soname}", *words)


@pytest.mark.parametrize("status", [222, 36])
def test_a_feature_of_a_newer_driver(work, status):
    main = (
        'int version; cudaRuntimeGetVersion(&version); CUmodule m; cudaSetDevice(0); return !!cuModuleLoadData(&m, "")'
    )
    simulate(work, main, status=1, driver_version=12020, inject=f"cuModuleLoadData:1:{status}")
    finding(work, "driver-too-old", "12.2", "12.9", "575")


def test_a_runtime_of_a_later_minor_version_is_fine(work):
    simulate(work, "int version; cudaRuntimeGetVersion(&version); return use(0)", driver_version=12020)
    silent(work, "driver-too-old", "gpu-unused")


@pytest.mark.parametrize(("status", "folder", "fix"), [(803, "driver", "reboot"), (804, "cuda/compat", "=/nowhere")])
def test_a_library_that_does_not_match_the_kernel(work, status, folder, fix):
    env = small_driver(work, folder, f"int cuInit() {{ return {status}; }}")
    work.compile("app", "int main() { return cuInit(0) != 0; }", f"{folder}/libcuda.so.1")
    work.run(env=env)
    finding(work, "driver-mismatch", status, f"{folder}/libcuda.so.1", fix)


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"devices": ""}, "shows this process no GPU"),
        ({"init_status": 999}, "nvidia_uvm"),
        ({"env": {"CUDA_VISIBLE_DEVICES": "-1"}}, "hides every GPU"),
        ({"env": {"CUDA_VISIBLE_DEVICES": ""}}, "hides every GPU"),
        ({"env": {"CUDA_VISIBLE_DEVICES": "3"}}, "names none that exists"),
    ],
)
def test_no_device(work, options, word):
    simulate(work, "use(0); cudnnCreate(&handle)", **options)
    finding(work, "no-device", word)


def test_no_device_under_its_old_number(work):
    runtime_program(work, "9.2", status=38)
    work.run(env=small_driver(work, "driver", "int is_new_enough;"))
    finding(work, "no-device", "cudaErrorNoDevice")


def test_a_worker_that_is_kept_off_the_gpu_on_purpose(work):
    main = """int count; if (argc > 1) return cudaGetDeviceCount(&count), 0;
              use(0); system("CUDA_VISIBLE_DEVICES= ./app worker")"""
    simulate(work, main)
    silent(work, "gpu-unused")


def test_a_program_that_only_asks_about_devices_gets_a_note(work):
    simulate(work, "int count; cudaGetDeviceCount(&count)")
    finding(work, "gpu-unused", "launched and copied nothing", severity="note")


CONVOLVE = "cudaSetDevice(0); cudnnCreate(&handle); describe(8, 16); ask(1); return !!convolve(1)"


@pytest.mark.parametrize(
    ("inject", "status", "severity", "along"),
    [
        ("", 0, "warning", []),
        ("cudnnConvolutionForward:1:5000", 1, "error", []),
        ("cudnnConvolutionF*:1:segv", -11, "error", ["crash"]),
    ],
)
def test_a_card_that_is_newer_than_cudnn(work, inject, status, severity, along):
    simulate(work, CONVOLVE, status, devices="RTX 5090:12.0", cudnn_cudart_version=12010, inject=inject)
    finding(work, "arch-unsupported", "RTX 5090", "CUDA 12.1", "12.8", severity=severity, along=along)
    assert alarms(work)[0] == "arch-unsupported"


def test_a_card_that_cuda_has_dropped(work):
    simulate(work, CONVOLVE, devices="Tesla K80:3.7")
    finding(work, "arch-unsupported", "Tesla K80", "11.8", severity="warning")


def test_turing_under_cuda_9(work):
    source = "int cudnnCreate(void **h) { return 0; } size_t cudnnGetCudartVersion() { return 9010; }"
    old = work.library("old/libcudnn.so.7", source)
    main = f'use(0); ((int (*)(void *))dlsym(dlopen("{old}", RTLD_NOW), "cudnnCreate"))(&handle)'
    simulate(work, main, devices="RTX 2080 Ti:7.5")
    finding(work, "arch-unsupported", "2080 Ti", "CUDA 9.1", "CUDA 10.0", severity="warning")


@pytest.mark.parametrize(
    ("devices", "cuda"),
    [("Ada:8.9", 11040), ("Future:15.0", 12090), ("A100:8.0", 15000), ("A100:8.0,Unused K80:3.7", 12090)],
)
def test_cards_that_work_or_that_the_tables_do_not_know(work, devices, cuda):
    simulate(work, CONVOLVE, devices=devices, cudnn_cudart_version=cuda)
    silent(work, "arch-unsupported")


def test_no_kernel_image(work):
    simulate(work, "return !!use(0)", 1, devices="H100:9.0", inject="cuLaunchKernel:1:209")
    finding(work, "arch-unsupported", "H100", "sm_90")


def test_an_image_that_is_refused_before_one_that_loads(work):
    simulate(
        work, 'CUmodule m; cudaSetDevice(0); cuModuleLoadData(&m, ""); return use(0)', inject="cuModuleLoadData:1:209"
    )
    silent(work, "arch-unsupported")


MIXED = "Fast:8.0:40G:82,Display:6.1:2G:03"


def test_numbers_that_nvidia_smi_gives_to_other_cards(work):
    simulate(work, "return use(0)", devices=MIXED, env={"CUDA_VISIBLE_DEVICES": "0,1"})
    found = finding(work, "device-order", "picked the Fast", "suggests the Display", severity="warning")
    rerun_with_fix(work, found, env={"CUDA_VISIBLE_DEVICES": "0,1", "GPUSIM_DEVICES": MIXED})
    silent(work, "device-order")


@pytest.mark.parametrize("devices", ["Fast:8.0:40G:03,Display:6.1:2G:82", "Same:8.0:40G:82,Same:8.0:40G:03"])
def test_an_order_that_makes_no_difference(work, devices):
    simulate(work, "return use(0)", devices=devices, env={"CUDA_VISIBLE_DEVICES": "1,0"})
    silent(work, "device-order")


def test_a_choice_of_devices_after_initialisation(work):
    simulate(work, 'cuInit(0); setenv("CUDA_VISIBLE_DEVICES", "1", 1); return use(0)', devices="First,Second")
    finding(work, "visible-devices-late", "device 0 (First)", "export CUDA_VISIBLE_DEVICES=1", severity="warning")


@pytest.mark.parametrize(
    "main",
    [
        'setenv("CUDA_VISIBLE_DEVICES", "1", 1); return use(0)',
        'cuInit(0); setenv("CUDA_VISIBLE_DEVICES", "1", 1); unsetenv("CUDA_VISIBLE_DEVICES"); return use(0)',
        'if (argc < 2) cuInit(0), setenv("CUDA_VISIBLE_DEVICES", "1", 1), system("exec ./app child"); return use(0)',
    ],
)
def test_a_choice_in_time_or_undone_or_for_a_child(work, main):
    simulate(work, main, devices="First,Second")
    silent(work, "visible-devices-late")


FORGETFUL = "static void *forgetful(void *unused) { cudaFree(0); return 0; }"


def test_a_thread_that_opens_the_default_device(work):
    main = "pthread_t thread; use(1); pthread_create(&thread, 0, forgetful, 0); pthread_join(thread, 0); use(1)"
    simulate(work, main, before=FORGETFUL, devices="First,Second")
    finding(work, "stray-context", "device 0 (First), which got no work", "device 1 (Second)", severity="warning")


@pytest.mark.parametrize("main", ["use(0); use(1)", "cudaSetDevice(0); cudaDeviceReset(); use(1)"])
def test_contexts_that_are_used_or_closed(work, main):
    simulate(work, main, devices="First,Second")
    silent(work, "stray-context")


FORK = "int status; if (!fork()) _exit(%s); wait(&status); return WEXITSTATUS(status)"


def test_a_fork_after_initialisation(work):
    simulate(work, "cuInit(0);" + FORK % "use(0)", status=3)
    finding(work, "fork-after-init", "spawn", "cudaErrorInitializationError")


def test_a_fork_after_the_runtime_has_answered(work):
    source = "int owner; int cudaSetDevice() { owner = owner ?: getpid(); return owner == getpid() ? 0 : 3; }"
    runtime = work.library("lib/libcudart.so.11.0", source)
    work.compile("app", f"int main() {{ cudaSetDevice(0); {FORK % 'cudaSetDevice(0)'}; }}", runtime, RPATH)
    assert work.run().returncode == 3
    finding(work, "fork-after-init")


@pytest.mark.parametrize("main", [FORK % "use(0)", "use(0); cudaMalloc(&buffer, 8);" + FORK % "(cudaFree(buffer), 0)"])
def test_a_fork_before_it_or_a_child_that_only_cleans_up(work, main):
    simulate(work, main)
    silent(work)


# The least that lets NVIDIA's runtime get as far as cuInit. A driver for CUDA 11 lacks the second form of the look-up.
BARE_DRIVER = """
static int refuse(void) { return 100; }
int cuInit(unsigned flags) { return 100; }
int cuDriverGetVersion(int *version) { return *version = VERSION, 0; }
int cuGetProcAddress(const char *name, void **found, int version, long flags) {
    if (found) *found = !strcmp(name, "cuInit") ? (void *)cuInit
                      : !strcmp(name, "cuGetProcAddress") ? (void *)cuGetProcAddress
                      : !strcmp(name, "cuDriverGetVersion") ? (void *)cuDriverGetVersion : (void *)refuse;
    return 0;
}
#if VERSION >= 12000
int cuGetProcAddress_v2(const char *name, void **found, int version, long flags, int *result) {
    return cuGetProcAddress(name, found, version, flags);
}
#endif
"""


@pytest.mark.parametrize(
    ("stack", "version", "words"),
    [
        ("cuda13", 12040, ["is too old", "12.4", "CUDA 13.0", "580"]),
        ("cuda12", 11080, ["likely too old", "11.8", "CUDA 12.0", "525"]),
        ("cuda12", 12020, None),
        ("cuda13", 13000, None),
    ],
)
def test_a_real_runtime_that_is_linked_statically(work, stack, version, words):
    runtime = next((fetched(stack) / "site-packages").rglob("libcudart_static.a"))
    main = 'extern "C" int cudaFree(void *); int main() { return cudaFree(0); }'
    work.compile("app", main, runtime, "-lrt", language="c++")
    env = small_driver(work, "driver", f"#define VERSION {version}\n{BARE_DRIVER}")
    assert work.run(env=env).returncode == (35 if words else 100)
    if words:
        finding(work, "driver-too-old", *words)
    else:
        assert alarms(work) == ["no-device", "gpu-unused"]


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_look_up_for_a_newer_release(work, goes_on):
    main = f"""void *found; int version; cuDriverGetVersion(&version);
        cuGetProcAddress("cuCtxGetDevice", &found, 13000, 0, 0); return {"use(0)" if goes_on else 1}"""
    simulate(work, main, status=int(not goes_on))
    if goes_on:
        silent(work, "driver-too-old")
    else:
        finding(work, "driver-too-old", "12.9", "CUDA 13.0")
