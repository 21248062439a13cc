"""What one breaker has yet to tell the service, and when."""

import math
from typing import NamedTuple

from ._counts import Counts
from ._json import Json

# The time between reports that bring no starts or outcomes, and before one that follows a lost report.
SLOW_PACE = 1.0
DROP_COUNTS_AFTER, IDLE_AFTER = 4.0, 30.0


class Condition(NamedTuple):
    """The fields of a report that say how things stand now."""

    version: int = 0
    locally_open: bool = False
    running: int = 0
    stuck: int = 0
    just_started: int = 0
    own_per_second: float = 0


class Outbox:
    """Not safe for concurrent use."""

    def __init__(self) -> None:
        self._counts = Counts()
        self.used_at = -math.inf
        # When a report is due even if nothing happens.
        self.report_at = 0.0
        # Just before the next report at the pace, or 0 if the service is not slowing its clients.
        self.paced_at = 0.0
        self.sent, self._sent_at = Condition(), 0.0

    def counts(self, now: float) -> Counts:
        """Returns the counts, for one to be added."""
        self._drop_old(now)
        self._counts.since, self.used_at = min(self._counts.since, now), now
        return self._counts

    def _drop_old(self, now: float) -> None:
        if now - self._counts.since > DROP_COUNTS_AFTER:
            self._counts = Counts()

    def make_late(self) -> None:
        self._counts.make_late()

    def has_counts(self) -> bool:
        return self._counts.since < math.inf

    def due_at(self, locally_open: bool, has_slow_news: bool) -> float:
        if self._counts.has_calls() or locally_open != self.sent.locally_open:
            return 0
        if self._counts.refusals or has_slow_news or self.sent.running:
            return min(self.report_at, self._sent_at + SLOW_PACE)
        return self.report_at

    def take(self, now: float, condition: Condition) -> tuple[Json, float]:
        """Empties the outbox. It returns fields of a report, and the time of their oldest outcome."""
        self._drop_old(now)
        counts, self._counts = self._counts, Counts()
        self.sent, self._sent_at, self.report_at = condition, now, math.inf
        idle = now - self.used_at >= IDLE_AFTER and not condition.running
        return counts.to_json() | condition._asdict() | {"idle": idle}, min(counts.since, now)
