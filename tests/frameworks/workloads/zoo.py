"""Runs one of each kind of layer forward and backward, and prints the shapes that the layers report as JSON.

A convolution's `x`, `w` and `y` are those of the forward convolution that cuDNN computes with. A transposed
convolution runs that one backwards, so its output is `x` and its input is `y`.
"""

import json

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

# Name: layer, input shape, and how both are stored.
CONVOLUTIONS = {
    "plain": (nn.Conv2d(3, 8, 3, padding=1), (2, 3, 16, 16), {}),
    "strided": (nn.Conv2d(8, 16, (5, 3), stride=(2, 1), padding=(2, 1)), (2, 8, 20, 18), {}),
    "grouped": (nn.Conv2d(16, 32, 3, groups=4), (2, 16, 12, 12), {}),
    "dilated": (nn.Conv2d(8, 12, 3, dilation=2, padding=2), (2, 8, 14, 14), {}),
    "transposed": (nn.ConvTranspose2d(12, 6, 4, stride=2, padding=1), (2, 12, 7, 7), {}),
    "3d": (nn.Conv3d(4, 8, 3, stride=(1, 2, 2), padding=1), (2, 4, 6, 10, 10), {}),
    "channels_last": (nn.Conv2d(16, 24, 3), (4, 16, 10, 10), {"memory_format": torch.channels_last}),
    "fp16": (nn.Conv2d(8, 40, 1), (4, 8, 9, 9), {"dtype": torch.float16}),
    "bf16": (nn.Conv2d(8, 48, 3), (4, 8, 11, 11), {"dtype": torch.bfloat16}),
}
LINEARS = {
    "with_bias": (nn.Linear(48, 80), (16, 48), {}),
    "without_bias": (nn.Linear(56, 24, bias=False), (12, 56), {}),
    "fp16": (nn.Linear(64, 96), (32, 64), {"dtype": torch.float16}),
}


def dtype_name(tensor):
    return str(tensor.dtype).removeprefix("torch.")


def run(layer, shape, storage):
    x = torch.zeros(shape).to("cuda", **storage).requires_grad_()
    y = layer.to("cuda", **storage)(x)
    y = y[0] if isinstance(y, tuple) else y
    y.backward(torch.ones_like(y))
    return x, y


def convolution(name, layer, shape, storage):
    x, y = run(layer, shape, storage)
    geometry = layer.stride, layer.padding, layer.dilation, layer.transposed, layer.output_padding, layer.groups
    backend = torch._C._select_conv_backend(x, layer.weight, layer.bias, *geometry)
    if layer.transposed:
        x, y = y, x
    return {
        "name": name,
        "cudnn": backend.name.startswith("Cudnn"),  # Without the backend API, PyTorch computes bf16 itself.
        "x": x.shape,
        "w": layer.weight.shape,
        "y": y.shape,
        "dtype": dtype_name(x),
        "channels_last": not x.is_contiguous(),
        **{field: getattr(layer, field) for field in ("stride", "padding", "dilation", "groups", "transposed")},
    }


def linear(name, layer, shape, storage):
    x, y = run(layer, shape, storage)
    return {"name": name, "x": x.shape, "w": layer.weight.shape, "y": y.shape, "dtype": dtype_name(x)}


def batch_norm():
    x, _ = run(nn.BatchNorm2d(10), (4, 10, 6, 6), {})
    return {"x": x.shape, "dtype": dtype_name(x)}


def lstm():
    layer = nn.LSTM(20, 28, num_layers=2)
    x, y = run(layer, (7, 3, 20), {})
    fields = {field: getattr(layer, field) for field in ("input_size", "hidden_size", "num_layers")}
    return {"x": x.shape, "y": y.shape, "dtype": dtype_name(x), **fields}


def attention():
    shapes = (2, 4, 128, 64), (2, 4, 256, 64), (2, 4, 256, 64)
    q, k, v = (torch.zeros(shape, device="cuda", dtype=torch.float16, requires_grad=True) for shape in shapes)
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        o = nn.functional.scaled_dot_product_attention(q, k, v)
    o.backward(torch.ones_like(o))
    return {"q": q.shape, "k": k.shape, "v": v.shape, "o": o.shape, "dtype": dtype_name(q)}


def main():
    shapes = {
        "convolutions": [convolution(name, *case) for name, case in CONVOLUTIONS.items()],
        "linears": [linear(name, *case) for name, case in LINEARS.items()],
        "batch_norm": batch_norm(),
        "lstm": lstm(),
        "attention": attention(),
    }
    torch.cuda.synchronize()
    print(json.dumps(shapes))


if __name__ == "__main__":
    main()
