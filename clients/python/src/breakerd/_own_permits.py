"""The permits that a process gives itself when it has no service to ask."""

import math
from collections import deque
from typing import NamedTuple

from ._policy import Rate

# The seconds of its rate that a disconnected breaker may save up, and what each success adds to that rate.
SAVED, RISE = 0.1, 0.5


class OwnRate(NamedTuple):
    """Permits a second: where a disconnected breaker starts, and how far it may rise, or 0 for no limit."""

    per_second: float
    max_per_second: float


class Allowance:
    """A disconnected process's part of the fleet's permits. Starting in debt keeps the fleet from calling all at once."""

    def __init__(self, bounds: OwnRate, now: float, debt: float) -> None:
        self.bounds, self._rate = bounds, bounds.per_second
        self._balance, self._at = -debt, now
        self.used = False

    def _refill(self, now: float) -> None:
        self._balance, self._at = min(self._balance + (now - self._at) * self._rate, SAVED * self._rate), now

    def ready_at(self, cost: int, now: float) -> float:
        self._refill(now)
        if self._balance > 0:
            return now
        return now + 0.001 - self._balance / self._rate

    def take(self, cost: int, now: float) -> None:
        self._balance, self.used = self._balance - cost, True

    def learn(self, now: float, successes: int, failures: int) -> None:
        self._refill(now)
        risen = min(self._rate + RISE * successes, self.bounds.max_per_second or math.inf)
        self._rate = max(risen * 0.5**failures, self.bounds.per_second)


class WholeLimit:
    """The rate_limit of a process that is the whole fleet, as in a test: no period holds more than the limit."""

    def __init__(self, rate: Rate) -> None:
        self._rate, self._left = rate, rate.permits
        # When each cost leaves the period.
        self._spent: deque[tuple[float, int]] = deque()

    def ready_at(self, cost: int, now: float) -> float:
        while self._spent and self._spent[0][0] <= now:
            self._left += self._spent.popleft()[1]
        ready, left = now, self._left
        for returns_at, returned in self._spent:
            if left >= cost:
                break
            ready, left = returns_at, left + returned
        return ready

    def take(self, cost: int, now: float) -> None:
        self._left -= cost
        self._spent.append((now + self._rate.seconds, cost))
