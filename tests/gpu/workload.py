"""What `make gpu-check` has PyTorch do. Each workload prints one line of JSON."""

import ctypes
import hashlib
import json
import statistics
import sys
import time
from pathlib import Path

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile

DEVICE_PROPERTIES = 38
PROPERTIES_DEVICE = 2700
PROPERTIES_JSON = 2702
TYPE_INT32 = 23
TYPE_CHAR = 24
REPEATS = 20


def convolve_and_multiply(side=4096):
    images, weights = torch.ones(side // 64, 64, 56, 56, device="cuda"), torch.ones(128, 64, 3, 3, device="cuda")
    matrix = torch.ones(side, side, device="cuda")
    for _ in range(REPEATS):
        nn.functional.conv2d(images, weights, padding=1)
        torch.mm(matrix, matrix)
        torch.addmm(matrix[0], matrix, matrix)
    torch.cuda.synchronize()
    return {"torch": torch.__version__, "cuda": torch.version.cuda, "cudnn": torch.backends.cudnn.version()}


def profiled():
    """The median nanoseconds of each kernel, by torch.profiler. Some work comes first, so a tracer has to give way."""
    convolve_and_multiply()
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        convolve_and_multiply()
    times = {}
    for event in profiler.events():
        if event.device_type == torch.autograd.DeviceType.CUDA:
            times.setdefault(event.name, []).append(event.time_range.elapsed_us() * 1000)
    return {name: statistics.median(each) for name, each in times.items()}


def trainer(model, inputs):
    model, inputs = model.cuda(), inputs.cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    def train(steps):
        start = time.perf_counter_ns()
        for _ in range(steps):
            optimizer.zero_grad()
            model(inputs).square().mean().backward()
            optimizer.step()
        torch.cuda.synchronize()
        return (time.perf_counter_ns() - start) / steps

    return train


def convolutional(channels):
    def stage():
        return [nn.Conv2d(channels, channels, 3, padding=1), nn.BatchNorm2d(channels), nn.ReLU()]

    return nn.Sequential(*stage(), *stage(), *stage(), *stage(), nn.Linear(56, 8))


def training(seconds):
    """A digest of deterministic training, and the time of a step of a GPU-bound and of a launch-bound model."""
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True)
    model = convolutional(16)
    trainer(model, torch.randn(8, 16, 56, 56))(10)
    weights = [bytes(each.detach().cpu().flatten().view(torch.uint8).tolist()) for each in model.parameters()]
    result = {"digest": hashlib.sha256(b"".join(weights)).hexdigest()}
    torch.use_deterministic_algorithms(False)
    small_layers = [layer for _ in range(20) for layer in (nn.Linear(32, 32), nn.ReLU())]
    for name, train in {
        "GPU-bound": trainer(convolutional(256), torch.randn(64, 256, 56, 56, device="cuda")),
        "launch-bound": trainer(nn.Sequential(*small_layers), torch.randn(8, 32)),
    }.items():
        train(5)
        times, end = [train(5)], time.monotonic() + float(seconds)
        while time.monotonic() < end:
            times.append(train(5))
        result[name] = statistics.median(times)
    return result


def save_device_properties(path):
    """Through the cuDNN that PyTorch has loaded. Before 9.8 there is nothing to save."""
    cudnn = ctypes.CDLL(f"libcudnn.so.{torch.backends.cudnn.version() // 10000 or 8}")
    descriptor, size, text = ctypes.c_void_p(), ctypes.c_int64(), ctypes.create_string_buffer(1 << 20)
    one, room, device = ctypes.c_int64(1), ctypes.c_int64(len(text)), ctypes.byref(ctypes.c_int32(0))
    failed = (
        cudnn.cudnnBackendCreateDescriptor(DEVICE_PROPERTIES, ctypes.byref(descriptor))
        or cudnn.cudnnBackendSetAttribute(descriptor, PROPERTIES_DEVICE, TYPE_INT32, one, device)
        or cudnn.cudnnBackendFinalize(descriptor)
        or cudnn.cudnnBackendGetAttribute(descriptor, PROPERTIES_JSON, TYPE_CHAR, room, ctypes.byref(size), text)
    )
    if not failed and size.value:
        Path(path).write_bytes(text.raw[: size.value])


def fixtures(path):
    versions = convolve_and_multiply(side=256)
    save_device_properties(path)
    return versions


if __name__ == "__main__":
    workloads = {"libraries": convolve_and_multiply, "profiled": profiled, "training": training, "fixtures": fixtures}
    print(json.dumps(workloads[sys.argv[1]](*sys.argv[2:])))
