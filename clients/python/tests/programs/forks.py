"""Forks with a client, as gunicorn and multiprocessing do, and prints its children's ids. Nothing here calls close."""

import json
import multiprocessing
import os
import stat
import sys
import threading
import time
from contextlib import suppress

import breakerd

breakerd._runtime.CLOSE_TIMEOUT = 30  # for a busy machine
imported = set(sys.modules)
client = breakerd.Client()
dep, forced = client.breaker("dep"), client.breaker("forced")
while not client.status().connected:
    time.sleep(0.01)
assert client.flush(30)
assert set(sys.modules) == imported, "a fork during a thread's import would leave the child waiting for that module for ever"


def sockets():
    found = []
    for descriptor in range(3, 64):
        with suppress(OSError):
            found += [descriptor] * stat.S_ISSOCK(os.fstat(descriptor).st_mode)
    return found


def work():
    assert (threading.active_count(), sockets()) == (1, []), "an unused client has a thread, or its parent's connection"
    with suppress(breakerd.Refused), forced.guard():
        raise AssertionError("the override is not obeyed")
    while not client.status().connected:
        time.sleep(0.01)
    with dep.guard() as call:
        call.fail()


def fork():
    """Forks while another thread holds the breaker's lock, which in the child nobody would release."""
    held, forked = threading.Event(), threading.Event()

    def hold():
        with dep._engine.lock:
            held.set()
            forked.wait()

    threading.Thread(target=hold).start()
    held.wait()
    if pid := os.fork():
        forked.set()
    return pid


children = []
for _ in range(2):
    with dep.guard() as running:
        children.append(fork())
        running.succeed()
    if children[-1] == 0:
        work()
        sys.exit()
    assert os.waitpid(children[-1], 0)[1] == 0

dep.call(int)
process = multiprocessing.get_context("fork").Process(target=work)
process.start()
process.join()
assert process.exitcode == 0
print(json.dumps([*children, process.pid]))
