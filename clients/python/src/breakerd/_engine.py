"""One breaker in one process. It obeys the service's views and grants, and knows no rule of the fleet.

clients/README.md has the rules that it follows.
"""

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from random import Random
from time import monotonic
from typing import NamedTuple, Protocol

from ._background import FairLock, Log, Timer
from ._circuit import Circuit
from ._counts import Counts, Ended, Stats
from ._demand import read_cost
from ._gate import Gate, Terms
from ._json import Json, nonzero
from ._outbox import Condition, Outbox
from ._own_permits import Allowance, OwnRate, WholeLimit
from ._permits import Grant, Permits, Waiter
from ._policy import Code
from ._rules import read_rules, rules_in_code
from ._running import Flight, Running
from ._view import BY_SEVERITY, CLOSED, HALF_OPEN, OPEN, Fleet, Standing, State, View, in_force
from ._wait import LONGEST_WAIT, Wait

# How often a busy breaker's gates are collected. It is also how long one call's finding that the way
# is clear holds for others: that lapses, so that a call notices when its process was frozen or forked.
COLLECT_EVERY = 0.1
# The share of calls that a ramp starts at.
RAMP_FLOOR = 0.1
# The waits that a refusal suggests when calls may be admitted at any moment, and when an override has no end.
SOON, NO_END = 0.1, 30.0
# A breaker that knows only its rate_limit takes itself for one of so many.
ASSUMED_FLEET = 10


@dataclass(frozen=True)
class Change:
    """A change of the state that this process acts on. It is `local` if its own circuit changed, and not the fleet's."""

    name: str
    old: State
    new: State
    local: bool


class Refusal(NamedTuple):
    reason: str
    retry_after: float


class Host(Protocol):
    """What an engine and its calls need of their client."""

    timer: Timer
    log: Log
    random: Random
    connected: bool
    closing: bool
    # There is no service, since this process is the fleet; or the client is disabled.
    alone: bool
    disabled: bool

    def wait_for_link(self) -> Wait | None: ...
    def keep(self, engine: "Engine") -> None: ...
    def report(self, engine: "Engine", at_once: bool) -> None: ...
    def announce(self, change: Change, shadow: bool) -> None: ...


