"""What a breaker's next report will say."""

from dataclasses import asdict
from typing import Any

from .counts import Outcomes, Trial
from .policy import MAX_COUNT

# Outcomes that have waited this long are dropped; the service would call them late.
OUTBOX_LIMIT = 4000
# The time between reports that only repeat a vote, or only count a share's refusals.
SLOW_PACE = 1000

NOTHING = Outcomes()

# One breaker's part of a report, as JSON.
Entry = dict[str, Any]


def nonzero(fields: Entry) -> Entry:
    return {name: value for name, value in fields.items() if value}


class Outbox:
    def __init__(self, used_at: int, sent_at: int = 0, sent_vote: bool = False) -> None:
        self._empty()
        self.overdue = 0
        # When the oldest of the counts was added.
        self.since = 0
        # announce asks for a report even with nothing to count. So does retry_at, once it has come.
        self.announce, self.retry_at = False, 0
        self.used_at, self.sent_at, self.sent_vote = used_at, sent_at, sent_vote

    def _empty(self) -> None:
        self.counts, self.trial, self.shadowed = Outcomes(), Trial(), Outcomes()
        self.kinds: dict[str, int] = {}

    def add(self, now: int, outcomes: Outcomes) -> None:
        self.drop_late(now)
        if self.counts == NOTHING:
            self.since = now
        self.counts.append(outcomes)
        self.used_at = now

    def add_trial(self, trial: Trial) -> None:
        if trial.step != self.trial.step:
            self.trial = Trial(trial.step)
        self.trial.append(trial)

    def drop_late(self, now: int) -> None:
        if now - self.since > OUTBOX_LIMIT:
            self._empty()

    def expire(self) -> None:
        """Makes the counts stale, because their generation has ended."""
        self.counts, self.trial, self.kinds = self.counts.as_stale(), Trial(), {}

    def entry(self, step: int | None) -> Entry:
        """Returns the counts, with the trial of a step if the breaker has a share."""
        entry: Entry = {**asdict(self.counts), "overdue": self.overdue, "kinds": self.kinds}
        for name in ("started", "successes", "refused"):
            entry[name] = min(entry[name], MAX_COUNT)
        if (shadowed := self.shadowed).any_calls():
            refused = min(shadowed.refused, MAX_COUNT)
            entry["shadowed"] = {"refused": refused, "successes": shadowed.successes, "failures": shadowed.failures}
        if step is not None:
            self.add_trial(Trial(step))
            self.trial.started = max(0, self.trial.started)
            entry["trial"] = nonzero(asdict(self.trial)) | {"step": step}
        return entry
