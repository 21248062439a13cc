"""A breaker, as the application holds it."""

from collections.abc import Callable
from datetime import timedelta
from typing import NoReturn, ParamSpec, TypeVar, cast

from ._call import USUAL, Call, Options
from ._counts import Stats
from ._demand import Priority, read_cost, read_priority
from ._engine import Engine
from ._errors import Classifier, Outcome
from ._gate import Gate, NoGate
from ._guard import Guard
from ._policy import Code
from ._process import Membership
from ._view import State

P = ParamSpec("P")
R = TypeVar("R")


class Breaker:
    """Guards the calls to one dependency. Get one from `Client.breaker`, and share it between threads and tasks.

    It refuses a call when the fleet's circuit is open, this process's own is, or the call can get no permit, unless an
    operator's override says otherwise. An exception is a failure. Its attributes `failure_kind` and `retry_after`,
    if it has them, give the kind of failure and a floor on the next cooldown.
    """

    def __init__(
        self, membership: Membership, name: str, code: Code, classify: Classifier | None, exclude: tuple[type[Exception], ...]
    ) -> None:
        self.name = name
        self._membership, self._code, self._own_classify, self._exclude = membership, code, classify, exclude
        # The gate that a call last found. After a fork, and in a test, it is an old one that lets no call through.
        self._gate = cast("Gate", NoGate)
        self._engine: Engine | None = None

    def __repr__(self) -> str:
        return f"<breakerd.Breaker {self.name}: {self._engine.state if self._engine else 'unused'}>"

    def __deepcopy__(self, _: object) -> "Breaker":
        """A copy of a session goes on with the same breaker."""
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"breaker {self.name} cannot be pickled; in the other process, get it from client.breaker()")

    @property
    def state(self) -> State:
        """The state that this process acts on: "closed", "half_open" or "open"."""
        engine = self._live_engine()
        engine.host.wait_for_link()
        engine.tick()
        return engine.state

    def stats(self) -> Stats:
        return self._live_engine().stats()

    def guard(
        self,
        *,
        timeout: float | timedelta | None = None,
        fallback: Callable[..., object] | None = None,
        priority: Priority | None = None,
        cost: int | None = None,
    ) -> Guard:
        """Returns a guard for one `with` or `async with` block, or a decorator for a function or a coroutine function.

        `timeout` is the caller's own deadline, in seconds. A decorator calls `fallback(error, *args, **kwargs)` in
        place of a call that is refused or fails. `priority` and `cost` beat the ambient ones.
        """
        guard = Guard()
        guard._breaker, guard._began, guard._call, guard._fallback = self, 0.0, None, fallback
        if timeout is None and fallback is None and priority is None and cost is None:
            guard._options = USUAL
        else:
            guard._options = _read_options(timeout, fallback, priority, cost)
        return guard

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        """`@breaker` is short for `@breaker.guard()`."""
        return self.guard()(function)

    def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Makes one guarded call. For a coroutine function, await the result."""
        return self.guard()._wrap(function)(*args, **kwargs)

    def _live_engine(self) -> Engine:
        runtime, engine = self._membership.runtime(), self._engine
        if engine is None or engine.host is not runtime:
            self._engine = engine = runtime.engine(self.name, self._code, self)
        self._gate = engine.gate
        return engine

    def _new_call(self, options: Options) -> Call:
        return Call(self._live_engine(), self._classify, options)

    def _resume(self, options: Options, gate: Gate, number: int, began: float) -> Call:
        return Call(cast("Engine", gate.owner), self._classify, options).resume(gate, number, began)

    def _classify(self, error: Exception) -> Outcome:
        if isinstance(error, self._exclude):
            return Outcome.SUCCESS
        return self._own_classify(error) if self._own_classify else Outcome.FAILURE


def _read_options(timeout: float | timedelta | None, fallback: object, priority: object, cost: object) -> Options:
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
        raise ValueError(f"timeout is {timeout!r}; give a number of seconds above 0")
    if fallback is not None and not callable(fallback):
        raise TypeError("fallback takes a function, which is given the error and the call's arguments")
    return Options(seconds, (None if priority is None else read_priority(priority), None if cost is None else read_cost(cost)))


def check_breaker(breaker: object) -> None:
    if not isinstance(breaker, Breaker):
        raise TypeError("an adapter takes a breaker, from client.breaker(name)")
