"""A process's client."""

from __future__ import annotations

import asyncio
import atexit
import logging
import os
import ssl
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, TypedDict, TypeGuard, TypeVar

from ._breaker import Breaker
from ._call import Classifier
from ._config import Config, read_config
from ._rules.core import LEVEL
from ._rules.policy import from_code
from ._runtime import Change, Runtime

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

# The first names that are given options are those set up at the start. Later code may look them
# up without any, so they are kept while idle. Other breakers are let go once nothing uses or holds them.
MAX_CONFIGURED = 1000
OLD_SERVICE = (
    "the service is too old for adaptive mode; the fleet uses the window and the cooldown, and only the local circuit adapts"
)

Duration = float | timedelta | str
Listener = TypeVar("Listener", bound=Callable[[Change], object])


class Policy(TypedDict, total=False):
    """The fields of docs/policy.md. A duration is seconds, a timedelta or text such as "500ms". 0 turns a rule off."""

    adaptive: bool
    window: Duration
    failure_percent: int
    min_calls: int
    failure_count: int
    consecutive_failures: int
    consecutive_for: Duration
    slow_call: Duration
    slow_percent: int
    quorum_percent: int
    cooldown: Duration
    jitter_percent: int
    backoff: float
    max_cooldown: Duration
    probes: int
    probe_successes: int
    probe_lease: Duration
    ramp: Duration
    call_timeout: Duration
    hang_after: Duration
    max_concurrent: int
    shadow: bool


@dataclass(frozen=True)
class Status:
    """The link to the service. While it is not `connected`, breakers run on their local circuits.

    `server` is the replica last heard from. `error` says why the client is not connected or, if it is,
    why the latest report was not counted, or that the service lacks a feature which the code asks for.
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
        self._open(read_config(servers, token, instance, match, tls))

    def _open(self, config: Config) -> None:
        self._runtime = Runtime(config)
        self._breakers: weakref.WeakValueDictionary[str, Breaker] = weakref.WeakValueDictionary()
        self._configured: list[Breaker] = []
        self._wants_adaptive = False
        if config.disabled:
            self._runtime.log.write(logging.WARNING, "breakerd is disabled by BREAKERD_DISABLED; every call passes through")
        _clients.add(self)
        atexit.register(self.close)
        self._runtime.start()

    def breaker(
        self, name: str, *, classify: Classifier | None = None, exclude: Iterable[type[Exception]] = (), **policy: Unpack[Policy]
    ) -> Breaker:
        """Returns the breaker with this name, and makes it on first use. It does no I/O.

        Exceptions of the types in `exclude` are successes: the dependency answered. `classify` gives the Outcome
        of any other. Later calls may omit the options or repeat them; different ones are an error.
        """
        self._runtime.config.check_name(name)
        code, excluded = from_code(dict(policy)), tuple(exclude) if isinstance(exclude, Iterable) else (None,)
        if not _are_exceptions(excluded):
            raise TypeError("exclude takes a list of exception classes; for a function, use classify")
        if classify is not None and (not callable(classify) or iscoroutinefunction(classify)):
            raise TypeError("classify takes a plain function from an exception to a breakerd.Outcome")
        with self._runtime.lock:
            breaker = self._breakers.get(name)
            if breaker is None:
                breaker = self._breakers[name] = Breaker(self, name, code, classify, excluded)
                self._wants_adaptive |= bool(code.get("adaptive"))
                if (code or classify or excluded) and len(self._configured) < MAX_CONFIGURED:
                    self._configured.append(breaker)
        for option, given, held in (
            ("policy", code, breaker._code),
            ("exclude", excluded, breaker._exclude),
            ("classify", classify, breaker._own_classify),
        ):
            if given and given != held:
                raise ValueError(f"breaker {name} already exists with another {option}; give its options in one place")
        return breaker

    def on_change(self, listener: Listener) -> Listener:
        """Calls listener with each Change of any breaker, in order, on a thread of its own. It can be used as a decorator."""
        if not callable(listener) or iscoroutinefunction(listener):
            raise TypeError("on_change takes a plain function; from there, reach a loop with call_soon_threadsafe")
        self._runtime.listen(listener)
        return listener

    def status(self) -> Status:
        runtime, link = self._runtime, self._runtime.link
        runtime.wait_for_link()
        if not link.connected:
            return Status(False, link.server, link.error)
        too_old = self._wants_adaptive and runtime.level < LEVEL
        return Status(True, link.server, runtime.reporter.trouble or (OLD_SERVICE if too_old else None))

    def flush(self, timeout: float = 1.0) -> bool:
        """Sends the outcomes of the calls that have ended, and says whether the service counted them in time.

        Call it before the process may be frozen, as at the end of a serverless function's handler.
        """
        return self._runtime.flush(timeout)

    def close(self) -> None:
        """Sends what is pending, for about a second at most. Breakers go on with their local circuits. It also runs at exit."""
        atexit.unregister(self.close)
        self._runtime.close()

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


_clients: weakref.WeakSet[Client] = weakref.WeakSet()


def _before_fork() -> None:
    """Gives a new client a moment to connect. Its child then has a snapshot, and no lock that a first lookup was holding."""
    for client in list(_clients):
        client._runtime.await_link()


def _after_fork() -> None:
    """Gives a child its own membership. It starts no thread until the child uses the client, which many never do."""
    for client in list(_clients):
        breakers = list(client._breakers.values())
        client._runtime = client._runtime.forked()
        for breaker in breakers:
            breaker._engine = client._runtime.add(breaker.name, breaker._code, breaker)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
