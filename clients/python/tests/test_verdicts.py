"""A verdict is about the work, even if that is deferred, grouped, or timed out from inside."""

import asyncio
import gc
import sys
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from conftest import HOUR, eventually, fail, refusal, tally

import breakerd

since_3_11 = pytest.mark.skipif(sys.version_info < (3, 11), reason="needs exception groups and Task.cancelling")


async def hang():
    await asyncio.Event().wait()


async def divide(by):
    await asyncio.sleep(0)
    return 6 / by


class Awaitable:
    def __init__(self, by):
        self._by = by

    def __await__(self):
        return divide(self._by).__await__()


@pytest.mark.parametrize("defer", [divide, Awaitable, lambda by: asyncio.create_task(divide(by))])
def test_work_that_a_function_returns_is_judged_at_its_end(offline, defer):
    dep = offline.breaker("dep", max_concurrent=1)

    async def main():
        for _ in range(2):
            work = dep.call(lambda: defer(2))
            assert refusal(dep) == "bulkhead"
            assert await work == 3
            with pytest.raises(ZeroDivisionError):
                await dep.call(lambda: defer(0))

    asyncio.run(main())
    assert tally(dep) == {"successes": 2, "failures": 2}


def test_a_coroutine_that_is_returned_has_the_timeout_and_the_fallback(offline):
    dep = offline.breaker("dep", call_timeout="10ms")
    assert asyncio.run(dep.guard(fallback=type).call(lambda: hang())) is asyncio.TimeoutError


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_work_that_never_runs_is_ignored_and_frees_its_slot(offline):
    dep = offline.breaker("dep", max_concurrent=1)
    dep.call(lambda: divide(1))
    gc.collect()
    eventually(lambda: tally(dep) == {"ignored": 1} and not dep._engine.slots)
    dep.call(Future).cancel()
    assert (tally(dep), refusal(dep)) == ({"ignored": 2}, None)


def test_a_generator_that_is_returned_is_judged_at_its_end_and_an_async_one_is_an_error(offline):
    async def rows():
        yield 1

    dep = offline.breaker("dep")
    assert list(dep.call(lambda: (6 / by for by in (2, 3)))) == [3, 2]
    with pytest.raises(ZeroDivisionError):
        list(dep.call(lambda: (6 / by for by in (2, 0))))
    with pytest.raises(TypeError, match="async generator"):
        dep.call(lambda: rows())
    with pytest.raises(ZeroDivisionError):
        list(dep.call(map, (6).__truediv__, [0]))
    with pytest.raises(TypeError, match="context manager"):
        dep.call(handed_on, dep)
    assert tally(dep) == {"successes": 1, "failures": 2, "ignored": 2}


@asynccontextmanager
async def handed_on(breaker):
    async with AsyncExitStack() as stack:
        yield await stack.enter_async_context(breaker.guard())


@pytest.mark.parametrize("guard", [breakerd.Breaker.guard, handed_on])
@pytest.mark.parametrize("step", [anext, lambda rows: anext(rows, None)])
def test_a_timeout_in_a_generator_cancels_the_generator_and_never_its_reader(offline, guard, step):
    dep = offline.breaker("dep", call_timeout="20ms")

    async def rows():
        async with guard(dep):
            yield 1
            await hang()

    async def main():
        reading = rows()
        await step(reading)
        await asyncio.to_thread(eventually, lambda: tally(dep))
        await asyncio.sleep(0.001)  # the deadline's timer is due, so it fires first
        with pytest.raises(asyncio.TimeoutError):
            await step(reading)

    asyncio.run(main())
    assert dep.stats().failure_kinds == {"timeout": 1}


def test_a_guard_inside_a_context_manager_cancels_that_managers_block(offline):
    async def main():
        async with handed_on(offline.breaker("dep", call_timeout="10ms")):
            await hang()

    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(main())


@since_3_11
def test_work_that_cancels_itself_has_timed_out(offline):
    dep = offline.breaker("dep", call_timeout=HOUR)

    async def give_up():
        task = asyncio.create_task(hang())
        asyncio.get_running_loop().call_soon(task.cancel)
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(dep.call(give_up))
    assert dep.stats().failure_kinds == {"timeout": 1}


@since_3_11
def test_a_group_is_judged_by_what_it_holds(offline):
    group = BaseExceptionGroup  # noqa: F821 - Python 3.10 skips this test
    dep, refused = offline.breaker("dep", exclude=[ArithmeticError]), breakerd.Refused("inner", "open", 1)

    async def in_a_task_group():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(divide(0))

    with pytest.raises(group):
        asyncio.run(dep.call(in_a_task_group))
    fail(dep, group("", [refused]))
    fail(dep, group("", [ZeroDivisionError(), group("", [refused, TimeoutError()])]))
    assert (tally(dep), dep.stats().failure_kinds) == ({"successes": 1, "ignored": 1, "failures": 1}, {"timeout": 1})
    assert breakerd.refusal_in(group("", [refused])) is refused
