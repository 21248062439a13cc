"""A client's connection to the service. It follows one replica's stream, and moves to the next when that fails."""

import json
import random
import threading
from collections.abc import Callable
from contextlib import closing
from time import monotonic, sleep
from typing import Any
from urllib.parse import urlencode

from ._background import now_ms
from ._config import Config
from ._replica import Problem, Replica, describe
from ._rules import policy
from ._rules.core import LEVEL
from ._rules.decision import Answer
from ._rules.outbox import Entry
from ._rules.view import View

# A silent stream is replaced in time for another replica to answer before the client counts as cut off.
SILENCE_LIMIT = 2.5
CUT_OFF_AFTER = 5.0
LONGEST_BACKOFF = 1.5
ATTEMPT_TIMEOUT = 2.0
# Leaves time for one attempt on a frozen replica and one on the next.
RESEND_FOR = ATTEMPT_TIMEOUT + 0.5

SILENT = "the service has sent no heartbeat"
THAWED = "the process was frozen, and is reconnecting"
_LEVEL_2_KEYS = ("young", "cut_off", "trial", "overdue", "kinds", "shadowed", "policy")

Json = dict[str, Any]


def whole(reply: Json, key: str) -> int:
    """Reads a number that may be missing, or be anything at all."""
    value = reply.get(key)
    return value if type(value) is int and 0 < value < 2**63 else 0


