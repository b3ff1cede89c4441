"""Between text and token ids, by a folder's tokenizer.json."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from graft._errors import error
from graft._text.files import DOWNLOAD_AGAIN, read_text
from graft._text.packages import require


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        require("tokenizers")
        self._path = folder / "tokenizer.json"
        text = read_text(self._path)
        if text is None:
            remedy = "AutoTokenizer.save_pretrained, of transformers, writes one"
            raise error(f"there is no tokenizer.json in '{folder}'", remedy)
        try:
            self._compiled = _parse(text)
        except Exception as problem:  # Releases before 1.0 raise nothing narrower.
            raise error(f"{self._path} is not a tokenizer: {problem}", DOWNLOAD_AGAIN) from None

    def encode(self, text: str, *, add_special_tokens: bool) -> list[int]:
        """A text that spells out the tokenizer's opening token does not get a second one."""
        plain = self._encode(text, add_special_tokens=False)
        if not add_special_tokens:
            return plain
        ids = self._encode(text, add_special_tokens=True)
        opening = self._encode("", add_special_tokens=True)[:1]
        return ids[1:] if opening and ids[:1] == plain[:1] == opening and ids != plain else ids

    def pieces(self, tokens: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """The text of `tokens` as they come, in whole characters and without special tokens."""
        # A token's text depends on those before it: a first word loses its space.
        window, settled = list(after), len(after)
        shown = text = self._compiled.decode(window)
        for token in tokens:
            window.append(token)
            text = self._compiled.decode(window)
            if len(text) > len(shown) and not text.endswith("\N{REPLACEMENT CHARACTER}"):
                yield text[len(shown) :]
                window = window[settled:]
                settled = len(window)
                shown = text = self._compiled.decode(window)
        # A cut character can spoil the whole run of bytes that it is in.
        rest = (
            text[len(shown) :]
            if text.startswith(shown)
            else self._compiled.decode(window[settled:])
        )
        if rest:
            yield rest

    def _encode(self, text: str, *, add_special_tokens: bool) -> list[int]:
        try:
            return list(self._compiled.encode(text, add_special_tokens=add_special_tokens).ids)
        except Exception as problem:
            cause = f"{self._path} cannot encode the prompt: {problem}"
            raise error(cause, "leave out what its vocabulary lacks") from None


def _parse(text: str) -> Any:
    """Without the padding and truncation that the file may have kept from training."""
    import tokenizers

    tokenizer: Any = tokenizers.Tokenizer.from_str(text)
    if hasattr(tokenizer, "compile"):
        tokenizer.padding = tokenizer.truncation = None
        return tokenizer.compile()
    # transformers keeps the package below 1.0 wherever it is installed.
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
