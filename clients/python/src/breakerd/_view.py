"""What the service says of the fleet. Its durations become times of this process's clock, so no host's clock matters."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Final, Literal, NamedTuple

from ._json import Json, field, seconds, whole
from ._policy import NO_POLICY
from ._rules import read_rules

State = Literal["closed", "half_open", "open"]
CLOSED: Final = "closed"
HALF_OPEN: Final = "half_open"
OPEN: Final = "open"
BY_SEVERITY: Final = (CLOSED, HALF_OPEN, OPEN)


@dataclass(frozen=True, slots=True)
class View:
    name: str = ""
    arrived: float = 0
    version: int = 0
    generation: str = ""
    state: State = CLOSED
    forced: bool = False
    # The override is not the breaker's own.
    standing: bool = False
    # When the override ends or, with none, when calls may be made again.
    until: float = 0
    ramp: float = 0
    ramp_until: float = 0
    plain: bool = False
    # None leaves a breaker with the policy that it has.
    policy: Json | None = None
    # It held something that this release does not understand. Only its name and version are known.
    unreadable: bool = False


def read_view(data: Any, now: float) -> View:
    """Never fails, so that one bad view costs no other."""
    known = View(arrived=now, unreadable=True)
    with suppress(ValueError):
        known = replace(known, name=field(data, "name", str))
        known = replace(known, version=whole(data, "version"))
        read_rules(field(data, "policy", dict), NO_POLICY)
        ramp, ramp_left = seconds(data, "ramp_ms"), seconds(data, "ramp_left_ms")
        if data.get("state") in BY_SEVERITY and (not ramp or ramp_left <= ramp):
            return replace(
                known,
                generation=field(data, "generation", str),
                state=data["state"],
                forced=field(data, "forced", bool),
                standing=field(data, "standing", bool),
                until=math.inf if field(data, "forever", bool) else now + seconds(data, "left_ms"),
                ramp=ramp,
                ramp_until=now + ramp_left if ramp else 0,
                plain=field(data, "plain", bool),
                policy=data.get("policy"),
                unreadable=False,
            )
    return known


class Standing(NamedTuple):
    """An override of every name that fits a pattern. It starts and ends on time, even without the service."""

    match: str
    state: State
    start: float
    until: float


def in_force(view: View, overrides: list[Standing], now: float) -> View:
    """Returns the view as it stands now, under the standing overrides of its name."""
    if view.forced and now >= view.until:
        view = replace(view, forced=False, state=HALF_OPEN if view.state == OPEN else view.state)
    if view.standing or not view.forced:
        for override in overrides:
            if override.start <= now < override.until:
                return View(state=override.state, forced=True, until=override.until)
    return view


class Fleet:
    """What the stream has said of every name, used here or not."""

    def __init__(self, snapshot: Json, now: float) -> None:
        views = (read_view(data, now) for data in field(snapshot, "views", list))
        self.views = {view.name: view for view in views}
        self.identity = snapshot.get("identity")
        self._configured = [pattern for pattern in field(snapshot, "configured", list) if isinstance(pattern, str)]
        self._standing: list[Standing] = []
        for data in field(snapshot, "standing", list):
            with suppress(ValueError):  # one that cannot be read costs no other
                pattern, start, length = field(data, "match", str), seconds(data, "starts_in_ms"), seconds(data, "ends_in_ms")
                if data.get("state") in (OPEN, CLOSED):
                    self._standing.append(Standing(pattern, data["state"], now + start, now + (length or math.inf)))

    def note(self, view: View) -> None:
        held = self.views.get(view.name)
        if held is None or view.version > held.version or view.unreadable:
            if view.plain:
                self.views.pop(view.name, None)
            else:
                self.views[view.name] = view

    def overrides(self, name: str) -> list[Standing]:
        """Each beats those after it."""
        return [override for override in self._standing if fnmatchcase(name, override.match)]

    def is_configured(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._configured)
