"""MindSpore."""

import mindspore
import numpy as np
from mindspore import dataset, nn

import outfeed.mindspore

mindspore.set_seed(0)
points = np.random.default_rng(0).normal(size=(2200, 8)).astype("float32")
labels = (points[:, 0] * points[:, 1] > 0).astype("int32")
batches = [(points[row : row + 64], labels[row : row + 64]) for row in range(0, len(points), 64)]
training, held_out = (dataset.GeneratorDataset(part, ["points", "labels"]) for part in (batches[:32], batches[32:]))

network = nn.SequentialCell(nn.Dense(8, 32), nn.ReLU(), nn.Dense(32, 2))
model = mindspore.Model(network, nn.CrossEntropyLoss(), nn.Adam(network.trainable_params(), 0.01), {"accuracy"})
model.fit(4, training, held_out, callbacks=[outfeed.mindspore.RunCallback("examples/mindspore")])
