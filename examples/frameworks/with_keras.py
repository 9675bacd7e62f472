"""Keras 3, on any backend."""

import keras
import numpy as np

import outfeed.keras

keras.utils.set_random_seed(0)
points = np.random.default_rng(0).normal(size=(2000, 8)).astype("float32")
labels = (points[:, 0] * points[:, 1] > 0).astype("int32")

model = keras.Sequential([keras.Input([8]), keras.layers.Dense(32, "relu"), keras.layers.Dense(2, "softmax")])
model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(points, labels, 64, epochs=4, validation_split=0.1, callbacks=[outfeed.keras.RunCallback("examples/keras")])
