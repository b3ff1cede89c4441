"""The table from ATen's ops to their translators."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.fx import Node

from graft import _ir as ir
from graft._custom import settings_of, signature_of
from graft._eager.dtypes import TYPE_NAMES

DTYPES = {getattr(torch, name): short for short, name in TYPE_NAMES.items()}


class Unsupported(Exception):
    """The node has to run in PyTorch, for this reason."""


def example(argument: Any) -> Any:
    """What tracing knows of an argument: a tensor without elements, or a symbolic number."""
    return argument.meta.get("val") if isinstance(argument, Node) else argument


class Call:
    """What a translator may ask about its node."""

    def __init__(self, node: Node, draw: Callable[[], list[ir.Value]]) -> None:
        self.node = node
        self.draw = draw
        """Gives the key and the counter of fresh random numbers."""

    @property
    def result(self) -> Any:
        """The first one's example."""
        results = example(self.node)
        return results if isinstance(results, torch.Tensor) else next(filter(_is_there, results))

    @property
    def dtype(self) -> str:
        return DTYPES[self.result.dtype]

    def promoted(self, *operands: ir.Operand) -> list[ir.Value]:
        """In the type that PyTorch computes the result in."""
        return [ir.convert(x, ir.wide(self.dtype)) for x in operands]

    def common_dtype(self) -> str:
        """Of the first two arguments."""
        return DTYPES[torch.result_type(*(_like(example(x)) for x in self.node.args[:2]))]


def _is_there(result: Any) -> bool:
    return result is not None


def _like(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return torch.empty([0] * min(value.ndim, 1), dtype=value.dtype)
    return {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}.get(type(value), value)


Translator = TypeVar("Translator", bound=Callable[..., Any])
TRANSLATORS: dict[str, Callable[..., Any]] = {}
"""By name: "max.dim" for one overload, "add" for all, and "prims::var" outside ATen."""


def op(*names: str) -> Callable[[Translator], Translator]:
    """A translator gets a `Call`, and then each argument of the op's schema that is not in
    `IMPLIED`. It may give results in any type: they are converted to PyTorch's."""

    def register(translator: Translator) -> Translator:
        TRANSLATORS.update(dict.fromkeys(names, translator))
        return translator

    return register


IMPLIED = {"dtype", "layout", "device", "pin_memory", "memory_format", "requires_grad"}
"""The result's example says all that these do."""


def find_translator(target: Any) -> Callable[..., Any] | None:
    if not isinstance(target, torch._ops.OpOverload) or target._schema.is_mutable:
        return None
    name = target._schema.name.removeprefix("aten::")
    return (
        TRANSLATORS.get(f"{name}.{target._overloadname}")
        or TRANSLATORS.get(name)
        or _custom(target._schema)
    )


def _custom(schema: Any) -> Callable[..., Any] | None:
    """Tensors are the operands of a registered op, and the other arguments its attributes."""
    if ir.native.custom_signature(schema.name) is None:
        return None
    names = [each.name for each in schema.arguments if each.name not in IMPLIED]

    def translate(_: Call, *arguments: Any) -> Any:
        operands = [each for each in arguments if isinstance(each, ir.Value)]
        attributes = {
            name: each
            for name, each in zip(names, arguments, strict=True)
            if not isinstance(each, ir.Value | None)
        }
        name = signature_of(schema.name)[0]
        results = ir.native.apply_custom(name, operands, settings_of(name, attributes))
        return results if len(schema.returns) > 1 else results[0]

    return translate
