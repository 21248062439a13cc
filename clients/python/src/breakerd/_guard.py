"""The ways to guard a call: a block, or a function."""

import asyncio
import contextlib
import functools
import inspect
import logging
import sys
import weakref
from collections.abc import Awaitable, Callable, Generator
from concurrent import futures
from datetime import timedelta
from time import monotonic
from types import AsyncGeneratorType, CoroutineType, GeneratorType, TracebackType
from typing import Any, ParamSpec, Protocol, TypeVar, cast

from ._call import Call, Options
from ._counts import label
from ._deadline import Deadline
from ._errors import IGNORED, SUCCESS, Outcome, Verdict, read_retry_after, refusal_in
from ._gate import Gate
from ._wait import run, run_async

P = ParamSpec("P")
R = TypeVar("R")
Arguments = tuple[tuple[Any, ...], dict[str, Any]]

# The types of result that are known to leave no work to do. Looking one up here is much quicker than inspecting it.
_finished_types: set[type] = set()
MAX_FINISHED_TYPES = 1000
# These do their work later, and cannot be wrapped without changing what their caller may do with them.
_CANNOT_BE_JUDGED = (AsyncGeneratorType, contextlib._GeneratorContextManagerBase)


class Guarded(Protocol):
    """What a guard needs of its breaker."""

    _gate: Gate

    def _new_call(self, options: Options) -> Call: ...
    def _resume(self, options: Options, gate: Gate, number: int, began: float) -> Call: ...


def _is_finished(result: object, awaited: bool) -> bool:
    """Says whether a function has done its work, or has returned something that will do it."""
    sort = type(result)
    if issubclass(sort, (CoroutineType, GeneratorType, map, filter, asyncio.Future, futures.Future, *_CANNOT_BE_JUDGED)):
        return False
    if issubclass(sort, Awaitable):
        return awaited  # a pool or a client can be awaited again after it has connected
    if len(_finished_types) >= MAX_FINISHED_TYPES:
        _finished_types.clear()
    _finished_types.add(sort)
    return True


