"""Tallies of calls: for the next report, and for the application."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

from ._json import Json, nonzero

MAX_KINDS = 16
OTHER_KIND = "other"
_KIND = re.compile(r"[A-Za-z0-9._-]{1,40}")
# Latency bucket i holds durations up to FIRST_BOUND * 2^(i/4).
FIRST_BOUND, LAST_BUCKET = 125e-6, 80


def label(kind: object) -> str:
    """A kind never comes from an exception's text, which can hold secrets."""
    return kind if isinstance(kind, str) and _KIND.fullmatch(kind) else OTHER_KIND


@dataclass(frozen=True)
class Stats:
    """One breaker's calls in this process. In shadow mode, `refusals` has those that would have been refused."""

    successes: int
    failures: int
    ignored: int
    failure_kinds: dict[str, int]
    refusals: dict[str, int]
    fallbacks: int


@dataclass(slots=True)
class Ended:
    """Some successes, some failures of one kind, or some ignored calls."""

    successes: int = 0
    failures: int = 0
    ignored: int = 0
    slow: int = 0
    kind: str = ""
    retry_after: float = 0


@dataclass(slots=True)
class Counts:
    """api/openapi.yaml describes each field of a report."""

    # When the oldest was counted.
    since: float = math.inf
    # The calls that were admitted under the present generation, those of earlier ones, and those that shadow mode let through.
    current: Counter[str] = field(default_factory=Counter)
    late: Counter[str] = field(default_factory=Counter)
    shadowed: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    kinds: Counter[str] = field(default_factory=Counter)
    latency: Counter[int] = field(default_factory=Counter)
    retry_after: float = 0

    def add(self, group: Counter[str], ended: Ended) -> None:
        """Counts outcomes in `current`, `late` or `shadowed`."""
        group["successes"] += ended.successes
        group["failures"] += ended.failures
        if group is self.current:
            group["ignored"] += ended.ignored
            group["slow"] += ended.slow
            group["failure_run"] = 0 if ended.successes else group["failure_run"] + ended.failures
        if ended.failures:
            has_room = ended.kind in self.kinds or len(self.kinds) - (OTHER_KIND in self.kinds) < MAX_KINDS
            self.kinds[ended.kind if has_room else OTHER_KIND] += ended.failures
            self.retry_after = max(self.retry_after, ended.retry_after)

    def observe(self, took: float, calls: int = 1) -> None:
        self.latency[min(math.ceil(4 * math.log2(max(took, FIRST_BOUND) / FIRST_BOUND)), LAST_BUCKET)] += calls

    def make_late(self) -> None:
        self.late.update(successes=self.current["successes"], failures=self.current["failures"])
        self.current.clear()

    def has_calls(self) -> bool:
        return any(self.current.values()) or any(self.late.values()) or any(self.shadowed.values())

    def to_json(self) -> Json:
        return {
            **self.current,
            "late": nonzero(self.late),
            "shadowed": nonzero(self.shadowed),
            "refused": self.refusals.total(),
            "refusals": self.refusals,
            "kinds": self.kinds,
            "retry_after_ms": round(1000 * self.retry_after),
            "latency": self.latency,
        }
