"""What a call counts as, on a client with no service."""

import logging
import pickle
import queue
import socket
import ssl
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from conftest import HOUR, WAIT_LIMIT, eventually, fail, refusal, tally

import breakerd
from breakerd import Outcome


def half_open(client, **policy):
    breaker = client.breaker("dep", failure_count=1, cooldown="1ms", ramp=0, **policy)
    fail(breaker)
    eventually(lambda: breaker.state == "half_open")
    return breaker


def test_every_way_to_call_passes_results_and_errors_through(offline):
    dep = offline.breaker("dep")

    def divide(a, *, by):
        """Divides."""
        return a / by

    def block(a, *, by):
        with dep.guard():
            return divide(a, by=by)

    for guarded in (dep(divide), dep.guard()(divide), block, lambda a, by: dep.call(divide, a, by=by)):
        assert [guarded(6, by=3), guarded(6, by=2)] == [2, 3]
        with pytest.raises(ZeroDivisionError):
            guarded(1, by=0)
    assert tally(dep) == {"successes": 8, "failures": 4}
    assert (dep(divide).__name__, dep(divide).__doc__) == ("divide", "Divides.")


def test_a_refusal_says_why_and_for_how_long(offline):
    dep = offline.breaker("dep", failure_count=2, cooldown=60, jitter_percent=0)
    fail(dep)
    fail(dep)
    with pytest.raises(breakerd.Refused, match="dep refused the call: local_open") as caught:
        dep.call(pytest.fail, "the call was made")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.name, copy.reason, dep.state) == ("dep", "local_open", "open")
    assert 60 - WAIT_LIMIT < copy.retry_after <= 60


def test_the_test_kit_forces_a_breaker_before_and_after_it_exists(offline):
    offline.force_open("dep")
    dep = offline.breaker("dep", failure_count=1)
    assert refusal(dep) == "forced_open"
    offline.force_closed("dep")
    fail(dep)
    assert refusal(dep) is None
    offline.reset("dep")
    fail(dep)
    assert refusal(dep) == "local_open"
    offline.reset("dep")
    assert refusal(dep) is None


def test_the_classifier_and_exclude_decide_what_an_exception_means(offline):
    verdicts = {KeyError: Outcome.IGNORED, OSError: Outcome.FAILURE}
    dep = offline.breaker("dep", exclude=[ArithmeticError], classify=lambda error: verdicts[type(error)])
    for error in (ZeroDivisionError(), KeyError(), OSError(), ValueError("the classifier raises on this")):
        fail(dep, error)
    assert tally(dep) == {"successes": 1, "ignored": 1, "failures": 2}


def test_an_interrupt_and_another_breakers_refusal_are_ignored(offline):
    dep, wrapped = offline.breaker("dep"), RuntimeError()
    wrapped.__cause__ = breakerd.Refused("inner", "open", 1)
    for error in (KeyboardInterrupt(), wrapped.__cause__, wrapped):
        fail(dep, error)
    assert tally(dep) == {"ignored": 3}


def test_only_the_first_verdict_counts(offline):
    dep = offline.breaker("dep")
    with dep.guard() as call:
        call.fail("quota")
        call.succeed()
    with suppress(OSError), dep.guard() as call:
        call.succeed()
        raise OSError
    assert (tally(dep), dep.stats().failure_kinds) == ({"successes": 1, "failures": 1}, {"quota": 1})


def own_kind(kind):
    return type("Own", (Exception,), {"failure_kind": kind})()


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (TimeoutError(), "timeout"),
        (socket.gaierror(), "dns"),
        (ConnectionRefusedError(), "connect"),
        (ssl.SSLCertVerificationError(), "tls"),
        (ConnectionResetError(), "connection_lost"),
        (RuntimeError("secret"), "other"),
        (own_kind("quota"), "quota"),
        (own_kind("the key sk_1 is bad"), "other"),
        (own_kind(property(lambda _: 1 / 0)), "other"),
    ],
)
def test_a_failure_has_a_kind(offline, error, kind):
    fail(offline.breaker("dep"), error)
    assert offline.breaker("dep").stats().failure_kinds == {kind: 1}


def test_retry_after_is_a_floor_on_the_cooldown(offline):
    dep, error = offline.breaker("dep", failure_count=1, cooldown="1ms", max_cooldown=HOUR), OSError()
    error.retry_after = 600
    fail(dep, error)
    with pytest.raises(breakerd.Refused) as caught:
        dep.call(print)
    assert 600 - WAIT_LIMIT < caught.value.retry_after <= 600


def test_a_fallback_replaces_refusals_and_failures_but_not_answers(offline, caplog):
    dep = offline.breaker("dep", failure_count=1, exclude=[KeyError])

    @dep.guard(fallback=lambda error, raised: (type(error), raised))
    def lookup(raised):
        raise raised("secret")

    with pytest.raises(KeyError):
        lookup(KeyError)
    assert [lookup(OSError), lookup(KeyError)] == [(OSError, OSError), (breakerd.Refused, KeyError)]
    assert dep.stats().fallbacks == 2
    eventually(lambda: "dep is using its fallback" in caplog.text)
    assert "secret" not in caplog.text


