"""Refusals, and what the application's exceptions say about a dependency."""

import asyncio
import enum
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from ._counts import OTHER_KIND, label

LONGEST_RETRY_AFTER = 365 * 24 * 3600

# Each kind, with the exceptions that mean it, in order of precedence. Names cover the libraries that are not imported here.
_KINDS = {
    "dns": {"gaierror"},
    "connect": {"ConnectionRefusedError", "ConnectTimeout", "ConnectTimeoutError"},
    "timeout": {"TimeoutError", "Timeout", "TimeoutException"},
    "tls": {"SSLError"},
    "connection_lost": {"ConnectionError", "IncompleteRead", "ProtocolError", "ReadError", "WriteError", "EOFError"},
}


class Outcome(enum.Enum):
    """What a call says about the dependency's health."""

    SUCCESS = "success"  # it answered, even if the answer was no
    FAILURE = "failure"
    IGNORED = "ignored"


Classifier = Callable[[Exception], Outcome]


class Verdict(NamedTuple):
    outcome: Outcome
    # An error that was looked at has a kind, whatever its outcome. A cancellation has none.
    kind: str = ""
    retry_after: float = 0


SUCCESS, IGNORED = Verdict(Outcome.SUCCESS), Verdict(Outcome.IGNORED)


class Refused(Exception):
    """The breaker refused a call, which was not made.

    `reason` is open, forced_open, half_open, ramp, local_open, bulkhead or rate_limit.
    `retry_after` is how many seconds it is worth waiting before another try.
    """

    def __init__(self, name: str, reason: str, retry_after: float) -> None:
        super().__init__(f"{name} refused the call: {reason}")
        self.name, self.reason, self.retry_after = name, reason, retry_after

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets a refusal cross from a pool's worker to its parent."""
        return type(self), (self.name, self.reason, self.retry_after)


def causes(error: BaseException | None, implied: bool = False) -> list[BaseException]:
    """Returns an exception and its causes. An implied one was only being handled at the time, and may be unrelated."""
    chain: list[BaseException] = []
    while error is not None and len(chain) < 16:
        chain.append(error)
        error = error.__cause__ or (error.__context__ if implied else None)
    return chain


def _type_names(error: BaseException) -> set[str]:
    return {cls.__name__ for cls in type(error).__mro__}


def _members(error: BaseException) -> list[BaseException]:
    """Returns what a group of exceptions holds, at any depth, or else the exception itself."""
    if "BaseExceptionGroup" not in _type_names(error):  # by name, which covers the backport to Python 3.10
        return [error]
    return [member for inner in getattr(error, "exceptions", ()) for member in _members(inner)]


def refusal_in(error: BaseException) -> Refused | None:
    """Returns the refusal that an exception is, was raised from, or holds as a group. SDKs and task groups wrap them."""
    return next((link for member in _members(error) for link in causes(member) if isinstance(link, Refused)), None)


def judge(error: BaseException | None, classify: Classifier) -> Verdict:
    """A group is a failure if any of its members is, and otherwise a success if any is."""
    if error is None:
        return SUCCESS
    order = (Outcome.FAILURE, Outcome.SUCCESS, Outcome.IGNORED)
    verdicts = (_judge_one(member, classify) for member in _members(error))
    return min(verdicts, key=lambda verdict: order.index(verdict.outcome), default=IGNORED)


def _judge_one(error: BaseException, classify: Classifier) -> Verdict:
    if isinstance(error, GeneratorExit):  # the reader of a generator has had enough
        return SUCCESS
    if not isinstance(error, Exception):
        return Verdict(Outcome.FAILURE, "timeout") if _gave_up_by_itself(error) else IGNORED
    if refusal_in(error):
        return IGNORED
    outcome = classify(error)
    with suppress(Exception):  # any attribute of an exception can be a property that raises
        return Verdict(outcome, *describe_failure(error))
    return Verdict(outcome, OTHER_KIND)


def _gave_up_by_itself(error: BaseException) -> bool:
    """Recognises gevent's timeout, and work that was cancelled although nobody cancelled its caller."""
    if isinstance(error, asyncio.CancelledError):
        with suppress(RuntimeError, AttributeError):  # there is no task, or Python 3.10 cannot tell
            return asyncio.current_task().cancelling() == 0  # type: ignore[union-attr, no-any-return, unused-ignore]
    return "Timeout" in _type_names(error)


def describe_failure(error: BaseException) -> tuple[str, float]:
    """Returns a failure's kind, and the wait that it asks for."""
    kind, wait = (
        next(filter(None, (getattr(e, name, None) for e in causes(error))), None) for name in ("failure_kind", "retry_after")
    )
    # This is how raise_for_status leaves them, in requests and in httpx.
    response: Any = getattr(error, "response", None)
    if isinstance(getattr(response, "status_code", None), int):
        kind, wait = kind or f"http_{response.status_code}", wait or retry_after_header(response.headers)
    if not kind:
        chain = [e for e in causes(error, implied=True) if not isinstance(e, ssl.SSLWantReadError | ssl.SSLWantWriteError)]
        names = set().union(*map(_type_names, chain))
        kind = next((kind for kind, meanings in _KINDS.items() if names & meanings), "ConnectError" in names and "connect")
    return label(kind), read_retry_after(wait)


def read_retry_after(wait: object) -> float:
    seconds = wait.total_seconds() if isinstance(wait, timedelta) else wait
    return min(seconds, LONGEST_RETRY_AFTER) if isinstance(seconds, int | float) and seconds > 0 else 0


def retry_after_header(headers: Mapping[str, str]) -> float:
    text = headers.get("Retry-After", "").strip()
    if text.isascii() and text.isdigit():
        return read_retry_after(float(text))
    try:
        # By the server's own clock, where it gives it.
        now = parsedate_to_datetime(headers["Date"]) if "Date" in headers else datetime.now(timezone.utc)
        return read_retry_after(parsedate_to_datetime(text) - now)
    except (TypeError, ValueError, OverflowError):
        return 0
