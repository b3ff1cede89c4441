"""Layers, forward and backward, against eager PyTorch."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from torch_helpers import Function, assert_trains_alike

IMAGE, TOKENS = (3, 20, 13, 11), (3, 19, 40)
HEADS, SHARED = (2, 4, 37, 24), (2, 2, 70, 24)
MASK = torch.arange(37 * 70).reshape(37, 70) % 5 > 0
attend = F.scaled_dot_product_attention

CASES = {
    "linear": (lambda: nn.Sequential(nn.Linear(40, 70), nn.GELU(), nn.Linear(70, 9)), TOKENS),
    "conv": (lambda: nn.Conv2d(20, 70, 3, padding=1), IMAGE),
    "winograd": (lambda: nn.Conv2d(32, 32, 3, padding=1), (4, 32, 24, 24)),
    "strided conv": (lambda: nn.Conv2d(20, 7, (3, 2), 2, (2, 0), (2, 1)), IMAGE),
    "stem": (lambda: nn.Conv2d(3, 16, 7, 2, 3), (2, 3, 20, 20)),
    "grouped conv": (lambda: nn.Conv2d(20, 8, 3, groups=4), IMAGE),
    "depthwise": (lambda: nn.Conv2d(20, 20, 3, 2, 1, groups=20), IMAGE),
    "conv1d": (lambda: nn.Conv1d(19, 5, 4, 3, 1), TOKENS),
    "conv3d": (lambda: nn.Conv3d(3, 5, 2, padding=1), (2, 3, 4, 5, 6)),
    "transposed conv": (lambda: nn.ConvTranspose2d(20, 6, 3, 2, 1, 1), IMAGE),
    "batch norm": (lambda: nn.Sequential(nn.BatchNorm2d(20), nn.ReLU()), IMAGE),
    "frozen batch norm": (lambda: nn.BatchNorm2d(20).eval(), IMAGE),
    "batch norm of vectors": (lambda: nn.BatchNorm1d(9, affine=False), (7, 9)),
    "instance norm": (lambda: nn.InstanceNorm2d(20, affine=True), IMAGE),
    "group norm": (lambda: nn.GroupNorm(4, 20), IMAGE),
    "layer norm": (lambda: nn.LayerNorm(40), TOKENS),
    "layer norm of one row": (lambda: nn.LayerNorm(40), (1, 40)),
    "rms norm": (lambda: nn.RMSNorm(40), TOKENS),
    "max pool": (lambda: nn.Sequential(nn.ReLU(), nn.MaxPool2d(3, 2, 1)), IMAGE),
    "dilated max pool": (lambda: nn.MaxPool2d((2, 3), 3, 1, 2, ceil_mode=True), IMAGE),
    "average pool": (lambda: nn.AvgPool2d(3, 2, 1, True, False), IMAGE),
    "adaptive pool": (lambda: nn.AdaptiveAvgPool2d((5, 4)), IMAGE),
    "upsampling": (lambda: nn.Upsample(scale_factor=2, mode="bilinear"), IMAGE),
    "adaptive max pool": (lambda: nn.AdaptiveMaxPool2d((1, 1)), IMAGE),
    "replicated edges": (lambda: nn.ReplicationPad2d((2, 0, -1, 3)), IMAGE),
    "circular edges": (lambda: nn.CircularPad1d(2), TOKENS),
    "weight norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(40, 5)), TOKENS),
    "diagonal": (lambda: Function(lambda x: x.diagonal(1, 1, 2)), TOKENS),
    "softmax": (lambda: nn.Softmax(1), TOKENS),
    "attention": (lambda: Function(attend), HEADS, HEADS, HEADS),
    "causal": (lambda: Function(lambda *x: attend(*x, is_causal=True)), HEADS, HEADS, HEADS),
    "masked, with shared keys": (
        lambda: Function(lambda *x: attend(*x, MASK, enable_gqa=True)),
        HEADS,
        SHARED,
        SHARED,
    ),
    "slices": (lambda: Function(lambda x: x[1:, ::3, 2].flip(0) * x[0, 0, 0]), TOKENS),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    "how",
    [
        {},
        pytest.param({"dynamic": True}, marks=pytest.mark.slow),
        pytest.param({"device": "ref"}, marks=pytest.mark.slow),
    ],
    ids=["cpu", "dynamic", "ref"],
)
def test_a_layer(name, how):
    make, *shapes = CASES[name]
    module = make()
    for parameter in module.parameters():
        nn.init.normal_(parameter)
    assert_trains_alike(module, *(torch.randn(shape) for shape in shapes), **how)


def test_embedding_and_loss():
    table = nn.Embedding(50, 40, padding_idx=3)
    module = nn.Sequential(table, Function(lambda x: F.cross_entropy(x, torch.arange(64) % 40)))
    assert_trains_alike(module, torch.randint(10, (64,)))
