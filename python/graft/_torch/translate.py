"""Translating the nodes of an FX graph, one at a time."""

import operator
import re
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

import graft._torch.ops  # noqa: F401
from graft import _ir as ir
from graft._native import Error
from graft._torch.strides import hint
from graft._torch.table import DTYPES, IMPLIED, Call, Unsupported, example, find_translator

_ON_SIZES: dict[Any, Callable[..., Any]] = {
    **{f: f for f in (operator.add, operator.sub, operator.mul, operator.neg)},
    **{f: f for f in (operator.floordiv, operator.mod)},
    torch.sym_min: ir.native.least,
    torch.sym_max: ir.native.greatest,
    torch.sym_sum: sum,
}
_CASTS = {"aten._to_copy", "prims.convert_element_type"}


def op_name(node: Node) -> str:
    target = getattr(node.target, "overloadpacket", node.target)
    return str(target if hasattr(target, "overloads") else getattr(target, "__name__", target))


def node_name(node: Node) -> str:
    """With the path of the user's module, if it came from one."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    path = "".join(path for path, _ in list(stack.values())[-1:])
    path = re.sub(r"^\w\['\w+'\]|_modules\[|['\]]", "", path).strip(".")
    return f"{path}/{node.name}" if path else str(node.name)


def _arguments(node: Node) -> list[Any]:
    return [
        node.args[i] if i < len(node.args) else node.kwargs.get(each.name, each.default_value)
        for i, each in enumerate(node.target._schema.arguments)
        if each.name not in IMPLIED
    ]


def _conformed(result: Any, expected: Any) -> Any:
    if isinstance(expected, list | tuple):
        return [_conformed(*pair) for pair in zip(result, expected, strict=True)]
    if isinstance(expected, torch.Tensor) and result is not None:
        return ir.convert(result, DTYPES[expected.dtype])
    return None if expected is None else result


def translate(node: Node, value_of: Callable[[Node], Any], key: Callable[[], ir.Value]) -> Any:
    """`key` gives the run's key for random numbers."""
    if node.target is operator.getitem:
        return value_of(node.args[0])[node.args[1]]
    if node.target in _ON_SIZES:
        return _ON_SIZES[node.target](*map_arg(node.args, value_of))
    translator = find_translator(node.target)
    if translator is None:
        raise Unsupported("graft has no such op")
    arguments = [_listed(each) for each in map_arg(_arguments(node), value_of)]
    name, label = op_name(node), node_name(node)
    # The precision policy leaves alone what the model calls a cast.
    ir.native.come_from("Cast" if name in _CASTS else name, label)
    call = Call(node, lambda: [key(), ir.convert(node.meta["position"], "u64")])
    try:
        return _conformed(translator(call, *arguments), example(node))
    except Error as error:
        raise Error(f"{name} '{label}': {error}") from None


def _listed(argument: Any) -> Any:
    return list(argument) if isinstance(argument, list | tuple) else argument


def misfit(value: Any) -> str | None:
    """Why the engine cannot hold this argument or result."""
    if isinstance(value, list | tuple):
        return next(filter(None, map(misfit, value)), None)
    if not isinstance(value, torch.Tensor):
        return None
    if value.device.type != "cpu":
        return f"its tensors are on PyTorch's device '{value.device}'"
    if value.layout != torch.strided or value.is_nested:
        return "its tensors are sparse or nested"
    return None if value.dtype in DTYPES else f"graft has no {value.dtype}"


def _stand_in(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_stand_in(each) for each in value]
    if isinstance(value, torch.Tensor):
        return ir.native.stand_in(DTYPES[value.dtype], [hint(size) for size in value.shape])
    if isinstance(value, float | torch.SymFloat):
        return ir.native.stand_in("f64", [])
    if isinstance(value, torch.SymBool):
        return ir.native.stand_in("bool", [])
    return hint(value) if isinstance(value, torch.SymInt) else value


def _check(result: Any, expected: Any) -> None:
    if isinstance(expected, list | tuple):
        for pair in zip(result, expected, strict=True):
            _check(*pair)
    elif isinstance(result, ir.Value) and not _is_data_dependent(expected):
        shape = [hint(size) for size in expected.shape]
        if result.shape != shape:
            raise Unsupported(f"graft would give the shape {result.shape}, not {shape}")


def _is_data_dependent(tensor: Any) -> bool:
    return any(isinstance(size, torch.SymInt) and not size.node.has_hint() for size in tensor.shape)


def objection(node: Node) -> str | None:
    """Why the node has to run in PyTorch. It is tried out, on typical sizes."""
    expected = example(node)
    if node.target is operator.getitem:
        return None
    if reason := misfit([expected, *map(example, node.all_input_nodes)]):
        return reason
    if node.target in _ON_SIZES:
        operands = [expected, *map(example, node.all_input_nodes)]
        are_sizes = all(isinstance(each, int | torch.SymInt) for each in operands)
        return None if are_sizes else "it is arithmetic on real numbers"

    def rehearse(_: list[ir.Value]) -> list[ir.Value]:
        key = ir.native.stand_in("u64", [])
        _check(translate(node, lambda x: _stand_in(example(x)), lambda: key), expected)
        return []

    try:
        ir.native.rehearse(rehearse)
    except (Unsupported, Error) as refusal:
        return str(refusal).splitlines()[0]
    except Exception as surprise:  # Whatever a translator did not expect, PyTorch can compute.
        return f"its translator does not expect these arguments: {surprise!r}"
    return None
