"""The permits that a limited breaker holds, and the calls that wait for more."""

import math
import operator
from collections import OrderedDict
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import islice, repeat
from typing import NamedTuple

from . import _json
from ._demand import PRIORITIES, Demand
from ._own_permits import Allowance, OwnRate, WholeLimit
from ._wait import LONGEST_WAIT

MAX_WAITERS, MAX_WANTED_COSTS = 10_000, 256
CALLS_PER_LOAN = 64
# The least time between two asks, when the first brought nothing.
ASK_AGAIN_AFTER = 0.01


class Answer(NamedTuple):
    """What the service gives one priority."""

    rank: int
    permits: int
    valid: float
    ask_after: float
    reason: str


class Grant(NamedTuple):
    generation: str
    # Each outcome is to be reported at once.
    prompt: bool
    own_rate: OwnRate | None
    answers: list[Answer]


def read_grant(data: _json.Json) -> Grant:
    own = OwnRate(*(max(0.0, float(_json.field(data, "own_rate", dict).get(key, 0))) for key in OwnRate._fields))
    answers = [
        Answer(
            PRIORITIES.index(item["priority"]),
            _json.whole(item, "count"),
            _json.seconds(item, "valid_ms"),
            _json.seconds(item, "ask_after_ms"),
            _json.field(item, "reason", str),
        )
        for item in _json.field(data, "permits", list)
        if item.get("priority") in PRIORITIES
    ]
    return Grant(
        _json.field(data, "generation", str), _json.field(data, "prompt", bool), own if own.per_second else None, answers
    )


@dataclass(slots=True)
class Batch:
    count: int
    until: float


@dataclass(slots=True, eq=False)
class Waiter:
    """A call that waits for permits. It is refused once none can be asked for by `until`."""

    rank: int
    cost: int
    until: float
    done: Future[None] = field(default_factory=Future)
    asked: bool = False
    served: bool = False


@dataclass(slots=True)
class Loan:
    """Permits that are set aside for so many calls of one demand. Taking the next of `calls` is atomic, so it needs no lock."""

    demand: Demand
    batch: Batch
    calls: Iterator[bool]


_NO_BATCH = Batch(0, 0)
_NO_LOAN = Loan((0, 0), _NO_BATCH, repeat(True, 0))


@dataclass(slots=True)
class Lane:
    """One priority."""

    # The cost of its calls, made or refused, since its last want.
    offered: int = 0
    offered_since: float = 0
    held: list[Batch] = field(default_factory=list)
    waiting: OrderedDict[Waiter, None] = field(default_factory=OrderedDict)
    # The batch that its next call spends from, if that call need not wait its turn.
    first: Batch = field(default_factory=lambda: _NO_BATCH)
    # A want is on its way. Until `ask_at` there can be no other, and calls are refused for `reason`.
    asking: bool = False
    ask_at: float = 0
    reason: str = ""


