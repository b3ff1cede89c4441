"""Models from the Hugging Face hub, through its cache."""

import json
import logging
import os
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
)
from huggingface_hub.utils.tqdm import disable_progress_bars

from graft._errors import error
from graft._native import Error
from graft._text.status import failure

_OPTIONAL = [
    "chat_template.jinja",
    "chat_template.json",
    "generation_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
]
_INDEX = "model.safetensors.index.json"
# The hub answers alike for a private model and for none.
_REFUSALS = (401, 403, 404)


def download(name: str, if_misspelt: str = "check the name") -> Path:
    """File by file: a repository has weights in many formats, and a mirror may not list it."""
    if not os.isatty(2):
        disable_progress_bars()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # It warns of every retry.
    try:
        folder = Path(hf_hub_download(name, "config.json")).parent
        is_cached = any(folder.glob("*.safetensors"))
        if is_cached and not _answers(name):
            return folder

        def fetch(file: str) -> bool:
            try:
                return bool(hf_hub_download(name, file, revision=folder.name))
            except EntryNotFoundError as problem:
                # That kind means that the hub gave no answer, or that a mirror gave a bare 404.
                is_silence = isinstance(problem, LocalEntryNotFoundError)
                if is_silence and not is_cached and _status(problem.__cause__) != 404:
                    raise
                return False

        for file in _OPTIONAL:
            fetch(file)
        if not fetch("model.safetensors") and fetch(_INDEX):
            for shard in set(json.loads((folder / _INDEX).read_bytes())["weight_map"].values()):
                fetch(shard)
        return folder
    except Exception as problem:  # The hub's client lets through whatever its transport raises.
        raise _explained(problem, name, if_misspelt) from None


def _answers(name: str) -> bool:
    """Asks once. A download would be retried for half a minute, and so would the next."""
    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json"))
    except Exception:  # Whatever its transport raises.
        return False
    return True


def _status(problem: BaseException | None) -> int | None:
    return problem.response.status_code if isinstance(problem, HfHubHTTPError) else None


def _explained(problem: BaseException, name: str, if_misspelt: str) -> Error:
    if isinstance(problem, LocalEntryNotFoundError):
        problem = problem.__cause__ or problem
    if isinstance(problem, GatedRepoError):
        remedy = f"accept them at https://huggingface.co/{name}, then run `hf auth login`"
        return error(f"'{name}' is only for those who accept its terms", remedy)
    if _status(problem) in _REFUSALS or isinstance(problem, HFValidationError):
        cause = f"'{name}' is neither a folder nor a model that you can read on the hub"
        return error(cause, if_misspelt)
    reason = str(problem).strip().partition("\n")[0] or type(problem).__name__
    return failure(f"'{name}' is not a folder, and cannot be downloaded: {reason}", if_misspelt)
