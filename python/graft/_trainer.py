"""`Trainer`: trains an ONNX or Paddle model, or a function, on a device."""

import inspect
import json
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graft import _native, optim
from graft._arrays import Array, input_name, to_tensor
from graft._eager import trees
from graft._eager.dispatch import Build, Trace, tracing
from graft._eager.tensor import Tensor, operand, resident
from graft._errors import assign, error, wrong_type
from graft._feed import prefetched
from graft._ir import Value
from graft._options import OptionValue, Path, checked_text, encoded, make_options
from graft._strategy import Strategy

Inputs = Mapping[str, Array]
Patterns = str | Sequence[str]


class Progress(NamedTuple):
    batches: int
    """The calls of `step`."""
    updates: int
    skipped: int
    """Updates, for an overflow."""
    loss_scale: float


class Trainer:
    """The weights and the optimiser's state stay on the device, and each step is one Program."""

    def __init__(
        self,
        model: Path | bytes | Callable[..., Any],
        parameters: Mapping[str, Array] | None = None,
        *,
        loss: str | Callable[[Any, Tensor], Tensor] = "cross_entropy",
        optimizer: optim.SGD | optim.Adam | optim.LAMB | None = None,
        schedule: Callable[[int], float] | None = None,
        clip_norm: float | None = None,
        accumulate: int = 1,
        train: Patterns | None = None,
        freeze: Patterns = (),
        output: str | None = None,
        head: int | None = None,
        recompute: bool | int | str = False,
        recompute_at: Patterns = (),
        offload: bool = False,
        loss_scale: float | None = None,
        seed: int = 0,
        strategy: Strategy | None = None,
        config: Path | None = None,
        **options: OptionValue,
    ) -> None:
        """`model` is an ONNX or Paddle model, or a function of the `parameters` and the inputs.

        docs/training.md explains the keywords. `options` are those of a Session. Under a
        launcher it joins the job, and then every rank makes the same calls: see docs/clusters.md.
        """
        optimizer = optim.AdamW() if optimizer is None else optimizer
        if not isinstance(optimizer, optim._Optimizer):
            raise wrong_type("the optimizer", optimizer, "one of graft.optim, such as SGD(lr=0.1)")
        if train is not None and not _patterns(train):
            raise error("train is empty, so nothing would be trained", "leave it out to train all")
        training = _native.Training()
        fields = {
            "loss": None if callable(loss) else loss,
            "optimizer": optimizer._native(),
            "schedule": schedule,
            "clip_norm": clip_norm,
            "accumulate": accumulate,
            "train": _patterns(train),
            "freeze": _patterns(freeze),
            "output": output,
            "head": head,
            "recompute_budget": _budget(recompute),
            "recompute_at": _patterns(recompute_at),
            "offload": offload,
            "loss_scale": loss_scale,
            "seed": seed,
            "strategy": None if strategy is None else _strategy(strategy),
        }
        assign(training, {name: value for name, value in fields.items() if value is not None})
        rest = (
            training,
            _traced_loss(loss) if callable(loss) else None,
            make_options(config, options),
        )
        if callable(model):
            if output is not None or head is not None:
                raise error("output and head are for an ONNX model", "change the function instead")
            self._engine = _native.Trainer.trace(*_traced_network(model, parameters), *rest)
        elif parameters is not None:
            raise error("an ONNX model brings its own parameters", "leave them out")
        elif isinstance(model, bytes | bytearray | memoryview):
            self._engine = _native.Trainer.open(bytes(model), False, *rest)
        else:
            path = encoded("the model", model, "a path, the bytes of an ONNX model, or a function")
            self._engine = _native.Trainer.open(path, True, *rest)

    @property
    def trained(self) -> list[str]:
        """The names of the parameters that are not frozen."""
        return self._engine.trained()

    @property
    def progress(self) -> Progress:
        return Progress(*self._engine.progress())

    @property
    def replica(self) -> int:
        """Which share of each batch this rank is to be given."""
        return self._engine.place()[0]

    @property
    def replicas(self) -> int:
        return self._engine.place()[1]

    def step(self, inputs: Inputs, labels: Any) -> float:
        """Learns from a batch, and gives its loss. A step that raises has changed nothing."""
        return self._engine.step(*self._batch(True, inputs, labels))

    def predict(self, inputs: Inputs) -> list[NDArray[Any]]:
        """The outputs, with batch norm and dropout as for inference."""
        return [y.numpy() for y in self._engine.predict(*self._batch(False, inputs))]

    def evaluate(self, inputs: Inputs, labels: Any) -> float:
        """The loss of those outputs."""
        return self._engine.evaluate(*self._batch(False, inputs, labels))

    def feed(
        self, batches: Iterable[tuple[Inputs, Any]], depth: int = 2
    ) -> Generator[tuple[dict[str, Tensor], Tensor], None, None]:
        """The same pairs of inputs and labels, loaded and uploaded up to `depth` ahead of use."""
        if not isinstance(depth, int) or depth < 1:
            raise error(f"depth cannot be {depth!r}", "a positive integer")
        if not isinstance(batches, Iterable) and not hasattr(batches, "__getitem__"):
            raise wrong_type("the batches", batches, "an iterable of (inputs, labels)")

        def upload(batch: Any) -> tuple[dict[str, Tensor], Tensor]:
            if not isinstance(batch, tuple | list) or len(batch) != 2:
                raise wrong_type("a batch", batch, 'a pair, as in ({"x": x}, labels)')
            tensors = self._tensors(batch[0])
            # The host checks the labels, so they stay with it.
            labels = operand(self._labels(batch[1]).numpy())
            return {
                name: resident(self._engine.to_device(x)) for name, x in tensors.items()
            }, labels

        return prefetched(batches, upload, depth)

    def parameters(self) -> dict[str, NDArray[Any]]:
        """Copies of all the parameters, frozen ones too, without the running statistics."""
        return {name: x.numpy() for name, x in self._engine.parameters().items()}

    def weight(self, name: str) -> Tensor:
        """The memory that holds this rank's part of a weight, until the next step."""
        return resident(self._engine.weight(checked_text("a weight's name", name)))

    def share_weight(self, name: str, *, remote: bool = False) -> str:
        """Moves a weight into memory that others can read, and that each step updates.

        Gives a ticket for `Session.open_shared`. With `remote`, the memory is also registered with
        the device's interconnect.
        """
        return self._engine.share_weight(checked_text("a weight's name", name), bool(remote))

    def save(self, folder: Path, position: Any = None) -> None:
        """Writes a checkpoint. `position` tells where in the data it is, in any way JSON can."""
        try:
            text = json.dumps(position)
        except (TypeError, ValueError) as refusal:
            raise error(
                f"cannot save the position: {refusal}", "numbers, text, lists and dicts"
            ) from None
        self._engine.save(encoded("the folder", folder, "a path"), text)

    def load(self, folder: Path) -> Any:
        """Goes back to a checkpoint, and gives its position."""
        text = self._engine.load(encoded("the folder", folder, "a path"))
        try:
            return json.loads(text)
        except ValueError:  # From C++, it may be any text.
            return text or None

    def export(self, path: Path) -> None:
        """Writes an ONNX model for inference, with the weights as they are now."""
        self._engine.export(encoded("the path", path, "the path of an ONNX file"))

    def explain(
        self, strategy: Strategy | None = None, inputs: Inputs | None = None, labels: Any = None
    ) -> dict[str, Any]:
        """As a Session's, for the last step. Or, given one replica's batch, what the ranks of any
        strategy would need."""
        if strategy is None and inputs is None and labels is None:
            text = self._engine.explain()
        elif inputs is None or labels is None:
            raise error("a strategy is explained for a batch", "explain(strategy, inputs, labels)")
        else:
            text = self._engine.forecast(
                _strategy(strategy), self._tensors(inputs), self._labels(labels)
            )
        report: dict[str, Any] = json.loads(text)
        return report

    def stats(self) -> dict[str, int]:
        return self._engine.stats()

    def __reduce__(self) -> str:
        raise error("a Trainer cannot be pickled or copied", "save and load")

    def _batch(self, is_step: bool, inputs: Inputs, *labels: Any) -> list[Any]:
        try:
            return [self._tensors(inputs), *map(self._labels, labels)]
        except _native.Error as refusal:
            reason = str(refusal).encode(errors="replace").decode()
        self._engine.decline(is_step, reason)

    def _tensors(self, inputs: Inputs) -> dict[str, _native.Tensor]:
        if not isinstance(inputs, Mapping):
            raise wrong_type("the inputs", inputs, 'a dict, as in step({"x": x}, labels)')
        return {input_name(n): to_tensor(self._engine.borrow, n, x) for n, x in inputs.items()}

    def _labels(self, labels: Any) -> _native.Tensor:
        given = operand(labels) if isinstance(labels, list | tuple) else labels
        return to_tensor(self._engine.borrow, "labels", given)


