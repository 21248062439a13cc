"""One call, to the first of several dependencies that serves it."""

import inspect
from collections.abc import Awaitable, Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn, TypeVar

from ._breaker import Breaker
from ._errors import Refused
from ._guard import Guard

R = TypeVar("R")
_USE_AFAILOVER = "a coroutine fails only after it is returned; use `await breakerd.afailover(...)`"


class _Search:
    """What the breakers have said so far."""

    def __init__(self, breakers: Sequence[Breaker], idempotent: bool) -> None:
        if not isinstance(breakers, Sequence) or not breakers or not all(isinstance(b, Breaker) for b in breakers):
            raise TypeError("failover takes a list of breakers, from client.breaker(name)")
        self._breakers, self._idempotent = breakers, idempotent
        self._refusals: list[Refused] = []
        self._failure: Exception | None = None
        self.started = self._unserved = False

    def guards(self) -> Iterator[tuple[Guard, str]]:
        for position, breaker in enumerate(self._breakers, 1):
            may_repeat = self._idempotent and position < len(self._breakers)
            yield breaker.guard(fallback=self._note_unserved if may_repeat else None), breaker.name

    def _note_unserved(self, error: Exception, _name: str) -> NoReturn:
        self._unserved = True
        raise error

    @contextmanager
    def attempt(self) -> Generator[None, None, None]:
        """Keeps the errors after which the next dependency may be tried."""
        self.started = self._unserved = False
        try:
            yield
        except Exception as error:
            if isinstance(error, Refused) and not self.started:
                self._refusals.append(error)
            elif self._unserved:
                self._failure = error
            else:
                raise

    def error(self) -> Exception:
        return min(self._refusals, key=lambda refusal: refusal.retry_after) if self._failure is None else self._failure


def failover(breakers: Sequence[Breaker], function: Callable[[str], R], *, idempotent: bool = False) -> R:
    """Calls `function` with the name of the first breaker that admits it.

    `idempotent` says that the call is safe to repeat, so that after a failure it goes to the next dependency too.
    If none serves it, this raises the last failure; or, if all refused, the refusal that ends soonest.
    An exception that is no failure stops it at once.
    """
    if inspect.iscoroutinefunction(function):
        raise TypeError(_USE_AFAILOVER)
    search = _Search(breakers, idempotent)

    def start(name: str) -> R:
        search.started = True
        return function(name)

    for guard, name in search.guards():
        with search.attempt():
            result = guard.call(start, name)
            if inspect.iscoroutine(result):
                result.close()
                raise TypeError(_USE_AFAILOVER)
            return result
    raise search.error()


async def afailover(breakers: Sequence[Breaker], function: Callable[[str], Awaitable[R]], *, idempotent: bool = False) -> R:
    """`failover` for a function whose result is awaited."""
    search = _Search(breakers, idempotent)

    async def start(name: str) -> R:
        search.started = True
        return await function(name)

    for guard, name in search.guards():
        with search.attempt():
            return await guard.call(start, name)
    raise search.error()
