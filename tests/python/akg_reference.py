"""AKG's kernels in NumPy, written from the description of the format and not from the importer.

Reals are computed in float64. Each comes with a bound on how far an engine that rounds after every
op may be from it, so a cancellation or a close comparison needs no wider tolerance elsewhere.
"""

import functools
import itertools

import numpy as np

NZ = "FRACTAL_NZ"
PANEL_WIDTHS = {"sse": 12, "neon": 12, "avx": 24, "avx2": 24, "avx512": 48}
# The relative error of one op: half a unit in the last place, or for float32 two units, which is
# what library functions keep to.
ROUNDING = {"float16": 2.0**-11, "float32": 2.0**-22, "complex64": 2.0**-22}


def inputs_of(holder):
    return [tensor for group in holder["input_desc"] or [] for tensor in group]


def attributes_of(op):
    return {attribute["name"]: attribute["value"] for attribute in op.get("attr") or []}


def stored_index(layout, shape, c0):
    """The stored shape, and the stored index of every logical element."""

    def up(size, block):
        return -(-size // block)

    if layout == NZ:
        *batch, rows, columns = shape if len(shape) > 1 else (1, *shape)
        *b, m, n = np.indices((*batch, rows, columns), sparse=True)
        return (*batch, up(columns, c0), up(rows, 16), 16, c0), (
            *b,
            n // c0,
            m // 16,
            m % 16,
            n % c0,
        )
    big_n, big_c, big_h, big_w = four = shape if len(shape) == 4 else (1, *shape, 1, 1)[:4]
    n, c, h, w = np.indices(four, sparse=True)
    if layout == "NC1HWC0":
        return (big_n, up(big_c, c0), big_h, big_w, c0), (n, c // c0, h, w, c % c0)
    stored = (up(big_c, c0) * big_h * big_w, up(big_n, 16), 16, c0)
    return stored, ((c // c0 * big_h + h) * big_w + w, n // 16, n % 16, c % c0)


def tiled(x, layout, padding=0):
    if layout == "ND":
        return x
    shape, index = stored_index(layout, x.shape, 32 if x.itemsize == 1 else 16)
    stored = np.full(shape, padding, x.dtype)
    stored[index] = x.reshape(np.broadcast_shapes(*(i.shape for i in index)))
    return stored


def untiled_matrix(x):
    return np.moveaxis(x, -4, -2).reshape(*x.shape[:-4], x.shape[-3] * 16, x.shape[-4] * 16)


def from_panels(b, width):
    rows, columns = b.shape
    panels = np.split(b.ravel(), range(rows * width, b.size, rows * width))
    return np.hstack([panel.reshape(rows, -1) for panel in panels]).reshape(rows, columns)


def matmul(a, b, bias=0, *, at):
    a, b = (
        untiled_matrix(x) if f == NZ else x for x, f in zip((a, b), at["formats"], strict=False)
    )
    b = from_panels(b, PANEL_WIDTHS[at["feature"]]) if at.get("pack_b") else b
    a = a.swapaxes(-1, -2) if at.get("transpose_a") else a
    b = b.swapaxes(-1, -2) if at.get("transpose_b") else b
    return tiled(a @ b + bias, NZ if at["formats"][-1] == NZ else "ND")


def conv(x, w, *, at):
    (sh, sw), (dh, dw) = at["stride"][-2:], at["dilation"][-2:]
    top, bottom, left, right = at["pad_list"]
    x = np.pad(x, [(0, 0), (top, bottom), (left, right), (0, 0)])
    high, wide = x.shape[1] - (w.shape[1] - 1) * dh, x.shape[2] - (w.shape[2] - 1) * dw
    return sum(
        np.tensordot(x[:, i * dh :, j * dw :][:, :high:sh, :wide:sw], w[:, i, j], (3, 1))
        for i, j in np.ndindex(w.shape[1:3])
    )


def reduction(function):
    def reduce(x, axis=None, *, at):
        axes = tuple(np.ravel(at.get("axis", []) if axis is None else axis).astype(int))
        everything = not axes and not at.get("skip_mode")
        return function(x, None if everything else axes, keepdims=at.get("keep_dims", False))

    return reduce


def given(name, function):
    """For an op whose last argument is the attribute `name`, or in version 2 an input."""

    def apply(*x, at):
        *operands, last = (*x, at[name]) if name in at else x
        return function(*operands, tuple(int(n) for n in np.ravel(last)))

    return apply


def broadcast_to(x, shape):
    kept = [x.shape[i - len(shape)] if n == -1 else n for i, n in enumerate(shape)]
    return np.broadcast_to(x, kept or [1])


def one_hot(indices, *rest, at):
    depth, on, off = (at["depth"], *rest) if "depth" in at else (int(rest[0][0]), *rest[1:])
    hot = np.moveaxis(indices[..., None] == np.arange(depth), -1, at["axis"])
    return np.where(hot, on[0], off[0])


def strided_slice(x, begin, end, strides, *, at):
    def item(i):
        def masked(name):
            return at.get(f"{name}_mask", 0) >> i & 1

        if masked("ellipsis") or masked("new_axis"):
            return ... if masked("ellipsis") else None
        if masked("shrink_axis"):
            return begin[i]
        return slice(
            None if masked("begin") else begin[i], None if masked("end") else end[i], strides[i]
        )

    return x[tuple(map(item, range(len(begin))))]


def paged_attention(query, keys, values, tables, lengths, mask=None, *, at):
    tokens, heads, size = query.shape
    block, result = keys.shape[1], np.zeros(query.shape)
    for t, h in np.ndindex(tokens, heads):
        if (j := np.arange(lengths[t])).size == 0:
            continue
        where = tables[t, j // block], j % block, h // (heads // keys.shape[2])
        scores = keys[where] @ query[t, h] * at.get("scale_value", size**-0.5)
        scores += 0 if mask is None else mask[t, h, 0, j]
        weights = np.exp(scores - scores.max())
        result[t, h] = weights / weights.sum() @ values[where]
    return result


def cached(cache, rows, slots):
    cache = cache.copy()
    for row, slot in zip(rows, slots, strict=True):
        if slot >= 0:
            cache[divmod(slot, cache.shape[1])] = row
    return cache


def divide(a, b):
    return a / b if a.dtype.kind == "f" else np.trunc(a / b)


ELEMENTWISE = {
    "Abs": np.abs, "Neg": np.negative, "Sqrt": np.sqrt, "Log": np.log, "Exp": np.exp,
    "Sign": np.sign, "Tanh": np.tanh, "Round": np.rint, "Reciprocal": lambda x: 1 / x,
    "Rsqrt": lambda x: x**-0.5, "ReLU": lambda x: np.maximum(x, 0),
    "FastGeLU": lambda x: x / (1 + np.exp(-1.702 * x)), "Cast": lambda x, _code=None: x,
    "Add": np.add, "TensorAdd": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": divide,
    "RealDiv": divide, "Mod": np.fmod, "Pow": np.power, "Maximum": np.maximum,
    "Minimum": np.minimum, "Equal": np.equal, "NotEqual": np.not_equal, "Less": np.less,
    "LessEqual": np.less_equal, "Greater": np.greater, "GreaterEqual": np.greater_equal,
    "IsNan": np.isnan, "IsInf": np.isinf, "LogicalNot": np.logical_not,
    "LogicalAnd": np.logical_and, "LogicalOr": np.logical_or, "Select": np.where,
    "Complex": lambda a, b: a + 1j * b, "CReal": np.real, "CImag": np.imag,
    "Assign": lambda a, b: np.broadcast_to(b, a.shape),
}  # fmt: skip

# These grow with each of their real operands, or else are sums of products.
OTHERS = {
    "MatMul": matmul,
    "BatchMatMul": matmul,
    "Conv2D": conv,
    "ReduceSum": reduction(np.sum),
    "ReduceMax": reduction(np.max),
    "ReduceMin": reduction(np.min),
    "AddN": lambda *x, at: sum(x),
    "ElemAny": lambda x, at: np.any(x > 0),
    "Reshape": given("shape", np.reshape),
    "ExpandDims": given("axis", np.expand_dims),
    "Squeeze": given("axis", lambda x, axes: np.squeeze(x, axes or None)),
    "BroadcastTo": given("shape", broadcast_to),
    "Tile": given("multiples", np.tile),
    "Transpose": given("perm", np.transpose),
    "Gather": given("axis", lambda x, indices, axis: np.take(x, indices, *axis)),
    "Concat": lambda *x, at: np.concatenate(x, at["axis"]),
    "PadAkg": lambda x, at: np.pad(
        x, list(zip(at["head"], at["tail"], strict=True)), constant_values=at["pad_val"]
    ),
    "UnPadAkg": lambda x, at: x[tuple(map(slice, np.subtract(x.shape, at["tail"])))],
    "OneHot": one_hot,
    "StridedSlice": strided_slice,
    "InplaceAssign": lambda a, b, c, at: c,
    "ReshapeAndCache": lambda key, *_, at: key,
    "PagedAttention": paged_attention,
    "PagedAttentionMask": paged_attention,
}
SUMS = {"MatMul", "BatchMatMul", "Conv2D", "ReduceSum", "AddN"}


def beside_tiles(x):
    """A dense row or column, as it lines up with the tiles of a matrix."""
    *batch, m, n = x.shape if x.ndim > 1 else (1, *x.shape)
    return x.reshape(*batch, max(n // 16, 1), max(m // 16, 1), min(m, 16), min(n, 16))


def widened(x):
    return x.astype({"f": np.float64, "c": np.complex128}.get(x.dtype.kind, x.dtype))


@np.errstate(invalid="ignore")
def distance(a, b):
    """Infinite where just one is NaN."""
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    gap = np.abs(np.subtract(a, b, dtype=np.result_type(a, b, np.float64)))
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))


def corners(value, bound):
    if not np.any(bound):
        return [value]
    if value.dtype == bool:
        return [value, value ^ (bound > 0)]
    return [np.where(np.isinf(value), value, value + side * bound) for side in (-1, 1)]


def bounded(name, function, operands, dtype):
    """The op's result and its bound, from those of the operands."""

    def exact(*x):
        y = np.asarray(function(*x))
        return widened(y.astype(dtype)) if name == "Cast" or dtype not in ROUNDING else y

    result = exact(*(value for value, _ in operands))
    if name in SUMS and dtype in ROUNDING:

        def with_reals(change):
            return exact(*(change(x, e) if x.dtype.kind == "f" else x for x, e in operands))

        sizes = with_reals(lambda x, _: np.abs(x))
        terms = np.max(with_reals(lambda x, _: np.ones_like(x)), initial=0)
        # Sums are taken in float32, in any order, and their error grows like a random walk.
        bound = (2 + np.sqrt(terms)) * 2.0**-23 * sizes
        if any(np.any(error) for _, error in operands):
            bound = bound + with_reals(lambda x, error: np.abs(x) + error) - sizes
    else:
        ends = [corners(*operand) for operand in operands]
        each = (
            itertools.product(*ends)
            if name in ELEMENTWISE
            else ([e[i] for e in ends] for i in (0, -1))
        )
        bound = np.zeros(result.shape)
        for corner in each if any(len(e) > 1 for e in ends) else []:
            bound = np.maximum(bound, distance(exact(*corner), result))
            if name == "Mod":  # Between the corners, a remainder may pass through a whole period.
                wraps = np.trunc(np.divide(*corner)) != np.trunc(operands[0][0] / operands[1][0])
                bound = np.maximum(
                    bound, np.where(wraps, np.abs(operands[1][0]) + operands[1][1], 0)
                )
    if name.startswith("Paged"):  # Its weights are rounded too, and multiply values of about 1.
        bound = bound + 4 * ROUNDING[dtype]
    if dtype in ROUNDING and name != "Cast" and result.dtype.kind in "fc":
        finite = np.where(np.isfinite(result), np.abs(result), 0)
        bound = bound + ROUNDING[dtype] * (finite + np.finfo(dtype).tiny * (finite > 0))
        bound = np.where(finite > np.finfo(dtype).max, np.inf, bound)  # It may have overflowed.
    return result, np.where(np.isnan(bound), 0, bound)


def constant(tensor):
    shape, dtype = tensor["shape"] or [1], tensor["data_type"]
    listed = np.array([] if shape == [0] else tensor["value"], dtype)
    return widened(np.resize(listed, shape))


@np.errstate(all="ignore")
def evaluate(kernel, feed):
    """Each output and assigned input, by name, as its value and its bound."""
    known = {name: (widened(np.atleast_1d(x)), 0) for name, x in feed.items()}
    assigned = set()
    for op in kernel["op_desc"]:
        name, (result,), tensors = op["name"], op["output_desc"], inputs_of(op)
        operands = [(constant(t), 0) if "value" in t else known[t["tensor_name"]] for t in tensors]
        at = attributes_of(op) | kernel.get("target_info", {})
        at["formats"] = [tensor.get("format") for tensor in [*tensors, result]]
        if name in ELEMENTWISE and NZ in at["formats"]:
            for i, (x, bound) in enumerate(operands):
                if at["formats"][i] != NZ:
                    operands[i] = beside_tiles(x), beside_tiles(np.broadcast_to(bound, x.shape))
        function = ELEMENTWISE.get(name) or functools.partial(OTHERS[name], at=at)
        outcome = bounded(name, function, operands, result["data_type"])
        known[result["tensor_name"]] = tuple(x.reshape(result["shape"] or [1]) for x in outcome)

        writes = {}
        if name in ("Assign", "InplaceAssign"):
            writes[0] = bounded(
                "Assign", ELEMENTWISE["Assign"], operands[:2], tensors[0]["data_type"]
            )
        if name == "ReshapeAndCache":
            x = [value for value, _ in operands]
            writes = {2 + i: (cached(x[2 + i], x[i], x[4]), 0) for i in (0, 1)}
        known |= {tensors[i]["tensor_name"]: fresh for i, fresh in writes.items()}
        assigned |= {tensors[i]["tensor_name"] for i in writes}
    names = [tensor["tensor_name"] for tensor in kernel["output_desc"]]
    names += [t["tensor_name"] for t in inputs_of(kernel) if t["tensor_name"] in assigned]
    return {name: known[name] for name in names}


@np.errstate(all="ignore")
def assert_within(actual, value, bound, name=""):
    actual = widened(actual).reshape(value.shape)
    wrong = distance(actual, value) > bound
    assert not wrong.any(), f"{name}: {actual[wrong][:5]}, not {value[wrong][:5]}, at {wrong.sum()}"
    # A bound that let anything pass would test nothing.
    finite = np.abs(value[np.isfinite(value)].astype(complex))
    assert finite.size == 0 or np.median(bound) <= 0.02 * finite.max(), name