def _strategy(given: object) -> _native.Strategy:
    if not isinstance(given, Strategy):
        raise wrong_type("the strategy", given, "graft.Strategy(data=2)")
    return given._native()


def _patterns(given: Any) -> Any:
    return (
        [given] if isinstance(given, str) else list(given) if isinstance(given, Iterable) else given
    )


def _budget(recompute: object) -> int | None:
    if isinstance(recompute, bool):
        return 0 if recompute else None
    if budget := isinstance(recompute, int | np.integer | str) and _native.bytes_in(str(recompute)):
        return budget
    raise error(f"recompute cannot be {recompute!r}", 'True, or a size such as "512MiB"')


def _traced_loss(loss: Callable[[Any, Tensor], Tensor]) -> Build:
    def build(values: list[Value]) -> list[Value]:
        with tracing(Trace(names_nodes=False)) as trace:
            *outputs, labels = trace.wrap(values)
            _check_not_stretched(labels, outputs[0])
            result = loss(outputs[0] if len(outputs) == 1 else tuple(outputs), labels)
            if not isinstance(result, Tensor):
                raise wrong_type("the loss", result, "a tensor that is computed from the output")
            return [result._value()]

    return build


def _check_not_stretched(labels: Tensor, output: Tensor) -> None:
    """A loss would broadcast the labels of one sample over a whole batch, and train on that."""
    if not 0 < labels.ndim <= output.ndim:
        return
    (length, *each), (samples, *rest) = labels.shape, output.shape
    if length == 1 and samples != 1 and each == rest[: len(each)]:
        raise error(
            f"the labels have the length 1, but the output has {int(samples)}",
            "labels for each sample, or leave out that axis if they are meant for all",
        )


def _traced_network(
    function: Callable[..., Any], parameters: object
) -> tuple[str, dict[str, _native.Tensor], list[str], Build]:
    if not isinstance(parameters, Mapping):
        raise wrong_type("a function's parameters", parameters, 'a dict, as in {"w": array}')
    weights = {input_name(n): to_tensor(_native.view, n, x) for n, x in parameters.items()}
    names = sorted(weights, key=str.encode)
    others = [*inspect.signature(function).parameters.values()][1:]
    inputs = [
        p.name
        for p in others
        if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    if not inputs:
        raise error("the function names no input", "def model(parameters, x)")

    def build(values: list[Value]) -> list[Value]:
        key = values.pop() if len(values) > len(names) + len(inputs) else None
        with tracing(Trace(key)) as trace:
            tensors = trace.wrap(values)
            own = dict(zip(names, tensors, strict=False))
            result = function(
                {name: own[name] for name in weights},
                **dict(zip(inputs, tensors[len(names) :], strict=True)),
            )
            if not (outputs := trees.tensors(result)[0]):
                raise wrong_type("the function's result", result, "a tensor")
            return [y._value() for y in outputs]

    return getattr(function, "__name__", "the function"), weights, inputs, build
