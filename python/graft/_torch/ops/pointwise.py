"""Ops that work element by element."""

import math
import operator
from collections.abc import Callable
from functools import partial

from graft import _ir as ir
from graft._ir import Operand, Value, each, equal, select
from graft._torch.table import Call, Unsupported, op

log1p, expm1 = ir.native.log_one_plus, ir.native.exp_minus_one
absolute, exp, log = partial(each, "abs"), partial(each, "exp"), partial(each, "log")
sqrt, floor, atan2 = partial(each, "sqrt"), partial(each, "floor"), partial(each, "atan2")


def on_floats(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: function(x) if ir.is_float(x.dtype) else x


def with_sign_of(x: Value, size: Value) -> Value:
    return select(x < 0, -size, size)


def truncated(x: Value) -> Value:
    return select(x < 0, each("ceil", x), floor(x))


def asinh(x: Value) -> Value:
    size = absolute(x)
    near = log1p(size + size * size / (1 + sqrt(1 + size * size)))
    return with_sign_of(x, select(size > 1e9, log(size) + math.log(2), near))


def acosh(x: Value) -> Value:
    return select(x > 1e9, log(x) + math.log(2), log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))


def cosh(x: Value) -> Value:
    # In two factors, as exp overflows a little before cosh does.
    root = exp(absolute(x) / 2)
    return root * (root / 2) + 0.5 / (root * root)


def sinh(x: Value) -> Value:
    return select(absolute(x) < 20, (expm1(x) - expm1(-x)) / 2, with_sign_of(x, cosh(x)))


# fmt: off
FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: partial(each, name) for name in (
        "abs", "neg", "sqrt", "exp", "log", "erf", "tanh", "sin", "cos", "atan2", "mul", "maximum",
        "minimum", "relu", "sigmoid", "silu")},
    "ceil":                on_floats(partial(each, "ceil")),
    "floor":               on_floats(floor),
    "round.default":       on_floats(partial(each, "round")),
    "trunc":               on_floats(truncated),
    "acos":                lambda x: atan2(sqrt((1 - x) * (1 + x)), x),
    "asin":                lambda x: atan2(x, sqrt((1 - x) * (1 + x))),
    "atan":                lambda x: atan2(x, 1),
    "tan":                 lambda x: each("sin", x) / each("cos", x),
    "acosh":               acosh,
    "asinh":               asinh,
    "atanh":               lambda x: (log1p(x) - log1p(-x)) / 2,
    "cosh":                cosh,
    "sinh":                sinh,
    "expm1":               expm1,
    "exp2":                lambda x: each("pow", 2, x),
    "log1p":               log1p,
    "log2":                lambda x: log(x) / math.log(2),
    "log10":               lambda x: log(x) / math.log(10),
    "reciprocal":          lambda x: 1 / x,
    "rsqrt":               lambda x: 1 / sqrt(x),
    "sign":                lambda x: ir.convert(x > 0, x.dtype) - ir.convert(x < 0, x.dtype),
    "fmod":                partial(each, "rem"),
    "remainder":           ir.floored_remainder,
    "floor_divide":        ir.floored_quotient,
    "bitwise_and":         operator.and_,
    "bitwise_or":          operator.or_,
    "bitwise_xor":         operator.xor,
    "bitwise_left_shift":  partial(each, "shift_left"),
    "bitwise_right_shift": partial(each, "shift_right"),
    "__lshift__":          partial(each, "shift_left"),
    "__rshift__":          partial(each, "shift_right"),
    "prims::fma":          lambda a, b, c: a * b + c,
    "hardtanh":            partial(each, "clamp"),
    "leaky_relu":          lambda x, slope: select(x > 0, x, x * slope),
    "elu":                 lambda x, alpha, scale, inner:
                               select(x > 0, x, alpha * expm1(x * inner)) * scale,
    "threshold_backward":  lambda dy, x, threshold: select(x <= threshold, 0, dy),
}
"""Their operands are promoted to the result's type."""

COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "eq": equal,       "ne": lambda a, b: ~equal(a, b),
    "lt": operator.lt, "le": operator.le,
    "gt": operator.gt, "ge": operator.ge,
}

