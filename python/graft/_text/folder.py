"""From the MODEL of the command line to a folder."""

import difflib
import os
import re
from pathlib import Path

from graft._errors import error
from graft._text.packages import require

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_REMEDY = "give the folder that holds config.json, or a name on the Hugging Face hub"


def find_folder(model: str) -> Path:
    if os.path.isdir(model):
        return Path(model)
    if os.path.exists(model):
        raise error(f"'{model}' is not a folder", _REMEDY)
    # A slip in `models/llama` must not fetch whatever a stranger keeps under that name.
    if not _HUB_NAME.fullmatch(model) or os.path.isdir(os.path.dirname(model)):
        raise error(f"there is no folder '{model}'", _remedy(model))
    require("huggingface_hub")
    from graft._text.hub import download

    return download(model, _remedy(model))


def _remedy(model: str) -> str:
    path = Path(model)
    _, folders, _ = next(os.walk(path.parent), ("", [], []))
    near = difflib.get_close_matches(path.name, folders, n=1)
    return f"did you mean '{path.parent / near[0]}'?" if near else _REMEDY
