"""The memory of adaptive mode's controller. docs/adaptive.md explains it, and internal/state/throttle.go is its twin."""

from dataclasses import dataclass

from .counts import Trial
from .policy import MINUTE, SECOND, Policy
from .view import FULL_SHARE

# The weight of one call in ahead or behind, when failure_percent is 50.
EVEN_CALL = 50
# A closed circuit is cut when failures are this many calls ahead, or this many in a row.
# Both grow with the demand, since a busier fleet meets rarer streaks of bad luck.
AHEAD_TO_CUT = 10
RUN_TO_CUT = 9
# The calls ahead that end a closer look, and that cut a step which has just begun.
AHEAD_TO_GIVE_UP = 2
AHEAD_TO_FALL = 3
# The calls behind that confirm a closer look, that earn a step up, and that close the circuit.
BEHIND_TO_BELIEVE = 2
BEHIND_TO_CLIMB = 4
BEHIND_TO_CLOSE = 8

# The calls in 1,000 seconds that a closer look admits, at least.
LOOK_RATE = 8000
# Makes the trickle 0.7 * sqrt(calls a second / seconds of outage).
TRICKLE_SCALE = 0.7e9
# The trickle stops thinning after this long.
LONGEST_OUTAGE = 10 * MINUTE
LONGEST_PAUSE = MINUTE

# A climb that served this many calls before it failed has found a ceiling, not a lucky streak.
SERVED_FOR_CEILING = 10
CEILING_MEMORY = 15 * SECOND
# Near a ceiling each step lasts at least this long, since an overload takes time to show.
SETTLE_TIME = SECOND
LONGEST_SETTLE = 6 * SECOND
CAUTIOUS_GROWTH = 15

DEMAND_PERIOD = 2 * SECOND
# This long without a call makes what an open circuit knows out of date.
SILENCE = MINUTE


@dataclass(slots=True)
class Step:
    """The world as a circuit sees it during one input."""

    now: int
    random: int
    policy: Policy
    hang: int
    moved: bool = False


def excess(trial: Trial, before: int, percent: int) -> int:
    """Returns how far failures are ahead of percent once a trial is added, in hundredths of a call."""
    if percent == 0:  # the rule is off
        return 0
    weight = max(1, 100 - percent)
    return max(0, before + (trial.failures - trial.failure_run) * weight - trial.successes * percent) + trial.failure_run * weight


class Throttle:
    """A step is the time between two changes of the share."""

    def __init__(self) -> None:
        self.step = -1
        self.begin(0, 0)
        self.forget_ceiling()
        # demand is the calls made or refused in 1,000 seconds, as of offered_at. offered counts those since.
        self.demand = self.offered = self.offered_at = 0
        # When calls last began again after a silence.
        self.woke_at = 0

    def begin(self, now: int, share: int) -> None:
        """Starts a step. The share is 0 while the circuit is closed."""
        self.share, self.step, self.step_at = share, self.step + 1, now
        # An open circuit admits more than its trickle, because a call succeeded.
        self.looking = False
        self.pause_until = 0
        # How far this step's failures have run ahead of failure_percent, and behind it, in hundredths of a call.
        self.ahead = self.behind = 0
        self.successes = self.failures = self.run = 0
        # The calls since ahead_at, when ahead left zero.
        self.ahead_at = self.recent_started = self.recent_successes = self.recent_failures = 0

    def forget_ceiling(self) -> None:
        # ceiling is a share that overloaded the dependency, and worked a lower one that did not.
        self.ceiling = self.ceiling_at = self.worked = 0
        # The times in a row that a share near the ceiling failed, the steps taken past it, and the successes since the last cut.
        self.setbacks = self.gains = self.served = 0

    def offer(self, now: int, calls: int) -> None:
        """Counts calls that were made or refused, toward the demand."""
        if calls == 0:
            return
        if self.offered_at == 0:
            self.offered_at = now
        elif now >= self.silent_at():
            self.woke_at = now
        self.offered += calls
        elapsed = now - self.offered_at
        if elapsed >= DEMAND_PERIOD and (self.offered >= 10 or elapsed >= 5 * DEMAND_PERIOD):
            # The longer the period, the less the old estimate matters.
            self.demand = (self.offered * 1000 * SECOND + self.demand * DEMAND_PERIOD) // (elapsed + DEMAND_PERIOD)
            self.offered, self.offered_at = 0, now

    def silent_at(self) -> int:
        """Returns when the demand counts as gone, unless more calls come."""
        return self.offered_at + SILENCE

    def demand_at(self, now: int) -> int:
        """Follows a rise at once, and a fall by the period."""
        if now >= self.silent_at():
            return 1
        return max(1, self.demand, self.offered * 1000 * SECOND // max(now - self.offered_at, DEMAND_PERIOD))

    def rate(self, now: int) -> int:
        """Returns the calls admitted in 1,000 seconds."""
        if self.share == 0:
            return self.demand_at(now)
        return int(float(self.demand_at(now)) * self.share / FULL_SHARE)

    def observe(self, s: Step, trial: Trial) -> None:
        """Adds calls that the present step admitted."""
        percent = s.policy["failure_percent"]
        weight = max(1, 100 - percent)
        self.successes += trial.successes
        self.failures += trial.failures
        self.behind = max(0, self.behind + trial.successes * percent - trial.failures * weight)
        if trial.successes > 0:
            self.run = 0
        self.run += trial.failure_run
        before = self.ahead
        self.ahead = excess(trial, before, percent)
        # Where the successes wiped out the sum, only the failures after them are recent.
        wiped = trial.successes > 0 and self.ahead == trial.failure_run * weight
        if wiped:
            trial = Trial(started=trial.failure_run, failures=trial.failure_run)
        if wiped or before == 0:
            self.ahead_at, self.recent_started, self.recent_successes, self.recent_failures = s.now, 0, 0, 0
        self.recent_started += trial.started
        self.recent_successes += trial.successes
        self.recent_failures += trial.failures

    def doublings(self, now: int) -> int:
        """Returns how many times the demand has doubled past one call a second."""
        return (self.demand_at(now) // 2000).bit_length()

    def failing(self, s: Step, calls: int) -> bool:
        """Says whether the step's failures are more than bad luck.

        They must be ahead by so many calls, and by a tenth of a second's, which a busy fleet loses to a hiccup.
        """
        percent, hiccup = s.policy["failure_percent"], self.rate(s.now) // 10_000
        run = (RUN_TO_CUT + self.doublings(s.now) * 3 // 5) * max(EVEN_CALL, percent) // EVEN_CALL
        # Failures often come sooner than successes, so the calls still running get their chance.
        heard = self.recent_failures * 100 >= percent * self.recent_started or s.now - self.ahead_at >= s.hang
        return percent > 0 and heard and (self.ahead >= EVEN_CALL * max(calls, hiccup) or self.run >= max(run, hiccup))

    def noise(self, now: int) -> int:
        """Returns how many calls ahead bad luck can put a long step."""
        return AHEAD_TO_CUT + self.doublings(now) * 4 // 5

    def alarmed(self, s: Step) -> bool:
        """Says whether a closed circuit's calls are failing enough to cut the share."""
        return self.failing(s, self.noise(s.now))
