"""Tokens per second."""

from collections.abc import Iterable, Iterator
from time import perf_counter


class Meter:
    def __init__(self, prompt_tokens: int) -> None:
        self._prompt_tokens = prompt_tokens
        self._waits: list[float] = []

    @property
    def new_tokens(self) -> int:
        return len(self._waits)

    def timed(self, tokens: Iterable[int]) -> Iterator[int]:
        """Leaves out the time between tokens, which a slow reader of the text would stretch."""
        start = perf_counter()
        for token in tokens:
            self._waits.append(perf_counter() - start)
            yield token
            start = perf_counter()

    def summary(self) -> str:
        # The first new token comes of the prompt's last step.
        first, rest = self._waits[:1], self._waits[1:]
        return (
            f"prompt: {_count(self._prompt_tokens)}{_rate(self._prompt_tokens, first)}; "
            f"generation: {_count(self.new_tokens)}{_rate(len(rest), rest)}"
        )


def _count(tokens: int) -> str:
    return "1 token" if tokens == 1 else f"{tokens} tokens"


def _rate(tokens: int, waits: list[float]) -> str:
    return f", {tokens / sum(waits):.1f} tokens/s" if sum(waits) > 0 else ""
