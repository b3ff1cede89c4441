"""Eager tensors against NumPy, each case also under jit."""

import pickle
import threading

import numpy as np
import pytest

import graft
from graft import ops
from helpers import normal

A, B, CUBE = normal(3, 4), normal(4, seed=1), normal(3, 4, 5, seed=2)
WHOLE = np.arange(-6, 6).reshape(3, 4)


def assert_same(actual, expected):
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype.name, expected.shape)
    np.testing.assert_allclose(actual.numpy(), expected, rtol=1e-5, atol=1e-6)


def check(function, *arrays, device="cpu"):
    expected = function(*arrays)
    tensors = [graft.tensor(x, device=device) for x in arrays]
    assert_same(function(*tensors), expected)
    assert_same(graft.jit(function)(*tensors), expected)


# fmt: off
EXPRESSIONS = [
    "(a + b) * 2 - 1 / (abs(b) + 1)", "a ** 2 + abs(a) ** 0.5 + 2 ** b", "-a @ b", "a.T @ a",
    "(a > b) & ~(a <= 0) | (b == b[0])", "a // 0.3 + a % 0.3", "n // 4 + n % -4 - 2 * n", "n != 1",
    "a.sum()", "a.mean(0, keepdims=True)", "c.max((0, -1))", "c.min(1)", "(n > 0).sum(1)",
    "c.argmax(1)", "c.argmax()", "c.reshape(-1, 5)", "c.reshape((c.shape[0], -1)) / c.shape[1]",
    "c.transpose(2, 0, 1)", "a.astype('int32')", "a * a.shape[-1] ** -0.5", "a[:0] + 1",
    "a.astype(np.float16) * 2.5", "a.astype('float64') + b", "B + a", "+a * np.float32(2)",
    "np.sum(a) + np.mean(a, 0)", "np.max(c, 1, keepdims=True) - np.min(c)",
]
INDICES = [
    1, -1, (1, 2, 3), np.s_[1:], np.s_[:, ::2], np.s_[::-1, 1:-1, 4:0:-3], np.s_[5:, :100],
    np.s_[..., 0], np.s_[None, 0, ..., None], np.s_[0, None], [2, 0, -1],
    np.s_[:, [[0, 1], [3, 3]]],
    np.s_[[0, 2], [1, 3]], np.s_[:, [1], [0, 4]], np.s_[[0, 1], :, [2, 3]], np.s_[0, :, [1, 2]],
    np.s_[:, 1, [1, 2]], np.s_[1:, None, [0, 0]], [], np.s_[:, np.array([True, False, True, True])],
]
# fmt: on


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_operators_follow_numpy(expression):
    check(eval(f"lambda a, b, c, n: {expression}"), A, B, CUBE, WHOLE)


@pytest.mark.parametrize("index", INDICES, ids=str)
def test_indexing_follows_numpy(index):
    check(lambda x: x[index], CUBE)


def test_a_mask_of_tensors_picks_at_once():
    x = graft.tensor(CUBE)
    assert_same(x[x > 0], CUBE[CUBE > 0])


def test_types_follow_pytorch_where_numpy_would_make_doubles():
    n, a = graft.tensor(WHOLE), graft.tensor(A)
    results = [n / 2, n * 0.5, n + a, n.mean(), graft.tensor([1.0]), a * graft.tensor(2, "float64")]
    assert {x.dtype for x in results} == {"float32"}
    assert (a.astype("bfloat16") + 1).dtype == "bfloat16"


def test_a_number_is_not_rounded_to_a_half():
    assert_same(graft.tensor(np.float16([1000, 2000])) / 100_000, np.float16([0.01, 0.02]))


