"""`graft generate`, from where the C++ command has parsed the flags and handed over to Python."""

import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

from graft._errors import error
from graft._generator import Generator
from graft._native import Error
from graft._text import console
from graft._text.chat import conversation
from graft._text.files import decoded
from graft._text.folder import find_folder
from graft._text.meter import Meter
from graft._text.request import Request, read_request
from graft._text.status import failure, status_of
from graft._text.tokenizer import Tokenizer

# A model that is not tuned for chat seldom stops by itself.
DEFAULT_NEW_TOKENS = 512


def main(words: Sequence[str]) -> int:
    """Gives the exit status."""
    try:
        _run(read_request(words))
        return 0
    except Error as problem:
        return _report(problem)
    except KeyboardInterrupt:
        return _report(failure("interrupted"))
    except MemoryError:
        return _report(failure("out of host memory"))


def _report(problem: Error) -> int:
    console.tell(f"graft: {problem}")
    return status_of(problem)


def _run(request: Request) -> None:
    with _ended_by_ctrl_c():
        prompt, system = _read_texts(request)
        folder = find_folder(request.model)
        tokenizer = Tokenizer(folder)
        chat = _chat(request, folder, prompt, system)
        # A template spells out the special tokens that it wants.
        ids = tokenizer.encode(prompt if chat is None else chat, add_special_tokens=chat is None)
        generator = Generator(folder, **request.settings)

    sampling: dict[str, Any] = {"max_new_tokens": DEFAULT_NEW_TOKENS} | request.sampling
    stream = generator.stream(ids, **sampling)
    meter = Meter(len(ids))
    tokens = takewhile(lambda _: stream.finish_reason != "stop", meter.timed(stream))
    try:
        _print(tokenizer.pieces(tokens, after=ids if chat is None else ()))
    except KeyboardInterrupt:
        console.tell(meter.summary())
        raise
    if stream.finish_reason == "length":
        _warn_if_cut_short(request, generator.context, len(ids), meter.new_tokens)
    console.tell(meter.summary())


@contextmanager
def _ended_by_ctrl_c() -> Iterator[None]:
    """As the other commands are. Python would first wait for a download or a compilation."""
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _read_texts(request: Request) -> tuple[str, str | None]:
    if request.raw and request.system is not None:
        raise error("--system needs the chat template, which --raw turns off", "leave out either")
    if request.prompt == "-":
        # So that `echo Hi |` means the same as the argument Hi.
        prompt = decoded(console.read(), "the prompt").removesuffix("\n").removesuffix("\r")
    else:
        prompt = _argument(request.prompt, "the prompt")
    if not prompt:
        raise error("the prompt is empty", "give some text to answer or to continue")
    return prompt, None if request.system is None else _argument(request.system, "--system")


def _argument(text: str, what: str) -> str:
    return decoded(text.encode(errors="surrogateescape"), what)


def _chat(request: Request, folder: Path, prompt: str, system: str | None) -> str | None:
    chat = None if request.raw else conversation(folder, prompt, system)
    if chat is None and system is not None:
        cause = f"--system needs a chat template, and '{request.model}' has none"
        raise error(cause, "put that text in the prompt, or use a model that is tuned for chat")
    return chat


def _print(pieces: Iterable[str]) -> None:
    last = "\n"
    try:
        for last in pieces:
            console.write(last)
    finally:
        if not last.endswith("\n"):
            console.write("\n")


def _warn_if_cut_short(request: Request, context: int, prompt_tokens: int, new_tokens: int) -> None:
    if new_tokens == request.sampling.get("max_new_tokens"):
        return
    if prompt_tokens + new_tokens >= context:
        reason = f"the model's context of {context} tokens is full"
    elif new_tokens == DEFAULT_NEW_TOKENS and "max_new_tokens" not in request.sampling:
        reason = f"the default limit is {DEFAULT_NEW_TOKENS} tokens; --max-new-tokens raises it"
    else:
        reason = "the cache is full; --cache-tokens makes it larger"
    console.tell(f"graft: warning: the text was cut short: {reason}")
