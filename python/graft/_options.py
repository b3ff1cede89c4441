"""Keyword arguments as the engine's options, and paths as its bytes."""

import os
from collections.abc import Mapping, Sequence

import numpy as np

from graft import _native
from graft._errors import error, wrong_type
from graft._plugins import announce_packaged

Path = str | os.PathLike[str]
OptionValue = Path | int | float | Sequence[object] | Mapping[str, object] | None


def make_options(config: Path | None, values: Mapping[str, object]) -> _native.Options:
    options = _native.Options()
    if config is not None:
        options.load(encoded("config", config, "the path of a JSON file"))
    for name, value in values.items():
        if value is not None:
            if name == "custom_ops" and isinstance(value, list | tuple):
                value = ":".join(map(str, value))
            text = _spelled(name, value)
            spelt = encoded(f"the option '{name}'", text, "a string, a number or a path")
            options.set(os.fsencode(name), spelt)
    # A config file and the environment may name a device too.
    if config is not None or (values.get("device") or os.getenv("GRAFT_DEVICE", "cpu")) != "cpu":
        announce_packaged()
    return options


def _spelled(name: str, value: object) -> object:
    is_many = isinstance(value, Mapping | list | tuple | set | range)
    if is_many and not _native.takes_list(os.fsencode(name)):
        return value
    if isinstance(value, Mapping):
        return ",".join(f"{key}={_item(each)}" for key, each in value.items())
    if isinstance(value, list | tuple | set | range):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, int | float | np.number) else value


def _item(value: object) -> str:
    return ":".join(map(str, value)) if isinstance(value, list | tuple | np.ndarray) else str(value)


def checked_text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong_type(what, value, "a string")
    return value.encode(errors="replace").decode()


def encoded(what: str, value: object, remedy: str) -> bytes:
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(what, value, remedy)
    data = os.fsencode(value)
    if b"\0" in data:
        raise error(f"{what} contains a null character", remedy)
    return data
