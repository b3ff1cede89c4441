"""`register_op`: an op of the user's own, which models reach by its name."""

import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from graft import _native
from graft._eager.dispatch import Build, Op, Trace, tracing
from graft._eager.tensor import Tensor, operand
from graft._errors import error, suggest, wrong_type
from graft._ir import Value
from graft._options import OptionValue, Path, make_options

Rule = Callable[..., Any] | str | None

_functions: dict[tuple[str, str], Callable[..., Any]] = {}
"""By op and rule."""


class CustomOp:
    """What `register_op` gives. It is called with tensors, and with its attributes as keywords."""

    def __init__(self, _name: str, /) -> None:
        self.name = _name

    def __call__(self, *operands: Any, **attributes: float) -> Any:
        settings = settings_of(self.name, attributes)
        results = _op(self.name, len(operands), *settings)(*map(operand, operands))
        return results[0] if len(results) == 1 else tuple(results)

    def conform(self, *, config: Path | None = None, **options: OptionValue) -> None:
        """Checks its kernel on a device against its decomposition, as `graft conform` does.

        Raises if they differ, or if the device has no kernel for it.
        """
        verdicts = _native.check_custom(self.name, make_options(config, options))
        results = {result for _, result, _ in verdicts}
        if "failed" in results or "passed" not in results:
            lines = [f"{provider}: {result}: {why}" for provider, result, why in verdicts if why]
            raise _native.Error("\n".join([f"'{self.name}' does not conform", *lines]))


@lru_cache(1024)
def _op(name: str, _count: int, *settings: float) -> Op:
    return Op(name, lambda values: _native.apply_custom(name, values, settings))


def signature_of(name: str) -> tuple[str, list[str], list[tuple[str, float, bool]]]:
    signature = _native.custom_signature(name)
    assert signature is not None
    return signature


def settings_of(name: str, attributes: dict[str, Any]) -> list[float]:
    """All of the op's attributes, in its order."""
    defaults = {key: default for key, default, _ in signature_of(name)[2]}
    for key, value in attributes.items():
        if key not in defaults:
            raise error(f"'{name}' has no attribute '{key}'", suggest(key, defaults or ["none"]))
        if not isinstance(value, Real | np.bool_):
            raise wrong_type(f"the attribute '{key}'", value, "a number")
    return [float(value) for value in (defaults | attributes).values()]


def rule_of(name: str, rule: str, settings: Sequence[float]) -> Build:
    """The engine calls this."""
    attributes = {
        key: int(value) if is_whole else value
        for (key, _, is_whole), value in zip(signature_of(name)[2], settings, strict=True)
    }

    def build(values: list[Value]) -> list[Value]:
        function = _functions[name, rule]
        try:
            inspect.signature(function).bind(*values, **attributes)
        except TypeError as misfit:
            wanted = "operands, results and their gradients" if rule == "gradient" else "operands"
            raise error(str(misfit), f"take the {wanted}, and then the attributes") from None
        except ValueError:
            pass  # A built-in function does not tell.
        with tracing(Trace(names_nodes=False)) as trace:
            given = function(*trace.wrap(values), **attributes)
            results = given if isinstance(given, tuple | list) else [given]
            if rule == "gradient":
                results = [0.0 if each is None else each for each in results]
            return [_as_tensor(each)._value() for each in results]

    return build


def _as_tensor(result: Any) -> Tensor:
    if result is None:
        raise error("it returns None", "return a tensor")
    return operand(result)


def _signature(function: Callable[..., Any]) -> str:
    parameters = inspect.signature(function).parameters.values()
    for each in parameters:
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            raise error(f"an op cannot take {each}", "name each operand, or give a signature")
        if each.default is not each.empty and not isinstance(each.default, Real):
            raise wrong_type(f"the attribute '{each.name}'", each.default, "a number")
    return ", ".join(
        each.name
        if each.default is each.empty
        else f"{each.name}={int(each.default) if isinstance(each.default, bool) else each.default}"
        for each in parameters
    )


def register_op(
    name: str,
    decomposition: Rule = None,
    *,
    signature: str | None = None,
    type_rule: Rule = None,
    gradient: Rule = None,
    vector_kernel: str | None = None,
    group_kernel: str | None = None,
    example: str | None = None,
) -> CustomOp:
    """Lets ONNX, Paddle and PyTorch models use an op by this name. See docs/custom-ops.md.

    Each rule is a function on tensors, or a formula. Without a `signature`, the op has the
    parameters of its decomposition or type rule, and one result. A default makes an attribute.
    """
    rules = {"decomposition": decomposition, "type_rule": type_rule, "gradient": gradient}
    functions = {rule: each for rule, each in rules.items() if callable(each)}
    if signature is None:
        model = functions.get("decomposition") or functions.get("type_rule")
        if model is None:
            raise error(f"the custom op '{name}' needs a signature", 'signature="x, a -> y"')
        signature = _signature(model)
    given = {rule: each for rule, each in rules.items() if rule not in functions} | {
        "name": name,
        "signature": signature,
        "vector_kernel": vector_kernel,
        "group_kernel": group_kernel,
        "example": example,
    }
    texts = {}
    for key, text in given.items():
        if not isinstance(text, str | None):
            raise wrong_type(key, text, "text")
        texts[key] = text or ""
    name = _native.register_op(texts, list(functions))
    _functions.update({(name, rule): function for rule, function in functions.items()})
    _op.cache_clear()
    return CustomOp(name)
