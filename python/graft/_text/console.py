"""The standard streams, in UTF-8 whatever the locale.

Python's buffers are bypassed: text shows at once, and a failed write is not tried again at exit.
"""

import os
from contextlib import suppress

from graft._errors import error
from graft._text.status import failure


def read() -> bytes:
    try:
        with open(0, "rb", closefd=False) as source:
            return source.read()
    except OSError as problem:
        cause = f"cannot read standard input: {problem.strerror}"
        raise error(cause, "give the prompt as an argument") from None


def write(text: str) -> None:
    try:
        _write_all(1, text)
    except OSError as problem:
        raise failure(f"cannot write to standard output: {problem.strerror}") from None


def tell(line: str) -> None:
    with suppress(OSError):
        _write_all(2, line + "\n")


def _write_all(descriptor: int, text: str) -> None:
    # Messages quote paths, which need not be UTF-8.
    data = text.encode(errors="backslashreplace")
    while data:
        data = data[os.write(descriptor, data) :]
