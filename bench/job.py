"""What an engine's process is asked to run, and what it tells of its start."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from engines import Options, Outputs


@dataclass(frozen=True)
class Job:
    model: Path
    options: Options
    """graft's. The peers heed only `threads`."""
    sizes: dict[str, int]
    """What the inputs make of the model's named axes."""
    inductor_cache: Path
    trains: bool = False
    spares_memory: bool = False
    """Whether PyTorch is to run as it needs least, rather than as it is fastest."""

    @property
    def threads(self) -> int:
        return int(self.options["threads"])


@dataclass(frozen=True)
class Startup:
    seconds: float
    """From opening the model to its first result."""
    peak_bytes: int
    idle_bytes: int = 0
    """Before it opened the model."""


class Running(NamedTuple):
    run: Callable[[], Any]
    """Only this is timed, so it gives whatever the engine's own result is."""
    to_arrays: Callable[[Any], Outputs] = list


class Ready(NamedTuple):
    """An engine that has been imported and has its inputs, but has not seen the model."""

    version: str
    open: Callable[[], Running]