def test_functions():
    x = graft.tensor(A)
    assert_same(ops.exp(x) + ops.tanh(B), np.exp(A) + np.tanh(B))
    assert_same(ops.where(x > 0, x, 0), np.maximum(A, 0))
    assert_same(ops.minimum(0.5, x), np.minimum(A, 0.5))
    assert_same(ops.concatenate([x, x[:1]]), np.concatenate([A, A[:1]]))
    assert_same(ops.stack([x, x, A], -1), np.stack([A] * 3, -1))
    assert_same(ops.softmax(x), np.exp(A) / np.exp(A).sum(1, keepdims=True))
    assert_same(ops.full((2, 3), 0.1, "float64"), np.full((2, 3), 0.1))
    assert_same(x[ops.arange(3), [0, 3, 1]], A[[0, 1, 2], [0, 3, 1]])
    assert_same(
        ops.max_pool(CUBE[None], 2), CUBE[None, :, :, :4].reshape(1, 3, 2, 2, 2, 2).max((3, 5))
    )


def test_dropout_needs_a_seed_outside_a_trainer():
    ones = np.ones(10_000, np.float32)
    assert_same(ops.dropout(ones, 0.25), ones)
    first, again, other = (ops.dropout(ones, 0.25, seed).numpy() for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()
    assert abs((first == 0).mean() - 0.25) < 0.02 and abs(first.mean() - 1) < 0.03


def test_other_numbers_and_positions_compile_nothing():
    from graft._eager.dispatch import op
    from graft._eager.tensor import _BINARY, formulas

    def programs():
        used = [_BINARY["mul"], op("slice", formulas.cut, (1, 0))]
        return sum(each.functions["cpu"].stats()["programs"] for each in used)

    x = graft.tensor(normal(20, 3))
    x[2:5] * 0.5
    before = programs()
    for i in range(3, 15):
        assert_same(x[i : i + 4] * (i / 7), x.numpy()[i : i + 4] * np.float32(i / 7))
    assert programs() == before


def test_tensors_stay_on_a_device_with_memory_of_its_own():
    check(lambda a, b: (a[1:] * b + 1).sum(0), A, B, device="simnpu")
    x = graft.tensor(A).to("simnpu")
    assert (x + A).device == (x * ops.arange(4)).device == "simnpu"
    assert_same(graft.from_dlpack(x, "simnpu").to("cpu") + 1, A + 1)
    with pytest.raises(graft.Error, match="on 'cpu' and on 'simnpu'"):
        x + graft.tensor(A)


def test_tensor_copies_and_dlpack_shares():
    array = A.copy()
    copied, shared = graft.tensor(array), graft.from_dlpack(array)
    array[...] = 7
    assert_same(copied, A)
    assert np.shares_memory(np.from_dlpack(shared), array)
    assert_same(pickle.loads(pickle.dumps(copied)), A)


def test_threads_may_compile_and_trace_at_once():
    results = {}

    def work(i):
        results[i] = (graft.jit(lambda x: x * i)(A) + ops.sin(A)).numpy()

    threads = [threading.Thread(target=work, args=[i]) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for i in range(4):
        np.testing.assert_allclose(results[i], A * i + np.sin(A), atol=1e-5)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("x + x.T", r"add:\s+cannot broadcast"),
        ("x @ x", r"matmul:\s+cannot multiply"),
        ("x[3]", "3 is out of range"),
        ("x[[0, 3]]", "out of range"),
        ("x[0, 0, 0]", "too many parts"),
        ("x[0.5]", "an index cannot be of type float"),
        ("x[np.ones(2, bool)]", "does not fit"),
        ("x.reshape(5, -1)", "cannot reshape"),
        ("x.sum(2)", "axis 2 is out of range"),
        ("np.sum(x, dtype='float64')", "sum takes no 'dtype'"),
        ("x.mean(dim=None)", "mean takes no 'dim'"),
        ("graft.Tensor([1.0])", r"try: graft.tensor\("),
        ("x.astype('complex64')", "no element type"),
        ("x.astype('uint8') + 300", "300 does not fit in uint8"),
        ("bool(x)", "is not one number"),
        ("x.__setitem__(0, 1)", "cannot be changed"),
        ("x.to('nowhere')", "nowhere"),
        ("graft.tensor([[1], [1, 2]])", "equal lengths"),
        ("graft.tensor('text')", "no element type"),
    ],
)
def test_mistakes(expression, message):
    with pytest.raises(graft.Error, match=message):
        eval(expression, globals(), {"x": graft.tensor(A)})
