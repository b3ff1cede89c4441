"""Words a prompt as the conversation that a model was tuned on."""

from pathlib import Path

from graft._errors import error
from graft._text.files import read_object, read_text
from graft._text.packages import require

_WITHOUT = "--raw continues the prompt without a template"


def conversation(folder: Path, prompt: str, system: str | None) -> str | None:
    """The text up to the assistant's answer, or None if the model has no chat template."""
    found = _find_template(folder)
    if found is None:
        return None
    path, template = found
    messages = [] if system is None else [{"role": "system", "content": system}]
    variables = _special_tokens(folder) | {
        "messages": [*messages, {"role": "user", "content": prompt}],
        "add_generation_prompt": True,
        "tools": None,
        "documents": None,
    }
    require("jinja2")
    from graft._text.sandbox import render

    try:
        return render(template, variables)
    except Exception as problem:  # A template can divide by zero as well as any program.
        reason = str(problem) or type(problem).__name__
        remedy = _WITHOUT if system is None else f"leave out --system; or {_WITHOUT}"
        raise error(f"the chat template in {path} failed: {reason}", remedy) from None


def _find_template(folder: Path) -> tuple[Path, str] | None:
    path = folder / "chat_template.jinja"
    if template := read_text(path):
        return path, template
    for path in (folder / "chat_template.json", folder / "tokenizer_config.json"):
        if entry := read_object(path).get("chat_template"):
            return path, _default_template(entry, path)
    return None


def _default_template(entry: object, path: Path) -> str:
    if isinstance(entry, list):
        entry = {str(e.get("name")): e.get("template") for e in entry if isinstance(e, dict)}
    if isinstance(entry, dict):
        if "default" not in entry:
            raise error(f"{path} has no chat template named 'default', only {[*entry]}", _WITHOUT)
        entry = entry["default"]
    if not isinstance(entry, str):
        raise error(f"the chat template in {path} is not a string", _WITHOUT)
    return entry


def _special_tokens(folder: Path) -> dict[str, object]:
    """Such as `bos_token`."""
    tokens: dict[str, object] = {}
    for file in ("special_tokens_map.json", "tokenizer_config.json"):
        for name, token in read_object(folder / file).items():
            text = token.get("content") if isinstance(token, dict) else token
            if name.endswith("_token") and isinstance(text, str):
                tokens[name] = text
    return tokens
