"""The client's threads. They are all daemons, so none keeps a process alive.

Locks, queues and threads are looked up in their modules when they are made, so they are gevent's once it has patched those.
"""

import heapq
import itertools
import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

# How far a listener or the log may fall behind before it loses its oldest events.
BACKLOG = 4096
CHANGE_LINES_PER_MINUTE = 100
STEP_ASIDE_FOR = 0.0001

logger = logging.getLogger("breakerd")

Job = Callable[[], object]


def start_thread(name: str, job: Job) -> threading.Thread | None:
    """Returns None if the process has no room for a thread, or is ending."""
    thread = threading.Thread(target=job, name=f"breakerd-{name}", daemon=True)
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread


class FairLock:
    """A reentrant lock that steps aside for those who wait.

    With Python's own, a caller that retries refusals in a loop takes it again before a waiter has woken. That
    starves the client's threads, whose reports then seem unanswered.
    """

    def __init__(self) -> None:
        self.inner = threading.RLock()
        self._waiters: list[None] = []

    def __enter__(self) -> None:
        if not self.inner.acquire(blocking=False):
            self._waiters.append(None)
            try:
                self.inner.acquire()
            finally:
                self._waiters.pop()

    def __exit__(self, *_: object) -> None:
        self.inner.release()
        if self._waiters:
            time.sleep(STEP_ASIDE_FOR)


class Lane:
    """Runs the application's code in order, on a thread of its own, so that it cannot hold up or break a call."""

    def __init__(self, on_error: Callable[[BaseException], object] = lambda _: None) -> None:
        self._jobs: deque[Job] = deque(maxlen=BACKLOG)
        self._lock = threading.RLock()
        self._on_error = on_error
        # There is a thread only while there are jobs.
        self.thread: threading.Thread | None = None

    def post(self, job: Job) -> None:
        with self._lock:
            self._jobs.append(job)
            self.thread = self.thread or start_thread("events", self._drain)

    def _drain(self) -> None:
        while True:
            with self._lock:
                if not self._jobs:
                    self.thread = None
                    return
                job = self._jobs.popleft()
            try:
                job()
            except BaseException as error:
                self._on_error(error)


class Log(Lane):
    def __init__(self) -> None:
        super().__init__()
        self._minute_ends = 0.0
        self._lines: dict[str, int] = {}

    def write(self, level: int, message: str, *args: object, per_minute: int = CHANGE_LINES_PER_MINUTE) -> None:
        """Writes a line, unless this minute has had too many with the same message."""
        if monotonic() >= self._minute_ends:
            self._minute_ends, self._lines = monotonic() + 60, {}
        self._lines[message] = lines = self._lines.get(message, 0) + 1
        if lines <= per_minute:
            self.post(lambda: logger.log(level, message, *args))


class Timer:
    """Runs short jobs at their times. `at` takes no lock, so a finalizer or a signal handler may call it."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._inbox: queue.SimpleQueue[tuple[float, Job] | None] = queue.SimpleQueue()
        self.running = True

    def start(self) -> None:
        self.running = self.running and start_thread("timer", self._run) is not None

    def stop(self) -> None:
        self.running = False
        self._inbox.put(None)

    def at(self, when: float, job: Job) -> bool:
        """Returns False, and drops the job, if the timer is not running."""
        if self.running:
            self._inbox.put((when, job))
        return self.running

    def _run(self) -> None:
        jobs: list[tuple[float, int, Job]] = []
        order = itertools.count()
        while self.running:
            while self.running and jobs and jobs[0][0] <= monotonic():
                try:
                    heapq.heappop(jobs)[2]()
                except Exception as error:
                    self._log.write(logging.ERROR, "a fault in the breakerd client: %r", error, per_minute=1)
            with suppress(queue.Empty):
                posted = self._inbox.get(timeout=min(max(0, jobs[0][0] - monotonic()), 60) if jobs else None)
                if posted is None:
                    return
                heapq.heappush(jobs, (posted[0], next(order), posted[1]))
