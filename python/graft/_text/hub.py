"""Models from the Hugging Face hub, through its cache."""

import os
from contextlib import suppress
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
)
from huggingface_hub.utils.tqdm import disable_progress_bars

from graft._errors import error
from graft._native import Error
from graft._text.status import failure

# A repository often holds the same weights in several formats.
_NEEDED = [
    "chat_template.jinja",
    "chat_template.json",
    "config.json",
    "generation_config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
]
# The hub answers alike for a private model and for none.
_REFUSALS = (401, 403, 404)


def download(name: str, if_misspelt: str) -> Path:
    cached = None
    with suppress(OSError, HFValidationError):
        cached = snapshot_download(name, allow_patterns=_NEEDED, local_files_only=True)
    if cached is not None or not os.isatty(2):
        disable_progress_bars()
    try:
        # Even with a cached copy, which may be old or lack files.
        return Path(snapshot_download(name, allow_patterns=_NEEDED))
    except Exception as problem:  # The hub's client lets through whatever its transport raises.
        if cached is not None:
            return Path(cached)
        raise _explained(problem, name, if_misspelt) from None


def _explained(problem: BaseException, name: str, if_misspelt: str) -> Error:
    if isinstance(problem, LocalEntryNotFoundError):
        problem = problem.__cause__ or problem
    if isinstance(problem, GatedRepoError):
        remedy = f"accept them at https://huggingface.co/{name}, then run `hf auth login`"
        return error(f"'{name}' is only for those who accept its terms", remedy)
    is_refused = isinstance(problem, HfHubHTTPError) and problem.response.status_code in _REFUSALS
    if is_refused or isinstance(problem, HFValidationError):
        cause = f"'{name}' is neither a folder nor a model that you can read on the hub"
        return error(cause, if_misspelt)
    reason = str(problem).strip().partition("\n")[0] or type(problem).__name__
    return failure(f"'{name}' is not a folder, and cannot be downloaded: {reason}", if_misspelt)
