"""One call, from admission to release, when it needs more than counting."""

import logging
import math
from collections.abc import Generator
from contextvars import ContextVar
from time import monotonic
from typing import NamedTuple

from ._counts import OTHER_KIND, Ended
from ._demand import AMBIENT, GivenDemand, resolve
from ._engine import SOON, Engine, Refusal
from ._errors import Classifier, Outcome, Refused, Verdict, judge
from ._gate import Gate
from ._permits import Waiter
from ._view import CLOSED
from ._wait import LONGEST_WAIT, Wait, Waits

# How long a step that had to run without its permits goes on owing them.
DEBT_LASTS = 10.0

# The calls on trial that this code runs inside. An inner call on the same breaker is part of such a
# call. Refusing it would make every probe prove nothing, and the circuit would never close.
_trials: ContextVar[tuple["Call", ...]] = ContextVar("breakerd_trials", default=())


class Options(NamedTuple):
    """What a caller says of its call."""

    # The caller's own limit, in seconds.
    deadline: float | None = None
    demand: GivenDemand = AMBIENT
    # A later step of work that was admitted needs no second permit, and is not drawn for again.
    prepaid: bool = False
    # A step that must run is never refused and never waits. If it would have been, it is not counted.
    must_run: bool = False


USUAL = Options()