class Engine:
    """Everything happens inside `update`, which never waits on I/O."""

    def __init__(self, host: Host, name: str, code: Code, owner: object) -> None:
        self.host, self.name, self._code = host, name, code
        # While the client keeps the engine, the application's handle and its options are kept too.
        self._owner = owner
        # Reentrant, since a finalizer or a signal handler may end a call on a thread that holds it.
        self.lock = FairLock()
        self.rules = rules_in_code(code)
        self.state: State = CLOSED
        self.made_at = monotonic()
        self.fallbacks = 0

        # The view that the service sent, and that view as it stands now.
        self._view = self._fleet = View()
        self._overrides: list[Standing] = []
        self._fleet_turn = 0
        self._fleet_state: State = CLOSED
        self._answered = self._needs_view = False
        self._view_wait: Wait | None = None
        # A report was lost or rejected, or an ask went unanswered, and none has been taken since.
        self._unheard = False
        self._circuit = Circuit(self.rules.circuit, host.random)
        # The breaker is limited and disconnected, and has no rate to go by.
        self._circuit_decides = False

        self.permits = Permits()
        self._prompt = False
        self._own_rate: OwnRate | None = None
        self._own_per_second = 0.0

        self.slots: list[None] = []
        self.gate = Gate(self, Terms(self.rules))
        self._touched: deque[Gate] = deque()
        self._running = Running()
        self.outbox, self._totals = Outbox(), Counts()
        self._collecting, self._collected_at = False, 0.0
        # When time alone will next change something, and when the timer is set for.
        self._changes_at, self._wake_at = 0.0, math.inf
        self._host_was_connected = False

    @contextmanager
    def update(self) -> Iterator[float]:
        """Holds the lock for a change, and gives the time. What happened meanwhile is counted first."""
        with self.lock:
            now = monotonic()
            self.permits.recall()
            if self._collect(now) or now >= self._changes_at or self.host.connected != self._host_was_connected:
                self._advance(now)
            yield now
            self._advance(now)
            self._schedule(now)

    def tick(self) -> None:
        with self.update():
            pass

    @property
    def connected(self) -> bool:
        return self.host.connected and not (self._unheard or self._view.unreadable)

    @property
    def failures(self) -> int:
        return self._totals.current["failures"]

    @property
    def limited(self) -> bool:
        return not self._circuit_decides and (self._fleet.state != CLOSED or self.rules.max_cost > 0)

    @property
    def on_trial(self) -> bool:
        """Says whether calls are being let through sparingly, to see how the dependency does."""
        return self.state != CLOSED or self._fleet.ramp_until > monotonic()

    # Deciding a call

    def awaits_view(self) -> bool:
        """Says whether calls should wait, because the breaker may have a rate_limit that it has not heard of."""
        return self._needs_view and not self._answered and self.connected

    def wait_for_view(self, now: float) -> Wait:
        self._view_wait = self._view_wait or Wait(Future(), now + LONGEST_WAIT)
        return self._view_wait

    def refusal(self, now: float, draw: bool) -> Refusal | None:
        """Applies the rules that come before the bulkhead and the permits."""
        fleet, circuit = self._fleet, self._circuit
        if fleet.forced:
            left = fleet.until - now if fleet.until < math.inf else NO_END
            return Refusal("forced_open", left) if fleet.state == OPEN else None
        if fleet.until > now and fleet.state != CLOSED:
            return Refusal(fleet.state, fleet.until - now)
        if circuit.state == OPEN:
            return Refusal("local_open", circuit.until - now)
        if circuit.probe_out:
            return Refusal("half_open", SOON)
        ramp_left = fleet.ramp_until - now
        if draw and ramp_left > 0 and self.host.random.random() < (1 - RAMP_FLOOR) * ramp_left / fleet.ramp:
            return Refusal("ramp", min(fleet.ramp / 10, 1))
        return None

    def is_full(self) -> bool:
        return 0 < self.rules.max_concurrent <= len(self.slots)

    def permits_for(self, cost: int) -> int:
        """Raises an error for a cost that can never be granted, except in shadow mode, which must break no call."""
        return read_cost(cost, 0 if self.rules.shadow else self.rules.max_cost) if self.rules.max_cost else 1

    def longest_wait(self) -> float:
        """Returns the max_wait that holds now."""
        return 0 if self.rules.shadow or self._fleet.state == OPEN else self.rules.max_wait

    def enqueue(self, rank: int, permits: int, until: float, now: float) -> Waiter | None:
        return None if self.host.closing else self.permits.enqueue(rank, permits, until, now)

    def no_permit(self, rank: int, permits: int, now: float) -> Refusal:
        usual = "rate_limit" if self._fleet.state == CLOSED else self._fleet.state
        wait = self.permits.next_chance(rank, permits, now) - now
        return Refusal(self.permits.lanes[rank].reason or usual, wait or SOON)

    def start(self, now: float) -> int:
        """Starts a call at the gate, and returns its number."""
        if self._circuit.state == HALF_OPEN and not self._fleet.forced:
            self._circuit.probe_out = True
        elif self._is_clear(now):
            self.gate.clear(min([now + COLLECT_EVERY, *(at for at in self._view_changes_at() if at > now)]))
        return self.gate.start(now)

    def _is_clear(self, now: float) -> bool:
        free = self.state == CLOSED and self._fleet.ramp_until <= now
        return free and self.host.timer.running and not (self.host.closing or self.awaits_view())

    # Counting

    def refuse(self, reason: str, shadowed: bool, now: float) -> None:
        self._totals.refusals[reason] += 1
        counts = self.outbox.counts(now)
        counts.refusals[reason] += 1
        counts.shadowed["refused"] += shadowed
        self.host.keep(self)

    def end(self, gate: Gate, number: int, ended: Ended, took: float) -> None:
        """Counts a call's verdict. One that shadow mode let through has no number."""
        with self.update() as now:
            if not number:
                self._totals.add(self._totals.current, ended)
                counts = self.outbox.counts(now)
                counts.add(counts.shadowed, ended)
            elif not (flight := self._running.end(gate, number)).failed:
                if ended.successes:
                    self.outbox.counts(now).observe(took)
                    self._circuit.note_success(now, flight.stuck)
                self._count(gate.terms, ended, now)

    def _count(self, terms: Terms, ended: Ended, now: float) -> None:
        counts, circuit = self.outbox.counts(now), self._circuit
        counts.add(counts.current if terms.fleet_turn == self._fleet_turn else counts.late, ended)
        self._totals.add(self._totals.current, ended)
        if isinstance(self.permits.own, Allowance):
            self.permits.own.learn(now, ended.successes, ended.failures)
        if ended.retry_after:
            circuit.note_retry_after(now, ended.retry_after)
        if self._circuit_counts(terms) and not ended.ignored:
            circuit.record(now, ended.successes, ended.failures, ended.slow)
            circuit.check(now, self.connected, self._running.settled)
        elif terms.local_turn == circuit.turn:
            circuit.probe_out = False
        if self._prompt and not ended.ignored:
            self.host.report(self, at_once=True)

    def _circuit_counts(self, terms: Terms) -> bool:
        fleet_decides = self._fleet.state == OPEN and self.connected and self._circuit.state == CLOSED
        return terms.local_turn == self._circuit.turn and not (self._fleet.forced or fleet_decides)

    def touch(self, gate: Gate) -> None:
        self._touched.append(gate)
        self.host.keep(self)
        if not self._collecting or not self.host.timer.running:
            self._collecting = True
            if not self.host.timer.at(0 if self._prompt else self._collected_at + COLLECT_EVERY, self._collect_on_time):
                self._collect_on_time()

    def _collect_on_time(self) -> None:
        self._collecting, self._collected_at = False, monotonic()
        self.tick()

    def _collect(self, now: float) -> bool:
        """Returns False if there was nothing to count."""
        running = self._running
        if not self._touched and now < running.check_at:
            return False
        while self._touched:
            gate = self._touched.popleft()
            running.gates[gate] = None
            started, successes, sample = gate.collect(now)
            running.youngest_ended = max(running.youngest_ended, gate.youngest_ended)
            if started and gate.terms.fleet_turn == self._fleet_turn:
                self.outbox.counts(now).current["started"] += started
            for took in sample:
                self.outbox.counts(now).observe(took, round(successes / len(sample)))
            if successes:
                self._circuit.note_success(max(gate.succeeded_at, gate.youngest_ended), was_stuck=False)
                self._count(gate.terms, Ended(successes=successes), now)
        running.gates = {gate: None for gate in list(running.gates) if gate.running}
        for flight, failed in running.overdue(now, self.rules):
            self._count_overdue(flight, failed, now)
        return True

    def _count_overdue(self, flight: Flight, failed: bool, now: float) -> None:
        if failed:
            slow = 0 < self.rules.slow_call <= self.rules.fails_after
            self._count(flight.gate.terms, Ended(failures=1, slow=slow, kind=self.rules.overrun_kind), now)
        elif self._circuit_counts(flight.gate.terms):
            self._circuit.note_stuck(now, flight.began)

    def stats(self) -> Stats:
        with self.update():
            totals, ended = self._totals, self._totals.current
            return Stats(
                ended["successes"], ended["failures"], ended["ignored"], dict(totals.kinds), dict(totals.refusals), self.fallbacks
            )

    # What the service says

    def take_snapshot(self, fleet: Fleet, rejoin: bool) -> None:
        with self.update() as now:
            self._overrides = fleet.overrides(self.name)
            self._needs_view = self.rules.max_cost > 0 or fleet.is_configured(self.name)
            self._set_view(fleet.views.get(self.name) or View(arrived=now), now)
            if rejoin:
                self.outbox.report_at = 0

    def take_view(self, view: View) -> None:
        with self.update() as now:
            if view.version > self._view.version or (view.unreadable and not view.version):
                self._set_view(view, now)

    def _set_view(self, view: View, now: float) -> None:
        held = self._view
        same = (view.state, view.forced) == (held.state, held.forced)
        self._view = replace(view, generation=held.generation) if same and not view.generation else view
        if view.policy is not None:
            self.rules, self._answered = read_rules(view.policy, self._code), True
            self._circuit.rules, self._running.check_at = self.rules.circuit, now
        same = same and held.generation in ("", self._view.generation)
        if not same or view.version != held.version:
            # The whole fleet hears of a view at once. If it all asked at once, a large one would swamp the service.
            self.permits.let_all_ask(0 if view.state == CLOSED else self.outbox.paced_at, same)
        if not same:
            self._fleet_turn += 1
            self.outbox.make_late()
            self._circuit.move(CLOSED)
            self._circuit_decides = self._prompt = False
            if self.host.alone:
                self.permits.own = None
            self.permits.forget(now)

    def take_receipt(self, taken: bool, view: View | None, grant: Grant | None, sent_at: float) -> None:
        with self.update() as now:
            self._unheard = not taken
            self._answered |= taken
            if taken and self.outbox.sent.own_per_second:
                self._own_per_second = 0
            # Redis can go backwards, so the answer to a report that was sent after the held view arrived applies too.
            if view and (view.version > self._view.version or sent_at > self._view.arrived):
                self._set_view(view, now)
            if grant and grant.generation == self._view.generation:
                self._prompt, self._own_rate = grant.prompt, grant.own_rate or self._own_rate
            else:
                grant = None
            self._advance(now)
            overtaken = self._view.version > (view.version if view else self.outbox.sent.version)
            answers = [answer._replace(ask_after=0) if overtaken else answer for answer in grant.answers] if grant else []
            self.permits.take_answers(answers, now)

    # Reports

    def take_entry(self) -> tuple[Json, float]:
        """Empties the counts. It returns this breaker's part of a report, and the time of its oldest outcome."""
        with self.update() as now:
            condition = Condition(
                self._view.version, self._circuit.state != CLOSED, *self._running.census(), self._own_per_second
            )
            entry, oldest = self.outbox.take(now, condition)
            entry.update(name=self.name, generation=self._view.generation, unused=self.permits.unused)
            # Without a stream the process stays on its own permits, and those of the service would come on top.
            entry["wants"] = self.permits.take_wants(now) if self.limited and self.host.connected else None
            self.permits.unused = 0
        return nonzero(entry) | {"policy": self._code.to_json()}, oldest

    def has_news(self) -> bool:
        with self.update():
            return self.outbox.has_counts()

    def report_within(self, delay: float) -> None:
        with self.update() as now:
            self.outbox.report_at = min(self.outbox.report_at, now + delay)

    # What time changes

    def _advance(self, now: float) -> None:
        self._fleet, self._host_was_connected = in_force(self._view, self._overrides, now), self.host.connected
        if now >= min(self.permits.asking_since + LONGEST_WAIT, self._view_wait.until if self._view_wait else math.inf):
            self._unheard = True
        if self._view_wait and not self.awaits_view():
            self._view_wait.done.set_result(None)
            self._view_wait = None
        self._choose_source(now)
        self._circuit.advance(now)
        blocked = self._fleet.state != CLOSED and self._fleet.until > now
        locally_open = self._circuit.state == OPEN and not self._fleet.forced
        if not self.permits.idle and (blocked or locally_open or not self.limited or self.host.closing):
            self.permits.dismiss_all()
        self._prompt &= self.limited
        self._publish(now, blocked)
        self.permits.serve(now)

    def _choose_source(self, now: float) -> None:
        """Decides where permits come from: the service, this process, or nowhere if the local circuit is to decide."""
        permits, rate = self.permits, self._code.rate_limit
        if self._fleet.state == CLOSED and not self.rules.max_cost:
            self._own_rate = permits.own = None
        if self.connected:
            permits.own = None
            if self._circuit_decides:
                self._circuit_decides = False
                self._circuit.move(CLOSED)
        elif self.limited and not permits.own and not (self._fleet.forced and self._fleet.state == OPEN):
            tenth = (rate.permits / rate.seconds if rate and rate.permits else self.rules.max_cost / 60) / ASSUMED_FLEET
            if self.host.alone and rate and rate.permits:
                permits.own = WholeLimit(rate)
            elif self._own_rate or self.rules.max_cost:
                permits.own = Allowance(self._own_rate or OwnRate(tenth, tenth), now, debt=self.host.random.random())
            else:
                self._circuit_decides = True
                self._circuit.move(HALF_OPEN)
            permits.refuse_hopeless(now)
        if isinstance(permits.own, Allowance) and permits.own.used and self.rules.max_cost:
            self._own_per_second = permits.own.bounds.max_per_second

    def _publish(self, now: float, blocked: bool) -> None:
        terms = Terms(self.rules, self.limited, self._fleet_turn, self._circuit.turn)
        if terms != self.gate.terms:
            if terms.limited != self.gate.terms.limited:
                self.permits.forget(now)
            self.gate.clear(0)
            self.gate = Gate(self, terms)
        fleet, old = self._fleet, self.state
        if fleet.forced or blocked:
            self.state = fleet.state
        else:
            self.state = max(self._circuit.state, CLOSED if self._circuit_decides else fleet.state, key=BY_SEVERITY.index)
        if not self._is_clear(now):
            self.gate.clear(0)
        local, self._fleet_state = fleet.state == self._fleet_state, fleet.state
        if self.state != old:
            self.host.announce(Change(self.name, old, self.state, local), self.rules.shadow)

    def _view_changes_at(self) -> list[float]:
        return [self._view.until] + [at for override in self._overrides for at in (override.start, override.until)]

    def _schedule(self, now: float) -> None:
        """Asks for a report if one is due, and sets the timer for the next thing that time alone will change."""
        times = [*self._view_changes_at(), *self.permits.changes_at(now), self._view_wait.until if self._view_wait else 0]
        times += [self._circuit.until * (self._circuit.state == OPEN), self._running.check_at * bool(self._running)]
        if self.permits.must_ask(now) or (self.awaits_view() and not self.outbox.report_at):
            self.host.report(self, at_once=True)
        elif (due := self.outbox.due_at(self._circuit.state != CLOSED, bool(self.permits.unused or self._running))) <= now:
            self.host.report(self, at_once=False)
        else:
            times.append(due)
        self._changes_at = min([at for at in times if at >= now], default=math.inf)
        if (soonest := self._changes_at + 0.001) < self._wake_at:
            self._wake_at = soonest
            self.host.timer.at(soonest, lambda: self._wake(soonest))

    def _wake(self, due: float) -> None:
        with self.lock:
            if self._wake_at == due:  # or an earlier timer has taken its place
                self._wake_at = math.inf
                self.tick()
