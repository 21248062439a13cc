"""The quick way through a breaker, and the tally of the calls that it admitted."""

import itertools
import math
from time import monotonic
from typing import NamedTuple, Protocol

from ._background import FairLock
from ._demand import AMBIENT, GivenDemand, ambient, resolve
from ._permits import Permits
from ._rules import Rules

# About this many successes in this many seconds go into the latency histogram.
SAMPLES, TUNE_EVERY = 64, 0.1


class Terms(NamedTuple):
    """What a call was admitted under. Its outcome is evidence for a circuit only while that circuit's number lasts."""

    rules: Rules
    limited: bool = False
    fleet_turn: int = 0
    local_turn: int = 0


class Owner(Protocol):
    """What a gate shares with the other gates of its breaker."""

    lock: FairLock
    permits: Permits
    # It has an item for each call in the bulkhead.
    slots: list[None]

    def touch(self, gate: "Gate") -> None: ...


class Gate:
    """Starting a free call and ending it well take no lock: each step is one atomic operation on a built-in type.

    Whoever pops a call from `running` deals with it: its caller, or the engine when it has run for long.
    """

    def __init__(self, owner: Owner, terms: Terms) -> None:
        self.owner, self.terms, self.rules = owner, terms, terms.rules
        self.slots, self._permits, self._lock = owner.slots, owner.permits, owner.lock.inner
        self.bulkhead, self.call_timeout, self._limited = terms.rules.max_concurrent, terms.rules.call_timeout, terms.limited
        # Until the first time a call needs nothing but counting. Until the second it needs only that and `reserve`.
        self.free_until = self._clear_until = 0.0
        # When each running call began, by its number, and how long each success took, or 0 if it was not timed.
        self.running: dict[int, float] = {}
        self.successes: list[float] = []
        self.numbers, self._counted = itertools.count(1), 0
        # When the youngest call that has succeeded began, and when the last one that was timed ended.
        self.youngest_ended = self.succeeded_at = 0.0
        # A success that takes less than this needs nothing but counting.
        self._quick = min(terms.rules.fails_after or math.inf, terms.rules.slow_call or math.inf)
        # Reading the clock is a good part of a call's cost, so a busy gate times one call in so many, unless a rule needs all.
        self.timed_one_in, self._untuned, self._tuned_at = 1, 0, monotonic()
        # The engine knows that there is something to collect.
        self.touched = False

    def clear(self, until: float) -> None:
        """Lets calls through with no decision, until a time."""
        self._clear_until, self.free_until = until, 0.0 if self.bulkhead or self._limited else until

    def touch(self) -> None:
        self.touched = True
        self.owner.touch(self)

    def take_slot(self) -> bool:
        self.slots.append(None)
        if len(self.slots) > self.bulkhead:
            self.slots.pop()
            return False
        return True

    def reserve(self, now: float, given: GivenDemand) -> bool:
        """Takes a call's slot and held permits. If that is not simple it takes nothing, and leaves the call to the engine."""
        if now >= self._clear_until or (self.bulkhead and not self.take_slot()):
            return False
        if not self._limited:
            return True
        demand, loan = ambient.get() if given is AMBIENT else resolve(given), self._permits.loan
        if demand == loan.demand and now < loan.batch.until and next(loan.calls, False):
            return True
        with self._lock:
            if demand[1] <= max(1, self.rules.max_cost) and self._permits.spend_first(demand, now):
                return True
        if self.bulkhead:
            self.slots.pop()
        return False

    def start(self, began: float) -> int:
        number = next(self.numbers)
        self.running[number] = began
        if not self.touched:
            self.touch()
        return number

    def succeed(self, number: int, began: float) -> bool:
        """Counts a success and frees its slot, or returns False if it needs more than that."""
        took = 0.0 if number % self.timed_one_in else monotonic() - began
        if took >= self._quick or self.running.pop(number, None) is None:
            return False
        self.successes.append(took)
        if took:
            self.succeeded_at = began + took
        if began > self.youngest_ended:
            self.youngest_ended = began
        if self.bulkhead:
            self.slots.pop()
        if not self.touched:
            self.touch()
        return True

    def collect(self, now: float) -> tuple[int, int, list[float]]:
        """Returns the new starts and successes, and how long a sample of those took. The engine's lock is held."""
        self.touched = False
        successes = self.successes[:]
        del self.successes[: len(successes)]
        # The only way to read the counter is to take a number, which no call then has.
        before, self._counted = self._counted, next(self.numbers)
        timed = list(filter(None, successes))
        self._untuned += len(successes)
        if not (self.call_timeout or self.rules.slow_call) and (elapsed := now - self._tuned_at) >= TUNE_EVERY:
            self.timed_one_in = int(self._untuned / elapsed * TUNE_EVERY / SAMPLES) | 1
            self._untuned, self._tuned_at = 0, now
        return self._counted - before - 1, len(successes), timed[:: len(timed) // SAMPLES | 1]


class NoGate:
    """Stands in for the gate of a breaker that has not been used."""

    free_until = call_timeout = 0.0

    @staticmethod
    def reserve(now: float, given: GivenDemand) -> bool:
        return False
