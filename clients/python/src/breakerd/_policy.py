"""The policy in an application's code: its fields, and how they are checked and sent."""

import difflib
import math
import re
from datetime import timedelta
from typing import Literal, NamedTuple, TypedDict

SECOND = 1000
MINUTE = 60 * SECOND
DAY = 24 * 60 * MINUTE
MAX_COUNT = 1_000_000_000

Duration = float | timedelta | str


class Policy(TypedDict, total=False):
    """The fields of docs/policy.md. A duration is seconds, a timedelta or text such as "500ms". 0 turns a rule off."""

    adaptive: bool
    window: Duration
    failure_percent: int
    min_calls: int
    failure_count: int
    consecutive_failures: int
    consecutive_for: Duration
    slow_call: Duration
    slow_percent: int
    quorum_percent: int
    cooldown: Duration
    jitter_percent: int
    backoff: float
    max_cooldown: Duration
    probes: int
    probe_successes: int
    probe_lease: Duration
    ramp: Duration
    call_timeout: Duration
    hang_after: Duration
    max_concurrent: int
    shadow: bool
    rate_limit: str
    max_wait: Duration


class Field(NamedTuple):
    unit: Literal["count", "percent", "millis", "hundredths", "flag"]
    default: int
    lowest: int
    limit: int
    required: bool = False  # it cannot be turned off with 0


# Setting any of these chooses window mode.
WINDOW_FIELDS = {
    "window": Field("millis", 30 * SECOND, 10, DAY, required=True),
    "min_calls": Field("count", 20, 1, MAX_COUNT),
    "failure_count": Field("count", 0, 1, MAX_COUNT),
    "consecutive_failures": Field("count", 0, 1, MAX_COUNT),
    "consecutive_for": Field("millis", 0, 1, DAY),
    "slow_percent": Field("percent", 50, 1, 100),
    "cooldown": Field("millis", 30 * SECOND, 1, DAY, required=True),
    "jitter_percent": Field("percent", 20, 1, 100),
    "backoff": Field("hundredths", 200, 100, 10000),
    "max_cooldown": Field("millis", MINUTE, 1, DAY),
    "probes": Field("count", 1, 1, 100, required=True),
    "probe_successes": Field("count", 1, 1, 1000, required=True),
    "probe_lease": Field("millis", 10 * SECOND, 1, DAY, required=True),
    "ramp": Field("millis", 20 * SECOND, 1, DAY),
}
FIELDS = WINDOW_FIELDS | {
    "adaptive": Field("flag", 1, 1, 1),
    "failure_percent": Field("percent", 50, 1, 100),
    "slow_call": Field("millis", 0, 1, DAY),
    "quorum_percent": Field("percent", 50, 1, 99),
    "call_timeout": Field("millis", 0, 1, DAY),
    "hang_after": Field("millis", 0, 1, DAY),
    "max_concurrent": Field("count", 0, 1, MAX_COUNT),
    "shadow": Field("flag", 0, 1, 1),
    "max_wait": Field("millis", 0, 1, DAY),
}
_NOT_SENT = ("call_timeout", "max_concurrent")

_UNITS = {"ms": 1, "s": SECOND, "m": MINUTE, "h": 60 * MINUTE, "d": DAY}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?) *(ms|s|m|h|d) *")
_UNIT_WORD = re.compile(r"(?:(s)ec(?:ond)?|(m)in(?:ute)?|(h)(?:ou)?r|(d)ay)s?")
# A comma must group thousands: "1,5/s" could mean one and a half.
_RATE = re.compile(r"(\d{1,3}(?:,\d{3})+|\d+) *(?:/|per ) *(\d*) *([a-z]+)", re.ASCII)
_WANTED = {
    "count": "a whole number",
    "percent": "a whole percentage; for half, write 50",
    "millis": 'seconds, a timedelta or text such as "500ms"',
    "hundredths": "a multiplier such as 2 or 1.5",
    "flag": "True or False",
}


class Rate(NamedTuple):
    """So many permits in a period. With none, the limit is off."""

    permits: int = 0
    seconds: int = 1


class Code(NamedTuple):
    """The fields that code sets. Durations are milliseconds, backoff is in hundredths, and 0 is off."""

    numbers: dict[str, int]
    rate_limit: Rate | None

    def get(self, name: str) -> int:
        return self.numbers.get(name, FIELDS[name].default)

    def is_adaptive(self) -> bool:
        return bool(self.numbers.get("adaptive", self.numbers.keys().isdisjoint(WINDOW_FIELDS)))

    def to_json(self) -> dict[str, object]:
        sent = {name: _write(name, value) for name, value in self.numbers.items() if name not in _NOT_SENT}
        if rate := self.rate_limit:
            sent["rate_limit"] = f"{rate.permits}/{rate.seconds}s" if rate.permits else "off"
        return sent


NO_POLICY = Code({}, None)


def read_policy(options: dict[str, object]) -> Code:
    """Reads keyword arguments. People are read strictly."""
    known = Policy.__annotations__.keys()
    for name in options.keys() - known:
        near = difflib.get_close_matches(name, known, 1)
        hint = f"did you mean {near[0]!r}?" if near else "expected one of " + ", ".join(known)
        raise TypeError(f"unknown option {name!r}; {hint}")
    given = {name: value for name, value in options.items() if value is not None}
    rate = _read_rate(given.pop("rate_limit")) if "rate_limit" in given else None
    return Code({name: _read(name, value) for name, value in given.items()}, rate)


def _read_rate(given: object) -> Rate:
    text, said = str(given).strip().lower(), f"rate_limit is {given!r:.40}, which"
    if text in ("0", "off", "false"):
        return Rate()
    if text.isdecimal():
        advice = f'"{text:.20}/s" for a second, "{text:.20}/m" for a minute or "{text:.20}/h" for an hour'
        raise ValueError(f"{said} has no period; write {advice}")
    if not (parts := _RATE.fullmatch(text)):
        raise ValueError(f'{said} is not a limit; write a whole number and a period, such as "20/s", "3000/m" or "100000/h"')
    permits = int(parts[1].replace(",", "")[:20])
    if not 1 <= permits <= MAX_COUNT:
        raise ValueError(f'{said} is out of range; give 1 to {MAX_COUNT} in a period, or "off"')
    period = int(parts[2][:20] or 1) * _UNITS.get(_UNIT_WORD.sub(r"\1\2\3\4", parts[3]), 0)
    if not SECOND <= period <= DAY or period % SECOND:
        advice = f'"{permits}/s", "{permits}/m", "{permits}/h" or "{permits}/d"'
        raise ValueError(f"{said} has a period that is not whole seconds up to a day; write {advice}")
    return Rate(permits, period // SECOND)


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
