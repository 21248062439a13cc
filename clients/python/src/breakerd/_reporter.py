"""Sends the breakers' counts and asks to the service, one report at a time, and hands back what it answers."""

import heapq
import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from time import monotonic

from ._background import Log
from ._engine import Engine
from ._json import Json, field, seconds
from ._link import Link
from ._outbox import SLOW_PACE
from ._permits import Grant, read_grant
from ._replica import describe
from ._view import read_view

ENTRIES_PER_REPORT = 200
# The range of times between reports that the service can ask for.
MIN_PACE, MAX_PACE = 0.1, 2.0
# This lets a report that is a little early carry the asks that waited for it.
PACE_MARGIN = 0.02


class Reporter:
    def __init__(self, link: Link, log: Log, sender: Json, in_use: Callable[[], list[Engine]]) -> None:
        """`sender` holds the fields that name this process in each report."""
        self._link, self._log, self._sender, self._in_use = link, log, sender, in_use
        # The breakers that are in the next report, and those of them that cannot wait for the pace.
        self._due: dict[Engine, None] = {}
        self._urgent: dict[Engine, None] = {}
        self._flushes: deque[Future[None]] = deque()
        self._wake = threading.Event()
        self._pace = MIN_PACE
        self._sequence = 0
        self._leaving = self.stopped = False
        # Why the latest report was not counted.
        self.trouble: str | None = None

    def want(self, engine: Engine, at_once: bool) -> None:
        queue = self._urgent if at_once else self._due
        if engine not in queue:
            queue[engine] = None
            self._wake.set()

    def flush(self) -> Future[None]:
        done: Future[None] = Future()
        self._flushes.append(done)
        self._wake.set()
        return done

    def leave(self) -> None:
        """Sends the last report, and ends `run`."""
        self._leaving = True
        self._wake.set()

    def run(self) -> None:
        """Reports at once after a quiet spell, and then at the pace that the service asks for."""
        paced_at = 0.0
        while not self.stopped:
            self._wake.clear()
            began, last = monotonic(), self._leaving
            flushes = [self._flushes.popleft() for _ in range(len(self._flushes))]
            if flushes or last:
                self._due.update((engine, None) for engine in self._in_use() if engine.has_news())
            if flushes or last or (self._due and began >= paced_at + self._pace):
                paced_at = began
                self._send_all(deque(self._take_due(len(self._due), failures=0)), last)
            elif self._urgent:
                self._send_all(deque(), last=False)
            else:
                self._wake.wait(paced_at + self._pace - began if self._due else None)
            for done in flushes:
                done.set_result(None)
            if last:
                return

    def _send_all(self, due: deque[Engine], last: bool) -> None:
        """A burst of new names takes many reports, so breakers that are urgent, or have failed, do not wait behind it."""
        looked_at = monotonic()
        while not self.stopped:
            if due and monotonic() - looked_at >= MIN_PACE:
                due.extendleft(self._take_due(ENTRIES_PER_REPORT // 2, failures=1))
                looked_at = monotonic()
            batch = dict.fromkeys(list(self._urgent)[:ENTRIES_PER_REPORT])
            while due and len(batch) < ENTRIES_PER_REPORT:
                batch[due.popleft()] = None
            leaving = last and not due and bool(self._sequence or batch)
            if batch or leaving:
                self._send(list(batch), leaving)
            if not due:
                return

    def _take_due(self, limit: int, failures: int) -> list[Engine]:
        """Takes the due breakers that have failed at least so often, those with the most failures first."""
        candidates = [engine for engine in self._due.copy() if engine.failures >= failures]
        taken = heapq.nlargest(limit, candidates, key=lambda engine: engine.failures)
        for engine in taken:
            del self._due[engine]
        return taken

    def _send(self, engines: list[Engine], leaving: bool) -> None:
        entries, oldest = [], monotonic()
        for engine in engines:
            with engine.lock:
                self._due.pop(engine, None)
                self._urgent.pop(engine, None)
                entry, since = engine.take_entry()
            entries.append(entry)
            oldest = min(oldest, since)
        self._sequence += 1
        report = self._sender | {"sequence": self._sequence, "breakers": entries, "leaving": leaving}
        try:
            receipt, sent_at = self._link.report(report, oldest, hurried=lambda: self._leaving)
            rejected = {entry["name"]: entry.get("detail") for entry in field(receipt, "rejected", list)}
            views = {view.name: view for view in (read_view(data, monotonic()) for data in field(receipt, "views", list))}
            grants = _read_grants(receipt)
            self._pace = min(max(seconds(receipt, "pace_ms"), MIN_PACE), MAX_PACE)
            lost, cause = False, next((f"{name}: {detail}" for name, detail in rejected.items()), None)
        except Exception as error:
            lost, cause, rejected, views, grants, sent_at = True, describe(error), {}, {}, {}, 0
        self.trouble = cause and f"a report was not counted: {cause}"
        if cause and self._link.connected:
            self._log.write(logging.WARNING, "%s; local circuits cover its breakers", self.trouble, per_minute=1)
        for engine in engines:
            engine.outbox.paced_at = sent_at + self._pace - PACE_MARGIN if self._pace > MIN_PACE else 0
            engine.take_receipt(
                not lost and engine.name not in rejected, views.get(engine.name), grants.get(engine.name), sent_at
            )
            if lost and self._link.connected:  # or else the next stream brings a report
                engine.report_within(SLOW_PACE)


def _read_grants(receipt: Json) -> dict[str, Grant]:
    grants = {}
    for data in field(receipt, "grants", list):
        with suppress(ValueError, TypeError, AttributeError):  # one that cannot be read costs no other
            grants[field(data, "name", str)] = read_grant(data)
    return grants
