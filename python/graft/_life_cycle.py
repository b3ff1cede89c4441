"""Holding a device open, and work that goes on in the background."""

import atexit
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from graft import _native
from graft._options import OptionValue, Path, make_options

T = TypeVar("T")

_workers: dict[threading.Thread, _native.Stop] = {}


@atexit.register
def _end_workers() -> None:
    for worker, stop in _workers.copy().items():
        stop.request()
        worker.join()


def in_background(work: Callable[[], T], *, can_be_cancelled: bool) -> Future[T]:
    """A future can be cancelled only while it is pending, so it stays that until the end."""
    future: Future[T] = Future()
    stop = _native.Stop()
    future.add_done_callback(lambda _: stop.request())
    if not can_be_cancelled:
        future.set_running_or_notify_cancel()

    def is_wanted() -> bool:
        return future.running() or future.set_running_or_notify_cancel()

    def serve() -> None:
        stop.guard_this_thread()
        try:
            result = work()
        except Exception as failure:
            if is_wanted():
                future.set_exception(failure)
        else:
            if is_wanted():
                future.set_result(result)
        finally:
            del _workers[worker]

    worker = threading.Thread(target=serve, name="graft", daemon=True)
    _workers[worker] = stop
    worker.start()
    return future


def initialize(*, config: Path | None = None, **options: OptionValue) -> None:
    """Opens a device and keeps it open, so that sessions with these options find it ready.

    Nothing needs this call. Each that succeeds is undone by one `finalize`, from any thread.
    """
    _native.initialize(make_options(config, options))


def finalize() -> None:
    """Undoes the latest `initialize`. A device closes once no session or tensor needs it either."""
    _native.finalize()


def initialize_async(*, config: Path | None = None, **options: OptionValue) -> Future[None]:
    """As `initialize`. It counts at once, and opens the device in the background."""
    task = _native.initialize_async(make_options(config, options))
    return in_background(task.wait, can_be_cancelled=False)


def finalize_async() -> Future[None]:
    """As `finalize`. It counts at once, and closes the device in the background."""
    return in_background(_native.finalize_async().wait, can_be_cancelled=False)
