"""Makes each process a member of the fleet, however it came to be: started, forked with or without Python's hooks, or patched.

A forked child makes nothing until it uses the client. Many never do, and a gevent worker patches the locks only after its fork.
"""

import atexit
import multiprocessing.util
import os
import sys
import threading
import weakref
from collections.abc import Callable
from dataclasses import replace

from ._background import logger
from ._config import MAX_NAME, Config
from ._runtime import Listener, Runtime
from ._view import Fleet

NO_THREADS = "uWSGI runs no threads between requests, so overrides come late and outcomes are lost; give it --enable-threads"

_locks: dict[int, "threading.RLock"] = {}
_members: weakref.WeakSet["Membership"] = weakref.WeakSet()
# The runtimes that have threads, and so need closing at exit even if the application has dropped their client.
_open: dict["Membership", None] = {}
# While a test isolates the process, each entry makes the runtime that a client gets in place of its own. The last one holds.
stand_ins: list[Callable[[list[Listener]], Runtime]] = []


def process_lock() -> "threading.RLock":
    """Returns a lock that no thread of a parent process can be holding."""
    return _locks.get(os.getpid()) or _locks.setdefault(os.getpid(), threading.RLock())


class Membership:
    """A client's place in the fleet, which outlasts its runtimes."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.listeners: list[Listener] = []
        self._runtime: Runtime | None = None
        # What the last runtime knew, for a child that cannot reach the service.
        self._fleet = Fleet({}, 0)
        self._first_pid = self._pid = os.getpid()
        self._closed = False
        _members.add(self)

    def is_started(self) -> bool:
        self._notice_fork()
        return self._runtime is not None

    def runtime(self) -> Runtime:
        """Returns this process's runtime, which it starts if there is none."""
        self._notice_fork()
        if runtime := self._runtime:
            return runtime
        with process_lock():
            if runtime := self._runtime:
                return runtime
            runtime = self._runtime = stand_ins[-1](self.listeners) if stand_ins else self._new_runtime()
        if self._closed:
            runtime.close()
        else:
            _open[self] = None
            _close_when_celery_exits()
            runtime.start()
            if not getattr(sys.modules.get("uwsgi"), "has_threads", True):
                logger.error(NO_THREADS)  # from this thread, since no other may get to run
        return runtime

    def _new_runtime(self) -> Runtime:
        config = self.config
        if self._pid != self._first_pid:
            suffix = f".{self._pid}"
            config = replace(config, instance=config.instance.encode()[: MAX_NAME - len(suffix)].decode(errors="ignore") + suffix)
        return Runtime(config, self._fleet, self.listeners)

    def _notice_fork(self) -> None:
        """uWSGI runs no hook after a fork, so every call that needs a decision looks for one."""
        if self._pid == os.getpid():
            return
        with process_lock():
            if self._pid != os.getpid() and (parents := self._runtime):
                parents.disown()
                self._runtime, self._fleet = None, self._fleet if stand_ins else parents.fleet
            self._pid = os.getpid()

    def restart(self) -> None:
        """Closes the runtime, so that the next use makes another."""
        if self.is_started() and (runtime := self._runtime):
            self._runtime = None
            runtime.close()

    def close(self) -> None:
        self._closed = True
        _open.pop(self, None)
        if self.is_started() and self._runtime:
            self._runtime.close()


def can_start_early() -> bool:
    """uWSGI's master forks without taking the interpreter's lock. A thread that held it then would hang the worker."""
    worker_id = getattr(sys.modules.get("uwsgi"), "worker_id", None)
    return worker_id is None or worker_id() != 0


def restart_all() -> None:
    for member in list(_members):
        member.restart()


def _close_all(**_: object) -> None:
    for member in list(_open):
        member.close()


def _close_when_celery_exits() -> None:
    """A worker of its pool ends with os._exit, which skips atexit."""
    if signals := sys.modules.get("celery.signals"):
        signals.worker_process_shutdown.connect(_close_all)


def _close_when_multiprocessing_exits(_: object) -> None:
    """So does a child of multiprocessing, but it runs its finalizers first. It drops those that it had before it began."""
    multiprocessing.util.Finalize(None, _close_all, exitpriority=0)


def _before_fork() -> None:
    """Gives a new client a moment to connect. Its child then has a snapshot, and no lock that a first lookup was holding."""
    for member in list(_open):
        if member.is_started():
            member.runtime().ready.block()


def _after_fork() -> None:
    for member in list(_members):
        member.is_started()
    _locks.clear()  # the lock is made again at the first use, which may be after gevent's patch


atexit.register(_close_all)
_close_when_multiprocessing_exits(None)
multiprocessing.util.register_after_fork(_close_all, _close_when_multiprocessing_exits)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
