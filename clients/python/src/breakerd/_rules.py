"""The part of a policy that a client acts on. The service resolves it; until it has, the policy in code stands in."""

from typing import NamedTuple

from ._json import Json, field, seconds, whole
from ._policy import Code

UNLEARNED_STUCK_AFTER = 10.0


class CircuitRules(NamedTuple):
    """The local circuit's settings. Durations are seconds, and 0 is off."""

    window: float
    cooldown: float
    max_cooldown: float
    failure_percent: int = 0
    slow_percent: int = 0
    min_calls: int = 0
    failure_count: int = 0
    consecutive_failures: int = 0
    consecutive_for: float = 0
    jitter_percent: int = 0
    backoff_percent: int = 100


_FAILURES_OPEN_NOTHING = CircuitRules(window=10, cooldown=2, max_cooldown=60)
FIXED_CIRCUIT = _FAILURES_OPEN_NOTHING._replace(
    failure_percent=90, slow_percent=90, min_calls=20, consecutive_failures=12, consecutive_for=0.1, jitter_percent=20
)
_CIRCUIT_DURATIONS = ("window", "cooldown", "max_cooldown", "consecutive_for")
_CIRCUIT_NUMBERS = ("failure_percent", "slow_percent", "min_calls", "failure_count", "consecutive_failures", "jitter_percent")


class Rules(NamedTuple):
    """Durations are seconds, and 0 is off."""

    stuck_after: float
    fair_deadline: float
    hang_after: float
    slow_call: float
    max_wait: float
    max_cost: int
    circuit: CircuitRules
    call_timeout: float = 0
    max_concurrent: int = 0
    shadow: bool = False

    @property
    def fails_after(self) -> float:
        """When a call is a failure, whether or not it returns."""
        return min(self.call_timeout or self.hang_after, self.hang_after or self.call_timeout)

    @property
    def overrun_kind(self) -> str:
        return "timeout" if self.fails_after == self.call_timeout else "hang"


def read_rules(policy: Json, code: Code) -> Rules:
    """Reads a view's policy, and takes from the code what that leaves to the process."""
    circuit = policy.get("circuit")
    own = {"call_timeout_ms": code.get("call_timeout"), "max_concurrent": code.get("max_concurrent")}
    policy = own | {"shadow": bool(code.get("shadow"))} | policy
    return Rules(
        stuck_after=seconds(policy, "stuck_after_ms") or UNLEARNED_STUCK_AFTER,
        fair_deadline=seconds(policy, "fair_deadline_ms"),
        hang_after=seconds(policy, "hang_after_ms"),
        slow_call=seconds(policy, "slow_call_ms"),
        max_wait=seconds(policy, "max_wait_ms"),
        max_cost=whole(policy, "max_cost"),
        circuit=FIXED_CIRCUIT if circuit is None else _read_circuit(circuit),
        call_timeout=seconds(policy, "call_timeout_ms"),
        max_concurrent=whole(policy, "max_concurrent"),
        shadow=field(policy, "shadow", bool),
    )


def _read_circuit(circuit: object) -> CircuitRules:
    fields: Json = {name: seconds(circuit, f"{name}_ms") for name in _CIRCUIT_DURATIONS}
    fields |= {name: whole(circuit, name) for name in _CIRCUIT_NUMBERS}
    fields["max_cooldown"] = max(fields["max_cooldown"], fields["cooldown"])
    return CircuitRules(**fields, backoff_percent=max(100, whole(circuit, "backoff_percent")))


def rules_in_code(code: Code) -> Rules:
    """Returns the rules of a breaker that has had no view."""
    policy: Json = {f"{name}_ms": code.get(name) for name in ("hang_after", "slow_call", "max_wait")}
    policy["stuck_after_ms"] = policy["fair_deadline_ms"] = code.get("hang_after")
    policy["max_cost"] = code.rate_limit.permits if code.rate_limit else 0
    if not code.is_adaptive():
        policy["circuit"] = {f"{name}_ms": code.get(name) for name in _CIRCUIT_DURATIONS}
        policy["circuit"] |= {name: code.get(name) for name in _CIRCUIT_NUMBERS} | {"backoff_percent": code.get("backoff")}
    rules = read_rules(policy, code)
    return rules._replace(circuit=_FAILURES_OPEN_NOTHING) if code.is_adaptive() and not code.get("failure_percent") else rules
