import asyncio
import contextlib

import pytest

import breakerd


def awaited(breakers, function, **options):
    async def call(name):
        await asyncio.sleep(0)
        return function(name)

    return asyncio.run(breakerd.afailover(breakers, call, **options))


@pytest.mark.parametrize("failover", [breakerd.failover, awaited])
@pytest.mark.parametrize(
    ("east", "west", "idempotent", "want"),
    [
        ("ok", "ok", True, "east: east"),
        ("open", "ok", False, "west: west"),
        ("down", "ok", True, "east west: west"),
        ("down", "ok", False, "east: east is down"),
        ("declined", "ok", True, "east: east is declined"),
        ("refused inside", "ok", False, "east: inner refused the call: open"),
        ("down", "down", True, "east west: west is down"),
        ("down", "open", True, "east: east is down"),
        ("open", "full", True, ": west refused the call: bulkhead"),
        ("full", "open", True, ": east refused the call: bulkhead"),
    ],
)
def test_who_is_tried_and_what_is_raised(offline, failover, east, west, idempotent, want):
    conditions, tried = {"east": east, "west": west}, []
    breakers = [offline.breaker(name, max_concurrent=1, exclude=[ValueError]) for name in conditions]

    def ask(name):
        tried.append(name)
        if conditions[name] == "ok":
            return name
        if conditions[name] == "refused inside":
            raise breakerd.Refused("inner", "open", 0)
        raise (ValueError if conditions[name] == "declined" else OSError)(f"{name} is {conditions[name]}")

    with contextlib.ExitStack() as running:
        for breaker in breakers:
            if conditions[breaker.name] == "open":
                offline.force_open(breaker.name)
            if conditions[breaker.name] == "full":
                running.enter_context(breaker.guard())
        try:
            got = failover(breakers, ask, idempotent=idempotent)
        except Exception as error:
            got = error
    assert f"{' '.join(tried)}: {got}" == want


def test_a_coroutine_that_hangs_goes_on_at_its_timeout(offline):
    async def ask(name):
        if name == "east":
            await asyncio.Event().wait()
        return name

    breakers = [offline.breaker("east", call_timeout=0.01), offline.breaker("west")]
    assert asyncio.run(breakerd.afailover(breakers, ask, idempotent=True)) == "west"
    with pytest.raises(TypeError, match="afailover"):
        breakerd.failover(breakers, ask)


@pytest.mark.parametrize("breakers", [[], ["east"], None])
def test_it_needs_breakers(breakers):
    with pytest.raises(TypeError, match="list of breakers"):
        breakerd.failover(breakers, str)
