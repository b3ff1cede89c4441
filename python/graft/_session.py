"""`Session`: a model on a device, with the calls of ONNX Runtime's `InferenceSession`."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from graft import _native
from graft._arrays import Array, as_complex, as_parts, input_name, to_tensor, writable_view
from graft._eager.dtypes import TYPE_NAMES
from graft._eager.tensor import Tensor, resident
from graft._errors import error, suggest, wrong_type
from graft._life_cycle import in_background
from graft._options import OptionValue, Path, checked_text, encoded, make_options

if TYPE_CHECKING:
    from torch.export import ExportedProgram

_ONNX_TYPES = TYPE_NAMES | {"f32": "float", "f64": "double"}


@dataclass(frozen=True)
class Port:
    """An input or output, as the model declares it."""

    name: str
    shape: list[int | str | None]
    """A varying size is its name, or None if it has none."""
    type: str
    """Such as "tensor(float)"."""


class Session:
    """A model on a device. Many threads may run it at once."""

    def __new__(cls, model: object = None, **_: object) -> "Session":
        return super().__new__(
            _exported_session() if cls is Session and _is_exported(model) else cls
        )

    def __init__(
        self,
        model: "Path | bytes | bytearray | memoryview | ExportedProgram",
        *,
        config: Path | None = None,
        **options: OptionValue,
    ) -> None:
        """Loads an ONNX, `.info` or `.graft` file or its bytes, or a `torch.export` program.

        A Paddle model is named by its file, its folder, or the prefix of its files.
        `options` are those of `graft options`; None leaves one unset. They beat those in the JSON
        file `config`. A plugin's option has a dot in its name: `**{"cpu.isa": "avx2"}`.
        """
        settings = make_options(config, options)
        if isinstance(model, bytes | bytearray | memoryview):
            self._engine = _native.Session.open_bytes(bytes(model), settings)
        else:
            path = encoded("the model", model, "a path, ONNX bytes or a torch.export program")
            self._engine = _native.Session.open_file(path, settings)
        self._positions = {port.name: i for i, port in enumerate(self.get_outputs())}
        inputs, outputs = self._engine.inputs(), self._engine.outputs()
        self._complex_inputs = {name for name, _, _, is_complex, _ in inputs if is_complex}
        self._complex_outputs = [i for i, (*_, is_complex, _) in enumerate(outputs) if is_complex]
        self._assigned = [name for name, *_, is_assigned in inputs if is_assigned]

    def get_inputs(self) -> list[Port]:
        return _ports(self._engine.inputs())

    def get_outputs(self) -> list[Port]:
        return _ports(self._engine.outputs())

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Array]
    ) -> list[NDArray[Any]]:
        """Gives the named outputs, or with None all of them, in the model's order.

        An input that the model assigns to is overwritten, if the array can be written to.
        """
        wanted = None if output_names is None else self._find_outputs(output_names)
        outputs = self._engine.try_run(input_feed, np.ndarray)
        if outputs is None:
            outputs = self._engine.run(self._tensors(input_feed))
        for position in self._complex_outputs:
            outputs[position] = as_complex(outputs[position])
        self._write_back(input_feed, outputs)
        return [outputs[position] for position in wanted] if wanted else outputs

    def run_async(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Array]
    ) -> Future[list[NDArray[Any]]]:
        """As `run`, on a thread of its own. Cancelling the future ends the run.

        The arrays must stay as they are until then.
        """
        feed = dict(input_feed) if isinstance(input_feed, Mapping) else input_feed
        return in_background(lambda: self.run(output_names, feed), can_be_cancelled=True)

    def run_on_device(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Array]
    ) -> list[Tensor]:
        """As `run`, but what the device computes stays in its memory, to be fed to a later run."""
        wanted = None if output_names is None else self._find_outputs(output_names)
        outputs = [resident(out) for out in self._engine.run_on_device(self._tensors(input_feed))]
        self._write_back(input_feed, outputs)
        return [outputs[position] for position in wanted] if wanted else outputs

    def to_device(self, array: Array) -> Tensor:
        """Copies an array to the device once, for many runs."""
        return resident(self._engine.to_device(to_tensor(self._engine.borrow, "array", array)))

    def weight(self, name: str) -> Tensor:
        """The memory in which the last run found a weight, in the form that its kernel wants."""
        return resident(self._engine.weight(checked_text("a weight's name", name)))

    def open_shared(self, ticket: str) -> Tensor:
        """The tensor for a ticket of `Trainer.share_weight`, which may be another process's."""
        return resident(self._engine.open_shared(checked_text("a ticket", ticket)))

    def explain(self) -> dict[str, Any]:
        """How the last run was carried out: its `steps`, its `fallbacks` and some counts."""
        report: dict[str, Any] = json.loads(self._engine.explain())
        return report

    def stats(self) -> dict[str, int]:
        """Counters, such as `kernels_compiled`, which counts compiler runs and not cache hits."""
        return self._engine.stats()

    def __reduce__(self) -> str:
        raise error("a Session cannot be pickled or copied", "open one in each process, or fork")

    def _tensors(self, feed: Mapping[str, Array]) -> dict[str, _native.Tensor]:
        if not isinstance(feed, dict | Mapping):  # Checking for a dict is much quicker.
            raise wrong_type("the inputs", feed, 'a dict, as in run(None, {"x": x})')
        if self._complex_inputs:
            feed = {n: as_parts(x) if n in self._complex_inputs else x for n, x in feed.items()}
        return {
            input_name(name): to_tensor(self._engine.borrow, name, x) for name, x in feed.items()
        }

    def _write_back(self, feed: Mapping[str, Array], outputs: Sequence[Array]) -> None:
        for name in self._assigned:
            if (target := writable_view(feed[name])) is not None:
                target[...] = np.asarray(outputs[self._positions[name]]).reshape(target.shape)

    def _find_outputs(self, names: object) -> list[int]:
        if isinstance(names, str | bytes) or not isinstance(names, Iterable):
            raise wrong_type("the output names", names, "a list of names, or None for all")
        return [self._find_output(name) for name in names]

    def _find_output(self, name: object) -> int:
        if not isinstance(name, str):
            raise wrong_type("an output's name", name, "a string")
        if name not in self._positions:
            raise error(f"the model has no output '{name}'", suggest(name, self._positions))
        return self._positions[name]


def _is_exported(model: object) -> bool:
    if isinstance(model, str | os.PathLike):
        return os.fsdecode(model).lower().endswith(".pt2")
    return isinstance(model, getattr(sys.modules.get("torch.export"), "ExportedProgram", ()))


def _exported_session() -> type[Session]:
    try:
        from graft._torch.exported import ExportedSession
    except ModuleNotFoundError as missing:
        if missing.name != "torch":
            raise
        raise error("a .pt2 file needs PyTorch", "pip install torch") from None
    return ExportedSession


def port_type(dtype: str) -> str:
    return f"tensor({_ONNX_TYPES[dtype]})"


def _ports(described: "list[_native.Described]") -> list[Port]:
    return [
        Port(name, axes[:-1], "tensor(complex64)")
        if is_complex
        else Port(name, axes, port_type(dtype))
        for name, dtype, axes, is_complex, _ in described
    ]
