"""TensorFlow, JAX and others on the simulator: their layers, steps and pools, and advice in their own words."""

import json

import pytest
import simulator
from harness import fetched

KERAS = """import json, time, numpy as np, tensorflow as tf, keras
layers = keras.layers
model = keras.Sequential([keras.Input((64, 64, 3)), layers.Conv2D(16, 3, name="stem"),
    layers.Conv2D(512, 3, name="wide"), layers.GlobalAveragePooling2D(), layers.Dense(1)], name="net")
model.compile("sgd", "mse", jit_compile=False)
def data(count):
    return np.zeros((count, 64, 64, 3), "f"), np.zeros((count, 1), "f")
"""
JAX = """import numpy as np, jax, jax.numpy as jnp
@jax.jit
def train_step(w, x):
    return jax.value_and_grad(lambda w: jnp.mean(jax.lax.conv(x, w, (1, 1), "SAME") ** 2))(w)
w = jnp.ones((512, 3, 3, 3))
"""
XLA = {"XLA_FLAGS": "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"}
MS = 10**6


def run(work, script, status=0, using="frameworks", env=None, **settings):
    """Returns the line that is marked."""
    (work.path / "job.py").write_text(script)
    arguments, options = simulator.workload(work, using, work.path / "job.py", env=XLA | (env or {}), **settings)
    done = work.run(*arguments, **options)
    assert done.returncode == status, done.stderr
    return next((number for number, line in enumerate(script.splitlines(), 1) if "# here" in line), None)


def first_finding(work, kind, line):
    finding = work.json("diagnose")[0]
    assert (finding["id"], finding["site"]["line"]) == (kind, line), finding
    return finding


@pytest.mark.parametrize("kept", [60, 1])
def test_memory_that_grows_inside_tensorflows_pool(work, kept):
    script = f"""import time, tensorflow as tf
weights, results = tf.zeros((256, 256)), []
for _ in range(60):
    results = [*results, tf.fill((32, 1 << 20), 1.0)][-{kept}:]  # here
    (weights @ weights).numpy(), time.sleep(0.05)
"""
    line = run(work, script, kernels="*emm*:100ms,*Matmul*:100ms")
    if kept == 1:
        assert "memory-growth" not in [finding["id"] for finding in work.json("diagnose")]
    else:
        assert "clear_session" in first_finding(work, "memory-growth", line)["fix"]


def test_keras_has_layers_and_a_step_for_each_batch(work):
    script = """
def batches():
    for _ in range(30): yield tuple(tf.identity(each) for each in data(8))
shapes = tuple(tf.TensorSpec(each.shape) for each in data(8))
dataset = tf.data.Dataset.from_generator(batches, output_signature=shapes).repeat()
options = tf.data.Options()
options.autotune.enabled = False  # It can sleep for a second before it lets the iterator end.
dataset = dataset.with_options(options)
model.fit(dataset, steps_per_epoch=30, verbose=0)  # here
model.predict(data(80)[0], batch_size=8, verbose=0)
"""
    line = run(work, KERAS + script, kernels="*conv_fwd*:20ms,*conv_*:10ms")
    assert len(work.json("steps")) == 40
    wide = next(row for row in work.json("layers") if row["layer"] == "net/wide")
    # The first batch also tries algorithms.
    assert 30 * 20 * MS <= wide["forward_ns"] <= 34 * 20 * MS and 60 * 10 * MS <= wide["backward_ns"] <= 68 * 10 * MS
    lines = {row["line"]: row["device_ns"] or 0 for row in work.json("lines")}
    assert lines[line] > 30 * 70 * MS and lines.get(line - 6, 0) < 10 * MS, "the generator's line gets no convolution"
    assert work.json("diagnose") == []


