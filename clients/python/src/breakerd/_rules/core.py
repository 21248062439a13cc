"""Every decision of one breaker in one process.

There are two circuits. The fleet's is only read, from the latest view. The local one runs here, on this
process's calls. It decides while the fleet's is closed, and takes over an outage when the service cannot be reached.
"""

from dataclasses import replace
from typing import Literal

from . import policy, standing, steer
from .circuit import Circuit
from .counts import Outcomes, add_kind
from .decision import Answer, Claim, Counted, Decision, Input, Link, NewView, Snapshot, Ticket
from .outbox import NOTHING, SLOW_PACE, Entry, Outbox, nonzero
from .policy import MINUTE, SECOND, Layer
from .throttle import Step
from .view import CLOSED, HALF_OPEN, OPEN, State, View

# The protocol that this release speaks.
LEVEL = 2
NEVER = 2**63 - 1
# How long one failed request makes a breaker rely on its local circuit.
TROUBLE_LENGTH = 5000
# The waits suggested when admission may resume at any moment.
SOON, MAX_RETRY_HINT = 100, SECOND
LONGEST_HANG = 10 * MINUTE


class Core:
    """Not safe for concurrent use. It starts closed, and waits for its first snapshot."""

    def __init__(self, name: str, code: Layer, now: int) -> None:
        self.name, self.code = name, code
        self.file: Layer = {}
        self.policy = policy.DEFAULTS | code
        self.link: Link = "starting"
        self.level = self.trouble_until = 0
        self.view, self.view_at = View(), 0
        self.standing: tuple[standing.Standing, ...] = ()
        self.epoch = 0
        # When a probe may next be asked for: never, while a request is out.
        self.ask_after = 0
        self.local = Circuit(now)
        # The local circuit votes if it opened while the service was listening, and is in charge of an outage that it took over.
        self.role: Literal["standby", "voting", "in_charge"] = "standby"
        # What this process has learned of hangs while it was cut off.
        self.learned_hang = self.raised_at = 0
        self.young = 0
        self.outbox = Outbox(used_at=now)
        self.outbox.announce = True
        self.now, self.random = now, 0

    def apply(self, event: Input, now: int, random: int) -> Decision:
        """Takes one input, and returns how calls are decided from now on; for a claim, how that call is."""
        self.now, self.random = now, random
        match event:
            case Counted():
                self._count(event)
            case Snapshot():
                self._take_snapshot(event)
            case NewView():
                self._take_view(event.view, event.sent_at)
            case Answer():
                self._take_answer(event)
            case "starting" | "connected" | "cut_off":
                self.link = event
            case "taken":
                self.trouble_until = 0
            case "rejected":
                self.trouble_until = now + TROUBLE_LENGTH
            case "lost":
                self.trouble_until = self.outbox.retry_at = now + TROUBLE_LENGTH
            case "renew":
                self.outbox.announce = True
        if event in ("cut_off", "lost"):  # the service may not have heard the failures after all
            self._withdraw_vote()
        self._advance()
        decision = self._decide()
        if isinstance(event, Claim) and decision.action == "ask":
            self.ask_after = NEVER
        elif isinstance(event, Claim) and decision.action == "probe":
            self.local.grant(self._step(), event.lease)
        return decision

    def _shared(self) -> bool:
        """Says whether the service is hearing from this breaker, so that the fleet can decide for it."""
        return self.link != "cut_off" and self.now >= self.trouble_until and not self.view.unreadable

    def _step(self) -> Step:
        return Step(self.now, self.random, policy.lenient(self.policy) if self._shared() else self.policy, self._hang_after())

    def _hang_after(self) -> int:
        return max(policy.hang_after(self.policy, self.view.hang_after_ms), 0 if self._shared() else self.learned_hang)

    def _fleet(self) -> View:
        return standing.lay_over(self.view.aged(self.now - self.view_at), self.standing, self.now)

    def _ticket(self) -> Ticket:
        return Ticket(self.epoch, self.view.step, self.local.throttle.step)

    # Views

    def _take_snapshot(self, snapshot: Snapshot) -> None:
        held = self.view
        view = snapshot.view or View(declared=held.declared, hang_after_ms=held.hang_after_ms, usual_ms=held.usual_ms)
        self.file, self.level, self.standing, self.trouble_until = snapshot.file, snapshot.level, snapshot.standing, 0
        self.outbox.announce |= snapshot.rejoin
        self._set_view(view, self.now - snapshot.age_ms)
        if self.role == "in_charge":
            self._reset_local()

    def _take_view(self, view: View, sent_at: int) -> None:
        # The store's versions can go backwards, so the reply to a request sent after the held view arrived applies too.
        if view.version > self.view.version or sent_at > self.view_at or (view.unreadable and view.version == 0):
            self._set_view(view, self.now)

    def _take_answer(self, answer: Answer) -> None:
        self.ask_after = 0
        if answer.view is None:
            self.trouble_until = self.now + TROUBLE_LENGTH
            return
        self._take_view(answer.view, answer.sent_at)
        # A newer view than the refusal's may already show a free slot.
        if not answer.probe and self.view.version == answer.view.version:
            self.ask_after = self.now + answer.retry_after_ms

    def _set_view(self, view: View, arrived: int) -> None:
        """A new generation voids the calls in flight, and resets the local circuit."""
        held = self.view
        same = view.state == held.state and view.forced == held.forced
        if same and not view.generation:
            view = replace(view, generation=held.generation)
        self.view, self.view_at = view, arrived
        if self.ask_after != NEVER:
            self.ask_after = 0
        if not same or (held.generation and view.generation != held.generation):
            self.epoch += 1
            self.outbox.expire()
            self._reset_local()
        self._resolve_policy()

    def _resolve_policy(self) -> None:
        """Takes the fleet's declaration where there is one, so that old and new code agree."""
        code = self.code
        if declared := policy.without(self.view.declared, policy.PROCESS_FIELDS):
            own = policy.PROCESS_FIELDS + (policy.LEVEL_2_FIELDS if self.level < LEVEL else ())
            code = declared | {name: code[name] for name in own if name in code}
        was_adaptive = self.policy["adaptive"]
        self.policy = policy.DEFAULTS | code | self.file | self.view.live
        if self.policy["adaptive"] != was_adaptive:
            self._reset_local()
            self.learned_hang = self.raised_at = 0

    # Outcomes, and the local circuit

    def _count(self, counted: Counted) -> None:
        o, outbox, current = counted.outcomes, self.outbox, self._ticket()
        self.young = counted.young
        if counted.leased:
            pass
        elif counted.shadowed:
            outbox.add(self.now, o.as_stale())
            add_kind(outbox.kinds, counted.kind, o.failures)
            outbox.shadowed.append(Outcomes(successes=o.successes, failures=o.failures))
        elif counted.ticket.epoch != current.epoch:
            outbox.add(self.now, o.as_stale())
        else:
            outbox.add(self.now, o)
            add_kind(outbox.kinds, counted.kind, o.failures)
            if self.view.share_ppm and counted.ticket.step == current.step:
                outbox.add_trial(o.trial(current.step))
        if o.refused and self._decide().shadow:
            outbox.shadowed.refused += o.refused
        if counted.overdue and self.policy["adaptive"] and not self.policy["hang_after"]:
            outbox.overdue += counted.overdue
            # Other calls that were counted as hung may succeed too, so it waits before doubling again.
            if not self._shared() and self.now >= self.raised_at + (hang := self._hang_after()):
                self.learned_hang, self.raised_at = min(2 * hang, LONGEST_HANG), self.now
        if self.policy["adaptive"]:
            self.local.throttle.offer(self.now, o.started + o.refused)
        step = self._step()
        if counted.lease:
            self.local.settle(step, counted.lease, o)
        elif not counted.leased and not counted.shadowed and counted.ticket.local == current.local:
            self._feed_local(step, o)
        # Failures that the service never heard of give no vote, since the dependency may have healed by the time that it does.
        if (step.moved or o.failures) and self.local.state != CLOSED and self.role == "standby" and self._shared():
            self.role = "voting"

    def _feed_local(self, step: Step, o: Outcomes) -> None:
        fleet, local = self._fleet(), self.local
        if fleet.forced or (fleet.state != CLOSED and self.role != "in_charge"):
            return
        local.record(step, o)
        if not self.policy["adaptive"]:
            local.check(step, self.young)
            return
        local.throttle.observe(step, o.trial(0))
        if local.state == CLOSED and local.throttle.alarmed(step):
            steer.cut(local, step)

    def _reset_local(self) -> None:
        self.local.reset(self._step())
        self.role = "standby"

    def _withdraw_vote(self) -> None:
        if self.role == "voting":
            self.role = "standby"

    def _advance(self) -> None:
        """Makes the changes that need only time, and hands an outage between the fleet and the local circuit."""
        step, fleet, shared = self._step(), self._fleet(), self._shared()
        if self.role == "in_charge" and shared and fleet.share_ppm:
            self._reset_local()
        elif self.role == "in_charge" or shared:
            pass
        elif fleet.share_ppm and self.policy["adaptive"]:
            self.role = "in_charge"
            steer.take_over(self.local, step, fleet)
        elif fleet.state == HALF_OPEN:
            self.role = "in_charge"
            self.local.move(step, HALF_OPEN)
        if self.policy["adaptive"]:
            steer.steer(self.local, step)
        self.local.advance(step)
        cooling_down = self.local.state == OPEN and not self.local.throttle.share
        old_evidence = self.now - self.outbox.used_at >= policy.vote_length(self.policy)
        if self.local.state == CLOSED or (old_evidence and not cooling_down):
            self._withdraw_vote()

    # Decisions

    def _decide(self) -> Decision:
        p, d = self.policy, self._admission()
        d.ticket, d.shadow = self._ticket(), bool(p["shadow"]) and d.reason != "forced_open"
        d.timeout_ms, d.slow_ms, d.bulkhead = p["call_timeout"], p["slow_call"], p["max_concurrent"]
        d.hang_ms, d.fair_deadline_ms = self._hang_after(), p["hang_after"] or (self.view.usual_ms if p["adaptive"] else 0)
        d.retry_hint_ms = d.retry_hint_ms or SOON
        return d

    def _admission(self) -> Decision:
        """Tries each authority in turn: an override, the fleet's outage, and the local circuit."""
        now, fleet, local = self.now, self._fleet(), self.local
        ends = now + fleet.left_ms if fleet.left_ms else 0
        if self.link == "starting":
            return Decision("wait", CLOSED)
        if fleet.forced and fleet.state == CLOSED:
            return Decision("admit", CLOSED, until=ends)
        if fleet.forced:
            return Decision("refuse", OPEN, "forced_open", ends, retry_hint_ms=self.policy["cooldown"])
        if fleet.share_ppm and self.role != "in_charge":
            decision = self._throttled(fleet.state, fleet.state, fleet.share_ppm, now + fleet.pause_ms)
            decision.prompt = fleet.prompt
            return decision
        if fleet.state == OPEN and not fleet.share_ppm:
            return Decision("refuse", OPEN, "open", ends)
        if fleet.state == HALF_OPEN and self._shared() and local.state != OPEN:
            ask_at = max(now + fleet.probe_in_ms, self.ask_after)
            if ask_at > now:
                return Decision("refuse", HALF_OPEN, "half_open", 0 if ask_at == NEVER else ask_at)
            return Decision("ask", HALF_OPEN, "half_open")
        if fleet.ramp_left_ms and local.state == CLOSED:
            return _ramp(fleet.ramp_ms, now + fleet.ramp_left_ms)
        decision = self._local_admission()
        decision.local = local.state != CLOSED or local.healthy_at > 0
        return decision

    def _local_admission(self) -> Decision:
        local = self.local
        reason = "local_open" if local.state == OPEN else "half_open"
        if local.throttle.share:
            decision = self._throttled(local.state, reason, local.throttle.share, local.throttle.pause_until)
            if decision.action == "draw" and local.throttle.silent_at() > self.now:
                decision.until = local.throttle.silent_at()
            return decision
        if local.state == OPEN:
            return Decision("refuse", OPEN, reason, local.ends_at)
        if local.state == HALF_OPEN:
            wait = local.probe_in(self.now, self.policy["probes"])
            return Decision("refuse", HALF_OPEN, reason, self.now + wait) if wait else Decision("probe", HALF_OPEN, reason)
        return _ramp(local.ramp, local.since + local.ramp) if local.ramp else Decision("admit", CLOSED)

    def _throttled(self, state: State, reason: str, share: int, pause_until: int) -> Decision:
        if pause_until > self.now:
            return Decision("refuse", state, reason, pause_until)
        return Decision("draw", state, reason, share_ppm=share, retry_hint_ms=MAX_RETRY_HINT if state == OPEN else 0)

    # Reports

    def report_due(self) -> int:
        """Returns when there is next something to report, or 0. Outcomes have no say, which would bias the window."""
        o, votes = self.outbox, self.role == "voting"
        only_refusals = o.counts == Outcomes(refused=o.counts.refused)
        if o.announce or o.overdue or votes != o.sent_vote or not only_refusals or (o.counts.refused and not self.view.share_ppm):
            return o.sent_at + 1
        if o.counts.refused:
            return o.sent_at + SLOW_PACE
        if self.link != "connected":
            return 0
        return o.sent_at + min(SLOW_PACE, policy.vote_length(self.policy) // 3) if votes else o.retry_at

    def take_report(self, now: int) -> tuple[Entry, int] | None:
        """Empties the outbox, if a report is due. It returns the entry, and the time of its oldest outcome."""
        o, view, votes = self.outbox, self.view, self.role == "voting"
        o.drop_late(now)
        if not 0 < self.report_due() <= now + 1:
            return None
        empty = o.counts == NOTHING
        idle = empty and not (votes or o.sent_vote or o.overdue) and now - o.used_at >= policy.vote_length(self.policy)
        entry = o.entry(view.step if view.share_ppm else None)
        entry.update(name=self.name, generation=view.generation, version=view.version, cut_off=votes, young=self.young, idle=idle)
        declaration = policy.to_json(policy.without(self.code, ("call_timeout", "max_concurrent")))
        self.outbox = Outbox(o.used_at, sent_at=now, sent_vote=votes)
        return nonzero(entry) | {"policy": declaration}, now if empty else o.since


def _ramp(length: int, until: int) -> Decision:
    return Decision("draw", CLOSED, "ramp", until, ramp_ms=length, retry_hint_ms=min(max(1, length // 10), MAX_RETRY_HINT))
