"""PyTorch's own cases for the Core ATen ops: nearly all run on graft, and none is wrong."""

import random
import warnings
from collections import Counter

import pytest
import torch
from torch._functorch.aot_autograd import aot_function, make_boxed_func
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_unflatten

import graft
from graft._options import make_options
from graft._torch.runner import Runner
from graft._torch.tracing import decompositions
from torch_helpers import compiled, tensors_in

UNDEFINED = {"empty", "empty_strided", "rand", "randn", "randperm", "native_dropout", "resize_"}
"""Their elements are left open or random, so only their types and shapes are compared."""

OTHER_NAMES = {
    "nn.functional.conv1d",
    "nn.functional.conv2d",
    "nn.functional.conv3d",
    "nn.functional.conv_transpose1d",
    "nn.functional.conv_transpose2d",
    "nn.functional.batch_norm",
    "nn.functional.group_norm",
    "nn.functional.interpolate",
    "nn.functional.max_pool2d",
    "nn.functional.max_pool3d",
    "nn.functional.pad",
    "nn.functional.scaled_dot_product_attention",
    "__getitem__",
    "softmax",
    "log_softmax",
    "cdist",
    "to",
}
"""These test Core ATen ops under the names that users call them by."""


def is_core(info):
    packet = getattr(torch.ops.aten, info.name.removeprefix("nn.functional."), None)
    overloads = [getattr(packet, name) for name in packet.overloads()] if packet else []
    return info.name in OTHER_NAMES or any(torch.Tag.core in each.tags for each in overloads)


def cases(each, dtypes):
    """Seeded, with up to `each` for an op and a type."""
    chooser = random.Random(0)
    for info in filter(is_core, op_db):
        for dtype in dtypes:
            if dtype in info.supported_dtypes("cpu"):
                samples = list(info.sample_inputs("cpu", dtype))
                samples = [s for s in samples if not s.kwargs.get("dropout_p")]
                for sample in chooser.sample(samples, min(each, len(samples))):
                    yield info, sample


def as_function(info, sample):
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    # It is wrapped to set a seed, which no compiler can trace.
    is_wrapped = info.name.endswith("attention")
    call = torch.nn.functional.scaled_dot_product_attention if is_wrapped else info.op

    def function(*tensors):
        given = dict(zip(places, tensors, strict=True))
        first, args, kwargs = tree_unflatten([given.get(*e) for e in enumerate(leaves)], structure)
        return call(first, *args, **kwargs)

    return function, [leaves[i] for i in places]


def copies(tensors):
    def copy(x):
        if x.layout != torch.strided:
            return x.clone()
        storage = x.untyped_storage().clone()
        return x.new_empty(0).set_(storage, x.storage_offset(), x.shape, x.stride())

    return [copy(x) for x in tensors]


def through_dynamo(function, tensors, **options):
    torch.compiler.reset()
    return compiled(function, dynamic=False, **options)(*tensors)


def traced_directly(function, tensors, **options):
    """Spares Dynamo's time."""

    def compile(graph, _):
        runner = Runner(graph, make_options(None, {"fallback": "error"} | options), Counter())
        return make_boxed_func(lambda *arguments: runner.run(list(arguments)))

    try:
        return aot_function(function, compile, decompositions=decompositions())(*tensors)
    except (DynamicOutputShapeException, DataDependentOutputException) as refusal:
        raise graft.Error("cannot compute: Dynamo would leave it to PyTorch") from refusal


def assert_same(ours, theirs):
    """Each element is held to its own size, or to that of the typical one."""
    bound = {torch.float32: 1e-4, torch.float64: 1e-9, torch.bfloat16: 5e-2}.get(theirs.dtype, 0)
    sizes = theirs.double().nan_to_num(0, 0, 0).abs()
    typical = max(float(sizes.median()), 0.1) if theirs.numel() else 0
    torch.testing.assert_close(ours, theirs, rtol=bound, atol=bound * typical, equal_nan=True)


def verdict(info, sample, run, **options):
    function, tensors = as_function(info, sample)
    expected = tensors_in(function(*copies(tensors)))
    if info.name == "grid_sampler_2d":
        # Eager rounds the coordinates to the image's type, where its own decomposition does not.
        expected = [function(*(x.float() for x in tensors)).to(tensors[0].dtype)]
    try:
        actual = tensors_in(run(function, copies(tensors), **options))
    except graft.Error as refusal:
        return "falls back" if "cannot compute" in str(refusal) else "wrong", str(refusal)
    if info.name == "topk" and tensors[0].ndim:
        # Which of some equal elements it picks is left open.
        axis = [*sample.args, -1][1]
        actual[1], expected[1] = (tensors[0].gather(axis, each[1]) for each in (actual, expected))
    try:
        for ours, theirs in zip(actual, expected, strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            if info.name not in UNDEFINED:
                assert_same(ours, theirs)
    except AssertionError as mismatch:
        return "wrong", str(mismatch)
    return "passes", ""


@pytest.mark.parametrize(
    ("each", "dtypes", "run", "device"),
    [
        (2, [torch.float32], traced_directly, "ref"),
        pytest.param(
            4,
            [torch.int64, torch.bool, torch.bfloat16],
            traced_directly,
            "ref",
            marks=pytest.mark.slow,
        ),
        pytest.param(2, [torch.float32], through_dynamo, "cpu", marks=pytest.mark.slow),
    ],
    ids=["floats", "other types", "compiled"],
)
def test_a_sample(each, dtypes, run, device):
    counts, wrong = Counter(), []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for info, sample in cases(each, dtypes):
            outcome, why = verdict(info, sample, run, device=device)
            counts[outcome] += 1
            if outcome != "passes":
                print(outcome, info.full_name, " ".join(why.split())[-140:], sample.summary())
            if outcome == "wrong":
                wrong.append(info.name)
    print(dict(counts))
    assert wrong == []
    assert counts["passes"] >= 0.95 * counts.total()