FUNCTIONS = """import time, tensorflow as tf
x, big = tf.ones((64, 64)), tf.ones((500, 500))
def products(x, count):
    for _ in tf.range(count) if tf.is_tensor(count) else range(count): x = tf.matmul(x, x)
    return x
@tf.function
def first(x): return products(x, 12)
@tf.function
def second(x): return products(x, 8)
@tf.function
def third(x): return products(x, 1)
"""
LOOPS = {
    "several functions": "for _ in range(30): third(second(first(x))).numpy()",
    "validation": "for _ in range(3):\n for _ in range(7): first(x).numpy()\n for _ in range(3): second(x).numpy()",
    "a long first call": "f = tf.function(products)\nfor count in [1000] + [2] * 29: f(x, tf.constant(count)).numpy()",
    "lambdas": "f, g = tf.function(lambda x: products(x, 9)), tf.function(lambda x: products(x, 8))\n"
    "for _ in range(30): g(f(x)).numpy()",
    "eager, with compiled evaluation": "for _ in range(3):\n"
    " for _ in range(10): tf.reduce_sum(products(x, 20)).numpy()\n for _ in range(4): second(x).numpy()",
    "async": "tf.config.experimental.set_synchronous_execution(False)\nfor _ in range(30): second(first(x)).numpy()",
}


@pytest.mark.parametrize("loop", LOOPS)
def test_a_turn_of_a_custom_loop_is_a_step(work, loop):
    run(work, FUNCTIONS + LOOPS[loop])
    assert len(work.json("steps")) == 30


def test_functions_on_the_cpu_may_serve_an_eager_loop(work):
    script = """
def on_cpu(function, x):
    with tf.device("/CPU:0"): return function(x)
on_cpu(second, x), on_cpu(third, x)
end, turns = time.time() + 4, 0
while time.time() < end or turns < 20:
    on_cpu(first, big)
    tf.nn.relu(tf.matmul(x, x)).numpy()
    turns += 1
"""
    run(work, FUNCTIONS + script)
    assert "runs-on-cpu" not in [finding["id"] for finding in work.json("diagnose")]
    assert len(work.json("steps")) >= 19


def test_a_crash_in_keras_has_its_layer_and_its_range(work):
    source = """#include <nvtx3/nvToolsExt.h>
    void push(const char *name) { nvtxRangePushA(name); }
    void pop(void) { nvtxRangePop(); }"""
    work.compile("ranges.so", source, "-shared", "-fPIC", *simulator.flags())
    script = """
ranges = __import__("ctypes").CDLL("./ranges.so")
ranges.push(b"epoch 3"), ranges.push(b"loading"), ranges.pop()
model.fit(*data(80), batch_size=8)  # here
"""
    finding = first_finding(work, "crash", run(work, KERAS + script, -11, inject="cudnnBackendExecute:1:segv"))
    assert finding["layer"] == "net/stem" and "It is in the range epoch 3." in finding["evidence"]
    assert work.json("crash")[0]["range"] == "epoch 3"
    assert "In layer net/stem.\nIn the range epoch 3." in work.gputrace("crash").stdout


def test_tensorflows_pool_runs_out(work):
    line = run(work, KERAS + "model.fit(*data(256), batch_size=256)  # here", 1, devices="Small:7.5:3G")
    finding = first_finding(work, "out-of-memory", line)
    assert "net/" in finding["title"] and "Its pool had" in str(finding["evidence"]) and "batch" in finding["fix"]
    assert "limit" not in finding["fix"]
    assert "Out of memory" in work.json("summary")[0]["processes"][0]["exception"]["message"]


def test_a_model_that_moves_to_the_cpu(work):
    script = """
model.fit(*data(800), batch_size=8, verbose=0)
with tf.device("/CPU:0"):
    predict, end = tf.function(keras.models.clone_model(model)), time.time() + 6
    while time.time() < end: predict(data(8)[0]).numpy()  # here
"""
    assert "/GPU:0" in first_finding(work, "runs-on-cpu", run(work, KERAS + script, kernels="*conv_*:4ms"))["fix"]


@pytest.mark.parametrize(("name", "module", "status"), [("TensorFlow", "tensorflow", 0), ("JAX", "jax.numpy", 1)])
def test_without_nvml_they_are_told_why_they_have_no_gpu(work, name, module, status):
    run(work, f"import {module}\nprint({module}.ones(4) + 1)", status, env={"LD_LIBRARY_PATH": ""})
    finding = work.json("diagnose")[0]
    assert finding["severity"] == "error" and f"{name} needs it to see a GPU" in str(finding["evidence"])


