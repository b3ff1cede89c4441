"""Generating text with a language model, as token ids."""

import json
import operator
from collections.abc import Iterable, Mapping, Set
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from graft import _native
from graft._errors import assign, error, wrong_type
from graft._options import OptionValue, Path, encoded, make_options

Tokens = Iterable[SupportsIndex]

_PAGE = "docs/generation.md"
_REMEDY = "give a list of token ids, from the model's tokenizer"


class Stream:
    """The new tokens of one request, as they come. Dropping it cancels the request."""

    def __init__(self, native: _native.TokenStream) -> None:
        self._native = native

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> int:
        token = self._native.next()
        if token is None:
            raise StopIteration
        return token

    def cancel(self) -> None:
        """Frees its blocks, and drops the tokens that were not read yet."""
        self._native.cancel()

    @property
    def finish_reason(self) -> str | None:
        """One of "stop", "length" and "cancelled", or None while there are tokens to come."""
        reason = self._native.finish_reason()
        return None if reason is None else reason.name

    def __reduce__(self) -> str:
        raise error("a stream cannot be pickled or copied", "list(stream), for its tokens")


class Generator:
    """A language model from a Hugging Face folder. Open requests of all threads run in one batch.

    `weights` may be "int8" or "int4", and `cache_dtype` "f16". `cache_tokens` is the size of the
    cache, for all requests together. Other keywords are options, as for `Session`.
    """

    def __init__(
        self,
        folder: Path,
        *,
        weights: str | None = None,
        cache_dtype: str | None = None,
        cache_tokens: int | None = None,
        block_size: int | None = None,
        step_tokens: int | None = None,
        config: Path | None = None,
        **options: OptionValue,
    ) -> None:
        settings = _native.GeneratorSettings()
        _assign_given(
            settings,
            weights=weights,
            cache_dtype=cache_dtype,
            cache_tokens=cache_tokens,
            block_size=block_size,
            step_tokens=step_tokens,
        )
        path = encoded("the model", folder, "the path of a folder with config.json")
        self._native = _native.Generator.open(path, settings, make_options(config, options))

    def generate(
        self,
        prompts: Iterable[Tokens],
        max_new_tokens: int | None = None,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop_tokens: Tokens | None = None,
    ) -> list[list[int]]:
        """The new tokens for each prompt: the likeliest, unless a keyword asks for sampling."""
        sampling = _sampling(max_new_tokens, temperature, top_k, top_p, seed, stop_tokens)
        listed = _listed("prompts", prompts, "give a list of prompts, each a list of token ids")
        ids = [_ids(f"prompt {i}", prompt) for i, prompt in enumerate(listed)]
        return self._native.generate(ids, sampling)

    def stream(
        self,
        prompt: Tokens,
        max_new_tokens: int | None = None,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop_tokens: Tokens | None = None,
    ) -> Stream:
        """Opens one request, which advances whenever any is waited for."""
        sampling = _sampling(max_new_tokens, temperature, top_k, top_p, seed, stop_tokens)
        return Stream(self._native.stream(_ids("the prompt", prompt), sampling))

    def score(self, tokens: Tokens) -> NDArray[np.float32]:
        """The log-probability of each token but the first, given those before it."""
        return np.array(self._native.score(_ids("the text", tokens)), np.float32)

    @property
    def context(self) -> int:
        """The most tokens that a prompt and its answer can have together."""
        return self._native.context()

    def explain(self) -> dict[str, Any]:
        """How the last step ran, as `Session.explain`."""
        report: dict[str, Any] = json.loads(self._native.explain())
        return report

    def stats(self) -> dict[str, int]:
        """A session's, and steps, preemptions, shared_tokens, blocks and blocks_in_use."""
        return self._native.stats()

    def __reduce__(self) -> str:
        raise error("a Generator cannot be pickled or copied", "open one in each process, or fork")


def _assign_given(settings: object, **fields: object) -> None:
    assign(settings, {name: value for name, value in fields.items() if value is not None}, _PAGE)


def _sampling(
    max_new_tokens: int | None,
    temperature: float | None,
    top_k: int | None,
    top_p: float | None,
    seed: int | None,
    stop_tokens: Tokens | None,
) -> _native.Sampling:
    if isinstance(stop_tokens, Set):  # Only for these does the order not matter.
        stop_tokens = list(stop_tokens)
    sampling = _native.Sampling()
    _assign_given(
        sampling,
        max_new_tokens=max_new_tokens,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        seed=seed,
        stop_tokens=None if stop_tokens is None else _ids("stop_tokens", stop_tokens),
    )
    return sampling


def _listed(what: str, items: Any, remedy: str) -> list[Any]:
    if hasattr(items, "tolist"):
        items = items.tolist()
    if isinstance(items, str | bytes | bytearray | Set | Mapping) or not isinstance(
        items, Iterable
    ):
        raise wrong_type(what, items, remedy)
    return list(items)


def _ids(what: str, tokens: Tokens) -> list[int]:
    ids = []
    for i, token in enumerate(_listed(what, tokens, _REMEDY)):
        try:
            ids.append(operator.index(token))
        except TypeError:
            raise wrong_type(f"token {i} of {what}", token, _REMEDY) from None
        if ids[-1].bit_length() > 63:
            raise error(f"token {i} of {what} is far beyond any vocabulary", _REMEDY)
    return ids
