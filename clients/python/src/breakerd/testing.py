"""Breakers for tests, which need no service. They run their policies on their local circuits, and enforce a rate_limit whole."""

import abc
import itertools
import math
import weakref

from . import _client, _process
from ._config import Config
from ._runtime import Listener, Runtime
from ._view import CLOSED, OPEN, Fleet, State, View

__all__ = ["Client", "Isolation", "isolate"]

_versions = itertools.count(1)


class _Operator(abc.ABC):
    def force_open(self, name: str) -> None:
        """Makes a breaker refuse every call, whether or not it exists yet."""
        self._force(name, OPEN, math.inf)

    def force_closed(self, name: str) -> None:
        """Makes a breaker admit calls however many fail."""
        self._force(name, CLOSED, math.inf)

    def reset(self, name: str) -> None:
        """Ends any forcing, and leaves the breaker closed and empty."""
        self.force_closed(name)
        self._force(name, CLOSED, 0)

    def _force(self, name: str, state: State, until: float) -> None:
        Config().check_name(name)
        self._push(View(name, version=next(_versions), state=state, forced=until > 0, until=until))

    @abc.abstractmethod
    def _push(self, view: View) -> None: ...


class Client(_client.Client, _Operator):
    """A client to hand to the code under test. The BREAKERD_ variables have no effect."""

    def __init__(self) -> None:
        self._open(Config())

    def _push(self, view: View) -> None:
        self._membership.runtime().take_view(view)


class Isolation(_Operator):
    """Stands in for the service, for every client in the process. Get one from `isolate`."""

    def __init__(self) -> None:
        self._fleet = Fleet({}, 0)
        self._runtimes: weakref.WeakSet[Runtime] = weakref.WeakSet()

    def _stand_in(self, listeners: list[Listener]) -> Runtime:
        runtime = Runtime(Config(), Fleet({}, 0), listeners)
        runtime.fleet.views.update(self._fleet.views)
        self._runtimes.add(runtime)
        return runtime

    def _push(self, view: View) -> None:
        self._fleet.note(view)
        for runtime in list(self._runtimes):
            runtime.take_view(view)

    def close(self) -> None:
        """Gives each client back its own service. One that was made meanwhile never has any."""
        if self._stand_in in _process.stand_ins:
            _process.stand_ins.remove(self._stand_in)
            _process.restart_all()

    def __enter__(self) -> "Isolation":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def isolate() -> Isolation:
    """Takes every client off its service, from now until the result is closed, with each breaker closed and empty.

    That covers the clients that modules made at import, and those still to be made, which then need no BREAKERD_SERVER.
    """
    isolation = Isolation()
    _process.stand_ins.append(isolation._stand_in)
    _process.restart_all()
    return isolation