PRODUCTS = """import numpy as np, jax, jax.numpy as jnp
def loss(weights, x):
    for w in weights: x = x + jax.nn.relu(x @ w)
    return jnp.mean(x ** 2)
def update(weights, x, rate=0.01):
    value, gradients = jax.value_and_grad(loss)(weights, x)
    return [w - rate * g for w, g in zip(weights, gradients)], value
step, weights, x = jax.jit(update), [jnp.ones((256, 256)) for _ in range(4)], np.ones((64, 256), "f")
"""
PRODUCTS_OF_A_STEP = 4 + 4 + 3


@pytest.mark.parametrize("records", [100000, 200])
def test_jax_has_its_functions_its_pool_and_the_times_of_its_products(work, records):
    script = """
evaluate, x = jax.jit(loss), jnp.ones((8192, 256))
for turn in range(60):
    weights, value = step(weights, x)  # here
    value.block_until_ready()
    if turn % 10 == 9: float(evaluate(weights, x[:100]))
open("stats", "w").write(__import__("json").dumps(jax.devices()[0].memory_stats()))
"""
    line = run(work, PRODUCTS + script, kernels="*Matmul*:2ms", env={"GPUTRACE_CUPTI_RECORDS": records})
    assert len(work.json("steps")) == 60 and work.json("diagnose") == []
    step_ns = pytest.approx(60 * PRODUCTS_OF_A_STEP * 2 * MS, rel=0.05)
    layers = {row["layer"]: row for row in work.json("layers")}
    assert layers["update"]["device_ns"] == step_ns and layers["loss"]["device_ns"] == pytest.approx(48 * MS, rel=0.1)
    most = max(work.json("time"), key=lambda row: row["time_ns"] * (not row["idle"]))
    assert (most["part"], most["layer"], most["site"]["line"]) == ("compute", "update", line)

    (memory,), stats = work.json("memory"), json.loads((work.path / "stats").read_text())
    assert memory["pool_limit_bytes"] == stats["bytes_limit"]
    assert memory["tensor_peak_bytes"] == pytest.approx(stats["peak_bytes_in_use"], rel=0.1)
    assert {row["holder"]: row["layer"] for row in memory["holders"]}["activations"] == "update"
    assert layers["update"]["peak_bytes"] > 4 * 8192 * 256 * 4 > 4 * layers["loss"]["peak_bytes"]

    products = [op for op in work.json("ops") if "8192" in op["shape"]]
    assert all(op["captured"] == op["calls"] for op in products), "they run in command buffers"
    assert sum(op["device_ns"] for op in products) == step_ns
    assert sorted(op["timed_calls"] for op in products) == [60 * 4, 60 * 7]


def test_a_jax_step_on_two_devices_is_one(work):
    script = """
mesh = jax.make_mesh((2,), ("data",), axis_types=(jax.sharding.AxisType.Auto,))
x, weights = (jax.device_put(a, jax.NamedSharding(mesh, jax.P(*b))) for a, b in ((x, ["data"]), (weights, [])))
for _ in range(30): float(step(weights, x)[1])
"""
    run(work, PRODUCTS + script, devices="Card,Card", kernels="*Matmul*:1ms")
    assert len(work.json("steps")) == 30
    assert [row["tensor_peak_bytes"] > 1 << 20 for row in work.json("memory")] == [True, True]


def test_jax_compiles_for_each_value_of_a_static_argument(work):
    script = """
step = jax.jit(update, static_argnums=2)
for turn in range(11): float(step(weights[:1], x, 0.1 / (turn + 1))[1])  # here
"""
    finding = first_finding(work, "repeated-autotune", run(work, PRODUCTS + script))
    assert "update was compiled 11 times" in finding["title"] and "a Python value" in finding["evidence"][0]
    assert "static_argnums" in finding["fix"] and "Pad" not in finding["fix"]


def test_a_few_fixed_shapes_are_a_warm_up(work):
    script = 'for turn in range(300): float(step(weights[:1], np.ones((64 + turn % 11, 256), "f"))[1])'
    run(work, PRODUCTS + script, kernels="*Matmul*:5ms")
    assert "repeated-autotune" not in [finding["id"] for finding in work.json("diagnose")]