class Call:
    def __init__(self, engine: Engine, classify: Classifier, options: Options = USUAL) -> None:
        self.engine, self.gate, self._classify, self._options = engine, engine.gate, classify, options
        # When the caller's deadline began to run, and when the call itself did.
        self.entered = self.began = 0.0
        self.outcome: Outcome | None = None
        self.on_trial = self.covers_inner_calls = False
        # Its number at the gate, if it was admitted.
        self._number = 0
        self._shadowed = self._holds_slot = False

    def resume(self, gate: Gate, number: int, began: float) -> "Call":
        """Takes over a call that went straight through a gate."""
        self.gate, self._number, self.entered, self.began = gate, number, began, began
        self._holds_slot = bool(gate.bulkhead)
        return self

    def time_left(self) -> float | None:
        ends = min(self.entered + (self._options.deadline or math.inf), self.began + (self.gate.call_timeout or math.inf))
        return max(0.001, ends - monotonic()) if ends < math.inf else None

    def admit(self) -> Waits:
        """Raises Refused, or leaves the call to be ended."""
        engine, host = self.engine, self.engine.host
        self.entered = self.began = monotonic()
        if host.disabled or self._go_straight_through():
            return
        patience = 0 if self._options.must_run else min(LONGEST_WAIT, (self._options.deadline or math.inf) / 4)
        if wait := host.wait_for_link():
            yield Wait(wait.done, min(wait.until, self.entered + patience))
        if engine.awaits_view():
            with engine.update():
                wait = engine.wait_for_view(self.entered) if engine.awaits_view() else None
            if wait:
                yield Wait(wait.done, min(wait.until, self.entered + patience))
        if refusal := (yield from self._seek_entry(patience)):
            raise Refused(engine.name, *refusal)

    def _go_straight_through(self) -> bool:
        gate, now = self.gate, self.began
        if now < gate.free_until or (not self._options.prepaid and gate.reserve(now, self._options.demand)):
            self.resume(gate, gate.start(now), now)
        return bool(self._number)

    def _seek_entry(self, patience: float) -> Generator[Wait, None, Refusal | None]:
        engine, options = self.engine, self._options
        rank, cost = resolve(options.demand)
        with engine.update() as now:
            permits = engine.permits_for(cost)
            refusal = self._refusal(now, draw=not (options.prepaid or options.must_run))
            if engine.on_trial and not (refusal and refusal.reason == "forced_open") and self._is_nested():
                return None
            if not refusal and 0 < engine.rules.max_cost < permits:
                refusal = Refusal("rate_limit", SOON)
            if refusal or options.prepaid or not engine.limited or engine.permits.spend(rank, permits, now):
                return self._enter(refusal, now)
            if options.must_run and engine.state == CLOSED:  # it leaves a place in the queue, which takes its permits later
                engine.enqueue(rank, permits, now + DEBT_LASTS, now)
                return self._enter(None, now)
            max_wait = min(engine.longest_wait(), (options.deadline or math.inf) / 2)
            waiter = None if options.must_run else engine.enqueue(rank, permits, self.entered + max_wait, now)
            if waiter is None:
                return self._enter(engine.no_permit(rank, permits, now), now)
            if engine.permits.own:  # there will be no last ask to be answered
                patience = 0
        yield from self._await_permit(waiter, patience)
        with engine.update() as now:
            engine.permits.dismiss(waiter)
            refusal = self._refusal(now, draw=False)
            if not refusal and engine.limited and not waiter.served:
                refusal = engine.no_permit(rank, permits, now)
            return self._enter(refusal, now)

    def _await_permit(self, waiter: Waiter, patience: float) -> Waits:
        try:
            yield Wait(waiter.done, waiter.until + patience)
        except GeneratorExit:
            with self.engine.update():
                self.engine.permits.dismiss(waiter)
                self.engine.permits.unused += waiter.cost * waiter.served
            raise

    def _refusal(self, now: float, draw: bool) -> Refusal | None:
        return self.engine.refusal(now, draw) or (Refusal("bulkhead", SOON) if self.engine.is_full() else None)

    def _is_nested(self) -> bool:
        return any(outer.engine is self.engine and outer.covers_inner_calls for outer in _trials.get())

    def _enter(self, refusal: Refusal | None, now: float) -> Refusal | None:
        """Starts the call, unless it returns a refusal. The engine's lock is held."""
        engine = self.engine
        self.gate, self.began = engine.gate, now
        if not refusal and self.gate.bulkhead:
            self._holds_slot = self.gate.take_slot()
            refusal = None if self._holds_slot else Refusal("bulkhead", SOON)
        if not refusal:
            self._number = engine.start(now)
        elif self._options.must_run:
            return None
        else:
            self._shadowed = engine.rules.shadow and refusal.reason != "forced_open"
            engine.refuse(refusal.reason, self._shadowed, now)
            if not self._shadowed:
                return refusal
        if engine.on_trial:
            self.on_trial = self.covers_inner_calls = True
            _trials.set((self, *(outer for outer in _trials.get() if outer.covers_inner_calls)))
        return None

    def read(self, error: BaseException | None) -> Verdict:
        return judge(error, self._classify_safely)

    def _classify_safely(self, error: Exception) -> Outcome:
        try:
            return Outcome(self._classify(error))
        except Exception as fault:
            message = "the classifier of %s raised %s, or gave no Outcome; the call is a failure"
            self.engine.host.log.write(logging.ERROR, message, self.engine.name, type(fault).__name__, per_minute=1)
            return Outcome.FAILURE

    def conclude(self, verdict: Verdict, took: float | None = None) -> None:
        """Records a verdict. Only the first counts."""
        rules, now, (outcome, kind, retry_after) = self.gate.rules, monotonic(), verdict
        took = now - self.began if took is None else took
        # The timer may not have noticed yet. Only a call that was cancelled or interrupted is excused.
        overran = 0 < rules.fails_after <= took and (bool(kind) or outcome != Outcome.IGNORED)
        if overran:
            outcome, kind = Outcome.FAILURE, rules.overrun_kind
        with self.engine.lock:
            if self.outcome is not None:
                return
            self.outcome = outcome
        # A caller that allows less time than healthy calls need proves nothing by running out of it.
        # Its timer may fire a millisecond early.
        hurried = now >= self.entered + (self._options.deadline or math.inf) - 0.001 and took < rules.fair_deadline
        slow = int(0 < rules.slow_call <= took)
        if outcome == Outcome.SUCCESS:
            ended = Ended(successes=1, slow=slow)
        elif outcome == Outcome.FAILURE and (overran or not hurried):
            ended = Ended(failures=1, slow=slow, kind=kind or OTHER_KIND, retry_after=retry_after)
        else:
            ended = Ended(ignored=1)
        if self._number or self._shadowed:
            self.engine.end(self.gate, self._number, ended, took)

    def fail_again(self, kind: str) -> None:
        """Counts one more call, which failed: a success that was reported cannot be taken back."""
        if self._number:
            self.engine.end(self.gate, self.gate.start(monotonic()), Ended(failures=1, kind=kind), 0)

    def end(self, error: BaseException | None, took: float | None = None) -> None:
        """Gives the verdict on a call that raised error, or returned, unless there is one; and releases the call."""
        try:
            if self.outcome is None:
                self.conclude(self.read(error), took)
        finally:
            self.release()

    def finish(self, verdict: Verdict) -> None:
        """Ends a call whose verdict an adapter has worked out."""
        self.conclude(verdict)
        self.release()

    def release(self) -> None:
        with self.engine.lock:
            held, self._holds_slot, self.covers_inner_calls = self._holds_slot, False, False
        if held:
            self.gate.slots.pop()

    def abandon(self) -> None:
        """Ends, as ignored, a call whose work will never run. A finalizer may call it."""
        if self.outcome is None or self._holds_slot:
            self.engine.host.timer.at(0, lambda: self.finish(Verdict(Outcome.IGNORED)))
