"""As stepper.py, for a small convolutional network on TensorFlow or JAX. Its argument is "keras" or "jax"."""

import importlib
import sys
import time
from collections.abc import Callable
from typing import Any

numpy = importlib.import_module("numpy")
IMAGES, LABELS, WIDTH, DEPTH = numpy.ones((8, 32, 32, 3), "f"), numpy.ones((8, 1), "f"), 16, 6


def keras_step() -> Callable[[], object]:
    keras = importlib.import_module("keras")
    layers = [keras.layers.Conv2D(WIDTH, 3, activation="relu") for _ in range(DEPTH)]
    head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input(IMAGES.shape[1:]), *layers, *head])
    model.compile("sgd", "mse", jit_compile=False)
    return lambda: model.train_on_batch(IMAGES, LABELS)


def jax_step() -> Callable[[], object]:
    jax = importlib.import_module("jax")

    def loss_of(weights: Any, images: Any) -> Any:
        for each in weights:
            images = jax.nn.relu(jax.lax.conv(images, each, (1, 1), "SAME"))
        return (images**2).mean()

    def train(weights: Any, images: Any) -> Any:
        loss, gradients = jax.value_and_grad(loss_of)(weights, images.transpose(0, 3, 1, 2))
        return loss, [weight - 0.01 * gradient for weight, gradient in zip(weights, gradients, strict=True)]

    weights = [jax.numpy.ones((WIDTH, WIDTH if layer else 3, 3, 3)) for layer in range(DEPTH)]
    compiled = jax.jit(train)
    return lambda: float(compiled(weights, IMAGES)[0])


step = {"keras": keras_step, "jax": jax_step}[sys.argv[1]]()
for line in sys.stdin:
    for _ in range(2):
        start = time.process_time()
        for _ in range(int(line)):
            step()
        cpu = time.process_time() - start
    print(cpu / int(line), flush=True)
