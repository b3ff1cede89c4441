"""What the C++ command was asked for. It passes names and values, which alternate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from graft._errors import error

Parser = Callable[[str], object]

_SAMPLING: dict[str, Parser] = {
    "--max-new-tokens": int,
    "--temperature": float,
    "--top-k": int,
    "--top-p": float,
    "--seed": int,
}
_SETTINGS: dict[str, Parser] = {"--weights": str, "--cache-dtype": str, "--cache-tokens": int}


@dataclass(frozen=True)
class Request:
    model: str
    prompt: str
    """Or "-" for standard input."""
    system: str | None
    raw: bool
    sampling: dict[str, Any]
    """The keywords of `Generator.stream` that were given."""
    settings: dict[str, Any]
    """Those of `Generator`, with the options."""


def read_request(words: Sequence[str]) -> Request:
    given = dict(zip(words[::2], words[1::2], strict=True))
    return Request(
        model=given.pop("MODEL"),
        prompt=given.pop("PROMPT"),
        system=given.pop("--system", None),
        raw=bool(given.pop("--raw", None)),
        sampling=_take(given, _SAMPLING),
        settings=_take(given, _SETTINGS) | given,
    )


def _take(given: dict[str, str], parsers: dict[str, Parser]) -> dict[str, Any]:
    keywords = {}
    for flag in parsers.keys() & given.keys():
        text = given.pop(flag)
        try:
            keywords[flag.removeprefix("--").replace("-", "_")] = parsers[flag](text)
        except ValueError:
            kind = "a whole number" if parsers[flag] is int else "a number"
            raise error(f"{flag} cannot be '{text}'", kind) from None
    return keywords