@pytest.mark.parametrize(("field", "kind"), [("hang_after", "hang"), ("call_timeout", "timeout")])
def test_a_call_that_runs_too_long_fails_once_while_it_runs(offline, field, kind):
    changes = queue.Queue()
    offline.on_change(changes.put)
    dep = offline.breaker("dep", failure_count=1, **{field: "20ms"})
    with dep.guard():
        assert changes.get(timeout=WAIT_LIMIT) == breakerd.Change("dep", "closed", "open", local=True)
    assert (tally(dep), dep.stats().failure_kinds) == ({"failures": 1}, {kind: 1})


def test_a_probe_that_hangs_fails_once(offline):
    dep = half_open(offline, hang_after="200ms")
    with dep.guard():
        eventually(lambda: tally(dep) == {"failures": 2})
    assert tally(dep) == {"failures": 2}


def test_a_guard_gives_the_time_left(offline):
    dep = offline.breaker("dep", call_timeout=HOUR)
    with dep.guard() as call, dep.guard(timeout=60) as hurried, offline.breaker("free").guard() as free:
        assert HOUR - WAIT_LIMIT < call.timeout <= HOUR
        assert 60 - WAIT_LIMIT < hurried.timeout <= 60
        assert free.timeout is None


def test_slow_calls_open_the_circuit(offline):
    dep = offline.breaker("dep", slow_call="1ms", min_calls=3)
    for _ in range(3):
        dep.call(threading.Event().wait, 0.002)
    assert refusal(dep) == "local_open"


def test_calls_that_have_only_just_started_hold_back_no_rate(offline):
    dep = offline.breaker("dep", failure_percent=100, min_calls=5)
    with ExitStack() as stack:
        calls = [stack.enter_context(dep.guard()) for _ in range(15)]
        for call in calls[:5]:
            assert dep.state == "closed"
            call.fail()
        assert dep.state == "open"


def test_the_bulkhead_holds_a_slot_until_the_block_ends(offline):
    dep = offline.breaker("dep", max_concurrent=2)
    with dep.guard() as first, dep.guard():
        first.succeed()
        assert refusal(dep) == "bulkhead"
    fail(dep)
    with dep.guard():
        assert refusal(dep) is None


def test_a_nested_call_is_part_of_its_probe_and_others_are_refused(offline):
    dep = half_open(offline)
    with dep.guard(), ThreadPoolExecutor() as pool:
        assert pool.submit(refusal, dep).result() == "half_open"
        assert dep.call(lambda: "inner") == "inner"
    assert (dep.state, tally(dep)) == ("closed", {"successes": 1, "failures": 1})


def test_shadow_mode_refuses_only_when_forced(offline):
    dep = offline.breaker("dep", failure_count=1, shadow=True)
    fail(dep)
    assert (refusal(dep), dep.state, dep.stats().refusals) == (None, "open", {"local_open": 1})
    offline.force_open("dep")
    assert refusal(dep) == "forced_open"


def test_many_threads_lose_no_count(offline):
    dep = offline.breaker("dep", failure_percent=0, max_concurrent=100)
    guarded = dep(lambda n: 1 / (n % 50))

    def work(_):
        for n in range(2000):
            with suppress(ZeroDivisionError):
                guarded(n)

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(usual)
    assert (tally(dep), dep._engine.slots) == ({"successes": 7840, "failures": 160}, [])


def test_a_busy_breaker_times_a_sample_that_stands_for_every_call(offline):
    dep = offline.breaker("dep")
    guarded, made = dep(int), 0
    while dep._engine.gate.timed_one_in == 1:
        assert made < 10**7, "no sampling began"
        made += 1 + guarded()
    for _ in range(1000):
        made += 1 + guarded()
    assert tally(dep) == {"successes": made}
    assert dep._engine.take_entry()[0]["latency"].total() == pytest.approx(made, rel=0.25)


def test_a_listener_or_a_log_handler_that_blocks_or_raises_has_no_effect_on_calls(offline):
    release, seen = threading.Event(), []
    handler = logging.Handler()
    handler.handle = lambda _: release.wait()
    logging.getLogger("breakerd").addHandler(handler)
    try:
        offline.on_change(lambda _: release.wait())
        offline.on_change(lambda change: (seen.append(change.new), sys.exit()))
        dep = half_open(offline)
        assert dep.call(lambda: "made") == "made"
        eventually(lambda: seen == ["open", "half_open", "closed"])
    finally:
        release.set()
        logging.getLogger("breakerd").removeHandler(handler)


def test_a_closed_client_goes_on_with_its_local_circuits(offline):
    offline.close()
    dep = offline.breaker("dep", failure_count=1, cooldown="50ms", ramp=0)
    fail(dep)
    eventually(lambda: refusal(dep) is None)
    dep.call(int)
    assert dep.state == "closed"
