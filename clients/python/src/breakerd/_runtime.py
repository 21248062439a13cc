"""All that a client has in one process: its threads, its link and its breakers' engines."""

import logging
import os
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from random import Random
from time import monotonic

from ._background import FairLock, Job, Lane, Log, Timer, start_thread
from ._config import Config
from ._engine import Change, Engine
from ._json import Json
from ._link import DISCONNECTED_AFTER, SILENCE_LIMIT, SILENT, THAWED, Link
from ._policy import Code
from ._reporter import Reporter
from ._view import Fleet, View
from ._wait import LONGEST_WAIT, Wait

# The client notes each second that it is running. A longer gap than this means that the process was frozen.
FROZEN_AFTER = 1 + SILENCE_LIMIT
# How long a breaker is kept that is unused and that the application does not hold.
LET_GO_AFTER = 300
TIDY_EVERY, RENEW_EVERY = 60, 600
CLOSE_TIMEOUT, DRAIN_TIMEOUT = 1.0, 0.1

Listener = Callable[[Change], object]


class Runtime:
    """Locks are taken in this order: the runtime's, then an engine's."""

    def __init__(self, config: Config, fleet: Fleet, listeners: list[Listener]) -> None:
        self.config, self.fleet, client_id = config, fleet, os.urandom(6).hex()
        self.disabled, self.alone = config.disabled, not config.servers
        # Its own, so that it neither disturbs the application's seed nor repeats a sibling's draws.
        self.random = Random()
        self._lock = threading.RLock()
        self.log = Log()
        self.timer = Timer(self.log)
        self.link = Link(config, client_id, self._take_snapshot, self.take_view, self._link_changed)
        self.reporter = Reporter(self.link, self.log, {"instance": config.instance, "client": client_id}, self._used)
        self._sender: threading.Thread | None = None
        self._listeners = listeners
        self._lanes: dict[int, Lane] = {}
        self._engines: weakref.WeakValueDictionary[str, Engine] = weakref.WeakValueDictionary()
        self._in_use: dict[Engine, None] = {}

        self.connected = self.closing = self._closed = self._was_lost = False
        # What calls wait for, at the start and after a thaw.
        self.ready = Wait(Future(), monotonic() + (0 if self.alone else LONGEST_WAIT))
        self._awake_at = (monotonic(), time.time())

    # Starting and stopping

    def start(self) -> None:
        if self.disabled:
            self.timer.stop()
        self.timer.start()
        self._every(TIDY_EVERY, self._let_go)
        if not self.alone:
            self._every(1, self._note_awake)
            self._every(RENEW_EVERY, self._renew)
            self._watch_heartbeat()
            self._sender = start_thread("reports", self._send_reports)
            if not (self._sender and start_thread("stream", self.link.follow)):
                self.link.disconnect("the process cannot start a thread")

    def _every(self, seconds: float, job: Job) -> None:
        def again() -> None:
            self._every(seconds, job)
            job()

        self.timer.at(monotonic() + seconds, again)

    def _send_reports(self) -> None:
        self.ready.block()
        self.reporter.run()

    def flush(self, timeout: float) -> bool:
        if not self._sender or self.closing:
            return self.alone
        self._check_for_thaw()
        done = self.reporter.flush()
        Wait(done, monotonic() + timeout).block()
        return done.done() and self.reporter.trouble is None

    def close(self) -> None:
        if self.closing:
            return
        self.closing = True
        self._end_wait()
        self._tick_all()  # which frees the calls that are waiting
        # The stream stays open until the last report is in, or the service would take this process to have left before it.
        self.reporter.leave()
        _join([self._sender], CLOSE_TIMEOUT)
        self._closed = self.reporter.stopped = True
        self.timer.stop()
        self.link.stop()
        self.link.disconnect("the client is closed")
        _join([self.log.thread, *(lane.thread for lane in list(self._lanes.values()))], DRAIN_TIMEOUT)

    def disown(self) -> None:
        """Silences a forked child's copy of its parent's runtime. It takes no lock, since a thread that is gone may hold any."""
        self.closing = self._closed = self.reporter.stopped = True
        self.timer.running, self.log = False, Log()
        self.link.disown()
        # A call that was running at the fork may still end here. It is the parent's to report.
        for engine in [ref() for ref in self._engines.valuerefs()]:
            if engine:
                engine.lock = FairLock()
                engine.gate.clear(0)

    # The link

    def wait_for_link(self) -> Wait | None:
        """Returns what a call should wait for, so that it is not decided on no view, or on one from before a freeze."""
        self._check_for_thaw()
        ready = self.ready
        return ready if monotonic() < ready.until and not ready.done.done() else None

    def _end_wait(self) -> None:
        with suppress(InvalidStateError):
            self.ready.done.set_result(None)

    def _frozen(self) -> bool:
        # The monotonic clock stands still while a machine is suspended. The wall clock does not.
        steady, wall = self._awake_at
        return max(monotonic() - steady, time.time() - wall) > FROZEN_AFTER

    def _check_for_thaw(self) -> None:
        if self._frozen() and self.timer.running and not self.alone:
            self._note_awake()

    def _note_awake(self) -> None:
        with self._lock:
            if self._frozen():
                self.log.write(logging.DEBUG, THAWED)
                self.ready = Wait(Future(), monotonic() + LONGEST_WAIT)
                self.link.restart()
            self._awake_at = (monotonic(), time.time())

    def _watch_heartbeat(self) -> None:
        self._check_for_thaw()
        left = self.link.heard_at + DISCONNECTED_AFTER - monotonic()
        self.timer.at(monotonic() + (left if left > 0 else 1), self._watch_heartbeat)
        if left <= 0 and self.link.error in (None, THAWED):
            self.link.disconnect(SILENT)

    def _link_changed(self) -> None:
        link = self.link
        if link.connected != self.connected:
            self.connected = link.connected
            self._tick_all()
        # A thaw is routine for a serverless function. It is logged only if the service then cannot be reached.
        if link.error != THAWED:
            lost = link.error is not None
            if lost and not self._was_lost and not self.closing:
                self.log.write(logging.WARNING, "disconnected from breakerd; local circuits take over: %s", link.error)
            elif self._was_lost and not lost:
                self.log.write(logging.INFO, "rejoined breakerd at %s", link.server)
            self._was_lost = lost
            self._end_wait()

    # The breakers

    def engine(self, name: str, code: Code, owner: object) -> Engine:
        with self._lock:
            if (engine := self._engines.get(name)) is None:
                self._engines[name] = engine = Engine(self, name, code, owner)
                self.keep(engine)
                engine.take_snapshot(self.fleet, rejoin=True)
            return engine

    def _all(self) -> list[Engine]:
        with self._lock:
            return list(self._engines.values())

    def _used(self) -> list[Engine]:
        return list(self._in_use)

    def _tick_all(self) -> None:
        for engine in self._all():
            engine.tick()

    def _renew(self) -> None:
        for engine in self._all():
            engine.report_within(0)

    def _let_go(self) -> None:
        for engine in self._used():
            if monotonic() - max(engine.made_at, engine.outbox.used_at) > max(LET_GO_AFTER, engine.rules.circuit.window):
                del self._in_use[engine]

    def keep(self, engine: Engine) -> None:
        self._in_use[engine] = None

    def report(self, engine: Engine, at_once: bool) -> None:
        if not (self.alone or self._closed):
            self.reporter.want(engine, at_once)

    def _take_snapshot(self, snapshot: Json, new_stream: bool) -> None:
        fleet = Fleet(snapshot, monotonic())
        with self._lock:
            rejoin, self.fleet = new_stream or fleet.identity != self.fleet.identity, fleet
        # First, or a breaker that the snapshot limits would hand over to its local circuit.
        self.connected = not snapshot.get("read_only")
        for engine in self._all():
            engine.take_snapshot(fleet, rejoin)

    def take_view(self, view: View) -> None:
        with self._lock:
            self.fleet.note(view)
            if engine := self._engines.get(view.name):
                engine.take_view(view)

    # Changes of state

    def announce(self, change: Change, shadow: bool) -> None:
        if self._closed:
            return
        for number, listener in enumerate(self._listeners):
            self._lanes.setdefault(number, Lane(self._listener_failed)).post(partial(listener, change))
        where = ("local" if change.local else "fleet") + (", shadow" if shadow else "")
        level = logging.WARNING if change.new == "open" else logging.INFO
        self.log.write(level, "circuit %s is %s, was %s (%s)", change.name, change.new, change.old, where)

    def _listener_failed(self, error: BaseException) -> None:
        self.log.write(logging.ERROR, "an on_change listener raised %s", type(error).__name__, per_minute=1)


def _join(threads: list[threading.Thread | None], timeout: float) -> None:
    deadline = monotonic() + timeout
    for thread in threads:
        if thread and thread is not threading.current_thread():
            thread.join(max(0, deadline - monotonic()))
