"""One breaker in one process: the rules' core, with a lock, a clock and the calls in flight."""

from __future__ import annotations

import math
import threading
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING

from ._background import now_ms
from ._gate import Gate
from ._rules.circuit import RANDOM_RANGE
from ._rules.core import Core
from ._rules.counts import Outcomes, add_kind
from ._rules.decision import Counted, Decision, Input
from ._rules.outbox import Entry
from ._rules.policy import Layer
from ._rules.standing import next_start
from ._rules.view import CLOSED

if TYPE_CHECKING:
    from ._runtime import Runtime

# How often a busy breaker's gates are collected.
COLLECT_EVERY = 0.1
# Latency bucket i holds durations up to FIRST_BOUND * 2^(i/4).
FIRST_BOUND, LAST_BUCKET = 125e-6, 80


class Engine:
    """A call reads `gate` and nothing else. Everything under the lock exists to compute it, and never waits on I/O."""

    def __init__(self, runtime: Runtime, name: str, code: Layer, owner: object) -> None:
        self.runtime, self.name = runtime, name
        # While the runtime keeps the engine, the application's handle and its options are kept too.
        self.owner = owner
        # Reentrant, since a finalizer or a signal handler may end a call on a thread that holds it.
        self.lock = threading.RLock()
        self.core = Core(name, code, now_ms())
        self.decision = Decision("wait", CLOSED)
        self.gate = Gate(self, self.decision)
        self.in_flight = 0
        self.totals = Outcomes()
        self.kinds: dict[str, int] = {}
        self.refusals: Counter[str] = Counter()
        self.fallbacks = 0

        # The gates that have new counts, and those that may have calls running.
        self._touched: deque[Gate] = deque()
        self._gates: dict[Gate, None] = {}
        self._refused = 0
        self._youngest_ended = 0.0
        self._latency: Counter[int] = Counter()
        self._collecting, self._collected_at = False, 0.0
        self._wake_at = math.inf

    @contextmanager
    def update(self) -> Iterator[None]:
        """Holds the lock for a change. The core first hears what was counted meanwhile, under the state that it happened in."""
        with self.lock:
            if (link := self.runtime.link_state()) != self.core.link:
                self.feed(link)
            self._collect()
            yield
            self._publish()
            self._schedule()

    def apply(self, event: Input = "tick") -> None:
        with self.update():
            self.feed(event)

    def feed(self, event: Input) -> None:
        self.decision = self.core.apply(event, now_ms(), self.runtime.random.randrange(RANDOM_RANGE))

    def count(self, counted: Counted) -> None:
        self.totals.append(counted.outcomes)
        add_kind(self.kinds, counted.kind, counted.outcomes.failures)
        self.runtime.in_use[self.name] = self
        self.feed(counted._replace(young=self._young()))

    def end(self, gate: Gate, number: int) -> bool:
        """Takes a call off its gate. It returns False if the call has had its verdict, for running too long."""
        began = gate.running.pop(number, None)
        self._youngest_ended = max(self._youngest_ended, began or 0)
        return began is not None

    def refuse(self, reason: str) -> None:
        with self.lock:
            self._refused += 1
            self.refusals[reason] += 1
        self._collect_soon()

    def observe(self, took: float, weight: int = 1) -> None:
        self._latency[min(math.ceil(4 * math.log2(max(took, FIRST_BOUND) / FIRST_BOUND)), LAST_BUCKET)] += weight

    def touch(self, gate: Gate) -> None:
        gate.touched = True
        self._touched.append(gate)
        self._collect_soon()

    def _collect_soon(self) -> None:
        if not self._collecting or self.runtime.closed:
            self._collecting = True
            self.runtime.in_use[self.name] = self
            if not self.runtime.timer.at(self._collected_at + COLLECT_EVERY, self._collect_on_time):
                self._collect_on_time()

    def _collect_on_time(self) -> None:
        self._collecting, self._collected_at = False, monotonic()
        self.apply()

    def _collect(self) -> None:
        for _ in range(len(self._touched)):
            self._gates[self._touched.popleft()] = None
        for gate in list(self._gates):
            started, successes, sample = gate.collect()
            self._youngest_ended = max(self._youngest_ended, gate.youngest_ended)
            for took in sample:
                self.observe(took, round(successes / len(sample)))
            hung = self._end_hung(gate)
            if started or successes or hung:
                outcomes = Outcomes(started, successes, failures=hung, failure_run=hung)
                self.count(Counted(outcomes, gate.decision.ticket, self.decision.overrun_kind()))
            if not gate.running:
                self._gates.pop(gate, None)
        if self._refused:
            refused, self._refused = self._refused, 0
            self.count(Counted(Outcomes(refused=refused), self.gate.decision.ticket))

    def _end_hung(self, gate: Gate) -> int:
        hung = 0
        if limit := self.decision.limit():
            latest = monotonic() - limit / 1000
            for number, began in gate.running.copy().items():
                if began > latest:
                    break
                hung += self.end(gate, number)
        return hung

    def _starts(self) -> list[list[float]]:
        """Returns when each gate's running calls began, oldest first."""
        return [starts for gate in list(self._gates) if (starts := list(gate.running.copy().values()))]

    def _young(self) -> int:
        """Returns how many running calls started after every call that has ended."""
        return sum(len(starts) - bisect_right(starts, self._youngest_ended) for starts in self._starts())

    def _publish(self) -> None:
        old = self.gate.decision
        if self.decision != old:
            self.gate = Gate(self, self.decision)
            if self.decision.state != old.state:
                self.runtime.announce(self.name, old.state, self.decision)

    def _schedule(self) -> None:
        """Asks for a report if one is due, and sets the timer for the next thing that time alone will change."""
        now, report = now_ms(), self.core.report_due() if self.runtime.online() else 0
        if 0 < report <= now + 1:
            self.runtime.reporter.want(self)
            report = 0
        trouble_ends = self.core.trouble_until * (self.core.trouble_until > now)
        # The core's own time, since one that has started after it last looked is still to be applied.
        scheduled = next_start(self.core.standing, self.core.now)
        times = [at / 1000 for at in (self.decision.until, report, trouble_ends, scheduled) if at]
        if limit := self.decision.limit():
            times += [starts[0] + limit / 1000 for starts in self._starts()]
        if (soonest := min(times, default=math.inf) + 0.001) < self._wake_at:
            self._wake_at = soonest
            self.runtime.timer.at(soonest, lambda: self._wake(soonest))

    def _wake(self, due: float) -> None:
        with self.lock:
            if self._wake_at == due:  # or an earlier timer has taken its place
                self._wake_at = math.inf
                self.apply()

    def take_report(self) -> tuple[Entry, int] | None:
        with self.update():
            taken = self.core.take_report(now_ms())
            if taken and self._latency:
                taken[0]["latency"], self._latency = self._latency, Counter()
        return taken
