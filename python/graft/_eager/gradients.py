"""`grad` and `value_and_grad`: by a tape of eager ops, or as a transform of a traced graph."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from graft import _ir as ir
from graft import _native
from graft._eager import trees
from graft._eager.dispatch import Op, Tape, Trace, default_device, op, state
from graft._eager.tensor import Tensor
from graft._errors import error, wrong_type

Function = Callable[..., Any]
Call = Callable[[list[Tensor]], tuple[Tensor, Any]]
"""From the targets to the number that is differentiated, and to all that the function returns."""

_IDENTITY = Op("identity", list)


def _filled(number: int, x: ir.Value) -> ir.Value:
    return ir.full(x.shape, number, x.dtype)


def _in_graph(trace: Trace, call: Call, targets: list[Tensor]) -> tuple[Any, list[Tensor]]:
    values = [_native.distinct(x._value()) for x in targets]
    loss, result = call(trace.wrap(values))
    seed = _filled(1, loss._value())
    return result, trace.wrap(_native.differentiate([loss._value()], [seed], values, False))


def _on_tape(call: Call, given: list[Tensor]) -> tuple[Any, list[Tensor]]:
    tape = Tape()
    targets = [Tensor(x._elements(), x._place or default_device()) for x in given]
    for x, target in zip(given, targets, strict=True):
        _IDENTITY._record([x], [target])
        target._tapes += (tape,)
    try:
        loss, result = call(targets)
    finally:
        tape.is_open = False
        entries, tape.entries = tape.entries, []

    sums = {id(loss): op("ones", _filled, 1)(_detached(loss))[0]}
    gated: set[int] = set()  # Those whose gradients `where` may have put zeros in.
    while entries:
        applied, operands, results = entries.pop()
        seeds = [sums.pop(id(y), None) for y in results]
        if all(seed is None for seed in seeds):
            continue
        wanted = tuple(tape in x._tapes for x in operands)
        seeded = tuple(
            seed is not None and tape in y._tapes for seed, y in zip(seeds, results, strict=True)
        )
        is_gated = any(id(y) in gated for y in results)
        if is_gated or applied.name == "where":
            gated.update(map(id, operands))
        backward = applied.backward(wanted, seeded, is_gated)
        parts = backward(*operands, *(seed for seed in seeds if seed is not None))
        for x, part in zip((x for x in operands if tape in x._tapes), parts, strict=True):
            sums[id(x)] = sums[id(x)] + part if id(x) in sums else part
    zeros = op("zeros", _filled, 0)
    return result, [sums[id(x)] if id(x) in sums else zeros(_detached(x))[0] for x in targets]


def _detached(x: Tensor) -> Tensor:
    return Tensor(x._native, x._place)


def value_and_grad(
    function: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Function:
    """A function that gives the result, and its gradient by the arguments at `argnums`.

    Those are tensors or arrays of floats, or dicts, lists and tuples of them. The result is one
    float, or with `has_aux` a pair of that and anything else.
    """
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    @wraps(function)
    def differentiated(*arguments: Any, **keywords: Any) -> tuple[Any, Any]:
        count = len(arguments)
        if not all(-count <= i < count for i in positions) or len(
            {i % count for i in positions}
        ) < len(positions):
            raise error(
                f"argnums is {argnums}, with {count} arguments", "their positions, each once"
            )
        targets, shape = trees.tensors([arguments[i] for i in positions])
        for name, x in zip(shape.paths("argument"), targets, strict=True):
            if not ir.is_float(x._type()):
                raise error(f"{name} holds {x.dtype}, which has no gradient", "floats, or argnums")
        if not targets:
            raise wrong_type("what is differentiated by", arguments[positions[0]], "a tensor")

        def call(fresh: list[Tensor]) -> tuple[Tensor, Any]:
            replaced = list(arguments)
            for i, tree in zip(positions, shape.build(fresh), strict=True):
                replaced[i] = tree
            result = function(*replaced, **keywords)
            loss = result[0] if has_aux and isinstance(result, tuple | list) else result
            if not isinstance(loss, Tensor) or (has_aux and loss is result):
                remedy = "return (loss, anything)" if has_aux else "a tensor, or has_aux=True"
                raise wrong_type("the result to differentiate", loss, remedy)
            if not ir.is_float(loss._type()) or ir.count(loss.shape) != 1:
                raise error(f"the result must be one float, and is {loss!r}", "its sum or mean")
            return loss, result

        result, gradients = (
            _in_graph(state.trace, call, targets) if state.trace else _on_tape(call, targets)
        )
        by_argument = shape.build(gradients)
        return result, by_argument[0] if isinstance(argnums, int) else tuple(by_argument)

    return differentiated


def grad(function: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function:
    """As `value_and_grad`, but it gives the gradient, or with `has_aux` that and the aux."""
    both = value_and_grad(function, argnums, has_aux)

    @wraps(function)
    def gradient(*arguments: Any, **keywords: Any) -> Any:
        result, gradients = both(*arguments, **keywords)
        return (gradients, result[1]) if has_aux else gradients

    return gradient
