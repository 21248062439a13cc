"""How adaptive mode moves the share. internal/state/steer.go is its twin, and the constants are in throttle.py."""

import math

from . import throttle as k
from .circuit import Circuit
from .policy import SECOND
from .throttle import Step, Throttle
from .view import CLOSED, FULL_SHARE, HALF_OPEN, OPEN, State, View


def trickle(c: Circuit, now: int) -> int:
    """Returns the share that an open circuit admits. It balances calls lost to probing against calls lost to a late return."""
    age = SECOND
    if c.state != CLOSED:
        # down_since is negative in a client that is younger than the outage, so an unset woke_at must not count.
        since = max(c.down_since, c.throttle.woke_at) if c.throttle.woke_at > 0 else c.down_since
        age = min(max(age, now - since), k.LONGEST_OUTAGE)
    share = int(k.TRICKLE_SCALE / math.sqrt(float(c.throttle.demand_at(now)) * age))
    return min(max(1, share), FULL_SHARE // 3)


def closer_look(c: Circuit, now: int) -> int:
    """Returns the share that tests a sign of recovery."""
    return min(max(4 * trickle(c, now), k.LOOK_RATE * FULL_SHARE // c.throttle.demand_at(now)), FULL_SHARE)


def probe_gap(c: Circuit, now: int) -> int:
    return min(max(1000 * SECOND // max(1, c.throttle.rate(now)), SECOND), 30 * SECOND)


def enter(c: Circuit, s: Step, to: State, share: int) -> None:
    """Starts a step, in another state if need be."""
    if c.state != to:
        c.move(s, to)
    c.throttle.begin(s.now, share)
    if to == OPEN:
        c.ends_at = s.now + probe_gap(c, s.now)
        pause(c, s)


def pause(c: Circuit, s: Step) -> None:
    """Holds back an open circuit's trickle for as long as the dependency asked."""
    until = c.retry_after_at + min(c.retry_after, k.LONGEST_PAUSE)
    if until > s.now:
        c.throttle.pause_until, c.ends_at = until, max(c.ends_at, until)
    c.retry_after = c.retry_after_at = 0


def cut(c: Circuit, s: Step) -> None:
    """Lowers the share to what the dependency has just served, or to the last share that worked."""
    t = c.throttle
    was, successes, failures = t.share, t.successes, t.failures
    if c.state == CLOSED:  # its step may be days old
        was, successes, failures = FULL_SHARE, t.recent_successes, t.recent_failures
    # An overload can fail every call too. At a share that has been serving, that is the likelier cause.
    serving = c.state == HALF_OPEN and (t.successes >= k.SERVED_FOR_CEILING or t.worked == was)
    dead = t.run >= k.RUN_TO_CUT and not serving
    share = 0 if dead else min(was * successes // max(1, successes + failures), was * 3 // 4)
    if t.served + t.successes >= k.SERVED_FOR_CEILING and (c.state != CLOSED or s.now < c.healthy_at):
        near = t.ceiling > 0 and was * 100 <= t.ceiling * (100 + 2 * k.CAUTIOUS_GROWTH) and was * 2 > t.ceiling
        t.setbacks = t.setbacks + 1 if near else 0
        t.ceiling, t.ceiling_at = was, s.now
    if 0 < t.worked < was:
        share = t.worked
    elif t.ceiling > 0 and not dead:  # it has been serving, and a few calls' luck must not undo that
        share, t.worked = max(share, was // 2), 0
    else:
        t.worked = 0
    t.served = t.gains = 0
    if share <= (least := trickle(c, s.now)):
        enter(c, s, OPEN, least)
    else:
        enter(c, s, HALF_OPEN, share)


def steer(c: Circuit, s: Step) -> None:
    """Moves the share of a circuit that is not closed, on the evidence observed so far."""
    t = c.throttle
    if t.ceiling > 0 and s.now >= t.ceiling_at + k.CEILING_MEMORY:
        t.forget_ceiling()
    if c.state == CLOSED:
        return
    if t.share == 0 and c.state == OPEN:  # it opened before it was adaptive
        enter(c, s, OPEN, trickle(c, s.now))
    elif t.share == 0:  # an override has ended
        enter(c, s, HALF_OPEN, closer_look(c, s.now))
    elif c.state == HALF_OPEN:
        steer_half_open(c, s)
    elif t.looking and t.failing(s, k.AHEAD_TO_GIVE_UP):
        enter(c, s, OPEN, trickle(c, s.now))
    elif t.looking and t.behind >= k.BEHIND_TO_BELIEVE * s.policy["failure_percent"]:
        enter(c, s, HALF_OPEN, share_after_look(t))
    elif t.looking:
        keep_at_least(t, closer_look(c, s.now))
    elif t.successes > 0:
        t.begin(s.now, closer_look(c, s.now))
        t.looking, c.ends_at = True, s.now
    else:
        pause(c, s)
        # The step goes on, so that a slow call's outcome still counts.
        share = trickle(c, s.now)
        if share * 4 < t.share * 3 or share * 3 > t.share * 4:
            t.share = share


def share_after_look(t: Throttle) -> int:
    """Returns where a recovery starts: well under a ceiling, or it would overload the dependency again."""
    if 0 < t.ceiling < FULL_SHARE:
        return min(4 * t.share, max(t.share, t.ceiling * 2 // 3))
    return min(4 * t.share, FULL_SHARE)


def keep_at_least(t: Throttle, share: int) -> None:
    """Raises a share that a fall in demand has left too small to gather evidence."""
    if share > 2 * t.share:
        t.share = share


def steer_half_open(c: Circuit, s: Step) -> None:
    t, percent = c.throttle, s.policy["failure_percent"]
    settled = s.now - t.step_at >= k.SETTLE_TIME
    # An overload lingers, so a share that worked before gets time to work again.
    if t.failing(s, min(k.AHEAD_TO_FALL + t.successes // 4, t.noise(s.now))) and (settled or t.share != t.worked):
        cut(c, s)
    elif t.share == FULL_SHARE and settled and t.behind >= k.BEHIND_TO_CLOSE * percent:
        t.served, t.worked = t.served + t.successes, 0
        c.move(s, CLOSED)
        c.healthy_at = s.now + k.CEILING_MEMORY
    elif t.share < FULL_SHARE and t.behind >= k.BEHIND_TO_CLIMB * percent:
        climb(t, s.now)
    elif t.failures == 0 and s.now - t.step_at >= k.CEILING_MEMORY:
        keep_at_least(t, closer_look(c, s.now))
    else:
        keep_at_least(t, trickle(c, s.now))


def climb(t: Throttle, now: int) -> None:
    """Raises the share: quickly on clean evidence, and slowly near a share that failed."""
    share = 4 * t.share if t.failures * 10 <= t.successes else t.share * 3 // 2
    if t.share < t.ceiling // 4:
        share = min(share, t.ceiling // 4)
    elif t.ceiling > 0:
        # Halve the gap to the ceiling. Past it, each gain is twice the one before.
        halfway = int(math.sqrt(t.share * t.ceiling))
        share = min(share, max(halfway, t.share * (100 + (k.CAUTIOUS_GROWTH << min(t.gains, 5))) // 100))
        wait = k.SETTLE_TIME
        if t.gains == 0 and share >= t.ceiling:
            wait = min(wait << min(t.setbacks, 3), k.LONGEST_SETTLE)
        if now - t.step_at < wait:
            return
        t.worked = t.share
        if share >= t.ceiling:
            t.gains += 1
    t.served += t.successes
    t.begin(now, min(max(share, t.share + 1), FULL_SHARE))


def take_over(c: Circuit, s: Step, fleet: View) -> None:
    """Continues a fleet's outage on a local circuit, at the fleet's share."""
    c.move(s, fleet.state)
    c.down_since = s.now - fleet.down_ms
    c.throttle.share = fleet.share_ppm
    if fleet.pause_ms > 0:
        c.throttle.pause_until = s.now + fleet.pause_ms
