"""Asks one framework for a GPU where there is none, and prints what it does instead."""

import ctypes
import sys


def use_torch():
    import torch

    print("available:", torch.cuda.is_available(), "cuDNN:", torch.backends.cudnn.version())
    try:
        torch.ones(4, device="cuda")
    except RuntimeError as error:
        print(error)
    print(torch.arange(4).sum().item())


def use_tensorflow():
    import tensorflow as tf

    print("GPUs:", tf.config.list_physical_devices("GPU"))
    print(tf.reduce_sum(tf.range(4)).numpy())
    # With no driver TensorFlow calls nothing, so go through its own forwarder, which has the same name.
    framework = ctypes.CDLL(f"{tf.sysconfig.get_lib()}/libtensorflow_framework.so.2")
    print("status:", framework.cudaGetDeviceCount(ctypes.byref(ctypes.c_int())))


def use_jax():
    import jax

    print("backend:", jax.default_backend())
    print(jax.numpy.arange(4).sum())


def use_cupy():
    import cupy
    from cupy.cuda import nccl

    try:
        print(cupy.arange(4).sum())
    except cupy.cuda.runtime.CUDARuntimeError as error:
        print(error)
    # Its own runtime is linked statically. These calls reach shared libraries.
    print("runtime:", cupy.cuda.get_local_runtime_version(), "NCCL:", nccl.get_version())


if __name__ == "__main__":
    {"torch": use_torch, "tensorflow": use_tensorflow, "jax": use_jax, "cupy": use_cupy}[sys.argv[1]]()
