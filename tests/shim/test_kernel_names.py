"""A launch gets its kernel's name by whatever route it takes. Timing is off, so CUPTI supplies none."""

import pytest
import simulator
import timed


def launches(work):
    return {name: row["launches"] for name, row in timed.kernels(work).items()}


def test_every_route_of_the_driver_and_the_runtime(work):
    main = r"""
    CUlibrary library; CUkernel kernel; CUfunction function; cudaKernel_t handle;
    dim3 grid = {2, 3, 4}, block = {5, 6, 7};
    CUlaunchConfig driver_config = {2, 3, 4, 5, 6, 7}; cudaLaunchConfig_t config = {grid, block};
    OK(cuLaunchKernel(named("module"), 2, 3, 4, 5, 6, 7, 0, 0, 0, 0));
    OK(cuLaunchCooperativeKernel(named("cooperative"), 2, 3, 4, 5, 6, 7, 0, 0, 0));
    OK(cuLibraryLoadData(&library, "", 0, 0, 0, 0, 0, 0)); OK(cuLibraryGetKernel(&kernel, library, "library"));
    OK(cuLaunchKernelEx(&driver_config, (CUfunction)kernel, 0, 0));
    OK(cuLibraryGetKernel(&kernel, library, "converted")); OK(cuKernelGetFunction(&function, kernel));
    OK(cuLaunchKernelEx(&driver_config, function, 0, 0));
    OK(cudaLaunchKernel(registered("stub"), grid, block, 0, 0, 0));
    OK(cudaLaunchKernelExC(&config, registered("configured"), 0));
    OK(cudaGetKernel(&handle, registered("handle"))); OK(cudaLaunchKernel(handle, grid, block, 0, 0, 0));
    cuLaunchKernel(named("refused"), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)"""
    timed.build(work, main)
    timed.run(work, "off")
    routes = ["module", "cooperative", "library", "converted", "stub", "configured", "handle"]
    assert launches(work) == dict.fromkeys(routes, 1)
    assert all((row["grid"], row["block"]) == ([2, 3, 4], [5, 6, 7]) for row in work.json("kernels"))
    assert "cuFuncGetName" not in simulator.report(work)["calls"]


def test_the_driver_is_asked_once_about_a_handle_from_nowhere(work):
    main = r"""
    Dl_info driver; dladdr(cuInit, &driver); CUfunction function;
    int (*unseen_lookup)(CUfunction *, void *, char *) = (void *)((char *)driver.dli_fbase + strtoul(argv[1], 0, 16));
    OK(unseen_lookup(&function, &driver, "hidden"));
    for (int i = 0; i < 3; i++) OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0))"""
    timed.build(work, f"{main}; OK(cuCtxSynchronize())")
    offset = timed.driver_offset(work, "cuModuleGetFunction")
    timed.run(work, "off", offset)
    assert launches(work) == {"hidden": 3}
    assert simulator.report(work)["calls"]["cuFuncGetName"] == 1
    for timing, name in (("off", None), ("cupti", "hidden")):
        timed.run(work, timing, offset, inject="cuFuncGetName:1+:801,cuKernelGetName:1+:801")
        assert launches(work) == {name: 3}


@pytest.mark.parametrize(
    ("flags", "function"),
    [
        ([], "__cudaLaunchKernel"),
        (["--default-stream=per-thread"], "__cudaLaunchKernel_ptsz"),
    ],
)
def test_the_launch_stubs_of_nvcc_13(work, flags, function):
    (work.path / "app.cu").write_text("""
    template <typename T> __global__ void medium(T *) {}
    int main() { for (int i = 0; i < 2; i++) medium<float><<<dim3(4, 2), 64>>>(0); return cudaDeviceSynchronize(); }""")
    timed.compile_cuda(work, "app", "app.cu", *flags)
    timed.run(work, "events")
    (row,) = work.json("kernels")
    assert (row["name"], row["launches"]) == ("void medium<float>(float*)", 2)
    assert row["device_ns"] == timed.as_timed("events", 500_000)
    assert (row["grid"], row["launched_by"][0]["function"]) == ([4, 2, 1], function)


@pytest.mark.parametrize("timing", ["cupti", "off"])
def test_a_very_long_name_is_whole_in_json_and_short_in_text(work, timing):
    arguments = [f"argument_type_number_{index:04}" for index in range(250)]
    symbol = "_ZN5space4gemmI" + "".join(f"{len(each)}{each}" for each in arguments) + "EEvv"
    timed.build(work, "launch(argv[1], 0); OK(cuCtxSynchronize())")
    timed.run(work, timing, symbol)
    assert launches(work) == {f"void space::gemm<{', '.join(arguments)}>()": 1}
    lines = work.gputrace("kernels", env={"COLUMNS": 80}).stdout.splitlines()
    assert any(line.startswith("space::gemm<…>") for line in lines) and max(map(len, lines)) <= 80
