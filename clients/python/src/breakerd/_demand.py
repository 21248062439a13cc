"""A call's priority and cost, and the ambient ones that reach it through an adapter."""

import operator
from contextvars import ContextVar, Token
from typing import Literal, SupportsIndex, get_args

from ._policy import MAX_COUNT

Priority = Literal["critical", "normal", "background"]
# A priority's rank is its place here.
PRIORITIES: tuple[Priority, ...] = get_args(Priority)

# A call's rank and cost, and those that its caller gave. Where one of these is None, the ambient one holds.
Demand = tuple[int, int]
GivenDemand = tuple[int | None, int | None]
AMBIENT: GivenDemand = (None, None)
_ORDINARY = (PRIORITIES.index("normal"), 1)

ambient: ContextVar[Demand] = ContextVar("breakerd_demand", default=_ORDINARY)


def resolve(given: GivenDemand) -> Demand:
    rank, cost = ambient.get()
    return rank if given[0] is None else given[0], given[1] or cost


def read_priority(given: object) -> int:
    name = given.strip().lower() if isinstance(given, str) else None
    if name not in PRIORITIES:
        raise ValueError(f"priority is {given!r:.40}; write critical, normal or background")
    return PRIORITIES.index(name)


def read_cost(given: object, limit: int = 0) -> int:
    """`limit` is the permits of the rate_limit's period, if there is one."""
    number = int(given) if isinstance(given, float) and given.is_integer() else given
    if (
        isinstance(number, bool)
        or not isinstance(number, SupportsIndex)
        or not 1 <= (cost := operator.index(number)) <= MAX_COUNT
    ):
        raise ValueError(f"cost is {given!r:.40}; write a whole number from 1 to {MAX_COUNT}")
    if 0 < limit < cost:
        advice = f"split the call into parts that cost at most {limit}, or raise the limit"
        raise ValueError(f"cost is {cost}, and rate_limit allows only {limit} in its period; {advice}")
    return cost


class Ambient:
    """Sets a value for one `with` block. It is no decorator, since that would end before a coroutine had begun."""

    _token: Token[Demand]

    def __init__(self, given: GivenDemand) -> None:
        self._given = given

    def __enter__(self) -> None:
        self._token = ambient.set(resolve(self._given))

    def __exit__(self, *_: object) -> None:
        ambient.reset(self._token)


def priority(name: Priority) -> Ambient:
    """`with breakerd.priority("critical"):` gives that priority to each call in the block, and in the tasks that it starts."""
    return Ambient((read_priority(name), None))


def cost(permits: int) -> Ambient:
    """`with breakerd.cost(500):` makes each call in the block, and in the tasks that it starts, take so much of a rate_limit."""
    return Ambient((None, read_cost(permits)))