LOGIC: dict[str, Callable[..., Value]] = {
    "logical_and": operator.and_, "logical_or":  operator.or_,
    "logical_xor": operator.xor,  "logical_not": operator.invert,
}
# fmt: on

for name, f in FUNCTIONS.items():
    op(name)(lambda c, *xs, f=f: f(*c.promoted(*xs)))
for name, f in COMPARISONS.items():
    op(name)(lambda c, *xs, f=f: f(*(ir.convert(x, c.common_dtype()) for x in xs)))
for name, f in LOGIC.items():
    op(name)(lambda _, *xs, f=f: f(*(ir.convert(x, "bool") for x in xs)))

op("bitwise_not")(lambda _, x: ~x)
op("isnan")(lambda _, x: ir.is_nan(x))
op("isinf")(lambda _, x: equal(absolute(ir.convert(x, _real(x.dtype))), math.inf))
op("where.self")(lambda c, mask, a, b: select(mask, *(ir.convert(x, c.dtype) for x in (a, b))))
op("gelu")(lambda c, x, how: each("gelu", *c.promoted(x), approximate=int(how == "tanh")))


def _real(dtype: str) -> str:
    return dtype if ir.is_float(dtype) else "f32"


def _scaled(c: Call, a: Operand, b: Operand, alpha: Operand) -> list[Value]:
    a, b, factor = c.promoted(a, b, alpha)
    return [a, b if isinstance(alpha, int | float) and alpha == 1 else b * factor]


op("add")(lambda *arguments: operator.add(*_scaled(*arguments)))
op("sub")(lambda *arguments: operator.sub(*_scaled(*arguments)))


@op("div", "true_divide")
def div(c: Call, a: Operand, b: Operand, rounding: str | None = None) -> Value:
    x, y = c.promoted(a, b)
    if rounding == "floor":
        return ir.floored_quotient(x, y)
    return on_floats(truncated)(ir.convert(x / y, c.dtype)) if rounding == "trunc" else x / y


@op("pow")
def power(c: Call, base: Operand, exponent: Operand) -> Value:
    x, n = c.promoted(base, exponent)
    if isinstance(exponent, float) and abs(exponent) == 0.5:
        return sqrt(x) if exponent > 0 else 1 / sqrt(x)
    return each("pow", x, n)


@op("clamp")
def clamp(c: Call, x: Value, low: Operand, high: Operand) -> Value:
    if isinstance(low, int | float) and isinstance(high, int | float) and low <= high:
        return each("clamp", *c.promoted(x, low, high))
    for limit, name in ((low, "maximum"), (high, "minimum")):
        if limit is not None:
            x = each(name, *c.promoted(x, limit))
    return x


@op("round.decimals")
def round_to(c: Call, x: Value, decimals: int) -> Value:
    x, unit = c.promoted(x, 10.0 ** abs(decimals))
    return each("round", x * unit) / unit if decimals >= 0 else each("round", x / unit) * unit


@op("gelu_backward")
def gelu_backward(c: Call, dy: Value, x: Value, how: str) -> Value:
    dy, x = c.promoted(dy, x)
    if how != "tanh":
        density = exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
        return dy * (each("erf", x * math.sqrt(0.5)) * 0.5 + 0.5 + x * density)
    steep, cubic = math.sqrt(2 / math.pi), x * x * 0.044715
    curve = each("tanh", x * (1 + cubic) * steep)
    return dy * 0.5 * (1 + curve + x * (1 - curve * curve) * (1 + 3 * cubic) * steep)


@op("_to_copy", "prims::convert_element_type")
def to_copy(c: Call, x: Value, _non_blocking: bool = False) -> Value:
    # PyTorch goes through int64, so -1.0 becomes the byte 255.
    wraps = ir.is_float(x.dtype) and c.dtype in ("u8", "i8", "i16")
    return ir.convert(x, "i32") if wraps else x


@op("view.dtype")
def view_as(c: Call, x: Value) -> Value:
    if c.result.element_size() != c.node.args[0].meta["val"].element_size():
        raise Unsupported("it changes the size of the elements")
    return x if x.dtype == c.dtype else each("bitcast", x, to=c.dtype)
