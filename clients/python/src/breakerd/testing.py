"""A client for tests, which needs no service."""

import itertools

from . import _client
from ._config import Config
from ._rules.view import CLOSED, OPEN, State, View

__all__ = ["Client"]


class Client(_client.Client):
    """Left alone, its breakers run their policies on their local circuits. The BREAKERD_ variables have no effect."""

    def __init__(self) -> None:
        self._open(Config())
        self._versions = itertools.count(1)

    def force_open(self, name: str) -> None:
        """Makes a breaker refuse every call, whether or not it exists yet."""
        self._push(name, OPEN, forced=True)

    def force_closed(self, name: str) -> None:
        """Makes a breaker admit calls however many fail."""
        self._push(name, CLOSED, forced=True)

    def reset(self, name: str) -> None:
        """Ends any forcing, and leaves the breaker closed and empty."""
        self.force_closed(name)
        self._push(name, CLOSED, forced=False)

    def _push(self, name: str, state: State, forced: bool) -> None:
        self._runtime.config.check_name(name)
        self._runtime.take_view(View(name, next(self._versions), state=state, forced=forced, forever=forced))