class Permits:
    """Not safe for concurrent use. A method that changes what is held, or who waits, ends by calling `serve`."""

    def __init__(self) -> None:
        self.lanes = [Lane() for _ in PRIORITIES]
        # Where permits come from while there is no service to ask.
        self.own: Allowance | WholeLimit | None = None
        self.loan = _NO_LOAN
        self.unused = 0
        # Since when a waiting call has had an ask to be answered.
        self.asking_since = math.inf
        # Nothing is held and no call waits, so there is nothing to serve. That is the usual case, and should cost little.
        self.idle = True

    def _batches(self, rank: int) -> list[Batch]:
        return sorted((batch for lane in self.lanes[rank:] for batch in lane.held if batch.count), key=lambda batch: batch.until)

    def _spend(self, rank: int, cost: int, now: float) -> bool:
        batches = self._batches(rank)
        if sum(batch.count for batch in batches) >= cost:
            for batch in batches:
                taken = min(batch.count, cost)
                batch.count, cost = batch.count - taken, cost - taken
        elif self.own and self.own.ready_at(cost, now) <= now:
            self.own.take(cost, now)
        else:
            return False
        return True

    def spend(self, rank: int, cost: int, now: float) -> bool:
        """Takes a call's permits, if they are there and it is the call's turn."""
        self.lanes[rank].offered += cost
        return not any(lane.waiting for lane in self.lanes[: rank + 1]) and self._spend(rank, cost, now)

    def spend_first(self, demand: Demand, now: float) -> bool:
        """Does what `spend` would, if one batch is enough, and lends what the next calls like this one will need."""
        rank, cost = demand
        lane = self.lanes[rank]
        if cost > lane.first.count or now >= lane.first.until:
            return False
        calls = 1
        if not operator.length_hint(self.loan.calls):
            calls = min(lane.first.count // cost, CALLS_PER_LOAN)
            self.loan = Loan(demand, lane.first, repeat(True, calls - 1))
        lane.first.count -= calls * cost
        lane.offered += calls * cost
        return True

    def recall(self) -> None:
        """Takes back what is left of the loan. That comes before any method but `spend_first`."""
        if (loan := self.loan) is not _NO_LOAN:
            self.loan, left = _NO_LOAN, sum(loan.calls) * loan.demand[1]
            loan.batch.count += left
            self.lanes[loan.demand[0]].offered -= left

    def next_chance(self, rank: int, cost: int, now: float) -> float:
        """Returns the earliest time at which more permits can be asked for, or made."""
        return self.own.ready_at(cost, now) if self.own else max(now, self.lanes[rank].ask_at)

    def enqueue(self, rank: int, cost: int, until: float, now: float) -> Waiter | None:
        """Returns None for a call that cannot get its permits in time."""
        if self.next_chance(rank, cost, now) > max(now, until) or sum(len(lane.waiting) for lane in self.lanes) >= MAX_WAITERS:
            return None
        waiter = Waiter(rank, cost, until)
        self.lanes[rank].waiting[waiter], self.idle = None, False
        self.serve(now)
        return waiter

    def dismiss(self, waiter: Waiter) -> None:
        if self.lanes[waiter.rank].waiting.pop(waiter, True) is None:
            waiter.done.set_result(None)

    def dismiss_all(self) -> None:
        for lane in self.lanes:
            for waiter in list(lane.waiting):
                self.dismiss(waiter)

    def serve(self, now: float) -> None:
        """Gives permits to the waiting calls, by priority and then in order."""
        if self.idle:
            return
        for lane in self.lanes:
            self.unused += sum(batch.count for batch in lane.held if batch.until < now)
            lane.held = [batch for batch in lane.held if batch.count and batch.until >= now]
        while (waiter := self._head()) and self._spend(waiter.rank, waiter.cost, now):
            waiter.served = True
            self.dismiss(waiter)
        for rank, lane in enumerate(self.lanes):
            lane.first = _NO_BATCH if waiter and waiter.rank <= rank else next(iter(self._batches(rank)), _NO_BATCH)
        if self.own or not any(lane.waiting and lane.ask_at <= now for lane in self.lanes):
            self.asking_since = math.inf
        else:
            self.asking_since = min(self.asking_since, now)
        self.idle = not any(lane.held or lane.waiting for lane in self.lanes)

    def _head(self) -> Waiter | None:
        return next((waiter for lane in self.lanes for waiter in lane.waiting), None)

    def refuse_hopeless(self, now: float) -> None:
        """Dismisses the calls for which no permit can come in time."""
        for lane in self.lanes:
            for waiter in list(lane.waiting):
                owed_an_ask = not (self.own or waiter.asked) and lane.ask_at <= now
                if not owed_an_ask and self.next_chance(waiter.rank, waiter.cost, now) > waiter.until:
                    self.dismiss(waiter)
        self.serve(now)

    def must_ask(self, now: float) -> bool:
        return not (self.idle or self.own) and any(lane.waiting and not lane.asking and lane.ask_at <= now for lane in self.lanes)

    def changes_at(self, now: float) -> list[float]:
        """Returns the times at which `serve` will have something new to do."""
        if self.idle:
            return []
        times = [self.asking_since + LONGEST_WAIT, *(batch.until for lane in self.lanes for batch in lane.held)]
        if self.own and (waiter := self._head()):
            return [*times, self.own.ready_at(waiter.cost, now)]
        return times + [lane.ask_at for lane in self.lanes if lane.waiting]

    def take_wants(self, now: float) -> list[_json.Json]:
        wants = []
        for priority, lane in zip(PRIORITIES, self.lanes, strict=True):
            if lane.ask_at <= now and (lane.waiting or lane.offered):
                listed = list(islice(lane.waiting, MAX_WANTED_COSTS))
                for waiter in listed:
                    waiter.asked = True
                want = {
                    "priority": priority,
                    "costs": [waiter.cost for waiter in listed],
                    "offered": lane.offered,
                    "over_ms": math.ceil(1000 * (now - lane.offered_since)),
                    "held": sum(batch.count for batch in lane.held),
                }
                wants.append(_json.nonzero(want))
                lane.offered, lane.offered_since, lane.asking = 0, now, True
        return wants

    def take_answers(self, answers: list[Answer], now: float) -> None:
        """Ends the asks that were on their way, answered or not."""
        by_rank = {answer.rank: answer for answer in answers}
        for rank, lane in enumerate(self.lanes):
            if answer := by_rank.get(rank) or (lane.asking and Answer(rank, 0, 0, 0, "")):
                lane.held.append(Batch(answer.permits, now + answer.valid))
                lane.ask_at = now + (answer.ask_after or (0 if answer.permits else ASK_AGAIN_AFTER))
                lane.asking, lane.reason, self.asking_since = False, answer.reason, math.inf
                self.idle = False
        self.serve(now)
        self.refuse_hopeless(now)

    def let_all_ask(self, at: float, same_generation: bool) -> None:
        """Critical calls may ask at once. Within a generation, no other is made to wait longer than it would have."""
        for lane in self.lanes:
            lane.ask_at, lane.reason = min(at, lane.ask_at) if same_generation else at, ""
        self.lanes[0].ask_at = 0

    def forget(self, now: float) -> None:
        """Drops the permits held, and the demand so far."""
        for lane in self.lanes:
            lane.held, lane.offered, lane.offered_since = [], 0, now
        self.serve(now)
