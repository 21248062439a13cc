"""Cancels the guarded part of a task at its timeout. Python 3.10 lacks asyncio.timeout, and that cancels a generator's reader."""

import asyncio
import gc
import inspect
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType

# How often a generator that was paused at its timeout is looked at, to see whether it has gone on.
LOOK_AGAIN_AFTER = 0.05


class Deadline:
    """`block` is the frame that entered the guard, if that may be a generator's."""

    def __init__(self, seconds: float, block: FrameType | None = None) -> None:
        self._task, self._generator = asyncio.current_task(), _generator_around(block)
        self._timer = asyncio.get_running_loop().call_later(seconds, self._expire)
        self._expired = False
        self._cancels_before = getattr(self._task, "cancelling", int)()

    def _expire(self) -> None:
        if self._task is None or self._task.done():
            return
        if self._generator is None or _is_waiting_in(self._task, self._generator):
            self._expired = self._task.cancel()
        else:
            self._timer = asyncio.get_running_loop().call_later(LOOK_AGAIN_AFTER, self._expire)

    def end(self, error: BaseException | None) -> BaseException | None:
        """Returns the block's error, or a timeout in place of a cancellation that only this deadline asked for."""
        self._timer.cancel()
        only_ours = self._expired and getattr(self._task, "uncancel", int)() <= self._cancels_before
        if only_ours and isinstance(error, asyncio.CancelledError):
            return asyncio.TimeoutError("breakerd: the call ran past its timeout")
        return error


def _generator_around(frame: FrameType | None) -> FrameType | None:
    """Returns the frame of the async generator that holds a block, if one does. A context manager only hands the block on."""

    def hands_on(frame: FrameType | None) -> bool:
        return frame is not None and frame.f_code.co_name in ("__aenter__", "enter_async_context")

    while frame is not None:
        is_generator = frame.f_code.co_flags & inspect.CO_ASYNC_GENERATOR
        if not hands_on(frame.f_back if is_generator else frame):
            return frame if is_generator else None
        frame = frame.f_back
    return None


def _is_waiting_in(task: "asyncio.Task[object]", generator: FrameType) -> bool:
    awaited: object = task.get_coro()
    while awaited is not None and not asyncio.isfuture(awaited):
        if isinstance(awaited, AsyncGeneratorType):
            if awaited.ag_frame is generator:
                return True
            awaited = awaited.ag_await
        elif isinstance(awaited, CoroutineType):
            awaited = awaited.cr_await
        elif isinstance(awaited, GeneratorType):
            awaited = awaited.gi_yieldfrom
        else:  # what `anext` returns has no attribute that leads to its generator
            inner = (held for held in gc.get_referents(awaited) if inspect.isasyncgen(held) or inspect.isawaitable(held))
            awaited = next(inner, None)
    return False
