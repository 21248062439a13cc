"""A policy's fields, and how they are read and written."""

import difflib
import math
import re
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

SECOND = 1000
MINUTE = 60 * SECOND
DAY = 24 * 60 * MINUTE
MAX_COUNT = 1_000_000_000
ADAPTIVE_VOTE_LENGTH = 20 * SECOND
UNLEARNED_HANG = 10 * SECOND

# A policy has every field, and a layer only those that one source sets.
# Durations are milliseconds, backoff is in hundredths, and 0 is off.
Policy = dict[str, int]
Layer = dict[str, int]


class Field(NamedTuple):
    unit: Literal["count", "percent", "millis", "hundredths", "flag"]
    default: int
    lowest: int
    limit: int
    required: bool = False  # it cannot be turned off with 0


FIELDS = {
    "window": Field("millis", 30 * SECOND, 10, DAY, required=True),
    "failure_percent": Field("percent", 50, 1, 100),
    "min_calls": Field("count", 20, 1, MAX_COUNT),
    "failure_count": Field("count", 0, 1, MAX_COUNT),
    "consecutive_failures": Field("count", 0, 1, MAX_COUNT),
    "consecutive_for": Field("millis", 0, 1, DAY),
    "slow_call": Field("millis", 0, 1, DAY),
    "slow_percent": Field("percent", 50, 1, 100),
    "quorum_percent": Field("percent", 50, 1, 99),
    "cooldown": Field("millis", 30 * SECOND, 1, DAY, required=True),
    "jitter_percent": Field("percent", 20, 1, 100),
    "backoff": Field("hundredths", 200, 100, 10000),
    "max_cooldown": Field("millis", MINUTE, 1, DAY),
    "probes": Field("count", 1, 1, 100, required=True),
    "probe_successes": Field("count", 1, 1, 1000, required=True),
    "probe_lease": Field("millis", 10 * SECOND, 1, DAY, required=True),
    "ramp": Field("millis", 20 * SECOND, 1, DAY),
    "call_timeout": Field("millis", 0, 1, DAY),
    "max_concurrent": Field("count", 0, 1, MAX_COUNT),
    "shadow": Field("flag", 0, 1, 1),
    "adaptive": Field("flag", 0, 1, 1),
    "hang_after": Field("millis", 0, 1, DAY),
}
DEFAULTS: Policy = {name: field.default for name, field in FIELDS.items()}
# What code sets for its own process, and what a replica of level 1 cannot hold.
PROCESS_FIELDS = ("call_timeout", "max_concurrent", "shadow")
LEVEL_2_FIELDS = ("adaptive", "hang_after")

_UNITS = {"ms": 1, "s": SECOND, "m": MINUTE, "h": 60 * MINUTE, "d": DAY}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?) *(ms|s|m|h|d) *")
_WANTED = {
    "count": "a whole number",
    "percent": "a whole percentage; for half, write 50",
    "millis": 'seconds, a timedelta or text such as "500ms"',
    "hundredths": "a multiplier such as 2 or 1.5",
    "flag": "True or False",
}


def without(layer: Layer, names: tuple[str, ...]) -> Layer:
    return {name: value for name, value in layer.items() if name not in names}


def lenient(policy: Policy) -> Policy:
    """Returns the policy of a connected client's local circuit, which should catch a sick instance and not noise."""
    return policy | {name: (policy[name] + 101) // 2 for name in ("failure_percent", "slow_percent") if policy[name]}


def vote_length(policy: Policy) -> int:
    return ADAPTIVE_VOTE_LENGTH if policy["adaptive"] else policy["window"]


def hang_after(policy: Policy, learned: int) -> int:
    """Returns when a call counts as hung, or 0 if it never does."""
    if policy["hang_after"] or not policy["adaptive"]:
        return policy["hang_after"]
    return learned or UNLEARNED_HANG


def from_code(options: dict[str, object]) -> Layer:
    """Reads keyword arguments. People are read strictly."""
    for name in options.keys() - FIELDS.keys():
        near = difflib.get_close_matches(name, FIELDS, 1)
        hint = f"did you mean {near[0]!r}?" if near else "expected one of " + ", ".join(FIELDS)
        raise TypeError(f"unknown option {name!r}; {hint}")
    return {name: _read(name, value) for name, value in options.items() if value is not None}


def from_json(layer: object) -> Layer:
    """Reads a layer from the service. It skips fields that it does not know, and raises ValueError for a bad value."""
    if not isinstance(layer, dict):
        raise ValueError("a policy is an object")
    return {name: _read(name, value) for name, value in layer.items() if name in FIELDS and value is not None}


def to_json(layer: Layer) -> dict[str, object]:
    return {name: _write(name, value) for name, value in layer.items()}


def _write(name: str, value: int) -> object:
    match FIELDS[name].unit:
        case "millis":
            return f"{value // SECOND}s" if value % SECOND == 0 else f"{value}ms"
        case "hundredths":
            return value / 100
        case "flag":
            return bool(value)
    return value


def _read(name: str, given: object) -> int:
    field = FIELDS[name]
    number = _in_units(field, given)
    if not math.isfinite(number) or (field.unit != "millis" and abs(number - round(number)) > 1e-6):
        raise ValueError(f"{name} is {given!r}; give {_WANTED[field.unit]}")
    if (number == 0 and not field.required) or field.lowest <= number <= field.limit:
        return round(number)
    fault = "cannot be turned off" if number == 0 else f"is {given!r}, which is out of range"
    raise ValueError(f"{name} {fault}; give {_write(name, field.lowest)} to {_write(name, field.limit)}")


def _in_units(field: Field, given: object) -> float:
    """Returns NaN for a value of the wrong sort."""
    match field.unit, given:
        case _, False | "off":
            return 0
        case unit, True:
            return 1 if unit == "flag" else math.nan
        case "millis", timedelta() as length:
            return length / timedelta(milliseconds=1)
        case "millis", str(text) if text and not _DURATION_PART.sub("", text):
            return sum(float(number) * _UNITS[unit] for number, unit in _DURATION_PART.findall(text))
        case unit, int(number) | float(number):
            return min(number, 1e15) * {"millis": SECOND, "hundredths": 100}.get(unit, 1)
    return math.nan


def file_layer(policies: dict[str, Layer], name: str) -> Layer:
    """Merges the config file's policies that match a name. The most specific wins each field."""
    matching = [pattern for pattern in policies if fnmatchcase(name, pattern)]
    matching.sort(key=lambda pattern: (pattern.count("*") - len(pattern), pattern.count("*"), pattern))
    return {field: value for pattern in reversed(matching) for field, value in policies[pattern].items()}
