"""Quotas, priorities and costs: in the test kit, against a scripted service, and against the real one."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import HOUR, WAIT_LIMIT, eventually, refusal, tally, view

import breakerd

LIMITED = view(policy={"max_cost": 100})


def waiting(breaker):
    return sum(len(lane.waiting) for lane in breaker._engine.permits.lanes)


def grant(*permits, state="closed", **fields):
    return {"grants": [{"name": "dep", "generation": f"generation-{state}", "permits": permits, **fields}]}


def answering(stand_in, state="closed", **answer):
    """Gives each want of a waiting call the same answer. It returns the list of those wants."""
    asked = []

    def on_report(report):
        wants = [want for entry in report["breakers"] for want in entry.get("wants", ()) if "costs" in want]
        asked.extend(wants)
        return grant(*({"priority": want["priority"], **answer} for want in wants), state=state)

    stand_in.on_report = on_report
    return asked


def test_the_test_kit_enforces_a_limit_whole(offline):
    dep = offline.breaker("dep", rate_limit="10/h")
    dep.guard(cost=6).call(int)
    with breakerd.cost(3):
        dep.call(int)
        with pytest.raises(breakerd.Refused, match="rate_limit") as caught:
            dep.call(int)
        dep.guard(cost=1).call(int)
    assert HOUR - WAIT_LIMIT < caught.value.retry_after <= HOUR
    assert (refusal(dep), dep.state, tally(dep)) == ("rate_limit", "closed", {"successes": 3})
    offline.reset("dep")
    assert refusal(dep) is None


def test_waiting_tasks_are_served_by_their_ambient_priority(offline):
    dep, served = offline.breaker("dep", rate_limit="3/s", max_wait=HOUR), []

    @dep
    async def note(name):
        served.append(name)

    async def main():
        await dep.guard(cost=3).call(asyncio.sleep, 0)
        tasks = []
        for name in ("background", "normal", "critical"):
            with breakerd.priority(name):
                tasks.append(asyncio.create_task(note(name)))
        await asyncio.gather(*tasks)

    asyncio.run(main())
    assert served == ["critical", "normal", "background"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priority": "high"}, "write critical, normal or background"),
        ({"priority": 1}, "write critical"),
        ({"cost": -1}, "a whole number from 1"),
        ({"cost": 0}, "a whole number from 1"),
        ({"cost": 1.5}, "a whole number from 1"),
        ({"cost": True}, "a whole number from 1"),
        ({"cost": "2"}, "a whole number from 1"),
        ({"cost": 11}, "allows only 10 in its period; split the call"),
    ],
)
def test_a_bad_priority_or_cost_is_an_error_that_counts_as_nothing(offline, options, message):
    dep, ((name, value),) = offline.breaker("dep", rate_limit="10/s"), options.items()
    with pytest.raises(ValueError, match=message):
        dep.guard(fallback=repr, **options).call(pytest.fail)
    with pytest.raises(ValueError, match=message), getattr(breakerd, name)(value):
        dep.call(pytest.fail)
    assert (tally(dep), dep.stats().refusals) == ({}, {})


def test_shadow_mode_shows_what_a_limit_would_refuse_and_never_waits(offline):
    dep = offline.breaker("dep", rate_limit="1/h", max_wait=2 * HOUR, shadow=True)
    for cost in (1, 1, 5):
        dep.guard(cost=cost).call(int)
    assert (tally(dep), dep.stats().refusals) == ({"successes": 3}, {"rate_limit": 2})


def test_a_call_waits_for_at_most_half_of_its_deadline(offline):
    dep = offline.breaker("dep", rate_limit="1/m", max_wait=HOUR)
    dep.call(int)
    with pytest.raises(breakerd.Refused, match="rate_limit"):
        dep.guard(timeout=65).call(int)


def test_waiters_are_bounded_a_cancelled_one_gives_up_its_place_and_closing_frees_the_rest(offline, monkeypatch):
    monkeypatch.setattr("breakerd._permits.MAX_WAITERS", 2)
    dep = offline.breaker("dep", rate_limit="1/m", max_wait=HOUR)
    dep.call(int)

    async def main():
        cancelled, stays = (asyncio.create_task(dep.call(asyncio.sleep, 0)) for _ in range(2))
        await asyncio.sleep(0)
        assert (waiting(dep), refusal(dep)) == (2, "rate_limit")
        cancelled.cancel()
        await asyncio.wait([cancelled])
        thread = asyncio.create_task(asyncio.to_thread(refusal, dep))
        await asyncio.to_thread(eventually, lambda: waiting(dep) == 2)
        await offline.aclose()
        with pytest.raises(breakerd.Refused, match="rate_limit"):
            await stays
        assert await thread == "rate_limit"

    asyncio.run(main())
    assert tally(dep) == {"successes": 1}


def test_forcing_a_breaker_open_refuses_its_waiters(offline):
    dep = offline.breaker("dep", rate_limit="1/m", max_wait=HOUR)
    dep.call(int)
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(refusal, dep)
        eventually(lambda: waiting(dep))
        offline.force_open("dep")
        assert waiter.result(WAIT_LIMIT) == "forced_open"


@pytest.mark.usefixtures("long_waits")
def test_held_permits_need_no_ask_and_none_is_spent_twice(stand_in):
    stand_in.snapshot(view(policy={"max_cost": 10_000}))
    asked = answering(stand_in, count=2000, valid_ms=HOUR * 1000, ask_after_ms=HOUR * 1000, reason="rate_limit")
    with stand_in.connect() as client, ThreadPoolExecutor(4) as pool:
        dep = client.breaker("dep")
        guarded = dep.guard(cost=2, fallback=lambda _: 0)(lambda: 1)
        assert guarded() == 1
        assert sum(pool.map(lambda _: sum(guarded() for _ in range(300)), range(4))) == 999
        assert (len(asked), asked[0]["costs"], asked[0]["offered"]) == (1, [2], 2)
        assert client.flush(WAIT_LIMIT)
    assert [stand_in.total(field) for field in ("started", "successes", "refused")] == [1000, 1000, 201]


@pytest.mark.usefixtures("long_waits")
def test_told_no_a_priority_refuses_from_memory_until_a_new_version(stand_in):
    stand_in.snapshot(view("open"))
    asked = answering(stand_in, "open", ask_after_ms=HOUR * 1000, reason="open")
    with stand_in.connect() as client:
        dep = client.breaker("dep")
        assert [refusal(dep), refusal(dep), len(asked)] == ["open", "open", 1]
        with breakerd.priority("critical"), breakerd.cost(50):
            assert refusal(dep) == "open"
        assert (asked[1]["priority"], asked[1]["costs"]) == ("critical", [1]), "a cost counts only against a rate_limit"
        answering(stand_in, "open", count=1)
        stand_in.push("view", **view("open", version=2))
        eventually(lambda: refusal(dep) is None)


@pytest.mark.usefixtures("long_waits")
def test_a_new_generation_drops_the_permits_and_a_grant_for_another_gives_none(stand_in):
    stand_in.snapshot(LIMITED)
    answering(stand_in, count=50, valid_ms=HOUR * 1000)
    with stand_in.connect() as client:
        dep = client.breaker("dep")
        assert refusal(dep) is None
        stand_in.push("view", **view("half_open", version=2))
        eventually(lambda: dep.state == "half_open")
        assert refusal(dep) == "half_open"


@pytest.mark.usefixtures("long_waits")
def test_permits_that_expire_are_reported_as_unused(stand_in):
    stand_in.snapshot(LIMITED)
    answering(stand_in, count=5, valid_ms=20)
    with stand_in.connect() as client:
        client.breaker("dep").call(int)
        assert eventually(lambda: stand_in.total("unused")) == 4


@pytest.mark.usefixtures("long_waits")
def test_a_configured_name_waits_for_its_first_view(stand_in):
    stand_in.snapshot(configured=["d*"])
    stand_in.on_report = lambda _: {"views": [LIMITED]}
    with stand_in.connect() as client:
        assert refusal(client.breaker("dep")) == "rate_limit"


def test_an_ask_with_no_answer_leaves_a_breaker_to_its_own_rate_until_a_report_is_taken(stand_in):
    stand_in.snapshot(LIMITED)
    stand_in.on_report = lambda _: grant(own_rate={"per_second": 50, "max_per_second": 70})
    with stand_in.connect() as client:
        dep, thawed = client.breaker("dep"), threading.Event()
        eventually(lambda: dep._engine._own_rate)
        stand_in.on_report = lambda _: thawed.wait(WAIT_LIMIT) and None
        eventually(lambda: refusal(dep) is None)
        thawed.set()
        eventually(lambda: dep._engine.connected)
        assert refusal(dep) == "rate_limit"
        eventually(lambda: any(entry.get("own_per_second") == 70 for entry in stand_in.entries()))


def test_a_process_that_never_reached_the_service_takes_a_tenth_of_the_limit(dead_url):
    with breakerd.Client([dead_url]) as client:
        dep = client.breaker("dep", rate_limit="600/m")
        refusal(dep)
        assert dep._engine.permits.own.bounds == (1, 1)


@pytest.mark.usefixtures("long_waits")
def test_two_clients_share_one_limit_on_the_real_service(service):
    with service.connect() as one, service.connect() as other, ThreadPoolExecutor(8) as pool:
        breakers = [client.breaker("quota", rate_limit="20/s", max_wait=HOUR) for client in (one, other)]
        made = sorted(pool.map(lambda n: breakers[n % 2].call(time.monotonic), range(45)))
    assert made[-1] - made[0] > 1, "more than two periods' permits were spent within one"


def test_at_a_slow_pace_only_critical_calls_ask_as_soon_as_a_view_comes(stand_in, monkeypatch):
    monkeypatch.setattr("breakerd._reporter.MAX_PACE", HOUR)
    stand_in.snapshot()
    asked = answering(stand_in, "half_open", count=1, valid_ms=HOUR * 1000)
    answer = stand_in.on_report
    stand_in.on_report = lambda report: answer(report) | {"pace_ms": HOUR * 1000}
    with stand_in.connect() as client:
        dep = client.breaker("dep")
        dep.call(int)
        client.flush()
        stand_in.push("view", **view("half_open", 2))
        eventually(lambda: dep.state == "half_open")
        assert (refusal(dep), dep.guard(priority="critical").call(int)) == ("half_open", 0)
        assert [want["priority"] for want in asked] == ["critical"]
