"""A breaker, as the application holds it."""

from __future__ import annotations

import functools
import inspect
import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic
from types import TracebackType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from ._call import Call, Classifier
from ._errors import Outcome, is_refusal, label
from ._gate import Gate
from ._rules.policy import Layer
from ._rules.view import State
from ._wait import Deadline, run, run_async

if TYPE_CHECKING:
    from ._client import Client

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Stats:
    """One breaker's calls in this process. In shadow mode, `refusals` has those that would have been refused."""

    successes: int
    failures: int
    ignored: int
    failure_kinds: dict[str, int]
    refusals: dict[str, int]
    fallbacks: int


class Breaker:
    """Guards the calls to one dependency. Get one from `Client.breaker`, and share it between threads and tasks.

    It refuses a call when the fleet's circuit is open, or this process's own is, unless an operator's override says
    otherwise. An exception is a failure. Its attributes `failure_kind` and `retry_after`, if it has them, give the
    kind of failure and a floor on the next cooldown.
    """

    def __init__(
        self, client: Client, name: str, code: Layer, classify: Classifier | None, exclude: tuple[type[Exception], ...]
    ) -> None:
        self.name = name
        self._client, self._code, self._own_classify, self._exclude = client, code, classify, exclude
        self._engine = client._runtime.add(name, code, self)

    def __repr__(self) -> str:
        return f"<breakerd.Breaker {self.name}: {self._engine.gate.decision.state}>"

    @property
    def state(self) -> State:
        """The state that this process acts on: "closed", "half_open" or "open"."""
        self._engine.runtime.wait_for_link()
        self._engine.apply()
        return self._engine.gate.decision.state

    def stats(self) -> Stats:
        engine = self._engine
        with engine.update():
            totals = engine.totals
            return Stats(
                totals.successes, totals.failures, totals.ignored, dict(engine.kinds), dict(engine.refusals), engine.fallbacks
            )

    def guard(self, *, timeout: float | timedelta | None = None, fallback: Callable[..., object] | None = None) -> Guard:
        """Returns a guard for one `with` or `async with` block, or a decorator for a function or a coroutine function.

        `timeout` is the caller's own deadline, in seconds. A decorator calls `fallback(error, *args, **kwargs)` in
        place of a call that is refused or fails.
        """
        guard = Guard()
        guard._breaker, guard._began = self, 0.0
        guard._call = guard._deadline = guard._timeout = guard._fallback = None
        if timeout is not None or fallback is not None:
            guard._configure(timeout, fallback)
        return guard

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        """`@breaker` is short for `@breaker.guard()`."""
        return self.guard()(function)

    def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Makes one guarded call. For a coroutine function, await the result."""
        return self.guard()._wrap(function)(*args, **kwargs)

    def _classify(self, error: Exception) -> Outcome:
        if isinstance(error, self._exclude):
            return Outcome.SUCCESS
        return self._own_classify(error) if self._own_classify else Outcome.FAILURE


class Guard:
    """One call. Entering it raises `Refused`, or admits the call; leaving it gives the verdict.

    `succeed`, `fail` and `ignore` give the verdict sooner, or on a result that is no exception. Only the first counts.
    """

    # Breaker.guard sets these, since an __init__ would be a good part of what a call costs.
    __slots__ = ("_began", "_breaker", "_call", "_deadline", "_fallback", "_gate", "_number", "_timeout")
    _breaker: Breaker
    _timeout: float | None
    _fallback: Callable[..., object] | None
    # A call that goes straight through its gate has these three, and no Call until it needs one.
    _gate: Gate
    _number: int
    _began: float
    _call: Call | None
    _deadline: Deadline | None

    def _configure(self, timeout: float | timedelta | None, fallback: Callable[..., object] | None) -> None:
        seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
            raise ValueError(f"timeout is {timeout!r}; give a number of seconds above 0")
        if fallback is not None and not callable(fallback):
            raise TypeError("fallback takes a function, which is given the error and the call's arguments")
        self._timeout, self._fallback = seconds, fallback

    def _new_call(self) -> Call:
        return Call(self._breaker._engine, self._breaker._classify, self._timeout)

    def _resume(self, gate: Gate, number: int, began: float) -> Call:
        return Call(gate.engine, self._breaker._classify, self._timeout).resume(gate, number, began)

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
        call = self._full_call()
        limit = call.timeout()
        return None if limit is None else max(0.001, call.began + limit - monotonic())

    def succeed(self) -> None:
        self._full_call().conclude(Outcome.SUCCESS)

    def fail(self, kind: str = "other", retry_after: float | timedelta = 0) -> None:
        """`kind` is a short label such as "quota". `retry_after` is a floor on the next cooldown, in seconds."""
        self._full_call().conclude(Outcome.FAILURE, label(kind), retry_after)

    def ignore(self) -> None:
        self._full_call().conclude(Outcome.IGNORED)

    def __enter__(self) -> Guard:
        if self._began or self._fallback:
            raise self._misuse()
        self._gate = gate = self._breaker._engine.gate
        self._began = began = monotonic()
        if began < gate.clear_until:
            self._number = gate.start(began)
        else:
            self._call = self._new_call()
            run(self._call.admit())
        return self

    def __exit__(self, _type: type[BaseException] | None, error: BaseException | None, _traceback: TracebackType | None) -> None:
        if error is not None or self._call or not self._gate.succeed(self._number, self._began):
            run(self._full_call().end(error))

    async def __aenter__(self) -> Guard:
        if self._began or self._fallback:
            raise self._misuse()
        self._gate = gate = self._breaker._engine.gate
        self._began = began = monotonic()
        if began < gate.clear_until and not (self._timeout or gate.decision.timeout_ms):
            self._number = gate.start(began)
        else:
            self._call = self._new_call()
            await run_async(self._call.admit())
            if timeout := self._call.timeout():
                self._deadline = Deadline(timeout)
        return self

    async def __aexit__(self, _type: type[BaseException] | None, error: BaseException | None, _tb: TracebackType | None) -> None:
        if error is not None or self._call or not self._gate.succeed(self._number, self._began):
            cause = self._deadline.end(error) if self._deadline else error
            await run_async(self._full_call().end(cause))
            if cause is not None and cause is not error:
                raise cause from error

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        return functools.wraps(function)(self._wrap(function))

    def _wrap(self, function: Callable[P, R]) -> Callable[P, R]:
        if not callable(function):
            raise TypeError(f"a breaker guards a function, not {type(function).__name__}")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator does its work after it has returned; put a `with breaker.guard()` block inside it")
        if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
            return cast("Callable[P, R]", self._wrap_coroutine(function))
        if inspect.iscoroutinefunction(self._fallback):
            raise TypeError("the fallback of a plain function cannot be a coroutine function")
        return self._wrap_function(function)

    def _wrap_function(self, function: Callable[..., R]) -> Callable[..., R]:
        breaker = self._breaker

        # This writes out Gate.start and Gate.succeed, because calling them would add a fifth to the cost of a call.
        def guarded(*args: Any, **kwargs: Any) -> R:
            gate, began = breaker._engine.gate, monotonic()
            if began >= gate.clear_until:
                return self._call_in_full(function, args, kwargs)
            number = next(gate.numbers)
            gate.running[number] = began
            if not gate.touched:
                gate.engine.touch(gate)
            try:
                result = function(*args, **kwargs)
            except BaseException as error:
                return cast("R", self._recover(self._resume(gate, number, began), error, args, kwargs))
            if not number % gate.timed_one_in or gate.running.pop(number, None) is None:
                if not gate.succeed(number, began):
                    self._resume(gate, number, began).judge(None)
                return result
            gate.successes.append(0.0)
            if began > gate.youngest_ended:
                gate.youngest_ended = began
            if not gate.touched:
                gate.engine.touch(gate)
            return result

        return guarded

    def _call_in_full(self, function: Callable[..., R], args: tuple[Any, ...], kwargs: dict[str, Any]) -> R:
        call = self._new_call()
        try:
            run(call.admit())
            result = function(*args, **kwargs)
        except BaseException as error:
            return cast("R", self._recover(call, error, args, kwargs))
        run(call.end(None))
        return result

    def _recover(self, call: Call, error: BaseException, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        """Ends a call that raised, and returns what the fallback does or raises the error again."""
        run(call.end(error))
        if self._fallback and _falls_back(call, error):
            return self._fallback(error, *args, **kwargs)
        raise error

    def _wrap_coroutine(self, function: Callable[..., Any]) -> Callable[..., Any]:
        breaker, fallback = self._breaker, self._fallback

        async def guarded(*args: Any, **kwargs: Any) -> Any:
            gate, began = breaker._engine.gate, monotonic()
            if fallback or self._timeout or gate.decision.timeout_ms or began >= gate.clear_until:
                return await in_full(args, kwargs)
            number = gate.start(began)
            try:
                result = await function(*args, **kwargs)
            except BaseException as error:
                self._resume(gate, number, began).judge(error)
                raise
            if not gate.succeed(number, began):
                self._resume(gate, number, began).judge(None)
            return result

        async def in_full(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            guard = breaker.guard(timeout=self._timeout)
            try:
                async with guard:
                    return await function(*args, **kwargs)
            except Exception as error:
                if not (fallback and _falls_back(guard._full_call(), error)):
                    raise
                result = fallback(error, *args, **kwargs)
                return await result if inspect.isawaitable(result) else result

        return guarded


def _falls_back(call: Call, error: BaseException) -> bool:
    """Says whether an error calls for the fallback, and notes it if so."""
    engine, refused = call.engine, is_refusal(error)
    if not isinstance(error, Exception) or not (refused or call.outcome == Outcome.FAILURE):
        return False
    with engine.lock:
        engine.fallbacks += 1
    # The error itself is not logged: it may hold a URL with a secret.
    cause = "refusal" if refused else "failure"
    engine.runtime.log.write(logging.WARNING, "%s is using its fallback, after a %s", engine.name, cause, per_minute=1)
    return True
