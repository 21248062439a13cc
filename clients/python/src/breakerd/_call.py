"""One call, from admission to release, when it needs more than counting."""

import logging
import math
from collections.abc import Callable, Generator
from contextlib import suppress
from contextvars import ContextVar
from time import monotonic

from ._background import now_ms
from ._engine import Engine
from ._errors import Outcome, Refused, describe_failure, is_refusal, retry_after_ms
from ._gate import Gate
from ._probe import Probe
from ._rules.counts import OTHER_KIND, Outcomes
from ._rules.decision import Claim, Counted
from ._runtime import new_id
from ._wait import Wait, Waits

# How long after one call has found the way clear the next may take that on trust.
CLEAR_FOR = 1.0
BULKHEAD_RETRY_AFTER = 0.1

Classifier = Callable[[Exception], Outcome]

# The probes, and the calls that won a draw, that this code runs inside. An inner call on the same breaker is part
# of such a call. Refusing it would make every probe prove nothing, and the circuit would never close.
_trials: ContextVar[tuple["Call", ...]] = ContextVar("breakerd_trials", default=())


class Call:
    def __init__(self, engine: Engine, classify: Classifier | None, deadline: float | None = None) -> None:
        self.engine, self.gate, self._classify = engine, engine.gate, classify
        # The caller's own limit, in seconds.
        self._deadline = deadline or math.inf
        self.began = 0.0
        self.outcome: Outcome | None = None
        self.covers_inner_calls = False
        # Its number at the gate. A probe has none, nor has a call that was made without being admitted.
        self._number = 0
        self._probe: Probe | None = None
        self._shadowed = self._holds_slot = False
        self._reported: Wait | None = None

    def resume(self, gate: Gate, number: int, began: float) -> "Call":
        """Takes over a call that went straight through a gate."""
        self.gate, self._number, self.began = gate, number, began
        return self

    def counted(self) -> bool:
        return bool(self._number or self._probe or self._shadowed)

    def timeout(self) -> float | None:
        """Returns the seconds that the call may take in all."""
        limit = min(self._deadline, self.gate.decision.timeout_ms / 1000 or math.inf)
        return limit if limit < math.inf else None

    def admit(self) -> Waits:
        """Raises Refused, or leaves the call to be ended."""
        runtime = self.engine.runtime
        self.began = monotonic()
        if runtime.config.disabled:
            return
        if wait := runtime.wait_for_link():
            yield wait
            runtime.wait_for_link()
        self._look()
        if self._is_nested():
            return
        try:
            self._enter((yield from self._seek_entry()))
        except BaseException:
            self._give_back_probe()
            self.release()
            raise

    def _look(self) -> None:
        """Reads the gate, without relying on the timer to have replaced it."""
        engine = self.engine
        if 0 < engine.gate.decision.until <= now_ms() or engine.core.link != engine.runtime.link_state():
            engine.apply()
        self.gate = engine.gate

    def _is_nested(self) -> bool:
        if self.gate.decision.reason in ("", "forced_open"):
            return False
        return any(outer.engine is self.engine and outer.covers_inner_calls for outer in _trials.get())

    def _seek_entry(self) -> Generator[Wait, None, str]:
        """Follows the gate through its changes. It returns the reason for a refusal, or "" for a call that is admitted."""
        engine = self.engine
        while True:
            d = self.gate.decision
            if d.action == "refuse" or (d.action == "ask" and self._probe):
                return d.reason
            if d.action == "draw":
                with engine.lock:
                    if not self.gate.draw():
                        return d.reason
            if d.bulkhead and not self._holds_slot:
                with engine.lock:
                    if engine.in_flight >= d.bulkhead:
                        return "bulkhead"
                    engine.in_flight += 1
                    self._holds_slot = True
            if d.action not in ("ask", "probe"):
                return ""
            lease = new_id()
            with engine.update():
                engine.feed("tick")
                if claimed := engine.decision.action == d.action:
                    engine.feed(Claim(lease))
                    engine.feed("tick")
            if claimed:
                self._probe = probe = self._probe or Probe(engine)
                if d.action == "probe":
                    probe.local_lease = lease
                    return ""
                yield from probe.ask(lease)
                if probe.granted:
                    return ""
            self.gate = engine.gate

    def _enter(self, refusal: str) -> None:
        engine, d, self.began = self.engine, self.gate.decision, monotonic()
        if self._probe and (refusal or not (self._probe.fleet_lease or self._probe.local_lease)):
            self._give_back_probe()
        if refusal:
            engine.refuse(refusal)
            if not d.shadow:
                raise Refused(engine.name, refusal, self._retry_after(refusal))
            self._shadowed = True
        elif probe := self._probe:
            if d.limit():  # probes are few, so each can have a timer
                hung = Outcomes(failures=1, failure_run=1)
                engine.runtime.timer.at(monotonic() + d.limit() / 1000, lambda: probe.settle(hung, d.overrun_kind(), d.ticket))
        else:
            self._number = self.gate.start(self.began)
            if d.action == "admit" and not d.bulkhead and engine.runtime.timer.running:
                self.gate.clear_until = self.began + CLEAR_FOR
        if d.reason:
            self.covers_inner_calls = True
            _trials.set((self, *(outer for outer in _trials.get() if outer.covers_inner_calls)))

    def _retry_after(self, reason: str) -> float:
        d = self.gate.decision
        if reason == "bulkhead":
            return BULKHEAD_RETRY_AFTER
        known = d.action == "refuse" and d.state == "open" and d.until
        return max(0, d.until - now_ms() if known else d.retry_hint_ms) / 1000

    def _give_back_probe(self) -> None:
        if self._probe:
            self._probe.give_back()
        self._probe = None

    def judge(self, error: BaseException | None, took: float | None = None) -> None:
        """Gives the verdict on a call that raised error, or returned."""
        if self.outcome is None:
            self.conclude(*self.read(error), took=took)

    def read(self, error: BaseException | None) -> tuple[Outcome, str, object]:
        """Returns an error's outcome, its kind and the wait that it asks for."""
        if error is None or isinstance(error, GeneratorExit):  # the reader of a generator has had enough
            return Outcome.SUCCESS, "", 0
        if not isinstance(error, Exception) or is_refusal(error):  # cancelled or interrupted
            return Outcome.IGNORED, "", 0
        try:
            outcome = Outcome(self._classify(error)) if self._classify else Outcome.FAILURE
        except Exception as fault:
            outcome, message = Outcome.FAILURE, "the classifier of %s raised %s, or gave no Outcome; the call is a failure"
            self.engine.runtime.log.write(logging.ERROR, message, self.engine.name, type(fault).__name__, per_minute=1)
        with suppress(Exception):  # any attribute of an exception can be a property that raises
            return outcome, *describe_failure(error)
        return outcome, OTHER_KIND, 0

    def conclude(self, outcome: Outcome, kind: str = "", retry_after: object = 0, took: float | None = None) -> None:
        """Records a verdict. Only the first counts."""
        d, engine = self.gate.decision, self.engine
        took_ms = 1000 * (monotonic() - self.began if took is None else took)
        # Only a call that was cancelled or interrupted, which has no kind, is excused from its timeout.
        if 0 < d.timeout_ms <= took_ms and (kind or outcome != Outcome.IGNORED):
            outcome, kind = Outcome.FAILURE, "timeout"
        with engine.lock:
            if self.outcome is not None:
                return
            self.outcome = outcome
        if not self.counted():
            return
        if outcome == Outcome.SUCCESS and self._number and took is None and self.gate.succeed(self._number, self.began):
            return
        # A caller that allows less time than healthy calls need proves nothing by running out of it.
        # Its timer may fire a millisecond early.
        hurried = self._deadline * 1000 - 1 <= took_ms < min(d.fair_deadline_ms, d.timeout_ms or math.inf)
        if outcome == Outcome.IGNORED or (outcome == Outcome.FAILURE and hurried):
            outcomes = Outcomes(ignored=1)
        elif outcome == Outcome.SUCCESS:
            outcomes = Outcomes(successes=1, slow=int(0 < d.slow_ms <= took_ms))
        else:
            slow = int(0 < d.slow_ms <= took_ms)
            outcomes = Outcomes(failures=1, slow=slow, failure_run=1, retry_after_ms=retry_after_ms(retry_after))
        self._record(outcomes, kind or OTHER_KIND, took_ms / 1000)

    def _record(self, outcomes: Outcomes, kind: str, took: float) -> None:
        engine, d = self.engine, self.gate.decision
        if self._probe:
            self._reported = self._probe.settle(outcomes, kind, d.ticket)
            return
        with engine.update():
            if self._number and not engine.end(self.gate, self._number):
                # It was counted when it hung. All that is new is whether it succeeded after all.
                engine.count(Counted(Outcomes(), d.ticket, overdue=outcomes.successes))
                return
            if self._number and outcomes.successes:
                engine.observe(took)
            engine.count(Counted(outcomes, d.ticket, kind, shadowed=self._shadowed))
        if d.prompt and not engine.runtime.closed:
            engine.runtime.reporter.hurry()

    def release(self) -> None:
        self.covers_inner_calls = False
        if self._holds_slot:
            with self.engine.lock:
                self.engine.in_flight -= self._holds_slot
                self._holds_slot = False

    def end(self, error: BaseException | None, took: float | None = None) -> Waits:
        """Gives the verdict unless there is one, and releases the call."""
        try:
            self.judge(error, took)
        finally:
            self.release()
        if self._reported and (error is None or isinstance(error, Exception)):
            yield self._reported
