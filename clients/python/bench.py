"""Measures a closed call beside the circuitbreaker package, in one run, with the client connected and reporting.

python bench.py PATH_TO_BREAKERD

It counts the CPU time of the whole process, so the client's own threads are in it.
"""

import argparse
import asyncio
import re
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version

import circuitbreaker

import breakerd


def work():
    pass


async def async_work():
    pass


def calling(function):
    def run(calls):
        for _ in range(calls):
            function()

    return run


def awaiting(function):
    async def run(calls):
        for _ in range(calls):
            await function()

    return lambda calls: asyncio.run(run(calls))


def measure(client, calls, rounds):
    window, adaptive = client.breaker("window", adaptive=False), client.breaker("adaptive")
    bulkhead = client.breaker("bulkhead", max_concurrent=100)
    quota = client.breaker("quota", rate_limit="1000000000/s", max_wait=5)

    def blocks(calls):
        for _ in range(calls):
            with window.guard():
                work()

    # Each row has its peer's name, and a way to make so many calls.
    rows = {
        "no breaker": ("circuitbreaker", calling(work)),
        "decorator, bulkhead": ("circuitbreaker", calling(bulkhead(work))),
        "circuitbreaker": ("circuitbreaker", calling(circuitbreaker.circuit(work))),
        "decorator": ("circuitbreaker", calling(window(work))),
        "decorator, adaptive": ("circuitbreaker", calling(adaptive(work))),
        "decorator, rate_limit": ("circuitbreaker", calling(quota(work))),
        "with block": ("circuitbreaker", blocks),
        "circuitbreaker, async": ("circuitbreaker, async", awaiting(circuitbreaker.circuit(async_work))),
        "decorator, async": ("circuitbreaker, async", awaiting(window(async_work))),
    }
    costs = {name: [] for name in rows}
    for _ in range(rounds):
        for name, (_, run) in rows.items():
            began = time.process_time()
            run(calls)
            assert client.flush(30), client.status().error
            costs[name].append((time.process_time() - began) / calls * 1e9)
    assert adaptive.stats().successes == calls * rounds
    print(f"Python {sys.version.split()[0]}, circuitbreaker {version('circuitbreaker')}; the median of {rounds} rounds")
    for name, (peer, _) in rows.items():
        # Rounds are compared in pairs, which cancels most of a change in the machine's speed.
        ratio = statistics.median(own / other for own, other in zip(costs[name], costs[peer], strict=True))
        print(f"{name:24}{statistics.median(costs[name]):7.0f} ns {ratio:6.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("breakerd")
    parser.add_argument("--calls", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as data:
        argv = [args.breakerd, "serve", "--listen", "127.0.0.1:0", "--data-dir", data]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as service:
            try:
                url = next(found[1] for line in service.stdout if (found := re.search(r"listening on (\S+)", line)))
                with breakerd.Client([url]) as client:
                    measure(client, args.calls, args.rounds)
            finally:
                service.kill()
