"""What the core is told, and what it answers."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from .counts import Outcomes
from .policy import Layer
from .standing import Standing
from .view import State, View

Link = Literal["starting", "connected", "cut_off"]
Delivery = Literal["taken", "rejected", "lost"]


class Ticket(NamedTuple):
    """The circumstances under which a call was admitted. Its outcome is evidence for a circuit only while they last."""

    epoch: int = 0  # changes with the fleet's generation
    step: int = 0  # with the fleet's share
    local: int = 0  # with the local circuit's state or share


FIRST_TICKET = Ticket()


@dataclass(slots=True)
class Decision:
    """How calls are decided until the next input, or until `until` if that is not 0."""

    action: Literal["admit", "refuse", "draw", "ask", "probe", "wait"]
    state: State
    reason: str = ""
    until: int = 0
    # The state is the local circuit's.
    local: bool = False
    # A draw has a share, or else a ramp of this length that ends at `until`.
    share_ppm: int = 0
    ramp_ms: int = 0
    retry_hint_ms: int = 0
    shadow: bool = False
    # Each outcome is to be reported at once.
    prompt: bool = False
    ticket: Ticket = FIRST_TICKET
    timeout_ms: int = 0
    slow_ms: int = 0
    bulkhead: int = 0
    hang_ms: int = 0
    # A call that misses a deadline of its caller's that is shorter than this is ignored.
    fair_deadline_ms: int = 0

    def limit(self) -> int:
        """Returns how long a call may run before it counts as a failure, whether or not it returns; 0 is for ever."""
        return min(self.timeout_ms or self.hang_ms, self.hang_ms or self.timeout_ms)

    def overrun_kind(self) -> str:
        return "timeout" if self.limit() == self.timeout_ms else "hang"


class Snapshot(NamedTuple):
    """What the stream's snapshot says of one breaker. It always applies."""

    view: View | None
    age_ms: int
    file: Layer
    level: int
    # The service may not know this process: the stream is new, or the store was wiped.
    rejoin: bool
    standing: tuple[Standing, ...] = ()


class NewView(NamedTuple):
    view: View
    # When the request that it answers was sent; 0 for the stream.
    sent_at: int = 0


class Claim(NamedTuple):
    """A call wants to be the probe. If the decision is to ask or to probe, this call alone has it."""

    lease: str


class Answer(NamedTuple):
    """The reply to a request for a probe. It has no view if none came."""

    view: View | None = None
    probe: bool = False
    retry_after_ms: int = 0
    sent_at: int = 0


class Counted(NamedTuple):
    outcomes: Outcomes
    ticket: Ticket
    # The kind of all the failures.
    kind: str = ""
    # The running calls that started after every call that has finished.
    young: int = 0
    # Calls that succeeded after they had been counted as hung.
    overdue: int = 0
    # The calls were made although they were refused.
    shadowed: bool = False
    # `lease` marks the one outcome of a local probe, and `leased` that of a fleet's, which is reported apart.
    lease: str = ""
    leased: bool = False


# "tick" says only that time has passed. "renew" asks for a report, to say that this process still holds the breaker.
Input = Link | Delivery | Literal["tick", "renew"] | Snapshot | NewView | Claim | Answer | Counted
