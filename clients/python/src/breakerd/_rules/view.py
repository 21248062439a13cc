"""What the service says of one breaker."""

from dataclasses import dataclass, field, replace
from typing import Any, Final, Literal

from .policy import DAY, Layer, from_json

State = Literal["closed", "half_open", "open"]
CLOSED: Final = "closed"
HALF_OPEN: Final = "half_open"
OPEN: Final = "open"

FULL_SHARE = 1_000_000
LONGEST_DURATION = 100 * 365 * DAY

_DURATIONS = ("left_ms", "ramp_ms", "ramp_left_ms", "probe_in_ms", "down_ms", "pause_ms", "hang_after_ms", "usual_ms")
_TYPES = {
    **dict.fromkeys(("name", "generation", "state"), str),
    **dict.fromkeys(("forced", "forever", "standing", "prompt"), bool),
    **dict.fromkeys(("version", "share_ppm", "step", *_DURATIONS), int),
}


@dataclass(slots=True)
class View:
    """Its fields are those of the JSON. Its times are durations from its arrival, so no host's clock matters."""

    name: str = ""
    version: int = 0
    generation: str = ""
    state: State = CLOSED
    forced: bool = False
    forever: bool = False
    standing: bool = False
    left_ms: int = 0
    ramp_ms: int = 0
    ramp_left_ms: int = 0
    probe_in_ms: int = 0
    down_ms: int = 0
    declared: Layer = field(default_factory=dict)
    live: Layer = field(default_factory=dict)
    share_ppm: int = 0
    step: int = 0
    pause_ms: int = 0
    prompt: bool = False
    hang_after_ms: int = 0
    usual_ms: int = 0
    # It held something that this release does not understand. Only its name and version are known.
    unreadable: bool = False

    @staticmethod
    def read(data: Any) -> "View":
        """Never fails, so that one bad view costs no other."""
        given = {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else {}
        known: dict[str, Any] = {key: value for key, value in given.items() if type(value) is _TYPES.get(key)}
        try:
            view = View(**known, declared=from_json(given.get("declared", {})), live=from_json(given.get("live", {})))
            if known.keys() == given.keys() & _TYPES.keys() and "state" in known and view._valid():
                return view
        except ValueError:
            pass
        return View(name=known.get("name", ""), version=known.get("version", 0), unreadable=True)

    def _valid(self) -> bool:
        return (
            self.name != ""
            and self.state in (CLOSED, HALF_OPEN, OPEN)
            and all(0 <= getattr(self, name) <= LONGEST_DURATION for name in _DURATIONS)
            and (self.ramp_ms == 0 or self.ramp_left_ms <= self.ramp_ms)
            and 0 <= self.share_ppm <= FULL_SHARE
        )

    def plain(self) -> bool:
        """Says whether the view holds no more than a client assumes of any name."""
        return self.state == CLOSED and not (self.forced or self.ramp_ms or self.live or self.unreadable)

    def aged(self, elapsed: int) -> "View":
        """Returns the view as it stands later. Cooldowns and overrides end even in a client that is cut off."""
        if self.state == CLOSED and not (self.forced or self.left_ms or self.ramp_left_ms or self.pause_ms):
            return self
        view = replace(
            self,
            left_ms=max(0, self.left_ms - elapsed),
            ramp_left_ms=max(0, self.ramp_left_ms - elapsed),
            probe_in_ms=max(0, self.probe_in_ms - elapsed),
            pause_ms=max(0, self.pause_ms - elapsed),
            down_ms=self.down_ms + (0 if self.state == CLOSED else elapsed),
        )
        ends = view.ramp_ms > 0 or (not view.forever and (view.forced or (view.state == OPEN and view.share_ppm == 0)))
        if ends and view.left_ms == 0:
            view.forced = False
            if view.state == OPEN:
                view.state = HALF_OPEN
        return view
