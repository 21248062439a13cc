"""A breaker's running calls, and those of them that have run for long."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ._gate import Gate
from ._rules import Rules


@dataclass(slots=True)
class Flight:
    gate: Gate
    began: float
    stuck: bool = False
    # It ran past hang_after or call_timeout, and was counted as a failure then.
    failed: bool = False


class Running:
    """Not safe for concurrent use. A call that has run for long is taken off its gate, so that its end reaches the engine."""

    def __init__(self) -> None:
        # The gates that may have calls running.
        self.gates: dict[Gate, None] = {}
        self._long: dict[tuple[Gate, int], Flight] = {}
        # When the youngest call that has ended began.
        self.youngest_ended = 0.0
        # No call can become stuck, or fail, before this.
        self.check_at = 0.0

    def __bool__(self) -> bool:
        return bool(self._long) or any(gate.running for gate in list(self.gates))

    def end(self, gate: Gate, number: int) -> Flight:
        began = gate.running.pop(number, None)
        flight = self._long.pop((gate, number)) if began is None else Flight(gate, began)
        self.youngest_ended = max(self.youngest_ended, flight.began)
        return flight

    def overdue(self, now: float, rules: Rules) -> Iterator[tuple[Flight, bool]]:
        """Yields each call that has just failed by running on, with True, or has just become stuck, with False."""
        if now < self.check_at:
            return
        fails_after = rules.fails_after or math.inf
        soonest = min(fails_after, rules.stuck_after)
        self.check_at = now + soonest
        for gate in list(self.gates):
            for number, began in gate.running.copy().items():
                if began + soonest > now:
                    self.check_at = min(self.check_at, began + soonest)
                elif gate.running.pop(number, None) is not None:
                    self._long[gate, number] = Flight(gate, began)
        for flight in list(self._long.values()):
            if not flight.failed and self._has_come(flight.began + fails_after, now):
                flight.failed = True
                yield flight, True
            if not flight.stuck and self._has_come(flight.began + rules.stuck_after, now):
                flight.stuck = True
                yield flight, False

    def _has_come(self, time: float, now: float) -> bool:
        if time > now:
            self.check_at = min(self.check_at, time)
        return time <= now

    def census(self) -> tuple[int, int, int]:
        """Counts those that are running, those of them that are stuck, and the others that began after every ended call."""
        starts = [began for gate in list(self.gates) for began in gate.running.copy().values()]
        return len(starts) + len(self._long), len(self._long), sum(began > self.youngest_ended for began in starts)

    def settled(self) -> int:
        """Returns how many are neither stuck nor just started."""
        running, stuck, just_started = self.census()
        return running - stuck - just_started
