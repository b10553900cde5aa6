"""Launches the kernel `saxpy` three times through NVIDIA's cuda-bindings, with no runtime library."""

from cuda.bindings import driver


def call(function, *arguments):
    status, *results = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise SystemExit(f"{function.__name__}: {status.name}")
    return results[0] if results else None


def main():
    call(driver.cuInit, 0)
    device = call(driver.cuDeviceGet, 0)
    call(driver.cuCtxSetCurrent, call(driver.cuDevicePrimaryCtxRetain, device))
    module = call(driver.cuModuleLoadData, b"the simulator accepts any image\0")
    kernel = call(driver.cuModuleGetFunction, module, b"_Z5saxpyfPfS_")
    stream = call(driver.cuStreamCreate, 0)
    for _ in range(3):
        call(driver.cuLaunchKernel, kernel, 64, 1, 1, 128, 1, 1, 0, stream, 0, 0)
    call(driver.cuStreamSynchronize, stream)
    print("launched 3 kernels")


if __name__ == "__main__":
    main()
