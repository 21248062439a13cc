"""All that a client has in one process: its threads, its link and its breakers' engines. A forked child makes a new one."""

import logging
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from time import monotonic

from ._background import Job, Lane, Log, Timer, now_ms, start_thread
from ._config import MAX_NAME, Config
from ._engine import Engine
from ._link import CUT_OFF_AFTER, SILENCE_LIMIT, SILENT, THAWED, Json, Link, whole
from ._reporter import Reporter
from ._rules import decision, policy, standing
from ._rules.core import LEVEL
from ._rules.view import State, View
from ._wait import LONGEST_WAIT, Wait

# The client notes each second that it is running. A longer gap than this means that the process was frozen.
FROZEN_AFTER = 1 + SILENCE_LIMIT
# How long a breaker is kept that is unused and that the application does not hold.
IDLE_AFTER = 5 * policy.MINUTE
TIDY_EVERY, RENEW_EVERY = 60, 600
CLOSE_TIMEOUT, DRAIN_TIMEOUT = 1.0, 0.1


@dataclass(frozen=True)
class Change:
    """A change of the state that this process acts on. It is `local` if its own circuit changed, and not the fleet's."""

    name: str
    old: State
    new: State
    local: bool


def new_id() -> str:
    return os.urandom(6).hex()


class Runtime:
    """Locks are taken in this order: the runtime's, then an engine's."""

    def __init__(self, config: Config) -> None:
        self.config, self.id = config, new_id()
        # Its own, so that it neither disturbs the application's seed nor repeats a sibling's draws.
        self.random = Random()
        self.lock = threading.RLock()
        # For thaws and errands, which may come up while an engine's lock is held.
        self._small_lock = threading.RLock()
        self.log = Log()
        self.timer = Timer(self.log)
        self.link = Link(config, self.id, self._take_snapshot, self.take_view, self._link_changed)
        self.reporter = Reporter(self)
        self.listeners: list[tuple[Callable[[Change], object], Lane]] = []

        self._engines: weakref.WeakValueDictionary[str, Engine] = weakref.WeakValueDictionary()
        self.in_use: dict[str, Engine] = {}
        # What the stream says of every name, used here or not. With each view is when it arrived.
        self._views: dict[str, tuple[View, int]] = {}
        self._policies: dict[str, policy.Layer] = {}
        self._standing: tuple[standing.Standing, ...] = ()
        self._identity: object = None
        self.level = LEVEL

        self.started = self.closing = self.closed = False
        self._starting = bool(config.servers)
        # What calls wait for, at the start and after a thaw.
        self._ready = Wait(Future(), 0)
        self._awake_at = (monotonic(), time.time())
        self._was_connected = self._was_lost = False
        self._sender: threading.Thread | None = None
        self._errands: list[threading.Thread | None] = []

    def online(self) -> bool:
        return bool(self.config.servers) and not self.closed

    def link_state(self) -> decision.Link:
        return "starting" if self._starting else "connected" if self.link.shared else "cut_off"

    # Starting and stopping

    def start(self) -> None:
        with self.lock:
            if self.started or self.closing or self.config.disabled:
                return
            self._ready = Wait(Future(), monotonic() + LONGEST_WAIT * self._starting)
            self._awake_at, self.link.heard_at = (monotonic(), time.time()), monotonic()
            self.started = True
            self.timer.start()
            # A child of multiprocessing ends with os._exit, which skips atexit, but it runs these finalizers first.
            if (util := sys.modules.get("multiprocessing.util")) and sys.modules["multiprocessing"].parent_process():
                util.Finalize(None, self.close, exitpriority=0)
            self._every(TIDY_EVERY, self._let_go)
            for engine in self._all():  # those of a forked child, which starts from its parent's views
                engine.apply(self._snapshot_for(engine.name))
            if self.config.servers:
                self._every(1, self._note_awake)
                self._every(RENEW_EVERY, lambda: self._refresh("renew"))
                self.timer.at(self._ready.until, self._end_wait)
                self._watch_heartbeat()
                self._sender = start_thread("reports", self.reporter.run)
                if not (self._sender and start_thread("stream", self.link.follow)):
                    self.link.cut_off("the process cannot start a thread")

    def _every(self, seconds: float, job: Job) -> None:
        def again() -> None:
            self._every(seconds, job)
            job()

        self.timer.at(monotonic() + seconds, again)

    def spawn(self, job: Job) -> bool:
        """Runs a request on a thread that a flush or a close waits for."""
        if self.closing or not (thread := start_thread("probe", job)):
            return False
        with self._small_lock:
            self._errands = [thread, *(other for other in self._errands if other and other.is_alive())]
        return True

    def flush(self, timeout: float) -> bool:
        if not self._sender or self.closing:
            return not (self.config.servers and (self.started or self.closing))
        self._check_for_thaw()
        deadline, done = monotonic() + timeout, self.reporter.flush()
        Wait(done, deadline).block()
        return _join(self._errands, deadline) and done.done() and self.reporter.trouble is None

    def close(self) -> None:
        if self.closing:
            return
        self.closing, deadline = True, monotonic() + CLOSE_TIMEOUT
        self._end_wait()
        _join(self._errands, deadline - CLOSE_TIMEOUT / 2)
        # The stream stays open until the last report is in, or the service would take this process to have left before it.
        self.reporter.hurry()
        _join([self._sender], deadline)
        self.closed = True
        self.timer.stop()
        self.link.stop()
        self.link.cut_off("the client is closed")
        _join([self.log.thread, *(lane.thread for _, lane in self.listeners)], monotonic() + DRAIN_TIMEOUT)

    def forked(self) -> "Runtime":
        """Returns a child's runtime, which is not started. It takes no lock, since a thread that is gone may hold any."""
        suffix = f".{os.getpid()}"
        instance = self.config.instance.encode()[: MAX_NAME - len(suffix)].decode(errors="ignore") + suffix
        child = Runtime(replace(self.config, instance=instance))
        child._views, child._policies, child._standing, child.level = self._views, self._policies, self._standing, self.level
        for listener, _ in self.listeners:
            child.listen(listener)
        if self.closing:
            child.close()
        # A call that was running at the fork may still end here. It is the parent's to report.
        self.closing = self.closed = True
        self.timer.running, self.lock = False, threading.RLock()
        for engine in self._all():
            engine.lock = threading.RLock()
        for replica in self.link.replicas:
            replica.disown()
        self.listeners, self.log = [], Log()
        return child

    # The link

    def wait_for_link(self) -> Wait | None:
        """Returns what a call should wait for, so that it is not decided on no view, or on one from before a freeze."""
        if not self.started:
            self.start()
        self._check_for_thaw()
        ready = self._ready
        if monotonic() < ready.until and not ready.done.done():
            return ready
        if self._starting:
            self._end_wait()
        return None

    def await_link(self) -> None:
        self._ready.block()

    def _end_wait(self) -> None:
        if self._starting:
            self._starting = False
            self.timer.at(0, self._refresh)
        with suppress(InvalidStateError):
            self._ready.done.set_result(None)

    def _frozen(self) -> bool:
        # The monotonic clock stands still while a machine is suspended. The wall clock does not.
        steady, wall = self._awake_at
        return max(monotonic() - steady, time.time() - wall) > FROZEN_AFTER

    def _check_for_thaw(self) -> None:
        if self._frozen() and self.online() and self.timer.running:
            self._note_awake()

    def _note_awake(self) -> None:
        with self._small_lock:
            if self._frozen():
                self.log.write(logging.DEBUG, THAWED)
                self._ready = Wait(Future(), monotonic() + LONGEST_WAIT)
                self.link.restart()
            self._awake_at = (monotonic(), time.time())

    def _watch_heartbeat(self) -> None:
        self._check_for_thaw()
        left = self.link.heard_at + CUT_OFF_AFTER - monotonic()
        self.timer.at(monotonic() + (left if left > 0 else 1), self._watch_heartbeat)
        if left <= 0 and self.link.error in (None, THAWED):
            self.link.cut_off(SILENT)

    def _link_changed(self) -> None:
        link = self.link
        # A thaw is routine for a serverless function. It is logged only if the service then cannot be reached.
        if link.error != THAWED:
            lost = link.error is not None
            if lost and not self._was_lost and not self.closing:
                self.log.write(logging.WARNING, "cut off from breakerd; local circuits take over: %s", link.error)
            elif self._was_lost and not lost:
                self.log.write(logging.INFO, "rejoined breakerd at %s", link.server)
            self._was_lost = lost
            self._end_wait()
        if link.connected != self._was_connected:
            self._was_connected = link.connected
            self.timer.at(0, self._refresh)

    # The breakers

    def add(self, name: str, code: policy.Layer, owner: object) -> Engine:
        with self.lock:
            self._engines[name] = self.in_use[name] = engine = Engine(self, name, code, owner)
            if self.started or self.closing:
                engine.apply(self._snapshot_for(name))
            return engine

    def _all(self) -> list[Engine]:
        with self.lock:
            return list(self._engines.values())

    def _refresh(self, event: decision.Input = "tick") -> None:
        for engine in self._all():
            engine.apply(event)

    def collect(self) -> None:
        for engine in self.in_use.copy().values():
            engine.apply()

    def _let_go(self) -> None:
        for name, engine in self.in_use.copy().items():
            if now_ms() - engine.core.outbox.used_at > max(IDLE_AFTER, engine.core.policy["window"]):
                del self.in_use[name]

    def _snapshot_for(self, name: str, rejoin: bool = False) -> decision.Snapshot:
        view, arrived = self._views.get(name) or (None, now_ms())
        file, overrides = policy.file_layer(self._policies, name), standing.covering(self._standing, name)
        return decision.Snapshot(view, now_ms() - arrived, file, self.level, rejoin, overrides)

    def _take_snapshot(self, snapshot: Json, new_stream: bool) -> None:
        arrived, policies = now_ms(), {}
        views = {view.name: (view, arrived) for view in map(View.read, snapshot.get("views") or ())}
        for pattern, layer in (snapshot.get("policies") or {}).items():
            with suppress(ValueError):  # a policy that this release cannot read costs no other
                policies[pattern] = policy.from_json(layer)
        with self.lock:
            rejoin = new_stream or self._identity != snapshot.get("identity")
            self._identity, self.level = snapshot.get("identity"), whole(snapshot, "protocol") or 1
            self._views, self._policies, self._standing = views, policies, standing.read_all(snapshot.get("standing"), arrived)
        for engine in self._all():
            engine.apply(self._snapshot_for(engine.name, rejoin))

    def take_view(self, view: View) -> None:
        with self.lock:
            held = self._views.get(view.name)
            if not view.name or (view.version <= (held[0].version if held else 0) and not view.unreadable):
                return
            if view.plain():
                self._views.pop(view.name, None)
            else:
                self._views[view.name] = (view, now_ms())
            if engine := self._engines.get(view.name):
                engine.apply(decision.NewView(view))

    # Changes of state

    def listen(self, listener: Callable[[Change], object]) -> None:
        def failed(error: BaseException) -> None:
            self.log.write(logging.ERROR, "an on_change listener raised %s", type(error).__name__, per_minute=1)

        self.listeners.append((listener, Lane(failed)))

    def announce(self, name: str, old: State, new: decision.Decision) -> None:
        if self.closed:
            return
        for listener, lane in self.listeners:
            lane.post(partial(listener, Change(name, old, new.state, new.local)))
        where = ("local" if new.local else "fleet") + (", shadow" if new.shadow else "")
        level = logging.WARNING if new.state == "open" else logging.INFO
        self.log.write(level, "circuit %s is %s, was %s (%s)", name, new.state, old, where)


def _join(threads: list[threading.Thread | None], deadline: float) -> bool:
    others = [thread for thread in threads if thread and thread is not threading.current_thread()]
    for thread in others:
        thread.join(max(0, deadline - monotonic()))
    return not any(thread.is_alive() for thread in others)
