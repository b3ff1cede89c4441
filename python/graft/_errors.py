"""Errors that are found in Python, worded like those of the engine."""

import difflib
from collections.abc import Collection

from graft._native import Error


def error(cause: str, remedy: str) -> Error:
    return Error(f"{cause}\n  try: {remedy}")


def wrong_type(what: str, value: object, remedy: str) -> Error:
    return error(f"{what} cannot be of type {type(value).__name__}", remedy)


def suggest(word: str, candidates: Collection[str]) -> str:
    """Names the nearest candidate, or lists them all if none is near."""
    near = difflib.get_close_matches(word, candidates, n=1)
    return f"did you mean '{near[0]}'?" if near else f"one of {', '.join(candidates)}"