def test_a_few_smaller_batches_are_compiled_for_without_an_alarm(work):
    script = "for turn in range(60): float(step(weights, x[:turn] if turn in (20, 35, 50) else x)[1])"
    run(work, PRODUCTS + script, kernels="*Matmul*:1ms")
    assert "repeated-autotune" not in [finding["id"] for finding in work.json("diagnose")]


def test_jax_compiles_for_each_shape(work):
    script = 'for step in range(14): float(train_step(w[:16], np.ones((16 + step, 3, 32, 32), "f"))[0])  # here'
    finding = first_finding(work, "repeated-autotune", run(work, JAX + script))
    assert "train_step was compiled 14 times, which cost" in finding["title"] and finding["saving_ns"] > 100 * MS
    assert "from [28, 3, 32, 32] to [29, 3, 32, 32]" in finding["evidence"][0]
    assert "JAX_EXPLAIN_CACHE_MISSES" in finding["fix"]


def test_xla_compiles_a_keras_model_for_each_length(work):
    script = """import numpy as np, keras
model = keras.Sequential([keras.Input((None, 4)), keras.layers.Dense(1)])
model.compile("sgd", "mse", jit_compile=True)
for length in range(10, 24): model.train_on_batch(np.zeros((8, length, 4), "f"), np.zeros((8, length, 1), "f"))  # here
"""
    finding = first_finding(work, "repeated-autotune", run(work, script))
    assert "compiled 14 times" in finding["title"] and "from [8, 22, 4] to [8, 23, 4]" in finding["evidence"][0]
    parts = work.json("time")
    assert max(parts, key=lambda row: row["time_ns"] * (row["part"] != "descheduled"))["part"] == "compiling"


def test_tensorflow_retraces_for_each_number(work):
    script = """
scaled = tf.function(lambda x, factor: model(x) * factor)
for step in range(120): scaled(data(2)[0], float(step)).numpy()  # here
"""
    finding = first_finding(work, "repeated-autotune", run(work, KERAS + script))
    assert "<lambda> was compiled 120 times" in finding["title"] and "a Python value" in finding["evidence"][0]
    assert "input_signature" in finding["fix"]


def test_a_slow_generator_has_its_line(work):
    script = """
def batches():
    for _ in range(40):
        time.sleep(0.04)  # here
        yield data(2)
shapes = tuple(tf.TensorSpec(each.shape) for each in data(2))
model.fit(tf.data.Dataset.from_generator(batches, output_signature=shapes).prefetch(2), verbose=0)
"""
    assert "generator" in first_finding(work, "input-starved", run(work, KERAS + script))["fix"]


def test_keras_that_runs_eagerly_is_told_to_compile(work):
    script = """import numpy as np, keras
model = keras.Sequential([keras.Input((64,))] + [keras.layers.Dense(64) for _ in range(6)])
model.compile("sgd", "mse", run_eagerly=True)
model.fit(*[np.zeros((8 * 150, 64), "f")] * 2, batch_size=8, verbose=0)  # here
"""
    line = run(work, script)
    advice = [(each["id"], each["site"]["line"], each["fix"]) for each in work.json("diagnose") if each["site"]]
    assert len(work.json("steps")) == 150 and "prefetch" not in str(advice)
    assert advice[0][:2] == ("launch-bound", line) and "tf.function" in advice[0][2] and "run_eagerly" in advice[0][2]


def test_keras_under_xla_has_its_function_and_the_times_of_its_products(work):
    script = """import numpy as np, keras
model = keras.Sequential([keras.Input((256,))] + [keras.layers.Dense(256, activation="relu") for _ in range(4)])
model.compile("sgd", "mse", jit_compile=True)
model.fit(*[np.zeros((64 * 30, 256), "f")] * 2, batch_size=64, verbose=0)
"""
    run(work, script, kernels="*Matmul*:5ms")
    assert len(work.json("steps")) == 30 and work.json("diagnose") == []
    (function,), whole_ns = work.json("layers"), 30 * PRODUCTS_OF_A_STEP * 5 * MS
    assert function["device_ns"] == pytest.approx(whole_ns, rel=0.01) and function["peak_bytes"] > 0
    assert sum(op["device_ns"] for op in work.json("ops")) == whole_ns


