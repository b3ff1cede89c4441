"""Getting the next items of an iterable ready on another thread."""

import contextlib
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

Item = TypeVar("Item")

_PATIENCE_SECONDS = 1.0
"""A loader that is stuck must not keep Ctrl-C from ending the program."""


def _next_in(items: queue.SimpleQueue[Item]) -> Item:
    """A signal that comes just before a wait, or to another thread, does not end it."""
    while True:
        with contextlib.suppress(queue.Empty):
            return items.get(timeout=0.1)


def prefetched(
    source: Iterable[Any], prepare: Callable[[Any], Item], depth: int
) -> Generator[Item, None, None]:
    """At most `depth` items are ready or under way, besides the one that the caller has."""
    ready: queue.SimpleQueue[tuple[Item] | BaseException | None] = queue.SimpleQueue()
    room, stop = threading.Semaphore(depth), threading.Event()
    items = iter(source)

    def load() -> None:
        try:
            while room.acquire() and not stop.is_set():
                ready.put((prepare(next(items)),))
        except StopIteration:
            ready.put(None)
        except BaseException as fault:  # It is raised again where the caller can see it.
            ready.put(fault)

    loader = threading.Thread(target=load, name="graft feed", daemon=True)
    loader.start()
    try:
        while isinstance(arrived := _next_in(ready), tuple):
            room.release()
            yield arrived[0]
        if arrived is not None:
            raise arrived
    finally:
        stop.set()
        room.release()
        loader.join(_PATIENCE_SECONDS)
