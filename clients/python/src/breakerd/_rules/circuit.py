"""The local circuit: its window, rules, cooldown, probes and ramp."""

from dataclasses import dataclass

from .counts import Outcomes
from .policy import SECOND
from .throttle import Step, Throttle
from .view import CLOSED, HALF_OPEN, OPEN, State

RANDOM_RANGE = 10_000
WINDOW_BUCKETS = 10
# Below this many calls a second a ramp would only refuse calls for nothing.
RAMP_MIN_RATE = 10
# Bounds the unreported probes whose results are still awaited.
MAX_LAPSED_LEASES = 100


@dataclass(slots=True)
class Lease:
    id: str
    expires: int


def _is_busy(calls: int, span: int) -> bool:
    return calls * SECOND >= RAMP_MIN_RATE * span


class Circuit:
    def __init__(self, now: int) -> None:
        self.state: State = CLOSED
        self.since = now
        self.ends_at = self.down_since = 0
        # The latest cooldown before jitter. A trip before healthy_at grows it.
        self.cooldown = self.healthy_at = 0
        self.ramp = 0
        # Traffic at the trip was enough for a ramp.
        self.busy = False
        # Each bucket's start and counts, newest first.
        self.window: list[tuple[int, Outcomes]] = []
        self.run = self.run_since = 0
        self.retry_after = self.retry_after_at = 0
        self.leases: list[Lease] = []
        self.probe_successes = 0
        self.throttle = Throttle()

    def move(self, s: Step, to: State) -> None:
        """The only method that changes the state."""
        s.moved = True
        if to == CLOSED:
            self.down_since, self.busy, self.window = 0, False, []
            self.run = self.run_since = self.retry_after = self.retry_after_at = 0
        elif self.state == CLOSED:
            self.down_since, self.busy = s.now, _is_busy(self._sum(s).volume(), s.policy["window"])
        self.state, self.since, self.leases = to, s.now, []
        self.ends_at = self.ramp = self.probe_successes = 0
        self.throttle.begin(s.now, 0)

    def advance(self, s: Step) -> None:
        """Makes the changes that only need time to pass."""
        if self.state == OPEN and self.throttle.share == 0 and 0 < self.ends_at <= s.now:
            self.move(s, HALF_OPEN)
        if s.now >= self.since + self.ramp:
            self.ramp = 0

    def reset(self, s: Step) -> None:
        self.move(s, CLOSED)
        self.cooldown = self.healthy_at = 0
        self.throttle.forget_ceiling()

    def _live(self, s: Step) -> list[tuple[int, Outcomes]]:
        return [bucket for bucket in self.window if bucket[0] > s.now - s.policy["window"]]

    def _sum(self, s: Step) -> Outcomes:
        total = Outcomes()
        for _, counts in self._live(s):
            total.append(counts)
        return total

    def record(self, s: Step, o: Outcomes) -> None:
        if self.state != CLOSED and self.throttle.share == 0:
            o = o.as_stale()
        if o.any_calls():
            if not self.window or s.now >= self.window[0][0] + s.policy["window"] // WINDOW_BUCKETS:
                self.window = [(s.now, Outcomes()), *self._live(s)]
            self.window[0][1].append(o)
        if o.successes or (self.run == 0 and o.failures):
            self.run_since = s.now
        self.run = o.extend(self.run)
        self._note_retry_after(s, o.retry_after_ms)

    def _note_retry_after(self, s: Step, wait: int) -> None:
        if wait > 0 and wait >= self._cooldown_floor(s):
            self.retry_after, self.retry_after_at = wait, s.now

    def _cooldown_floor(self, s: Step) -> int:
        return self.retry_after if self.retry_after_at > s.now - s.policy["window"] else 0

    def check(self, s: Step, young: int) -> None:
        """Opens a closed circuit that meets a rule. Young calls have had no chance to fail, so they hold back no rate."""
        if self.state != CLOSED:
            return
        p, total = s.policy, self._sum(s)
        total.started -= young
        enough = total.finished() >= p["min_calls"]
        if (
            (enough and total.reaches(total.failures, p["failure_percent"]))
            or (enough and p["slow_call"] and total.reaches(total.slow, p["slow_percent"]))
            or 0 < p["failure_count"] <= total.failures
            or (0 < p["consecutive_failures"] <= self.run and s.now - self.run_since >= p["consecutive_for"])
        ):
            self._trip(s)

    def _trip(self, s: Step) -> None:
        p = s.policy
        base, cap = p["cooldown"], max(p["max_cooldown"], p["cooldown"])
        if self.state == HALF_OPEN or s.now < self.healthy_at:
            base = min(max(base, self.cooldown * max(100, p["backoff"]) // 100), cap)
        spread = base * p["jitter_percent"] // 100
        low, high = max(1, base - spread), min(base + spread, cap)
        wait = max(low + (high - low) * s.random // RANDOM_RANGE, min(self._cooldown_floor(s), cap))
        self.move(s, OPEN)
        self.cooldown, self.ends_at, self.retry_after, self.retry_after_at = base, s.now + wait, 0, 0

    def _recover(self, s: Step) -> None:
        window, outage = s.policy["window"], s.now - self.down_since
        busy = self.busy or _is_busy(self._sum(s).refused, min(window, outage))
        self.move(s, CLOSED)
        self.ramp = min(s.policy["ramp"], outage) if busy else 0
        self.healthy_at = s.now + self.ramp + window

    def probe_in(self, now: int, slots: int) -> int:
        """Returns how long until a probe slot is sure to be free; 0 if one is."""
        held = [lease.expires - now for lease in self.leases if lease.expires > now]
        return min(held) if len(held) >= slots else 0

    def grant(self, s: Step, lease_id: str) -> None:
        if len(self.leases) >= s.policy["probes"] + MAX_LAPSED_LEASES:
            self.leases.remove(next(lease for lease in self.leases if lease.expires <= s.now))
        self.leases.append(Lease(lease_id, s.now + s.policy["probe_lease"]))

    def settle(self, s: Step, lease_id: str, o: Outcomes) -> None:
        """Ends a probe with its one outcome, unless the state has changed since it was granted."""
        lease = next((lease for lease in self.leases if lease.id == lease_id), None)
        if lease is None:
            return
        self.leases.remove(lease)
        if o.failures or (o.slow and s.policy["slow_percent"]):
            self._note_retry_after(s, o.retry_after_ms)
            self._trip(s)
        elif o.successes:
            self.probe_successes += 1
            if self.probe_successes >= s.policy["probe_successes"]:
                self._recover(s)
