"""Errors that are found in Python, worded like those of the engine."""

import difflib
from collections.abc import Collection, Mapping

from graft._native import Error


def error(cause: str, remedy: str) -> Error:
    return Error(f"{cause}\n  try: {remedy}")


def wrong_type(what: str, value: object, remedy: str) -> Error:
    return error(f"{what} cannot be of type {type(value).__name__}", remedy)


def suggest(word: str, candidates: Collection[str]) -> str:
    """Names the nearest candidate, or lists them all if none is near."""
    near = difflib.get_close_matches(word, candidates, n=1)
    return f"did you mean '{near[0]}'?" if near else f"one of {', '.join(candidates)}"


def assign(settings: object, fields: Mapping[str, object], page: str = "docs/training.md") -> None:
    """Sets the fields of one of the engine's structs."""
    for name, value in fields.items():
        try:
            setattr(settings, name, value)
        except TypeError:
            raise error(f"{name} cannot be {value!r}", f"see {page}") from None
