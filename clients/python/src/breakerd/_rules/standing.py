"""Overrides of every name that fits a pattern, which hold from a name's first call and start on time without the service."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from .view import CLOSED, OPEN, State, View


class Standing(NamedTuple):
    """It is in force from `start` until `until`, or for ever if that is 0. In a list, each beats those after it."""

    match: str
    state: State
    start: int
    until: int


def read_all(listed: object, arrived: int) -> tuple[Standing, ...]:
    """Skips any that cannot be read."""
    found = []
    for item in listed if isinstance(listed, list) else ():
        if not isinstance(item, dict) or not isinstance(item.get("match"), str) or item.get("state") not in (OPEN, CLOSED):
            continue
        starts_in, ends_in = item.get("starts_in_ms") or 0, item.get("ends_in_ms") or 0
        if type(starts_in) is int and type(ends_in) is int and min(starts_in, ends_in) >= 0:
            found.append(Standing(item["match"], item["state"], arrived + starts_in, ends_in and arrived + ends_in))
    return tuple(found)


def covering(overrides: tuple[Standing, ...], name: str) -> tuple[Standing, ...]:
    return tuple(override for override in overrides if fnmatchcase(name, override.match))


def lay_over(view: View, overrides: tuple[Standing, ...], now: int) -> View:
    """Applies the first that is in force to a view that has no override of its own."""
    if view.forced and not view.standing:
        return view
    for override in overrides:
        if override.start <= now and (not override.until or now < override.until):
            return View(state=override.state, forced=True, left_ms=max(0, override.until - now))
    return view


def next_start(overrides: tuple[Standing, ...], now: int) -> int:
    return min((override.start for override in overrides if override.start > now), default=0)
