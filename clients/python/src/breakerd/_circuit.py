"""The local circuit. It catches a sick instance, and stands in for the fleet's while disconnected. It learns nothing."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from ._rules import FIXED_CIRCUIT, CircuitRules
from ._view import CLOSED, HALF_OPEN, OPEN, State

WINDOW_BUCKETS = 10
STUCK_CALLS_TO_OPEN = 12


@dataclass(slots=True)
class _Bucket:
    start: float
    finished: int = 0
    failures: int = 0
    slow: int = 0


class Circuit:
    """Not safe for concurrent use. It is told only of the calls that it admitted in its present `turn`."""

    def __init__(self, rules: CircuitRules, random: Random) -> None:
        self.rules, self._random = rules, random
        self.turn = 0
        # When the cooldown ends, and how long that was before its jitter.
        self.until = self._cooldown = 0.0
        self._retry_at = 0.0
        self._succeeded_at, self._slow_is_usual = 0.0, False
        self.move(CLOSED)

    def move(self, to: State) -> None:
        """The only method that changes the state."""
        self.state: State = to
        self.turn += 1
        self.probe_out = False
        self._window: deque[_Bucket] = deque()
        self._run, self._run_since = 0, 0.0
        self._stuck = 0
        if to == CLOSED:
            self._cooldown, self._opened_by_stuck = 0.0, False

    def advance(self, now: float) -> None:
        if self.state == OPEN and now >= self.until:
            self.move(HALF_OPEN)

    def _open(self, now: float, by_stuck: bool = False) -> None:
        rules = self.rules
        self._cooldown = min(max(rules.cooldown, self._cooldown * rules.backoff_percent / 100), rules.max_cooldown)
        spread = self._cooldown * rules.jitter_percent / 100
        wait = self._random.uniform(self._cooldown - spread, min(self._cooldown + spread, rules.max_cooldown))
        self.until, self._opened_by_stuck = max(now + wait, self._retry_at), by_stuck
        self.move(OPEN)

    def record(self, now: float, successes: int, failures: int, slow: int) -> None:
        """Counts some successes, or some failures. In a closed circuit, `check` then applies the thresholds."""
        if self.state == HALF_OPEN:
            if failures or (slow and self.rules.slow_percent):
                self._open(now)
            else:
                self.move(CLOSED)
            return
        if not self._window or now >= self._window[-1].start + self.rules.window / WINDOW_BUCKETS:
            self._window.append(_Bucket(now))
        while len(self._window) > 1 and self._window[0].start <= now - self.rules.window:
            self._window.popleft()
        bucket = self._window[-1]
        bucket.finished += successes + failures
        bucket.failures += failures
        bucket.slow += slow
        if not self._run:
            self._run_since = now
        self._run = 0 if successes else self._run + failures

    def check(self, now: float, lenient: bool, still_running: Callable[[], int]) -> None:
        """Opens the circuit if it meets a threshold. While the fleet decides, it is lenient: it should not catch noise."""
        rules = self.rules
        finished, failures = sum(bucket.finished for bucket in self._window), sum(bucket.failures for bucket in self._window)

        def reaches(part: int, percent: int) -> bool:
            needed = (percent + 101) // 2 if lenient else percent
            if not (part and percent and finished >= rules.min_calls and part * 100 >= needed * finished):
                return False
            # Running calls count, or quick failures among slow healthy calls would look like an outage.
            return part * 100 >= needed * (finished + still_running())

        run_is_long = 0 < rules.consecutive_failures <= self._run and now - self._run_since >= rules.consecutive_for
        if self.state == CLOSED and (
            0 < rules.failure_count <= failures
            or (run_is_long and (rules is not FIXED_CIRCUIT or self._run >= still_running()))
            or reaches(failures, rules.failure_percent)
            or reaches(sum(bucket.slow for bucket in self._window), rules.slow_percent)
        ):
            self._open(now)

    def note_stuck(self, now: float, began: float) -> None:
        """A probe that is stuck opens the circuit too, or it would keep every other call out for as long as it ran."""
        self._stuck += began > self._succeeded_at and not self._slow_is_usual
        if self.state == HALF_OPEN or self._stuck >= STUCK_CALLS_TO_OPEN:
            self._open(now, by_stuck=True)

    def note_success(self, at: float, was_stuck: bool) -> None:
        """Takes a success of any turn."""
        self._succeeded_at, self._slow_is_usual, self._stuck = max(at, self._succeeded_at), was_stuck, 0
        if was_stuck and self._opened_by_stuck:
            self.move(CLOSED)

    def note_retry_after(self, now: float, wait: float) -> None:
        """Takes the wait that a failure of any turn asked for."""
        self._retry_at = max(self._retry_at, now + min(wait, self.rules.max_cooldown))
        self.until = max(self.until, self._retry_at)
        if self.state == HALF_OPEN and not self.probe_out:
            self.move(OPEN)
