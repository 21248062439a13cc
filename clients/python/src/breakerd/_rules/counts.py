"""Tallies of calls."""

import re
from dataclasses import dataclass

MAX_KINDS = 16
OTHER_KIND = "other"
KIND = re.compile(r"[A-Za-z0-9._-]{1,40}")


@dataclass(slots=True)
class Trial:
    """The calls that one step of an adaptive breaker admitted. A slow call is among the failures."""

    step: int = 0
    started: int = 0
    successes: int = 0
    failures: int = 0
    failure_run: int = 0

    def append(self, later: "Trial") -> None:
        self.failure_run = later.failure_run + (0 if later.successes else self.failure_run)
        self.started += later.started
        self.successes += later.successes
        self.failures += later.failures


@dataclass(slots=True)
class Outcomes:
    """What some calls did. Slow calls are also successes or failures."""

    started: int = 0
    successes: int = 0
    failures: int = 0
    slow: int = 0
    ignored: int = 0
    refused: int = 0
    stale: int = 0
    # The failures since the last of the successes.
    failure_run: int = 0
    retry_after_ms: int = 0

    def append(self, later: "Outcomes") -> None:
        self.started += later.started
        self.successes += later.successes
        self.failures += later.failures
        self.slow += later.slow
        self.ignored += later.ignored
        self.refused += later.refused
        self.stale += later.stale
        self.failure_run = later.extend(self.failure_run)
        self.retry_after_ms = max(self.retry_after_ms, later.retry_after_ms)

    def any_calls(self) -> bool:
        return bool(self.started or self.successes or self.failures or self.slow or self.ignored or self.refused or self.stale)

    def extend(self, run: int) -> int:
        """Returns the length of a run of failures once these outcomes have followed it."""
        return self.failure_run if self.successes else run + self.failures

    def finished(self) -> int:
        return self.successes + self.failures

    def volume(self) -> int:
        """What rates divide by. Running calls count, or quick failures among slow healthy calls would look like an outage."""
        return max(self.finished(), self.started - self.ignored)

    def reaches(self, part: int, percent: int) -> bool:
        return percent > 0 and part > 0 and part * 100 >= percent * self.volume()

    def as_stale(self) -> "Outcomes":
        """Returns the counts as they stand once their generation has ended."""
        return Outcomes(refused=self.refused, stale=self.stale + self.finished() + self.ignored)

    def trial(self, step: int) -> Trial:
        """Takes back the starts of ignored calls, which would seem to be still running and hold back a cut."""
        bad = min(self.finished(), self.failures + self.slow)
        good = self.finished() - bad
        return Trial(step, self.started - self.ignored, good, bad, self.failure_run if good else bad)


def add_kind(kinds: dict[str, int], kind: str, failures: int) -> None:
    """Counts failures under a kind, or as "other" if that is malformed or there is no room for it."""
    if not kind or failures <= 0:
        return
    if kind not in kinds and (not KIND.fullmatch(kind) or len(kinds) - (OTHER_KIND in kinds) >= MAX_KINDS):
        kind = OTHER_KIND
    kinds[kind] = kinds.get(kind, 0) + failures
