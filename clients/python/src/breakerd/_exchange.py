"""One HTTP exchange, as both adapters judge it."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from threading import get_ident
from time import monotonic

from ._breaker import Breaker
from ._call import Call
from ._errors import Outcome, retry_after_header
from ._rules.counts import Outcomes
from ._rules.decision import Counted
from ._wait import Waits

# How often a body that goes on is looked at, and that of a call which others are waiting on.
REVIEW_EVERY, REVIEW_TRIAL_EVERY = 5.0, 1.0
# A timeout shorter than this says that the caller expects the body to end.
NEAR_DEADLINE = 60.0
# How long a body that was counted as a success can add a failure. Without a limit,
# a routine restart would fail every long-lived stream at once, with no success left in the window.
LATE_BREAK_FOR = 30.0

StatusClassifier = Callable[[int], Outcome]


def classify_status(status: int) -> Outcome:
    return Outcome.FAILURE if status == 429 or status >= 500 else Outcome.SUCCESS


def check_adapter(breaker: object, classify: object) -> None:
    if not isinstance(breaker, Breaker):
        raise TypeError("an adapter takes a breaker, from client.breaker(name)")
    if not callable(classify):
        raise TypeError("classify takes a function from a status code to a breakerd.Outcome")


class Exchange:
    """The verdict normally comes at the end of the body. But a stream may never end, and must not
    hold a probe or count as hung, so a body that goes on is a success once it looks healthy.
    """

    def __init__(self, breaker: Breaker, deadline: float | None) -> None:
        self.call = Call(breaker._engine, breaker._classify, deadline)
        # A finite body is expected to end, so waiting on it is no sign of health.
        self._finite = True
        # The time spent on the dependency, without the caller's own between reads.
        self._waited = 0.0
        self._interval = REVIEW_EVERY
        # The thread that is waiting for a part, or 0.
        self.reader = 0
        self._progressed = self._passed = self._over = False

    def cap(self, timeout: float | None) -> float | None:
        """Shortens one of the library's timeouts to the policy's."""
        limit = self.call.gate.decision.timeout_ms / 1000
        return min(timeout or limit, limit) if limit else timeout

    def answered(self, status: int, headers: Mapping[str, str], classify: StatusClassifier, response: object) -> None:
        call, d = self.call, self.call.gate.decision
        call.covers_inner_calls = False
        self._waited = monotonic() - call.began
        self._finite = "Content-Length" in headers or (
            (call.timeout() or NEAR_DEADLINE) < NEAR_DEADLINE and not _is_event_stream(headers)
        )
        if (outcome := Outcome(classify(status))) != Outcome.SUCCESS:
            call.conclude(outcome, f"http_{status}", retry_after_header(headers))
        # A response that is dropped unread must not keep its slot in the bulkhead.
        weakref.finalize(response, self._abandon)
        self._interval = REVIEW_TRIAL_EVERY if d.reason else REVIEW_EVERY
        if d.limit():  # it can take two reviews to see that the caller is idle
            self._interval = min(self._interval, max(0.001, (d.limit() / 1000 - self._waited) / 3))
        self._review_later()

    def _abandon(self) -> None:
        if not self._over:
            self.call.engine.runtime.timer.at(0, lambda: list(self.end(None)))

    def _review_later(self) -> None:
        if self.call.outcome is None:
            self.call.engine.runtime.timer.at(monotonic() + self._interval, self._review)

    def _review(self) -> None:
        call, d = self.call, self.call.gate.decision
        if self._over:
            return
        caller_idle = not self.reader and not self._progressed
        # A call_timeout bounds the whole of a finite body, so there the verdict can wait for it.
        moving = self._progressed and (d.reason or d.overrun_kind() != "timeout" or not d.timeout_ms)
        self._progressed = False
        if not self._finite or caller_idle or moving:
            self._passed = True
            call.judge(None, self._waited)
        self._review_later()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Goes around each wait for a part of the body."""
        self.reader, began = get_ident(), monotonic()
        try:
            yield
            self._progressed = True
        finally:
            self.reader = 0
            if self._finite:  # a stream is silent whenever it has nothing to say, which does not make it slow
                self._waited += monotonic() - began

    def fail(self, error: BaseException, mistake: bool) -> Waits:
        """Ends a call that got no response. The caller's own mistake says nothing about the dependency."""
        if mistake:
            self.call.conclude(Outcome.IGNORED)
        return self.call.end(error)

    def end(self, error: BaseException | None) -> Waits:
        call = self.call
        if self._over:
            return
        self._over = True
        if self._passed and error is not None and call.counted() and monotonic() - call.began < LATE_BREAK_FOR:
            outcome, kind, _ = call.read(error)
            if outcome == Outcome.FAILURE:  # the success that was reported cannot be taken back, so this is one more call
                with call.engine.update():
                    call.engine.count(Counted(Outcomes(started=1, failures=1, failure_run=1), call.gate.decision.ticket, kind))
        yield from call.end(error, self._waited)


def _is_event_stream(headers: Mapping[str, str]) -> bool:
    return headers.get("Content-Type", "").startswith("text/event-stream")
