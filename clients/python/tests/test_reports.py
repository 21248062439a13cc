"""What a client does with the service's views, and what it reports, against a scripted service."""

import contextvars
import queue
from contextlib import ExitStack

import pytest
from conftest import HOUR, WAIT_LIMIT, eventually, fail, forced_open, refusal, view

import breakerd

pytestmark = pytest.mark.usefixtures("long_waits")


def test_a_report_has_the_counts_and_the_policy_in_code(stand_in):
    stand_in.snapshot(view())
    with stand_in.connect() as client:
        dep = client.breaker("dep", call_timeout=5, max_wait=1.5, adaptive=False)
        for _ in range(3):
            dep.call(int)
        with dep.guard() as call:
            call.fail("throttled", retry_after=2)
        refusal(dep)
    assert [stand_in.total(field) for field in ("started", "successes", "failures", "ignored", "retry_after_ms")] == [
        5,
        3,
        1,
        1,
        2000,
    ]
    assert [entry["kinds"] for entry in stand_in.entries() if "kinds" in entry] == [{"throttled": 1}]
    assert stand_in.entries()[-1]["policy"] == {"max_wait": "1500ms", "adaptive": False}
    assert stand_in.reports[-1]["leaving"]


def test_a_call_that_began_before_a_change_of_state_is_late(stand_in):
    stand_in.snapshot(view())
    with stand_in.connect() as client:
        dep = client.breaker("dep")
        with dep.guard() as call:
            stand_in.push("view", **view("open", version=2, left_ms=HOUR * 1000))
            eventually(lambda: dep.state == "open")
            call.fail()
        assert refusal(dep) == "open"
    assert ([entry["late"] for entry in stand_in.entries() if "late" in entry], stand_in.total("failures")) == (
        [{"failures": 1}],
        0,
    )


def test_an_older_view_applies_only_in_a_receipt_or_a_snapshot(stand_in):
    stand_in.snapshot(forced_open() | {"version": 9})
    with stand_in.connect() as client:
        dep, marker = client.breaker("dep"), client.breaker("marker")
        stand_in.push("view", **view(version=8))
        stand_in.push("view", **forced_open("marker"))
        eventually(lambda: marker.state == "open")
        assert refusal(dep) == "forced_open"
        stand_in.on_report = lambda _: {"views": [view(version=8)]}
        assert (client.flush(WAIT_LIMIT), dep.state) == (True, "closed")
        stand_in.push("snapshot", views=[])
        eventually(lambda: marker.state == "closed")


def test_the_views_policy_beats_the_code_only_where_it_says_so(stand_in):
    stand_in.snapshot(view(policy={"max_concurrent": 1}))
    with stand_in.connect() as client, client.breaker("dep", max_concurrent=9, call_timeout=60).guard() as call:
        assert (refusal(client.breaker("dep")), call.timeout <= 60) == ("bulkhead", True)


def test_a_ramp_admits_a_tenth_at_first(stand_in):
    stand_in.snapshot(view(ramp_ms=100 * HOUR * 1000, ramp_left_ms=100 * HOUR * 1000))
    with stand_in.connect() as client:
        reasons = [refusal(client.breaker("dep")) for _ in range(2000)]
    assert 1700 < reasons.count("ramp") < 1900


def test_stuck_calls_are_reported_and_open_the_local_circuit_until_one_succeeds(stand_in):
    stand_in.snapshot(view(policy={"stuck_after_ms": 200}))
    with stand_in.connect() as client, ExitStack() as stack:
        dep = client.breaker("dep")
        calls = [stack.enter_context(dep.guard()) for _ in range(12)]
        entry = eventually(lambda: next((entry for entry in stand_in.entries() if entry.get("locally_open")), None))
        assert (entry["running"], entry["stuck"], entry.get("just_started")) == (12, 12, None)
        calls[0].succeed()
        assert (dep.state, dep.stats().failures) == ("closed", 0)


def test_a_probe_that_is_stuck_does_not_keep_other_probes_out(stand_in):
    circuit = {"window_ms": 1000, "failure_count": 1, "cooldown_ms": 1}
    stand_in.snapshot(view(policy={"stuck_after_ms": 50, "circuit": circuit}))
    with stand_in.connect() as client:
        dep = client.breaker("dep")
        fail(dep)
        eventually(lambda: dep.state == "half_open")
        with dep.guard():
            eventually(lambda: contextvars.Context().run(refusal, dep) is None)


def test_a_limited_breaker_with_no_rate_leaves_it_to_the_local_circuit_while_reports_are_lost(stand_in):
    stand_in.snapshot(view("open"))
    stand_in.on_report = lambda _: 400
    with stand_in.connect() as client:
        dep, changes = client.breaker("dep"), queue.Queue()
        eventually(lambda: dep.state == "half_open")
        client.on_change(changes.put)
        assert "400" in client.status().error
        dep.call(int)
        assert changes.get(timeout=WAIT_LIMIT) == breakerd.Change("dep", "half_open", "closed", local=True)
        stand_in.on_report = lambda _: None
        eventually(lambda: dep.state == "open")
        assert refusal(dep) == "open"


def test_a_standing_override_starts_and_ends_by_the_clients_clock(stand_in):
    stand_in.snapshot()
    with stand_in.connect() as client:
        changes = queue.Queue()
        client.on_change(lambda change: changes.put(change.new))
        client.breaker("dep")
        stand_in.push("snapshot", standing=[{"match": "d*", "state": "open", "starts_in_ms": 50, "ends_in_ms": 1000}, 7])
        assert [changes.get(timeout=WAIT_LIMIT) for _ in range(2)] == ["open", "closed"]


def test_a_view_that_cannot_be_read_costs_no_other(stand_in):
    stand_in.snapshot(view("melting"), view("open", name="odd", policy={"max_cost": "many"}), "junk", forced_open("good"))
    with stand_in.connect() as client:
        assert [refusal(client.breaker(name)) for name in ("dep", "odd", "good")] == [None, None, "forced_open"]


def test_a_prompt_grant_brings_each_outcome_without_the_pace(stand_in, monkeypatch):
    monkeypatch.setattr("breakerd._reporter.MIN_PACE", HOUR)
    monkeypatch.setattr("breakerd._reporter.MAX_PACE", HOUR)
    permits = [{"priority": "normal", "count": 9, "valid_ms": HOUR * 1000}]
    stand_in.snapshot(view(policy={"max_cost": 9}))
    stand_in.on_report = lambda _: {
        "grants": [{"name": "dep", "generation": "generation-closed", "prompt": True, "permits": permits}]
    }
    with stand_in.connect() as client:
        for calls in (1, 2, 3):
            client.breaker("dep").call(int)
            eventually(lambda calls=calls: stand_in.total("successes") == calls)
