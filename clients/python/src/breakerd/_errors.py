"""Refusals, and what the application's exceptions say about a dependency."""

import enum
import socket
import ssl
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from email.utils import parsedate_to_datetime
from typing import Any

from ._rules.counts import KIND, OTHER_KIND

LONGEST_RETRY_AFTER = 365 * 24 * 3600

# Each kind, with the exceptions that mean it, in order of precedence. Names cover the libraries that are not imported here.
_KINDS = {
    "dns": {socket.gaierror.__name__},
    "connect": {"ConnectionRefusedError", "ConnectTimeout", "ConnectTimeoutError"},
    "timeout": {"TimeoutError", "Timeout", "TimeoutException"},
    "tls": {ssl.SSLError.__name__},
    "connection_lost": {"ConnectionError", "IncompleteRead", "ProtocolError", "ReadError", "WriteError", "EOFError"},
}


class Outcome(enum.Enum):
    """What a call says about the dependency's health."""

    SUCCESS = "success"  # it answered, even if the answer was no
    FAILURE = "failure"
    IGNORED = "ignored"


class Refused(Exception):
    """The breaker refused a call, which was not made.

    `reason` is open, forced_open, half_open, ramp, local_open or bulkhead.
    `retry_after` is how many seconds it is worth waiting before another try.
    """

    def __init__(self, name: str, reason: str, retry_after: float) -> None:
        super().__init__(f"{name} refused the call: {reason}")
        self.name, self.reason, self.retry_after = name, reason, retry_after

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets a refusal cross from a pool's worker to its parent."""
        return type(self), (self.name, self.reason, self.retry_after)


def _chain(error: BaseException | None, implied: bool) -> list[BaseException]:
    """Returns an exception and its causes. An implied one was only being handled at the time, and may be unrelated."""
    chain: list[BaseException] = []
    while error is not None and len(chain) < 16:
        chain.append(error)
        error = error.__cause__ or (error.__context__ if implied else None)
    return chain


def is_refusal(error: BaseException) -> bool:
    return any(isinstance(link, Refused) for link in _chain(error, implied=False))


def label(kind: object) -> str:
    """A kind never comes from an exception's text, which can hold secrets."""
    return kind if isinstance(kind, str) and KIND.fullmatch(kind) else OTHER_KIND


def describe_failure(error: BaseException) -> tuple[str, object]:
    """Returns a failure's kind, and the wait that it asks for."""
    causes = _chain(error, implied=False)
    kind, wait = (next(filter(None, (getattr(e, name, None) for e in causes)), None) for name in ("failure_kind", "retry_after"))
    # This is how raise_for_status leaves them, in requests and in httpx.
    response: Any = getattr(error, "response", None)
    if isinstance(getattr(response, "status_code", None), int):
        kind, wait = kind or f"http_{response.status_code}", wait or retry_after_header(response.headers)
    if kind:
        return label(kind), wait
    chain = [e for e in _chain(error, implied=True) if not isinstance(e, ssl.SSLWantReadError | ssl.SSLWantWriteError)]
    names = {cls.__name__ for e in chain for cls in type(e).__mro__}
    fallback = "connect" if "ConnectError" in names else OTHER_KIND
    return next((kind for kind, meanings in _KINDS.items() if names & meanings), fallback), wait


def retry_after_ms(wait: object) -> int:
    seconds = wait.total_seconds() if isinstance(wait, timedelta) else wait
    return int(min(seconds, LONGEST_RETRY_AFTER) * 1000) if isinstance(seconds, int | float) and seconds > 0 else 0


def retry_after_header(headers: Mapping[str, str]) -> float:
    text = headers.get("Retry-After", "").strip()
    if text.isascii() and text.isdigit():
        return float(text)
    try:
        # By the server's own clock, where it gives it.
        now = parsedate_to_datetime(headers["Date"]) if "Date" in headers else datetime.now(timezone.utc)
        return (parsedate_to_datetime(text) - now).total_seconds()
    except (TypeError, ValueError, OverflowError):
        return 0