def test_jax_that_waits_for_its_device_is_healthy(work):
    script = "x = jnp.ones((4, 3, 32, 32))\nfor step in range(100): float(train_step(w, x)[0])"
    run(work, JAX + script, kernels="*conv_*:30ms")
    assert len(work.json("steps")) == 100 and work.json("diagnose") == []


def test_jaxs_pool_runs_out(work):
    script = 'float(train_step(w, np.ones((1024, 3, 64, 64), "f"))[0])  # here'
    finding = first_finding(work, "out-of-memory", run(work, JAX + script, 1, devices="Small:7.5:4G"))
    assert "JAX's pool" in finding["title"] and "GiB" in finding["evidence"][0] and "jax.checkpoint" in finding["fix"]
    assert finding["layer"] == "train_step" and "in use, and a limit of 3.00 GiB" in str(finding["evidence"])
    assert len(work.json("diagnose")) == 1, "the allocator's retries are no finding"


def test_arrays_that_are_kept_fill_jaxs_pool(work):
    script = """
kept, spread = [], jax.jit(lambda x: jnp.tile(x, (512, 1)))
while True: kept.append(spread(x)), float(step(weights, x)[1])
"""
    run(work, PRODUCTS + script, 1, devices="Small:7.5:2G", kernels="*Matmul*:10ms")
    assert "host-stall" not in [each["id"] for each in work.json("diagnose")]
    fixes = {each["id"]: each["fix"] for each in work.json("diagnose") if each["severity"] == "error"}
    assert "keeps each step's arrays" in fixes["memory-growth"] and "Stop the growth" in fixes["out-of-memory"]


def test_jax_holds_three_quarters_of_the_card_and_pytorch_fails(work):
    script = f"""import sys, jax
jax.numpy.ones(8).block_until_ready()
sys.path.append({str(next(fetched("torch").glob("lib/*/site-packages")))!r})
import torch
torch.empty(2 << 30, dtype=torch.uint8, device="cuda")  # here
"""
    finding = first_finding(work, "out-of-memory", run(work, script, 1, devices="Small:7.5:4G"))
    assert "JAX likely reserved 3.00 GiB" in finding["fix"] and "XLA_PYTHON_CLIENT_PREALLOCATE=false" in finding["fix"]


@pytest.mark.parametrize(("major", "is_copied"), [(0, True), (1, False)])
def test_only_a_known_table_of_xlas_plugin_is_copied(work, major, is_copied):
    plugin = """#include <stddef.h>
    struct { size_t size, extension, version_size, version_extension; int major, minor; char rest[2000]; }
        table = {sizeof table, 0, 24, 0, MAJOR, 999, .rest[1999] = 7};
    void *GetPjrtApi(void) { return &table; }"""
    work.compile("xla_cuda_plugin.so", plugin, "-shared", "-fPIC", f"-DMAJOR={major}")
    main = r"""#include <dlfcn.h>
    #include <stdio.h>
    int main() {
        void *plugin = dlopen("./xla_cuda_plugin.so", RTLD_NOW);
        char *(*get)(void) = dlsym(plugin, "GetPjrtApi");
        printf("%d %d %d", get() != dlsym(plugin, "table"), get() == get(), get()[2039]);
    }"""
    work.compile("app", main)
    assert work.run("./app").stdout == f"{is_copied:d} 1 7"
    assert work.run("./app", env={"GPUTRACE_FRAMEWORKS": 0}).stdout == "0 1 7"


PROFILED = {
    "jax": JAX
    + """x = jnp.ones((4, 3, 32, 32))
step, profile = lambda: float(train_step(w, x)[0]), jax.profiler.trace
def names(path):
    planes = jax.profiler.ProfileData.from_file(path).planes
    return [event.name for plane in planes if "GPU" in plane.name for line in plane.lines for event in line.events]
""",
    "tensorflow": """import tensorflow as tf
from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace
function, x = tf.function(lambda x: tf.nn.conv2d(x, tf.ones((3, 3, 3, 16)), 1, "SAME")), tf.ones((4, 32, 32, 3))
step, profile = lambda: function(x).numpy(), tf.profiler.experimental.Profile
def names(path):
    planes = [plane for plane in XSpace.FromString(open(path, "rb").read()).planes if "GPU" in plane.name]
    return [plane.event_metadata[event.metadata_id].name for plane in planes for line in plane.lines
            for event in line.events]
""",
}


