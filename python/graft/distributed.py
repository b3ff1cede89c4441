"""The job that a launcher has started, and collectives on tensors.

Every rank of a `group` makes the same calls, in the same order. A group is a sequence of ranks, and
by default all. Each op gives a new tensor, works under `graft.jit`, and has a gradient: that of the
sum of all the ranks' results.
"""

from collections.abc import Sequence
from functools import cache
from operator import index
from typing import Any

from graft import _native
from graft._eager.dispatch import op
from graft._eager.tensor import Tensor, operand
from graft._errors import error, wrong_type

__all__ = [
    "all_gather",
    "all_reduce",
    "all_to_all",
    "barrier",
    "broadcast",
    "local_rank",
    "rank",
    "receive",
    "reduce",
    "reduce_scatter",
    "role",
    "send",
    "size",
]

Group = Sequence[int] | None

_join = cache(_native.join)


def rank() -> int:
    """Like all else here, the first call waits for the other ranks. Without a launcher, it is 0."""
    return _join()[0]


def size() -> int:
    return _join()[1]


def local_rank() -> int:
    """The index of the device that the launcher has meant for this rank."""
    return _join()[2]


def role() -> str:
    """Usually "worker". Under TF_CONFIG also "ps" or "evaluator", each a job of one."""
    return _join()[3]


def _apply(
    kind: str, x: Any, group: Group, root: int | None = None, reduction: str = "sum"
) -> Tensor:
    try:
        ranks = tuple(map(index, range(size()) if group is None else group))
    except TypeError:
        raise wrong_type("the group", group, "a list of ranks") from None
    if len(set(ranks)) < len(ranks) or not set(ranks) <= set(range(size())):
        raise error(
            f"{kind} cannot be among the ranks {list(ranks)}",
            f"different ones, from 0 to {size() - 1}",
        )
    for what, member in (("this rank", rank()), ("the root", root)):
        if member is not None and member not in ranks:
            raise error(
                f"{kind}: {what}, {member!r}, is not in the group {list(ranks)}",
                "a rank of the group",
            )
    place = ranks.index(rank()), 0 if root is None else ranks.index(root)
    return op(kind, _native.collective, kind, ranks, *place, str(reduction))(operand(x))[0]


def broadcast(x: Any, root: int = 0, group: Group = None) -> Tensor:
    """The root's `x`. That of the others only tells the type and shape."""
    return _apply("broadcast", x, group, root)


def all_reduce(x: Any, reduction: str = "sum", group: Group = None) -> Tensor:
    """`reduction` is "sum", "max", "min" or "product"."""
    return _apply("all_reduce", x, group, reduction=reduction)


def reduce(x: Any, root: int = 0, reduction: str = "sum", group: Group = None) -> Tensor:
    """The other ranks get zeros."""
    return _apply("reduce", x, group, root, reduction)


def all_gather(x: Any, group: Group = None) -> Tensor:
    """The ranks' tensors, joined along the first axis."""
    return _apply("all_gather", x, group)


def reduce_scatter(x: Any, reduction: str = "sum", group: Group = None) -> Tensor:
    """This rank's part of the reduction, which is cut along the first axis."""
    return _apply("reduce_scatter", x, group, reduction=reduction)


def all_to_all(x: Any, group: Group = None) -> Tensor:
    """This rank's part of each rank's tensor, joined along the first axis."""
    return _apply("all_to_all", x, group)


def send(x: Any, to: int) -> Tensor:
    """Waits for the `receive`. Gives a zero: in a loss, it brings `x` the gradient from there."""
    return _apply("send", x, [rank(), to], to).sum()


def receive(like: Any, source: int) -> Tensor:
    """A tensor of the type, shape and device of `like`. If that has a gradient, one goes back."""
    return _apply("receive", like, [source, rank()], source)


def barrier(group: Group = None) -> None:
    _apply("barrier", 0.0, group)
