"""A process's client."""

from __future__ import annotations

import asyncio
import functools
import logging
import ssl
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, TypeGuard, TypeVar

from ._breaker import Breaker
from ._config import Config, read_config
from ._engine import Change
from ._errors import Classifier
from ._policy import NO_POLICY, Policy, read_policy
from ._process import Membership, can_start_early, process_lock, stand_ins

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

# The first names that are given options are those set up at the start. Later code may look them
# up without any, so they are kept while idle. Other breakers are let go once nothing uses or holds them.
MAX_CONFIGURED = 1000

Listener = TypeVar("Listener", bound=Callable[[Change], object])


@dataclass(frozen=True)
class Status:
    """The link to the service. While it is not `connected`, breakers run on their local circuits.

    `server` is the replica last heard from. `error` says why the client is not connected or, if it is,
    why the latest report was not counted.
    """

    connected: bool
    server: str | None
    error: str | None


class Client:
    """Connects a process to the fleet, in the background. Make one, and share it between threads, tasks and forks.

    It raises only for a bad argument: the service need not be up, now or ever. An argument that is left out
    comes from BREAKERD_SERVER, BREAKERD_TOKEN or BREAKERD_INSTANCE. BREAKERD_DISABLED=true passes every call through.
    """

    def __init__(
        self,
        servers: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        instance: str | None = None,
        match: Sequence[str] = (),
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._open(Config() if stand_ins else read_config(servers, token, instance, match, tls))

    def _open(self, config: Config) -> None:
        self._membership = Membership(config)
        self._breakers: weakref.WeakValueDictionary[str, Breaker] = weakref.WeakValueDictionary()
        self._configured: list[Breaker] = []
        if can_start_early():
            log = self._membership.runtime().log
            if config.disabled:
                log.write(logging.WARNING, "breakerd is disabled by BREAKERD_DISABLED; every call passes through")

    def breaker(
        self, name: str, *, classify: Classifier | None = None, exclude: Iterable[type[Exception]] = (), **policy: Unpack[Policy]
    ) -> Breaker:
        """Returns the breaker with this name, and makes it on first use. It does no I/O.

        Exceptions of the types in `exclude` are successes: the dependency answered. `classify` gives the Outcome
        of any other. Later calls may omit the options or repeat them; different ones are an error.
        """
        self._membership.config.check_name(name)
        code, excluded = read_policy(dict(policy)), tuple(exclude) if isinstance(exclude, Iterable) else (None,)
        if not _are_exceptions(excluded):
            raise TypeError("exclude takes a list of exception classes; for a function, use classify")
        if classify is not None and (not callable(classify) or iscoroutinefunction(classify)):
            raise TypeError("classify takes a plain function from an exception to a breakerd.Outcome")
        with process_lock():
            breaker = self._breakers.get(name)
            if is_new := breaker is None:
                breaker = self._breakers[name] = Breaker(self._membership, name, code, classify, excluded)
                if (code != NO_POLICY or classify or excluded) and len(self._configured) < MAX_CONFIGURED:
                    self._configured.append(breaker)
        assert breaker is not None
        for option, differs in (
            ("policy", code not in (NO_POLICY, breaker._code)),
            ("exclude", excluded and set(excluded) != set(breaker._exclude)),
            ("classify", classify and _source_of(classify) != _source_of(breaker._own_classify)),
        ):
            if differs:
                raise ValueError(f"breaker {name} already exists with another {option}; give its options in one place")
        if is_new and self._membership.is_started():
            breaker._live_engine()  # which tells the service of it, and fetches its view
        return breaker

    def on_change(self, listener: Listener) -> Listener:
        """Calls listener with each Change of any breaker, in order, on a thread of its own. It can be used as a decorator."""
        if not callable(listener) or iscoroutinefunction(listener):
            raise TypeError("on_change takes a plain function; from there, reach a loop with call_soon_threadsafe")
        self._membership.listeners.append(listener)
        return listener

    def status(self) -> Status:
        runtime = self._membership.runtime()
        runtime.wait_for_link()
        link = runtime.link
        return Status(link.connected, link.server, runtime.reporter.trouble if link.connected else link.error)

    def flush(self, timeout: float = 1.0) -> bool:
        """Sends the outcomes of the calls that have ended, and says whether the service counted them in time.

        Call it before the process may be frozen, as at the end of a serverless function's handler.
        """
        return not self._membership.is_started() or self._membership.runtime().flush(timeout)

    def close(self) -> None:
        """Sends what is pending, for about a second at most. Breakers go on with their local circuits. It also runs at exit."""
        self._membership.close()

    async def aflush(self, timeout: float = 1.0) -> bool:
        return await asyncio.to_thread(self.flush, timeout)

    async def aclose(self) -> None:
        await asyncio.to_thread(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _are_exceptions(classes: tuple[object, ...]) -> TypeGuard[tuple[type[Exception], ...]]:
    return all(isinstance(cls, type) and issubclass(cls, Exception) for cls in classes)


def _source_of(classify: object) -> object:
    """Code that runs twice makes two lambdas, bound methods or callable objects. They count as the same, and the first stays."""
    if isinstance(classify, functools.partial):
        return _source_of(classify.func)
    return getattr(classify, "__code__", None) or getattr(classify, "__qualname__", type(classify))
