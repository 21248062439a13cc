"""A call's priority and cost, and the ambient ones that reach it through an adapter."""

import operator
from contextvars import ContextVar, Token
from typing import Literal, SupportsIndex, get_args

from ._policy import MAX_COUNT

Priority = Literal["critical", "normal", "background"]
# A priority's rank is its place here.
PRIORITIES: tuple[Priority, ...] = get_args(Priority)
NORMAL = PRIORITIES.index("normal")

ambient_rank = ContextVar("breakerd_priority", default=NORMAL)
ambient_cost = ContextVar("breakerd_cost", default=1)


# A call's rank and cost. Where either is None, the ambient one holds.
Demand = tuple[int | None, int | None]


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

    _token: Token[int]

    def __init__(self, variable: ContextVar[int], value: int) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)


def priority(name: Priority) -> Ambient:
    """`with breakerd.priority("critical"):` gives that priority to each call in the block, and in the tasks that it starts."""
    return Ambient(ambient_rank, read_priority(name))


def cost(permits: int) -> Ambient:
    """`with breakerd.cost(500):` makes each call in the block, and in the tasks that it starts, take so much of a rate_limit."""
    return Ambient(ambient_cost, read_cost(permits))