class Guard:
    """One call. Entering it raises `Refused`, or admits the call; leaving it gives the verdict.

    `succeed`, `fail` and `ignore` give the verdict sooner, or on a result that is no exception. Only the first counts.
    """

    # Breaker.guard sets these, since an __init__ would be a good part of what a call costs.
    __slots__ = ("_began", "_breaker", "_call", "_deadline", "_fallback", "_gate", "_number", "_options")
    _breaker: Guarded
    _options: Options
    _fallback: Callable[..., object] | None
    # A call that goes straight through its gate has these three, and no Call until it needs one.
    _gate: Gate
    _number: int
    _began: float
    _call: Call | None
    _deadline: Deadline | None

    def _resume(self, gate: Gate, number: int, began: float) -> Call:
        return self._breaker._resume(self._options, gate, number, began)

    def _full_call(self) -> Call:
        if self._call is None:
            if not self._began:
                raise RuntimeError("the guard has not been entered; use it in a with block")
            self._call = self._resume(self._gate, self._number, self._began)
        return self._call

    def _misuse(self) -> Exception:
        if self._fallback:
            return TypeError("a block has no result to replace; give a fallback to a decorator, or catch breakerd.Refused")
        return RuntimeError("a guard is for one block; call breaker.guard() for each")

    @property
    def timeout(self) -> float | None:
        """The seconds that the call has left, if it has a limit. A thread cannot be interrupted, so hand this to the library."""
        return self._full_call().time_left()

    def succeed(self) -> None:
        self._full_call().conclude(SUCCESS)

    def fail(self, kind: str = "other", retry_after: float | timedelta = 0) -> None:
        """`kind` is a short label such as "quota". `retry_after` is a floor on the next cooldown, in seconds."""
        self._full_call().conclude(Verdict(Outcome.FAILURE, label(kind), read_retry_after(retry_after)))

    def ignore(self) -> None:
        self._full_call().conclude(IGNORED)

    def __enter__(self) -> "Guard":
        if self._began or self._fallback:
            raise self._misuse()
        self._gate = gate = self._breaker._gate
        self._began = began = monotonic()
        if began < gate.free_until or gate.reserve(began, self._options.demand):
            self._number = gate.start(began)
        else:
            self._call = self._breaker._new_call(self._options)
            run(self._call.admit())
        return self

    def __exit__(self, _type: type[BaseException] | None, error: BaseException | None, _traceback: TracebackType | None) -> None:
        if error is not None or self._call or not self._gate.succeed(self._number, self._began):
            self._full_call().end(error)

    async def __aenter__(self) -> "Guard":
        if self._began or self._fallback:
            raise self._misuse()
        self._gate = gate = self._breaker._gate
        self._began = began = monotonic()
        self._deadline = None
        if began < gate.free_until or gate.reserve(began, self._options.demand):
            self._number = gate.start(began)
        else:
            self._call = self._breaker._new_call(self._options)
            await run_async(self._call.admit())
        if (self._call or self._options.deadline or gate.call_timeout) and (left := self._full_call().time_left()):
            self._deadline = Deadline(left, sys._getframe(1))
        return self

    async def __aexit__(self, _type: type[BaseException] | None, error: BaseException | None, _tb: TracebackType | None) -> None:
        if error is not None or self._call or not self._gate.succeed(self._number, self._began):
            cause = self._deadline.end(error) if self._deadline else error
            self._full_call().end(cause)
            if cause is not None and cause is not error:
                raise cause from error

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        return functools.wraps(function)(self._wrap(function))

    def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Makes one call with this guard's options. For a coroutine function, await the result."""
        return self._wrap(function)(*args, **kwargs)

    def _wrap(self, function: Callable[P, R]) -> Callable[P, R]:
        if not callable(function):
            raise TypeError(f"a breaker guards a function, not {type(function).__name__}")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator does its work after it has returned; put a `with breaker.guard()` block inside it")
        if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
            return cast("Callable[P, R]", self._wrap_coroutine(function))
        if inspect.iscoroutinefunction(self._fallback):
            raise TypeError("the fallback of a plain function cannot be a coroutine function")
        return cast("Callable[P, R]", self._wrap_function(function))

    def _wrap_function(self, function: Callable[..., object]) -> Callable[..., object]:
        breaker, demand = self._breaker, self._options.demand

        # This writes out Gate.start and Gate.succeed, because calling them would add a fifth to the cost of a call.
        def guarded(*args: Any, **kwargs: Any) -> object:
            gate, began = breaker._gate, monotonic()
            if began >= gate.free_until and not gate.reserve(began, demand):
                return self._call_in_full(function, (args, kwargs))
            number = next(gate.numbers)
            gate.running[number] = began
            if not gate.touched:
                gate.touch()
            try:
                result = function(*args, **kwargs)
            except BaseException as error:
                return self._recover(self._resume(gate, number, began), error, (args, kwargs))
            if type(result) not in _finished_types:
                return self._settle(self._resume(gate, number, began), result, (args, kwargs))
            if not number % gate.timed_one_in or gate.running.pop(number, None) is None:
                if not gate.succeed(number, began):
                    self._resume(gate, number, began).end(None)
                return result
            gate.successes.append(0.0)
            if began > gate.youngest_ended:
                gate.youngest_ended = began
            if gate.bulkhead:
                gate.slots.pop()
            if not gate.touched:
                gate.touch()
            return result

        return guarded

    def _call_in_full(self, function: Callable[..., object], arguments: Arguments) -> object:
        call = self._breaker._new_call(self._options)
        try:
            run(call.admit())
        except BaseException as error:
            return self._fall_back(call, error, arguments)
        try:
            result = function(*arguments[0], **arguments[1])
        except BaseException as error:
            return self._recover(call, error, arguments)
        return self._settle(call, result, arguments)

    def _wrap_coroutine(self, function: Callable[..., Any]) -> Callable[..., Any]:
        breaker, demand = self._breaker, self._options.demand
        has_deadline = bool(self._options.deadline)

        async def guarded(*args: Any, **kwargs: Any) -> object:
            gate, began = breaker._gate, monotonic()
            if began >= gate.free_until and not gate.reserve(began, demand):
                call = breaker._new_call(self._options)
                try:
                    await run_async(call.admit())
                except BaseException as error:
                    return await _awaited(self._fall_back(call, error, (args, kwargs)))
                return await self._await(call, lambda: function(*args, **kwargs), (args, kwargs))
            number = gate.start(began)
            if has_deadline or gate.call_timeout:
                call = self._resume(gate, number, began)
                return await self._await(call, lambda: function(*args, **kwargs), (args, kwargs))
            try:
                result = await function(*args, **kwargs)
            except BaseException as error:
                return await _awaited(self._recover(self._resume(gate, number, began), error, (args, kwargs)))
            if type(result) in _finished_types and gate.succeed(number, began):
                return result
            return self._settle(self._resume(gate, number, began), result, (args, kwargs), awaited=True)

        return guarded

    async def _await(self, call: Call, work: Callable[[], Awaitable[object]], arguments: Arguments) -> object:
        """Awaits the work of a call that is admitted, for as long as it may take."""
        deadline = Deadline(left) if (left := call.time_left()) else None
        try:
            result = await work()
        except BaseException as error:
            cause = (deadline and deadline.end(error)) or error
            if cause is not error:
                cause.__cause__ = error
            return await _awaited(self._recover(call, cause, arguments))
        if deadline:
            deadline.end(None)
        return self._settle(call, result, arguments, awaited=True)

    def _settle(self, call: Call, result: Any, arguments: Arguments, awaited: bool = False) -> object:
        """Ends a call whose function has returned, or leaves that until the end of the work that it returned."""
        if _is_finished(result, awaited):
            call.end(None)
            return result
        if isinstance(result, asyncio.Future | futures.Future):
            call.covers_inner_calls = False
            result.add_done_callback(lambda done: call.finish(IGNORED) if done.cancelled() else call.end(done.exception()))
            return result
        if isinstance(result, _CANNOT_BE_JUDGED):
            call.finish(IGNORED)
            raise TypeError(
                "an async generator or a context manager does its work later; put a breaker.guard() block around that"
            )
        rest = self._await(call, lambda: result, arguments) if inspect.isawaitable(result) else _iterate(call, result)
        weakref.finalize(rest, call.abandon)
        return rest

    def _recover(self, call: Call, error: BaseException, arguments: Arguments) -> object:
        call.end(error)
        return self._fall_back(call, error, arguments)

    def _fall_back(self, call: Call, error: BaseException, arguments: Arguments) -> object:
        """Returns what the fallback does after a refusal or a failure, or raises the error again."""
        engine, failed = call.engine, call.outcome == Outcome.FAILURE
        if not (self._fallback and isinstance(error, Exception) and (failed or refusal_in(error))):
            raise error
        with engine.lock:
            engine.fallbacks += 1
        # The error itself is not logged: it may hold a URL with a secret.
        cause = "failure" if failed else "refusal"
        engine.host.log.write(logging.WARNING, "%s is using its fallback, after a %s", engine.name, cause, per_minute=1)
        return self._fallback(error, *arguments[0], **arguments[1])


async def _awaited(result: object) -> object:
    return await result if inspect.isawaitable(result) else result


def _iterate(call: Call, generator: Generator[object, object, object]) -> Generator[object, object, object]:
    try:
        result = yield from generator
    except BaseException as error:
        call.end(error)
        raise
    call.end(None)
    return result
