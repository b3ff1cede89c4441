"""The custom op of the manual, as an op of `torch.library`."""

import re
from pathlib import Path

import pytest
import torch

from graft import torch_backend

PAGE = (Path(__file__).parents[2] / "docs/custom-ops.md").read_text()


@pytest.fixture(scope="module")
def snake():
    names = {}
    blocks = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    exec(blocks[0] + blocks[2], names)

    def save(ctx, inputs, output):
        ctx.save_for_backward(*inputs[:2], output)
        ctx.gain = inputs[2]

    def backward(ctx, dy):
        x, a, y = ctx.saved_tensors
        slope = ctx.gain * torch.sin(2 * a * x)
        return dy * (1 + slope), (dy * (x * slope - (y - x)) / a).sum(0), None

    names["torch_snake"].register_autograd(backward, setup_context=save)
    return names["torch_snake"]


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_it_runs_and_trains(snake, device):
    x, a = torch.randn(5, 37), (torch.rand(37) + 0.5).requires_grad_()

    def loss(x, a):
        return snake(x * 2, a, 0.25).square().mean()

    fast = torch.compile(loss, backend="graft", options={"device": device, "fallback": "error"})
    ours = fast(x, a)
    assert any("custom" in step["ops"] for step in torch_backend.explain()["steps"])
    torch.testing.assert_close(ours, loss(x, a))
    torch.testing.assert_close(torch.autograd.grad(ours, a), torch.autograd.grad(loss(x, a), a))
