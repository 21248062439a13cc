"""A call's short waits on the service, written once for threads and for asyncio."""

import asyncio
from collections.abc import Generator
from concurrent import futures
from contextlib import closing, suppress
from time import monotonic
from typing import NamedTuple

# The longest that a call waits on the service: for a snapshot, or for a probe's lease and result together.
LONGEST_WAIT = 0.25


class Wait(NamedTuple):
    done: futures.Future[None]
    until: float

    def block(self) -> None:
        futures.wait([self.done], max(0, self.until - monotonic()))


# Work that yields whenever it must wait.
Waits = Generator[Wait, None, None]


def run(work: Waits) -> None:
    with closing(work):
        for wait in work:
            wait.block()


async def run_async(work: Waits) -> None:
    with closing(work):
        for wait in work:
            await _until(wait)


async def _until(wait: Wait) -> None:
    loop, done = asyncio.get_running_loop(), asyncio.Event()

    def wake(_: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(done.set)

    wait.done.add_done_callback(wake)
    timer = loop.call_later(wait.until - monotonic(), done.set)
    try:
        await done.wait()
    finally:
        timer.cancel()


class Deadline:
    """Cancels the running task after a time. It stands in for asyncio.timeout, which Python 3.10 lacks."""

    def __init__(self, seconds: float) -> None:
        self._task = asyncio.current_task()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._expire)
        self._expired = False
        self._cancels_before = getattr(self._task, "cancelling", int)()

    def _expire(self) -> None:
        self._expired = self._task is not None and self._task.cancel()

    def end(self, error: BaseException | None) -> BaseException | None:
        """Returns the block's error, or a timeout in place of a cancellation that only this deadline asked for."""
        self._timer.cancel()
        only_ours = self._expired and getattr(self._task, "uncancel", int)() <= self._cancels_before
        if only_ours and isinstance(error, asyncio.CancelledError):
            return asyncio.TimeoutError("breakerd: the call ran past its timeout")
        return error