@pytest.mark.parametrize("framework", PROFILED)
def test_their_profilers_and_their_launches_are_as_untraced(work, framework):
    script = """import glob, tempfile
for _ in range(400): step()
with profile(folder := tempfile.mkdtemp(dir=".")):
    for _ in range(5): step()
print(sorted(names(glob.glob(folder + "/**/*.xplane.pb", recursive=True)[0])))
"""
    (work.path / "job.py").write_text(PROFILED[framework] + script)
    env = XLA | {"GPUTRACE_CUPTI_RECORDS": 200}
    arguments, options = simulator.workload(work, "frameworks", work.path / "job.py", env=env)
    assert work.run_both_ways(*arguments, **options).stdout.count("conv_fwd") == 5
    reports = [report for report in simulator.reports(work) if "kernels" in report]
    untraced, traced = ({each["name"]: each["launches"] for each in report["kernels"]} for report in reports)
    assert traced == untraced


def test_onnxruntime_gets_advice_in_its_own_words(work):
    script = """import numpy as np, onnxruntime
def field(number, value):  # of a protocol buffer
    if isinstance(value, int): return bytes([number << 3, value])
    value = value.encode() if isinstance(value, str) else value
    return bytes([number << 3 | 2, len(value) % 128 + 128, len(value) // 128]) + value
def tensor(name): return field(1, name) + field(2, field(1, field(1, 1)))
kinds = ["Exp"] + ["Tanh", "Sigmoid", "Abs"] * 30 + ["Floor"]
nodes = b"".join(field(1, field(1, f"x{i}") + field(2, f"x{i + 1}") + field(4, kind)) for i, kind in enumerate(kinds))
graph = nodes + field(2, "net") + field(11, tensor("x0")) + field(12, tensor(f"x{len(kinds)}"))
model = field(1, 8) + field(7, graph) + field(8, field(2, 17))
session = onnxruntime.InferenceSession(model, providers=["CUDAExecutionProvider"])
for _ in range(1200): session.run(None, {"x0": np.zeros(64, "f")})  # here
"""
    curand = next(fetched("frameworks").glob("lib/*/site-packages/nvidia/curand/lib"))
    line = run(work, script, using="onnxruntime", env={"LD_LIBRARY_PATH": curand}, costs="launch:15us")
    (finding,) = (each for each in work.json("diagnose") if each["severity"] != "note")
    assert (finding["id"], finding["site"]["line"]) == ("launch-bound", line) and "enable_cuda_graph" in finding["fix"]
    assert len(work.json("steps")) == 1200


@pytest.mark.parametrize(
    ("path", "words"),
    [("numba/lib.so", "into the kernel"), ("libggml-cuda.so", "--n-gpu")],
)
def test_others_get_advice_in_their_own_words(work, path, words):
    source = r"""#include <cuda.h>
    void train(void) {
        CUcontext context; CUmodule module; CUfunction first, second;
        cuInit(0); cuDevicePrimaryCtxRetain(&context, 0); cuCtxSetCurrent(context); cuModuleLoadData(&module, "");
        cuModuleGetFunction(&first, module, "first"); cuModuleGetFunction(&second, module, "second");
        for (int step = 0; step < 2500; step++) {
            cuLaunchKernel(first, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0);
            for (int i = 0; i < 100; i++) cuLaunchKernel(second, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0);
            cuCtxSynchronize();
        }
    }"""
    (work.path / path).parent.mkdir(exist_ok=True)
    work.compile(path, source, "-shared", "-fPIC", *simulator.flags("cuda"))
    main = f'int main() {{ ((void (*)(void))dlsym(dlopen("{work.path / path}", RTLD_NOW), "train"))(); }}'
    work.compile("app", "#include <dlfcn.h>\n" + main)
    assert work.run("./app", env=simulator.settings(work, costs="launch:10us")).returncode == 0
    finding = work.json("diagnose")[0]
    assert finding["id"] == "launch-bound" and words in finding["fix"], finding
