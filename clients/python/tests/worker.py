"""The worker that test/conformance drives. clients/README.md has its commands."""

import asyncio
import json
import logging
import os
import ssl
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import asdict

import breakerd

DURATIONS = {name for name, hint in breakerd.Policy.__annotations__.items() if "timedelta" in str(hint)}


class Planned(Exception):
    def __init__(self, command):
        self.outcome = breakerd.Outcome(command["outcome"])
        self.failure_kind, self.retry_after = command.get("kind"), command.get("retry_after_ms", 0) / 1000


def classify(error):
    return error.outcome


def act(command):
    if command["outcome"] != "success":
        raise Planned(command)


class Worker:
    """Whole calls are plain ones, and those that go on running are tasks, so the scenarios cover both."""

    def __init__(self, client):
        self.client = client
        self.breakers, self.changes, self.held = {}, defaultdict(list), defaultdict(list)
        client.on_change(lambda change: self.changes[change.name].append(change.new))

    async def breaker(self, name, policy=(), **_):
        options = {field: value / 1000 if field in DURATIONS else value for field, value in dict(policy).items()}
        try:
            self.breakers[name] = self.client.breaker(name, classify=classify, **options)
        except (TypeError, ValueError) as error:
            return {"error": str(error)}
        return {}

    async def call(self, **command):
        return await asyncio.to_thread(self._call, **command)

    def _call(self, name, count, priority=None, cost=None, **command):
        refused = Counter()
        for _ in range(count):
            try:
                with suppress(Planned), self.breakers[name].guard(priority=priority, cost=cost):
                    act(command)
            except breakerd.Refused as refusal:
                refused[refusal.reason] += 1
            except ValueError as error:
                return {"error": str(error)}
        return {"made": count - refused.total(), "refused": refused}

    async def start(self, name, priority=None, cost=None, **_):
        reply, result = asyncio.Future(), asyncio.Future()

        async def hold():
            try:
                async with self.breakers[name].guard(priority=priority, cost=cost):
                    reply.set_result({"made": 1})
                    act(await asyncio.shield(result))
            except breakerd.Refused as refusal:
                reply.set_result({"refused": {refusal.reason: 1}})
            except ValueError as error:
                reply.set_result({"error": str(error)})
            except (Planned, asyncio.TimeoutError):
                pass

        self.held[name].append((asyncio.create_task(hold()), result))
        return await reply

    async def finish(self, name, **command):
        for task, result in self.held.pop(name, ()):
            result.set_result(command)
            await task
        return {}

    async def state(self, name, **_):
        return {"state": self.breakers[name].state, "changes": self.changes[name]}

    async def status(self, **_):
        return asdict(self.client.status())

    async def flush(self, **_):
        return {} if await self.client.aflush(30) else {"error": self.client.status().error or "the flush timed out"}


async def main():
    authority = os.environ.get("WORKER_CA_FILE")
    async with breakerd.Client(tls=ssl.create_default_context(cafile=authority) if authority else None) as client:
        worker = Worker(client)
        while line := await asyncio.to_thread(sys.stdin.readline):
            command = json.loads(line)
            print(json.dumps(await getattr(worker, command["do"])(**command)), flush=True)


if __name__ == "__main__":
    logging.basicConfig(level=logging.DEBUG, format="%(asctime)s %(message)s")
    asyncio.run(main())
