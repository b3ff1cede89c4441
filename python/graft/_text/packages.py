"""The packages of the extra `generate`, which graft itself does without."""

import importlib
import importlib.metadata
import re
import shlex
import sys

from graft._text.status import failure

# Older releases of jinja2 have holes in the sandbox.
_OLDEST = {"huggingface_hub": "1", "jinja2": "3.1.6", "tokenizers": "0.22"}


def require(package: str) -> None:
    wanted = f"{package}>={_OLDEST[package]}"
    remedy = shlex.join([sys.executable, "-m", "pip", "install", wanted])
    try:
        importlib.import_module(package)
        version = importlib.metadata.version(package)
    except ImportError as problem:
        raise failure(f"generate needs the Python package {package}: {problem}", remedy) from None
    if _numbers(version) < _numbers(_OLDEST[package]):
        raise failure(f"generate needs {wanted}, and {version} is installed", remedy)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
