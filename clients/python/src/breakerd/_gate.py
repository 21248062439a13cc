"""A decision, with the tally of the calls that it admitted."""

from __future__ import annotations

import itertools
import math
from time import monotonic
from typing import TYPE_CHECKING

from ._background import now_ms
from ._rules.decision import Decision
from ._rules.view import FULL_SHARE

if TYPE_CHECKING:
    from ._engine import Engine

# The share of calls that a ramp starts at.
RAMP_FLOOR = 0.1
# About this many successes in this many seconds go into the latency histogram.
SAMPLES, TUNE_EVERY = 64, 0.1


class Gate:
    """Starting a call and ending it well take no lock: each step is one atomic operation on a built-in type.

    Whoever pops a call from `running` gives its verdict: its caller, or the engine when it has run too long.
    """

    def __init__(self, engine: Engine, decision: Decision) -> None:
        self.engine, self.decision = engine, decision
        # When each running call began, by its number, and how long each success took, or 0 if it was not timed.
        self.running: dict[int, float] = {}
        self.successes: list[float] = []
        self.numbers, self._counted = itertools.count(1), 0
        # When the youngest call that has ended began.
        self.youngest_ended = 0.0
        # Until this time a call needs nothing but counting. It lapses, so that a call notices if the process was frozen.
        self.clear_until = 0.0
        # A success that takes less than this needs nothing but counting. While the share is cut, each can move it.
        self.quick = 0 if decision.share_ppm else min(decision.limit() or math.inf, decision.slow_ms or math.inf) / 1000
        # Reading the clock is a good part of a call's cost, so a busy gate times one call in so many, unless a rule needs all.
        self.timed_one_in, self._untuned, self._tuned_at = 1, 0, monotonic()
        self._times_all = bool(decision.share_ppm or decision.timeout_ms or decision.slow_ms)
        # The engine knows that there is something to collect.
        self.touched = False
        self._random = engine.runtime.random
        self._until_next = 1 + self._random.randrange(FULL_SHARE)

    def start(self, began: float) -> int:
        number = next(self.numbers)
        self.running[number] = began
        if not self.touched:
            self.engine.touch(self)
        return number

    def succeed(self, number: int, began: float) -> bool:
        """Counts a success, or returns False if it needs more than counting."""
        took = 0.0 if number % self.timed_one_in else monotonic() - began
        if took >= self.quick or self.running.pop(number, None) is None:
            return False
        self.successes.append(took)
        if began > self.youngest_ended:
            self.youngest_ended = began
        if not self.touched:
            self.engine.touch(self)
        return True

    def collect(self) -> tuple[int, int, list[float]]:
        """Returns the new starts and successes, and how long a sample of those took. The engine's lock is held."""
        self.touched, self.clear_until = False, 0.0
        successes = self.successes[:]
        del self.successes[: len(successes)]
        # The only way to read the counter is to take a number, which no call then has.
        before, self._counted = self._counted, next(self.numbers)
        timed = list(filter(None, successes))
        self._untuned += len(successes)
        if not self._times_all and (elapsed := monotonic() - self._tuned_at) >= TUNE_EVERY:
            self.timed_one_in = int(self._untuned / elapsed * TUNE_EVERY / SAMPLES) | 1
            self._untuned, self._tuned_at = 0, monotonic()
        return self._counted - before - 1, len(successes), timed[:: len(timed) // SAMPLES | 1]

    def draw(self) -> bool:
        """Says whether a call is among the share that is admitted. The engine's lock is held."""
        d = self.decision
        if not d.share_ppm:
            return self._random.random() >= (1 - RAMP_FLOOR) * (d.until - now_ms()) / max(1, d.ramp_ms)
        if d.share_ppm == FULL_SHARE:
            return True
        # Calls are spaced almost evenly: chance alone would leave long gaps in a trickle, and delay the return.
        self._until_next -= d.share_ppm
        if self._until_next > 0:
            return False
        self._until_next += FULL_SHARE // 2 + self._random.randrange(FULL_SHARE)
        return True
