"""Trains a small convolutional network with JAX, and prints what every run must agree on."""

import jax
import jax.numpy as jnp
import numpy as np

BATCH, STEPS = 8, 6


def loss_of(weights, images, labels):
    *filters, dense = weights
    for each in filters:
        images = jax.nn.relu(jax.lax.conv(images, each, (1, 1), "SAME"))
    return jnp.mean((images.mean(axis=(2, 3)) @ dense - labels) ** 2)


@jax.jit
def train_step(weights, images, labels):
    loss, gradients = jax.value_and_grad(loss_of)(weights, images, labels)
    return [weight - 0.01 * gradient for weight, gradient in zip(weights, gradients, strict=True)], loss


weights = [jax.device_put(np.ones(shape, "f")) for shape in ((16, 3, 3, 3), (32, 16, 3, 3), (32, 10))]
for _ in range(STEPS):
    weights, loss = train_step(weights, np.ones((BATCH, 3, 32, 32), "f"), np.ones((BATCH, 10), "f"))
    float(loss)

# Kernels compute nothing, so the loss is whatever lay in its memory. Copies are real.
batch = np.arange(4096)
assert (jax.device_get(jax.device_put(batch)) == batch).all()
print(f"{STEPS} steps on {jax.devices()[0].device_kind}, with weights of {[weight.shape for weight in weights]}")
