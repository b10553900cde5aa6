"""Trains a small convolutional network with Keras on TensorFlow, and prints what every run must agree on."""

import argparse

import keras
import numpy as np
import tensorflow as tf

BATCH, STEPS = 8, 6

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--no-xla", action="store_true", help="run TensorFlow's own kernels, one node at a time")
options = parser.parse_args()

keras.utils.set_random_seed(0)
layers = [keras.layers.Conv2D(16, 3), keras.layers.Conv2D(32, 3), keras.layers.GlobalAveragePooling2D()]
model = keras.Sequential([keras.Input((32, 32, 3)), *layers, keras.layers.Dense(1)])
model.compile("sgd", "mse", jit_compile=False if options.no_xla else "auto")
images, labels = np.ones((BATCH * STEPS, 32, 32, 3), "f"), np.ones((BATCH * STEPS, 1), "f")
model.fit(images, labels, batch_size=BATCH, verbose=0)

# Kernels compute nothing, so the loss is whatever lay in its memory. Copies are real.
with tf.device("/GPU:0"):
    assert (tf.Variable(images).numpy() == images).all()
(device,) = tf.config.list_physical_devices("GPU")
name = tf.config.experimental.get_device_details(device)["device_name"]
print(f"{STEPS} steps on {name}, with {model.count_params()} weights")
