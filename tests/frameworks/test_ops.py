"""`gputrace ops` and `gputrace memory` agree with what real PyTorch and the simulator say themselves."""

import json

import pytest
import simulator
from harness import Workspace

TYPES = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}


def run_zoo(work, env=None):
    shapes = json.loads(simulator.run_pytorch(work, "zoo.py", env=env).stdout)
    return shapes, work.json("ops")


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    return run_zoo(Workspace(tmp_path_factory.mktemp("zoo")))


def select(ops, prefix, names):
    return sorted([row["op"], *(row[name] for name in names.split())] for row in ops if row["op"].startswith(prefix))


def assert_convolutions_agree(layers, ops):
    names = "x w y stride padding dilation groups"
    expected = [
        [op, *(layer[name] for name in names.split()), TYPES[layer["dtype"]], layer["channels_last"]]
        for layer in layers
        if layer["cudnn"]
        for op in ("conv_fwd", "conv_bwd_data", "conv_bwd_filter")
    ]
    seen = [[*row[:-1], row[-1] == "NHWC"] for row in select(ops, "conv_", f"{names} dtype layout")]
    assert len(expected) >= 24
    assert seen == sorted(expected)


def test_convolutions(zoo):
    shapes, ops = zoo
    assert_convolutions_agree(shapes["convolutions"], ops)
    plans = {(row["function"], row["algorithm"], row["workspace_bytes"]) for row in ops if "conv" in row["op"]}
    assert plans == {("cudnnBackendExecute", "eng3_k2=3_k14=2", 3 << 20)}


def test_convolutions_without_the_backend_api(work):
    shapes, ops = run_zoo(work, {"TORCH_CUDNN_V8_API_DISABLED": 1})
    assert_convolutions_agree(shapes["convolutions"], ops)
    assert all(row["function"].startswith("cudnnConvolution") for row in ops if "conv" in row["op"])


def test_linear_layers(zoo):
    shapes, ops = zoo
    expected = []
    for layer in shapes["linears"]:
        (rows, inputs), outputs = layer["x"], layer["w"][0]
        passes = (outputs, rows, inputs), (inputs, rows, outputs), (inputs, outputs, rows)
        expected += [["matmul", *sizes, 1, TYPES[layer["dtype"]]] for sizes in passes]
    assert select(ops, "matmul", "m n k batch dtype") == sorted(expected)


def test_batch_norm(zoo):
    shapes, ops = zoo
    assert select(ops, "batch_norm", "x") == [
        [f"batch_norm_{way}", shapes["batch_norm"]["x"]] for way in ("bwd", "fwd")
    ]


def test_lstm(zoo):
    shapes, ops = zoo
    lstm = shapes["lstm"]
    shape = [lstm["x"], "lstm", lstm["hidden_size"], lstm["num_layers"]]
    kinds = "rnn_bwd_data", "rnn_bwd_weights", "rnn_fwd"
    assert select(ops, "rnn", "x mode hidden layers") == [[kind, *shape] for kind in kinds]


def test_attention(zoo):
    shapes, ops = zoo
    shape = [*(shapes["attention"][name] for name in "qkv"), "fp16"]
    assert select(ops, "attention", "q k v dtype") == [["attention_bwd", *shape], ["attention_fwd", *shape]]


def test_autotuning_shows_its_candidates_and_memory_agrees(work):
    simulator.run_pytorch(work, "train.py", "--steps", 3, "--autotune")
    searches = [search for search in work.json("ops", "--searches") if search["op"].startswith("conv")]
    assert searches
    for search in searches:
        assert len(search["candidates"]) > 1
        assert sum(candidate["used"] for candidate in search["candidates"]) == 1
    (ours,), (theirs,) = work.json("memory"), simulator.report(work)["devices"]
    assert (ours["peak_bytes"], ours["allocations"]) == (theirs["peak_bytes"], theirs["allocations"])


def test_a_causal_mask_halves_attention(work):
    script = """import torch
q = torch.zeros(2, 4, 128, 64, device="cuda", dtype=torch.float16, requires_grad=True)
with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
    for is_causal in (False, True):
        o = torch.nn.functional.scaled_dot_product_attention(q, q, q, is_causal=is_causal)
        o.backward(torch.ones_like(o))"""
    simulator.run_pytorch(work, "-c", script)
    flops = {(op["op"], op.get("mask")): op["flops"] for op in work.json("ops")}
    for kind in ("attention_fwd", "attention_bwd"):
        assert flops[kind, None] == 2 * flops[kind, "causal"] > 0
