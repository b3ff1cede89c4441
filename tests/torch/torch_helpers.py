"""Compiling with graft, and comparing with eager PyTorch."""

import copy

import torch
from torch.utils._pytree import tree_leaves


def compiled(function, dynamic=None, **options):
    options = {"fallback": "error"} | options
    return torch.compile(function, backend="graft", dynamic=dynamic, options=options)


def tensors_in(result):
    return [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]


def assert_close(actual, expected, bound=1e-4, floor=0.0):
    """Within `bound` of the largest expected value, or of `floor` if that is more."""
    for ours, theirs in zip(tensors_in(actual), tensors_in(expected), strict=True):
        largest = theirs.detach().double().nan_to_num(0, 0, 0).abs().max() if theirs.numel() else 0
        tolerance = bound * max(float(largest), floor) if theirs.is_floating_point() else 0
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance, equal_nan=True)


def gradients(module, call, *inputs):
    """The outputs, and the gradients of a seeded mix of them for the inputs and the parameters."""
    inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    outputs = [y for y in tensors_in(call(*inputs)) if y.requires_grad]
    random = torch.Generator().manual_seed(1)
    mix = [torch.randn(y.shape, generator=random).to(y.dtype) for y in outputs]
    leaves = [x for x in (*inputs, *module.parameters()) if x.requires_grad]
    return outputs, torch.autograd.grad(outputs, leaves, mix, allow_unused=True)


def assert_trains_alike(module, *inputs, bound=1e-4, **options):
    twin = copy.deepcopy(module)
    outputs, expected = gradients(module, module, *inputs)
    ours, actual = gradients(twin, compiled(twin, **options), *inputs)
    assert_close(ours, outputs, bound)
    # A bias before a norm has no gradient but for rounding.
    largest = max(float(each.abs().max()) for each in tensors_in(expected))
    assert_close(actual, expected, bound, floor=0.01 * largest)
    assert_close(list(twin.buffers()), list(module.buffers()), bound)


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function
