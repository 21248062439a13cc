"""A client's connection to the service. It follows one replica's stream, and moves to the next when that fails."""

import json
import random
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import closing
from time import monotonic
from urllib.parse import urlencode

from ._config import Config
from ._json import Json, seconds
from ._replica import Problem, Replica, describe
from ._view import View, read_view

# A silent stream is replaced in time for another replica to answer before the client counts as disconnected.
SILENCE_LIMIT = 2.5
DISCONNECTED_AFTER = 5.0
LONGEST_BACKOFF = 1.5
ATTEMPT_TIMEOUT = 2.0
# Leaves time for one attempt on a frozen replica and one on the next.
RESEND_FOR = ATTEMPT_TIMEOUT + 0.5

SILENT = "the service has sent no heartbeat"
THAWED = "the process was frozen, and is reconnecting"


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
        tls = config.tls
        if tls is None and any(url.startswith("https:") for url in config.servers):
            tls = ssl.create_default_context()  # not in the background, where a fork could catch OpenSSL holding a lock
        self._replicas = [Replica(url, config.token, tls) for url in config.servers]
        self._path = "/v1/watch" + ("?" + urlencode({"match": config.match}, doseq=True) if config.match else "")
        self._client_id = client_id
        self._on_snapshot, self._on_view, self._on_status = on_snapshot, on_view, on_status
        self.connected = False
        self.server: str | None = None
        self.error: str | None = None
        self.heard_at = monotonic()
        self._turn = 0
        # The number of the open stream.
        self._stream = 0
        self._stream_error: str | None = None
        # The store's time less the client's; 0 until it is known.
        self._store_ahead = 0.0
        self._interrupted = threading.Event()
        self._stopped = False

    def _pick(self) -> tuple[int, Replica]:
        turn = self._turn
        return turn, self._replicas[turn % len(self._replicas)]

    def _move_on_from(self, turn: int) -> None:
        if self._turn == turn:  # or another request has moved on already
            self._turn = turn + 1

    def _sync_clock(self, reply: Json) -> None:
        if store_now := seconds(reply, "now_ms"):
            self._store_ahead = store_now - monotonic()

    def disconnect(self, cause: str) -> None:
        """Marks the link as down until the next heartbeat."""
        self.error, self.connected = (cause == SILENT and self._stream_error) or cause, False
        self._on_status()

    def restart(self) -> None:
        """Drops the stream of a process that has been frozen, since its unread events are old, and opens another at once."""
        self._store_ahead, self.heard_at = 0, monotonic()
        self.disconnect(THAWED)
        self._interrupt()

    def stop(self) -> None:
        self._stopped = True
        self._interrupt()

    def disown(self) -> None:
        """Stops a forked child's copy of the link, without a word to the service. Under gevent, its greenlets are still there."""
        self._stopped, self.connected = True, False
        for replica in self._replicas:
            replica.disown()

    def _interrupt(self) -> None:
        self._interrupted.set()
        for replica in self._replicas:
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
            if self._interrupted.is_set() or self._stopped:
                failures = 0
                continue
            self._stream_error = cause
            self._move_on_from(turn)
            failures = failures + 1 if self.heard_at == heard_before else 0
            rounds, untried = divmod(failures, len(self._replicas))
            if not untried:
                if not self.connected:
                    self.disconnect(cause)
                # Jitter spreads out a fleet whose streams all ended together.
                self._interrupted.wait(min(0.2 * 2 ** min(rounds, 4), LONGEST_BACKOFF) * jitter.uniform(0.25, 1))

    def _read(self, replica: Replica, number: int) -> None:
        deadline, first = monotonic() + SILENCE_LIMIT, True

        def time_left() -> float:
            if (left := deadline - monotonic()) <= 0 or self._interrupted.is_set() or self._stopped:
                raise TimeoutError
            return left

        with closing(replica.events(self._path, {"Breakerd-Stream": f"{self._client_id}.{number}"}, time_left)) as events:
            for name, data in events:
                if name == "open":  # the first snapshot can be megabytes long
                    deadline = monotonic() + 2 * SILENCE_LIMIT
                elif name == "view":
                    self._on_view(read_view(json.loads(data), monotonic()))
                elif name in ("snapshot", "heartbeat") and not self._interrupted.is_set():
                    event = json.loads(data)
                    self._sync_clock(event)
                    if name == "snapshot":
                        self._stream = number
                        self._on_snapshot(event, first)
                        first = False
                    if event.get("read_only"):  # its overrides hold, but nothing counts there; its silence will move the link on
                        self.disconnect("the service's store takes no writes")
                    else:
                        self._alive(replica)
                    deadline = monotonic() + SILENCE_LIMIT

    def _alive(self, replica: Replica) -> None:
        if not self._interrupted.is_set():
            self.heard_at, self.server, self.error, self._stream_error = monotonic(), replica.url, None, None
            self.connected = True
            self._on_status()

    def report(self, report: Json, oldest: float, hurried: Callable[[], bool]) -> tuple[Json, float]:
        """Sends a report until it is taken or too old. It returns the receipt, and when the last attempt began."""
        report["stream"] = self._stream
        if self._store_ahead:
            report["at_ms"] = round(1000 * (oldest + self._store_ahead))
        began, attempts = monotonic(), 0
        while not self._stopped:
            (turn, replica), sent_at = self._pick(), monotonic()
            try:
                receipt = replica.post("/v1/reports", report, ATTEMPT_TIMEOUT)
                self._sync_clock(receipt)
                return receipt, sent_at
            except Exception as error:
                self._move_on_from(turn)
                attempts += 1
                rounds, untried = divmod(attempts, len(self._replicas))
                refused = isinstance(error, Problem) and error.status < 500
                if refused or monotonic() - began > RESEND_FOR or (rounds > 1 and hurried()):
                    raise
            if not untried and not hurried():
                time.sleep(rounds / 10)
        raise ConnectionError("the client is closed")
