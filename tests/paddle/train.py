"""Saves a small CNN with batches for it, and the losses of ten steps of Paddle's own training.

python train.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import nn


class Network(nn.Layer):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2D(3, 16, 3, padding=1), nn.BatchNorm2D(16), nn.ReLU(), nn.MaxPool2D(2)),
            *(nn.Conv2D(16, 16, 3), nn.Hardswish(), nn.AdaptiveAvgPool2D(1), nn.Flatten()),
        )
        self.gate = nn.Linear(16, 16)
        self.scores = nn.Linear(16, 4)

    def forward(self, x):
        features = self.features(x)
        # No gradient reaches the gate's parameters.
        return self.scores(features * nn.functional.sigmoid(self.gate(features)).detach())


folder = Path(sys.argv[1])
paddle.seed(0)
random = np.random.default_rng(0)
labels = random.integers(0, 4, (10, 8))
images = (random.normal(size=(10, 8, 3, 10, 10)) + labels[..., None, None, None]).astype("f")
network = Network()
paddle.jit.save(
    network, str(folder / "model"), [paddle.static.InputSpec([None, 3, 10, 10], name="x")]
)

network.train()
optimizer = paddle.optimizer.Momentum(0.05, 0.9, network.parameters(), weight_decay=0.01)
losses = []
for x, y in zip(images, labels, strict=True):
    loss = nn.functional.cross_entropy(network(paddle.to_tensor(x)), paddle.to_tensor(y))
    loss.backward()
    optimizer.step()
    optimizer.clear_grad(set_to_zero=False)
    losses.append(float(loss))
np.savez(folder / "training.npz", images=images, labels=labels, losses=losses)
np.savez(folder / "trained.npz", **{each.name: each.numpy() for each in network.parameters()})
