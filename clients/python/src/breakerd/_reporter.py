"""Sends the breakers' counts to the service, one report at a time."""

from __future__ import annotations

import heapq
import logging
import threading
from collections import deque
from concurrent.futures import Future
from time import monotonic, sleep
from typing import TYPE_CHECKING

from ._background import now_ms
from ._link import Json, whole
from ._replica import describe
from ._rules.decision import Delivery, NewView
from ._rules.view import View

if TYPE_CHECKING:
    from ._engine import Engine
    from ._runtime import Runtime

ENTRIES_PER_REPORT = 200
# The time between reports: when the service wants each outcome at once, and the range that it can otherwise ask for.
PROMPT_PACE, MIN_PACE, MAX_PACE = 0.01, 0.1, 2.0


class Reporter:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._due: dict[Engine, None] = {}
        self._flushes: deque[Future[None]] = deque()
        self._wake, self._hurry = threading.Event(), threading.Event()
        self._pace = MIN_PACE
        self._sequence = 0
        # Why the latest report was not counted.
        self.trouble: str | None = None

    def want(self, engine: Engine) -> None:
        """Puts a breaker in the next report."""
        if engine not in self._due:
            self._due[engine] = None
            self._wake.set()

    def hurry(self) -> None:
        """Sends the next report without waiting for the pace."""
        self._hurry.set()
        self._wake.set()

    def flush(self) -> Future[None]:
        done: Future[None] = Future()
        self._flushes.append(done)
        self.hurry()
        return done

    def run(self) -> None:
        """Reports at once after a quiet spell, and then at the pace that the service asks for, until the client closes."""
        self._runtime.await_link()
        while True:
            self._wake.wait()
            self._wake.clear()
            self._hurry.clear()
            began, last = monotonic(), self._runtime.closing
            flushes = [self._flushes.popleft() for _ in range(len(self._flushes))]
            if flushes or last:
                self._runtime.collect()
            sent = self._send_due(last)
            for done in flushes:
                done.set_result(None)
            if last:
                return
            if sent:
                sleep(max(0, began + PROMPT_PACE - monotonic()))
                self._hurry.wait(began + self._pace - monotonic())

    def _send_due(self, last: bool) -> bool:
        """Sends what is due, and says whether there was any. The last report also says that the client is leaving."""
        runtime, sequence_before = self._runtime, self._sequence
        # Breakers that fail go first, since a burst of new names takes many reports.
        due, looked_at = deque(self._take_due(len(self._due), failures=0)), monotonic()
        while (due or last) and not runtime.closed:
            if monotonic() - looked_at >= MIN_PACE:  # nor do those that have failed since wait behind it
                due.extendleft(self._take_due(ENTRIES_PER_REPORT // 2, failures=1))
                looked_at = monotonic()
            batch = dict.fromkeys(due.popleft() for _ in range(min(len(due), ENTRIES_PER_REPORT)))
            taken = {engine: report for engine in batch if (report := engine.take_report())}
            leaving = last and not due and bool(self._sequence or taken)
            last = last and bool(due)
            if taken or leaving:
                self._sequence += 1
                body = {"sequence": self._sequence, "breakers": [entry for entry, _ in taken.values()], "leaving": leaving}
                self.deliver(body, min((since for _, since in taken.values()), default=now_ms()), list(taken))
        return self._sequence > sequence_before

    def _take_due(self, limit: int, failures: int) -> list[Engine]:
        """Takes the due breakers that have failed at least so often, those with the most failures first."""
        candidates = [engine for engine in self._due.copy() if engine.totals.failures >= failures]
        taken = heapq.nlargest(limit, candidates, key=lambda engine: engine.totals.failures)
        for engine in taken:
            del self._due[engine]
        return taken

    def deliver(self, report: Json, oldest: int, engines: list[Engine]) -> None:
        """Sends a report, and tells its breakers what came of it."""
        runtime = self._runtime
        report.update(instance=runtime.config.instance, client=runtime.id)
        usual: Delivery = "taken"
        try:
            receipt, sent_at = runtime.link.report(report, oldest, hurried=lambda: runtime.closing)
            rejected = {entry["name"]: entry.get("detail") for entry in receipt.get("rejected") or ()}
            views = {view.name: view for view in map(View.read, receipt.get("views") or ())}
            self._pace = min(max(whole(receipt, "pace_ms") / 1000, MIN_PACE), MAX_PACE)
            cause = next((f"{name}: {detail}" for name, detail in rejected.items()), None)
        except Exception as error:
            usual, rejected, views, sent_at, cause = "lost", {}, {}, 0, describe(error)
        self.trouble = cause and f"a report was not counted: {cause}"
        if cause and runtime.link.connected:
            runtime.log.write(logging.WARNING, "%s; local circuits cover its breakers", self.trouble, per_minute=1)
        for engine in engines:
            with engine.update():
                engine.feed("rejected" if engine.name in rejected else usual)
                if engine.name in views:
                    engine.feed(NewView(views[engine.name], sent_at))
