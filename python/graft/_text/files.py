"""The text files of a model's folder, and text from the command line."""

import json
from pathlib import Path
from typing import Any

from graft._errors import error

DOWNLOAD_AGAIN = "download the file again"


def decoded(data: bytes, what: str) -> str:
    """Without the byte order mark that some editors write."""
    try:
        return data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as problem:
        cause = f"{what} is not UTF-8: byte {problem.start} is {data[problem.start]:#04x}"
        raise error(cause, "convert it, as with `iconv -f latin1 -t utf8`") from None


def read_text(path: Path) -> str | None:
    """None if there is no such file."""
    try:
        return decoded(path.read_bytes(), str(path))
    except FileNotFoundError:
        return None
    except OSError as problem:
        raise error(f"cannot read {path}: {problem.strerror}", DOWNLOAD_AGAIN) from None


def read_object(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    text = read_text(path)
    try:
        value = {} if text is None else json.loads(text)
    except (ValueError, RecursionError) as problem:
        raise error(f"{path} is not valid JSON: {problem}", DOWNLOAD_AGAIN) from None
    if not isinstance(value, dict):
        raise error(f"{path} does not hold a JSON object", DOWNLOAD_AGAIN)
    return value