class Link:
    """Safe for concurrent use. Everything goes to one replica until that fails."""

    def __init__(
        self,
        config: Config,
        client_id: str,
        on_snapshot: Callable[[Json, bool], None],
        on_view: Callable[[View], None],
        on_status: Callable[[], None],
    ) -> None:
        self.replicas = [Replica(url, config) for url in config.servers]
        self._path = "/v1/watch" + ("?" + urlencode({"match": config.match}, doseq=True) if config.match else "")
        self._client_id = client_id
        self._on_snapshot, self._on_view, self._on_status = on_snapshot, on_view, on_status
        # `shared` turns true just before a snapshot is handed over, and `connected` just after.
        self.shared = self.connected = False
        self.server: str | None = None
        self.error: str | None = None
        self.heard_at = monotonic()
        self._turn = 0
        # The number of the open stream, if its replica tracks who is connected.
        self._stream = 0
        self._stream_error: str | None = None
        # The store's time less the client's; 0 until it is known.
        self._store_ahead = 0
        self._interrupted = threading.Event()
        self._stopped = False

    def _pick(self) -> tuple[int, Replica]:
        turn = self._turn
        return turn, self.replicas[turn % len(self.replicas)]

    def _move_on_from(self, turn: int) -> None:
        if self._turn == turn:  # or another request has moved on already
            self._turn = turn + 1

    def _sync_clock(self, reply: Json) -> None:
        if store_now := whole(reply, "now_ms"):
            self._store_ahead = store_now - now_ms()

    def cut_off(self, cause: str) -> None:
        """Marks the link as down until the next heartbeat."""
        self.error = (cause == SILENT and self._stream_error) or cause
        self.shared = self.connected = False
        self._on_status()

    def restart(self) -> None:
        """Drops the stream of a process that has been frozen, since its unread events are old, and opens another at once."""
        self._store_ahead, self.heard_at = 0, monotonic()
        self.cut_off(THAWED)
        self._interrupt()

    def stop(self) -> None:
        self._stopped = True
        self._interrupt()

    def _interrupt(self) -> None:
        self._interrupted.set()
        for replica in self.replicas:
            replica.hang_up()

    def follow(self) -> None:
        """Holds a stream open until the link is stopped."""
        failures = number = 0
        jitter = random.SystemRandom()
        while True:
            self._interrupted.clear()
            if self._stopped:
                return
            (turn, replica), heard_before, number = self._pick(), self.heard_at, number + 1
            try:
                self._read(replica, number)
                cause = "the stream ended"
            except TimeoutError:
                cause = SILENT
            except Exception as error:
                cause = describe(error)
            self._stream = 0
            if self._interrupted.is_set():
                failures = 0
                continue
            self._stream_error = cause
            self._move_on_from(turn)
            failures = failures + 1 if self.heard_at == heard_before else 0
            rounds, untried = divmod(failures, len(self.replicas))
            if not untried:
                if not self.connected:
                    self.cut_off(cause)
                # Jitter spreads out a fleet whose streams all ended together.
                self._interrupted.wait(min(0.2 * 2 ** min(rounds, 4), LONGEST_BACKOFF) * jitter.uniform(0.25, 1))

    def _read(self, replica: Replica, number: int) -> None:
        deadline, first = monotonic() + SILENCE_LIMIT, True

        def time_left() -> float:
            if (left := deadline - monotonic()) <= 0 or self._interrupted.is_set():
                raise TimeoutError
            return left

        with closing(replica.events(self._path, {"Breakerd-Stream": f"{self._client_id}.{number}"}, time_left)) as events:
            for name, data in events:
                if name == "open":  # the first snapshot can be megabytes long
                    deadline = monotonic() + 2 * SILENCE_LIMIT
                elif name == "view":
                    self._on_view(View.read(json.loads(data)))
                elif name in ("snapshot", "heartbeat") and not self._interrupted.is_set():
                    event = json.loads(data)
                    if event.get("read_only"):
                        # Its overrides hold, but nothing counts there. Its silence will move the link on.
                        self._on_snapshot(event, False)
                        self.cut_off("the service's store takes no writes")
                    elif name == "snapshot":
                        replica.level = whole(event, "protocol") or 1
                        self._stream = number if replica.level >= LEVEL else 0
                        self._sync_clock(event)
                        # Shared first, or a half-open breaker would hand over to its local circuit.
                        self.heard_at, self.shared = monotonic(), True
                        self._on_snapshot(event, first)
                        first = False
                        self._alive(replica)
                    else:
                        self._sync_clock(event)
                        self._alive(replica)
                    deadline = monotonic() + SILENCE_LIMIT

    def _alive(self, replica: Replica) -> None:
        if not self._interrupted.is_set():
            self.heard_at, self.server, self.error, self._stream_error = monotonic(), replica.url, None, None
            self.shared = self.connected = True
            self._on_status()

    def report(self, report: Json, oldest: int, hurried: Callable[[], bool]) -> tuple[Json, int]:
        """Sends a report until it is taken or too old. It returns the receipt, and when the last attempt began."""
        if self._store_ahead:
            report["at_ms"] = oldest + self._store_ahead
        began, attempts = monotonic(), 0
        while True:
            (turn, replica), sent_at = self._pick(), now_ms()
            try:
                return self._try_report(replica, report), sent_at
            except Exception as error:
                self._move_on_from(turn)
                attempts += 1
                rounds, untried = divmod(attempts, len(self.replicas))
                refused = isinstance(error, Problem) and error.status < 500
                if refused or monotonic() - began > RESEND_FOR or (rounds > 1 and hurried()):
                    raise
            if not untried and not hurried():
                sleep(rounds / 10)

    def _try_report(self, replica: Replica, report: Json) -> Json:
        def post(body: Json) -> Json:
            if not body["breakers"] and not body.get("leaving"):
                return {}
            receipt = replica.post("/v1/reports", body, ATTEMPT_TIMEOUT)
            replica.level = whole(receipt, "protocol") or 1
            self._sync_clock(receipt)
            return receipt

        if replica.level < LEVEL:
            return post(_for_old_replica(report, replica.level))
        try:
            return post(report | {"stream": self._stream})
        except Problem as problem:
            if problem.status != 400:
                raise
        # One address may lead to replicas of two releases. The older refuses the report whole, so nothing counts twice.
        return post(_for_old_replica(report, 1))

    def ask(self, name: str, request: Json, until: float) -> Answer:
        """Requests a probe of each replica in turn, until one answers or the time is up."""
        sent_at, untried = now_ms(), len(self.replicas)
        while True:
            turn, replica = self._pick()
            try:
                permit = replica.post(f"/v1/breakers/{name}/permits", request, max(0.001, until - monotonic()))
                return Answer(View.read(permit["view"]), permit.get("probe") is True, whole(permit, "retry_after_ms"), sent_at)
            except Exception:
                self._move_on_from(turn)
                untried -= 1
                if not untried or monotonic() >= until:
                    raise


def _for_old_replica(report: Json, level: int) -> Json:
    """Returns the report as a replica of level 1 takes it. Level 0 means that the level is not known yet."""
    entries: list[Entry] = []
    for entry in report["breakers"]:
        if entry.get("idle"):
            continue
        entries.append({key: value for key, value in entry.items() if key not in _LEVEL_2_KEYS})
        # Level 1 would put every caller in shadow mode, and would take an empty policy for an opinion.
        known = policy.without(entry.get("policy", {}), ("shadow", *policy.LEVEL_2_FIELDS))
        # A newer replica must not be told part of a policy, which would then hold against the whole.
        if known and (level == 1 or known == entry["policy"]):
            entries[-1]["policy"] = known
    return {key: value for key, value in report.items() if key != "leaving"} | {"breakers": entries}
