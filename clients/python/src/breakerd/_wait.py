"""A call's waits, written once for threads and for asyncio."""

import asyncio
from collections.abc import Generator
from concurrent import futures
from contextlib import closing, suppress
from time import monotonic
from typing import NamedTuple

# The longest that a call waits on the service.
LONGEST_WAIT = 0.25


class Wait(NamedTuple):
    done: futures.Future[None]
    until: float

    def block(self) -> None:
        futures.wait([self.done], max(0, self.until - monotonic()))


# Work that yields whenever it must wait. It is closed if its caller is interrupted or cancelled meanwhile.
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
    # A loop's timer can fire up to a millisecond early.
    timer = loop.call_later(wait.until - monotonic() + 0.001, done.set)
    try:
        await done.wait()
    finally:
        timer.cancel()
