"""An application that makes its client at import, as the docs show. Each server and pool of test_processes.py runs it."""

import os
import sys

if os.environ.get("PATCH_EARLY"):
    from gevent import monkey

    monkey.patch_all()

import _socket
import json
import stat
import time
from contextlib import closing, suppress

import breakerd

breakerd._runtime.CLOSE_TIMEOUT = 30  # for a busy machine
client = breakerd.Client()
dep, forced = client.breaker("dep"), client.breaker("forced")
if os.environ.get("CALL_AT_IMPORT"):
    client.breaker("warm-up").call(int)
    client.flush(30)


def work(_=None):
    """Makes one call that counts. It returns the process's id, and whether the other breaker refused."""
    while not client.status().connected:
        time.sleep(0.01)
    dep.call(int)
    with suppress(breakerd.Refused), forced.guard():
        return os.getpid(), False
    return os.getpid(), True


def connections():
    """Returns the local port of each of this process's connections to the service."""
    ports, service = [], int(os.environ["BREAKERD_SERVER"].rpartition(":")[2])
    for descriptor in range(3, 128):
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                with closing(_socket.socket(fileno=os.dup(descriptor))) as copy:
                    if copy.family == _socket.AF_INET and copy.getpeername()[1] == service:
                        ports.append(copy.getsockname()[1])
    return ports


def answer():
    return json.dumps([work(), connections()]).encode()


def wsgi(_, start_response):
    body = answer()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]


async def asgi(_scope, _receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": answer()})


if __name__ == "__main__":
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context(sys.argv[1])
    with ProcessPoolExecutor(2, context) as executor:
        results = list(executor.map(work, range(10)))
    pool = context.Pool(2, maxtasksperchild=3)
    results += pool.map(work, range(10), chunksize=1)
    pool.close()
    pool.join()
    print(json.dumps(results))
