"""A Trainer's optimisers, with the keywords and defaults of `torch.optim`, and its schedules."""

from collections.abc import Callable
from dataclasses import KW_ONLY, asdict, dataclass

from graft import _native
from graft._errors import assign, error, wrong_type

__all__ = ["LAMB", "SGD", "Adam", "AdamW", "schedule"]


@dataclass(frozen=True)
class _Optimizer:
    lr: float = 1e-3

    def __post_init__(self) -> None:
        self._native().check()

    def _native(self) -> _native.Optimizer:
        optimizer, fields = _native.Optimizer(), asdict(self)
        kinds = _native.OptimizerKind.__members__
        optimizer.kind = next(kinds[c.__name__] for c in type(self).__mro__ if c.__name__ in kinds)
        if "betas" in fields:
            try:
                fields["beta1"], fields["beta2"] = fields.pop("betas")
            except (TypeError, ValueError):
                raise error("betas must be two numbers", "betas=(0.9, 0.999)") from None
        assign(optimizer, fields)
        return optimizer


@dataclass(frozen=True)
class SGD(_Optimizer):
    momentum: float = 0
    dampening: float = 0
    weight_decay: float = 0
    nesterov: bool = False
    _: KW_ONLY
    maximize: bool = False


@dataclass(frozen=True)
class Adam(_Optimizer):
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0
    amsgrad: bool = False
    _: KW_ONLY
    maximize: bool = False


@dataclass(frozen=True)
class AdamW(Adam):
    weight_decay: float = 1e-2


@dataclass(frozen=True)
class LAMB(_Optimizer):
    """AdamW, with each tensor's update scaled to the learning rate times the tensor's norm."""

    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-6
    weight_decay: float = 1e-2


def schedule(decay: str, total: int = 0, warmup: int = 0) -> Callable[[int], float]:
    """From the number of updates so far to a factor on the learning rate.

    It rises to 1 over `warmup` updates, and is then "constant", or falls to 0 at `total`: "linear"
    or "cosine".
    """
    try:
        return _native.schedule(decay, total, warmup)
    except TypeError:
        raise wrong_type(
            "a schedule", (decay, total, warmup), 'schedule("cosine", 1000, 50)'
        ) from None
