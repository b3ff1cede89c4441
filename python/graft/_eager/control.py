"""Branches and loops that can be traced."""

from collections.abc import Callable
from typing import Any

from graft import _ir as ir
from graft import _native
from graft._eager import trees
from graft._eager.dispatch import state
from graft._eager.tensor import Tensor, operand
from graft._errors import error


def _truth(condition: Any) -> ir.Value:
    x = operand(condition)._value()
    if ir.count(x.shape) != 1:
        raise error(f"a condition must be one number, and is {condition!r}", "graft.ops.where")
    return ir.convert(ir.reshape(x, []), "bool")


def _values_like(first: Any, second: Any, what: str) -> list[ir.Value]:
    """Of the second tree."""
    (models, shape), (others, own) = trees.tensors(first), trees.tensors(second, like=first)
    if own != shape:
        raise error(f"{what} are not nested alike", "the same keys and lengths in both")
    for a, b in zip(models, others, strict=True):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            raise error(f"{what} differ: {a!r} and {b!r}", "the same types and shapes in both")
    return [ir.reshape(b._value(), a.shape) for a, b in zip(models, others, strict=True)]


def cond(
    condition: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """Calls one of the functions on the operands.

    In a traced function both are computed, and one's results are picked. No gradient comes through
    the other.
    """
    if state.trace is None or not isinstance(condition, Tensor):
        return (if_true if condition else if_false)(*operands)
    yes = if_true(*operands)
    others = _values_like(yes, if_false(*operands), "the results of the two branches")
    tensors, shape = trees.tensors(yes)
    picked = [
        ir.select(_truth(condition), a._value(), b) for a, b in zip(tensors, others, strict=True)
    ]
    return shape.build(state.trace.wrap(picked))


def while_loop(goes_on: Callable[[Any], Any], body: Callable[[Any], Any], first: Any) -> Any:
    """Replaces the variables by what `body` makes of them, for as long as `goes_on` says so.

    They are tensors or numbers, or dicts, lists and tuples of them. In a traced function they keep
    their types and shapes, and have no gradient.
    """
    trace = state.trace
    tensors, shape = trees.tensors(first)
    if trace is None:
        variables = shape.build(tensors)
        while goes_on(variables):
            variables = body(variables)
        return variables

    def one_round(carried: list[ir.Value]) -> list[ir.Value]:
        variables = shape.build(trace.wrap(carried))
        nexts = _values_like(variables, body(variables), "a loop's variables and their next values")
        return [_truth(goes_on(shape.build(trace.wrap(nexts)))), *nexts]

    starts = _truth(goes_on(shape.build(tensors)))
    return shape.build(trace.wrap(_native.loop(starts, [x._value() for x in tensors], one_round)))
