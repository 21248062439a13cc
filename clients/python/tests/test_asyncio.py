import asyncio
import inspect

import pytest
from conftest import HOUR, eventually, tally

import breakerd


async def hang():
    await asyncio.Event().wait()


def test_a_block_and_a_coroutine_are_judged_at_their_end(offline):
    dep = offline.breaker("dep")

    async def divide(by):
        await asyncio.sleep(0)
        return 6 / by

    async def block(by):
        async with dep.guard():
            return await divide(by)

    async def main():
        for guarded in (dep(divide), block, lambda by: dep.call(divide, by)):
            assert [await guarded(2), await guarded(3)] == [3, 2]
            with pytest.raises(ZeroDivisionError):
                await guarded(0)

    asyncio.run(main())
    assert tally(dep) == {"successes": 6, "failures": 3}
    assert inspect.iscoroutinefunction(dep(divide))


def test_call_timeout_cancels_the_call_and_leaves_its_task_running(offline):
    dep = offline.breaker("dep", call_timeout="10ms")

    async def stale(error):
        return type(error)

    async def main():
        with pytest.raises(asyncio.TimeoutError):
            await dep.call(hang)
        return await dep.guard(fallback=stale)(hang)()

    assert asyncio.run(main()) is asyncio.TimeoutError
    assert dep.stats().failure_kinds == {"timeout": 2}


def test_a_cancelled_call_is_ignored_frees_its_slot_and_has_no_fallback(offline):
    dep = offline.breaker("dep", max_concurrent=1, call_timeout=HOUR)

    async def main():
        for _ in range(2):
            task = asyncio.create_task(dep.guard(fallback=repr)(hang)())
            await asyncio.sleep(0)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(main())
    assert tally(dep) == {"ignored": 2}


@pytest.mark.parametrize(("policy", "counted"), [({}, "failures"), ({"hang_after": HOUR}, "ignored")])
def test_the_callers_timeout_is_a_failure_unless_it_is_under_hang_after(offline, policy, counted):
    dep = offline.breaker("dep", **policy)
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(dep.guard(timeout=0.01)(hang)())
    assert tally(dep) == {counted: 1}


@pytest.mark.usefixtures("long_waits")
def test_the_loop_runs_while_a_call_waits_for_the_first_snapshot(stand_in):
    async def main():
        async with breakerd.Client([stand_in.url]) as client:
            task = asyncio.create_task(client.breaker("dep").call(hang))
            await asyncio.sleep(0)
            stand_in.snapshot({"name": "dep", "version": 1, "state": "open", "forced": True, "forever": True})
            with pytest.raises(breakerd.Refused, match="forced_open"):
                await task

    asyncio.run(main())


@pytest.mark.usefixtures("long_waits")
def test_of_many_tasks_one_is_the_fleets_probe(service):
    service.half_open("tasks")

    async def main():
        client, finish = await asyncio.to_thread(service.connect), asyncio.Event()
        async with client:
            dep = client.breaker("tasks", ramp=0)
            pending = {asyncio.create_task(dep.call(finish.wait)) for _ in range(20)}
            while len(pending) > 1:
                refused, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
                assert {task.exception().reason for task in refused} == {"half_open"}
            finish.set()
            await pending.pop()
            await asyncio.to_thread(eventually, lambda: dep.state == service.show("tasks")["state"] == "closed")

    asyncio.run(main())
