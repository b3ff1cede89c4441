"""Ops that make a tensor from nothing, and random ones."""

import math

from graft import _ir as ir
from graft._ir import Operand, Size, Value
from graft._torch.strides import is_dense
from graft._torch.table import Call, Unsupported, op

op("full")(lambda c, shape, number: ir.full(shape, number, c.dtype))
op("full_like")(lambda c, x, number: ir.full(x.shape, number, c.dtype))
op("scalar_tensor")(lambda c, number: ir.convert(number, c.dtype))
op("fill")(lambda c, x, number: ir.full(x.shape, number, c.dtype))
op("empty_like")(lambda c, x: ir.full(x.shape, 0, c.dtype))
op("empty", "empty_permuted")(lambda c, shape, *_: ir.full(shape, 0, c.dtype))
op("prims::iota")(lambda _, count, start, step: ir.iota(count) * step + start)


@op("empty_strided")
def empty_strided(c: Call, shape: list[Size], _strides: list[Size]) -> Value:
    if not is_dense(c.result):
        raise Unsupported("its result has gaps between the elements")
    return ir.full(shape, 0, c.dtype)


op("new_empty_strided")(lambda c, _like, shape, strides: empty_strided(c, shape, strides))


def _counted(positions: Value, start: Operand, step: Operand) -> Value:
    return ir.each("add", positions * step, start)


@op("arange.start", "arange.start_step")
def arange(c: Call, start: Operand, end: Operand, step: Operand = 1) -> Value:
    if not any(isinstance(x, float | Value) for x in (start, end, step)):
        return _counted(ir.iota(-((start - end) // step)), start, step)
    if not ir.is_float(c.dtype):
        raise Unsupported("it counts integers from bounds that are none")
    count = math.ceil((end - start) / step)
    return _counted(ir.convert(ir.iota(count), "f64"), start, step)


op("arange.default")(lambda c, end: arange(c, 0, end))


def uniform(c: Call, shape: list[Size], dtype: str = "f32") -> Value:
    return ir.one("random_uniform", *c.draw(), shape=shape, dtype=dtype)


def _without_generator(generator: object) -> None:
    if generator is not None:
        raise Unsupported("it has a generator of its own")


@op("rand.default")
def rand(c: Call, shape: list[Size]) -> Value:
    numbers = uniform(c, shape, ir.wide(c.dtype))
    # Rounding to a half must not give 1.
    steps = {"f16": 2**11, "bf16": 2**8}.get(c.dtype)
    return ir.each("floor", numbers * steps) / steps if steps else numbers


@op("randn.default")
def randn(c: Call, shape: list[Size]) -> Value:
    key, counter = c.draw()
    return ir.native.random_normal(key, counter, shape, ir.wide(c.dtype))


op("rand_like.default")(lambda c, x: rand(c, x.shape))
op("randn_like.default")(lambda c, x: randn(c, x.shape))


@op("bernoulli.p", "bernoulli.Tensor")
def bernoulli(c: Call, x: Value, chance: Operand, generator: object) -> Value:
    _without_generator(generator)
    return uniform(c, x.shape) < ir.convert(chance, "f32")


op("bernoulli.default")(lambda c, chances, generator: bernoulli(c, chances, chances, generator))


@op("randint.low")
def randint(c: Call, low: Size, high: Size, shape: list[Size]) -> Value:
    if high - low > 2**32:
        raise Unsupported("its range is too wide to be drawn from evenly")
    return ir.each("add", ir.convert(uniform(c, shape, "f64") * (high - low), "i64"), low)


op("randint.default")(lambda c, high, shape: randint(c, 0, high, shape))


@op("uniform.default")
def uniform_between(c: Call, x: Value, low: float, high: float, generator: object) -> Value:
    _without_generator(generator)
    return rand(c, x.shape) * (high - low) + low


@op("normal_functional")
def normal(c: Call, x: Value, mean: float, deviation: float, generator: object) -> Value:
    _without_generator(generator)
    return randn(c, x.shape) * deviation + mean


op("prims::normal")(lambda c, shape, *how: normal(c, ir.full(shape, 0, c.dtype), *how))


@op("native_dropout")
def dropout(c: Call, x: Value, chance: float, is_training: bool | None) -> list[Value]:
    if is_training is False:
        return [x, ir.full(x.shape, 1, "bool")]
    kept = uniform(c, x.shape) >= chance
    return [dropped(c, x, kept, 1 / (1 - chance) if chance < 1 else 0), kept]


@op("native_dropout_backward")
def dropped(c: Call, x: Value, kept: Value, scale: float) -> Value:
    x, factor = c.promoted(x, scale)
    return x * ir.select(kept, factor, 0)
