"""TensorFlow, JAX and others on the simulator: their layers, steps and pools, and advice in their own words."""

import pytest
import simulator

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
model.fit(dataset, steps_per_epoch=30, verbose=0)  # here
model.predict(data(80)[0], batch_size=8, verbose=0)
"""
    line = run(work, KERAS + script, kernels="*conv_fwd*:20ms,*conv_*:10ms")
    assert len(work.json("steps")) == 40
    wide = next(row for row in work.json("layers") if row["layer"] == "net/wide")
    # The first batch also tries algorithms.
    assert 30 * 20 * MS <= wide["forward_ns"] <= 34 * 20 * MS and 60 * 10 * MS <= wide["backward_ns"] <= 68 * 10 * MS
    lines = {row["line"]: row["device_ns"] or 0 for row in work.json("lines")}
    assert lines[line] > 30 * 70 * MS and lines.get(line - 3, 0) < 10 * MS, "the generator's line gets no convolution"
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


def test_a_crash_in_keras_has_its_layer(work):
    line = run(work, KERAS + "model.fit(*data(80), batch_size=8)  # here", -11, inject="cudnnBackendExecute:1:segv")
    assert first_finding(work, "crash", line)["layer"] == "net/stem"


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


def test_tensorflow_without_nvml_is_told_why_it_has_no_gpu(work):
    run(work, "import tensorflow as tf\nprint(tf.ones(4) + 1)", env={"LD_LIBRARY_PATH": ""})
    finding = work.json("diagnose")[0]
    assert finding["severity"] == "error" and "TensorFlow needs it to see a GPU" in str(finding["evidence"])


def test_jax_compiles_for_each_shape(work):
    script = 'for step in range(14): float(train_step(w[:16], np.ones((16 + step, 3, 32, 32), "f"))[0])  # here'
    assert "JAX_EXPLAIN_CACHE_MISSES" in first_finding(work, "repeated-autotune", run(work, JAX + script))["fix"]


def test_tensorflow_retraces_for_each_number(work):
    script = """
scaled = tf.function(lambda x, factor: model(x) * factor)
for step in range(120): scaled(data(2)[0], float(step)).numpy()  # here
"""
    assert "input_signature" in first_finding(work, "repeated-autotune", run(work, KERAS + script))["fix"]


def test_jax_that_waits_for_its_device_is_healthy(work):
    script = "x = jnp.ones((4, 3, 32, 32))\nfor step in range(100): float(train_step(w, x)[0])"
    run(work, JAX + script, kernels="*conv_*:30ms")
    assert len(work.json("steps")) == 100 and work.json("diagnose") == []


def test_jaxs_pool_runs_out(work):
    script = 'float(train_step(w, np.ones((1024, 3, 64, 64), "f"))[0])  # here'
    finding = first_finding(work, "out-of-memory", run(work, JAX + script, 1, devices="Small:7.5:4G"))
    assert "JAX's pool" in finding["title"] and "GiB" in finding["evidence"][0] and "jax.checkpoint" in finding["fix"]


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


@pytest.mark.parametrize(
    ("path", "words"),
    [("onnxruntime/lib.so", "cuda_graph"), ("numba/lib.so", "into the kernel"), ("libggml-cuda.so", "--n-gpu")],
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
