"""One HTTP exchange, as the adapters judge it."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from time import monotonic

from ._breaker import Breaker, check_breaker
from ._call import Options
from ._errors import IGNORED, SUCCESS, Outcome, Refused, Verdict, retry_after_header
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
    check_breaker(breaker)
    if not callable(classify):
        raise TypeError("classify takes a function from a status code to a breakerd.Outcome")


class Exchange:
    """The verdict normally comes at the end of the body. But a stream may never end, and must not
    hold a probe or count as stuck, so a body that goes on is a success once it looks healthy.
    """

    def __init__(self, breaker: Breaker, deadline: float | None) -> None:
        self.call = breaker._new_call(Options(deadline))
        # A finite body is expected to end, so waiting on it is no sign of health.
        self._finite = True
        # The time spent on the dependency, without the caller's own between reads.
        self._waited = 0.0
        self._interval = REVIEW_EVERY
        # The thread that is waiting for a part, or 0.
        self.reader = 0
        self._progressed = self._passed = self._over = False

    def admit(self, refused: type[Refused]) -> Waits:
        """A refusal is raised as the adapter's own type."""
        try:
            yield from self.call.admit()
        except Refused as refusal:
            raise refused(refusal.name, refusal.reason, refusal.retry_after) from None
        self.call.entered = self.call.began  # the library's timeouts only start now

    def cap(self, timeout: float | None) -> float | None:
        """Shortens one of the library's timeouts to the policy's."""
        limit = self.call.gate.call_timeout
        return min(timeout or limit, limit) if limit else timeout

    def answered(self, status: int, headers: Mapping[str, str], classify: StatusClassifier) -> None:
        call, rules = self.call, self.call.gate.rules
        call.covers_inner_calls = False
        self._waited = monotonic() - call.began
        is_event_stream = headers.get("Content-Type", "").startswith("text/event-stream")
        near_deadline = self._waited + (call.time_left() or NEAR_DEADLINE) < NEAR_DEADLINE
        self._finite = "Content-Length" in headers or (near_deadline and not is_event_stream)
        if (outcome := Outcome(classify(status))) != Outcome.SUCCESS:
            call.conclude(Verdict(outcome, f"http_{status}", retry_after_header(headers)))
        # It can take two reviews to see that the caller is idle.
        left = min(rules.fails_after or rules.stuck_after, rules.stuck_after) - self._waited
        self._interval = min(REVIEW_TRIAL_EVERY if call.on_trial else REVIEW_EVERY, max(0.01, left / 3))
        self._review_later()

    def abandon(self) -> None:
        """Ends the call of a response that was dropped unread, which must not keep its slot. A finalizer may call it."""
        if not self._over:
            self.call.engine.host.timer.at(0, lambda: self.end(None))

    def _review_later(self) -> None:
        if self.call.outcome is None:
            self.call.engine.host.timer.at(monotonic() + self._interval, self._review)

    def _review(self) -> None:
        call, rules = self.call, self.call.gate.rules
        if self._over:
            return
        caller_idle = not self.reader and not self._progressed
        # A call_timeout bounds the whole of a finite body, so there the verdict can wait for it.
        bounded = rules.call_timeout and rules.overrun_kind == "timeout" and not call.on_trial
        moving, self._progressed = self._progressed and not bounded, False
        if not self._finite or caller_idle or moving:
            self._passed = True
            call.conclude(SUCCESS, self._waited)
        self._review_later()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Goes around each wait for a part of the body, and ends the call if that fails."""
        self.reader, began = threading.get_ident(), monotonic()
        try:
            try:
                yield
            finally:
                self.reader = 0
                if self._finite:  # a stream is silent whenever it has nothing to say, which does not make it slow
                    self._waited += monotonic() - began
        except BaseException as error:
            self.end(error)
            raise
        self._progressed = True

    def fail(self, error: BaseException, unsent: bool) -> None:
        """Ends a call that got no response. A request that never left says nothing about the dependency."""
        if unsent:
            self.call.conclude(IGNORED)
        self.call.end(error)

    def end(self, error: BaseException | None) -> None:
        call = self.call
        if self._over:
            return
        self._over = True
        if self._passed and error is not None and monotonic() - call.began < LATE_BREAK_FOR:
            outcome, kind, _ = call.read(error)
            if outcome == Outcome.FAILURE:
                call.fail_again(kind)
        call.end(error, self._waited)
