"""The arithmetic of the local circuit and of permits, on a clock that the test moves."""

from random import Random

import pytest

from breakerd._circuit import Circuit
from breakerd._own_permits import Allowance, OwnRate, WholeLimit
from breakerd._permits import Answer, Permits
from breakerd._policy import Rate, read_policy
from breakerd._rules import FIXED_CIRCUIT, rules_in_code

CRITICAL, NORMAL, BACKGROUND = range(3)


def circuit(**policy):
    return Circuit(rules_in_code(read_policy(policy)).circuit, Random())


def feed(circuit, outcomes, now=100.0, lenient=False, running=0):
    for outcome in outcomes:
        circuit.record(now, outcome == "s", outcome == "f", 0)
        circuit.check(now, lenient, lambda: running)
    return circuit.state


@pytest.mark.parametrize(
    ("policy", "fixed"),
    [
        ({}, True),
        ({"failure_percent": 30, "call_timeout": 1, "rate_limit": "1/s"}, True),
        ({"adaptive": True, "cooldown": 5}, True),
        ({"cooldown": 5}, False),
        ({"ramp": 0}, False),
        ({"adaptive": False}, False),
    ],
)
def test_the_policy_in_code_chooses_the_circuit(policy, fixed):
    assert (circuit(**policy).rules == FIXED_CIRCUIT) == fixed


def test_the_fixed_circuit_needs_twelve_failures_that_last_a_tenth_of_a_second():
    burst = circuit()
    assert feed(burst, "s" * 20 + "f" * 12) == "closed"
    assert feed(burst, "f", now=100.11) == "open"
    assert 101.71 <= burst.until <= 102.51


def test_in_the_fixed_circuit_alone_a_run_must_also_outnumber_the_running_calls():
    fixed = circuit()
    feed(fixed, "f", now=99)
    assert [feed(fixed, "f" * 12, running=14), feed(fixed, "f", running=14)] == ["closed", "open"]
    assert feed(circuit(consecutive_failures=2), "ff", running=14) == "open"


def test_percentages_are_halfway_to_100_while_connected_and_divide_by_running_calls_too():
    assert feed(circuit(min_calls=4), "ssff") == "open"
    assert feed(circuit(min_calls=4), "ssff", lenient=True) == "closed"
    assert feed(circuit(min_calls=4), "sfff", lenient=True) == "open"
    assert feed(circuit(min_calls=4), "ssff", running=1) == "closed"


def test_failures_leave_the_window():
    counting = circuit(failure_count=2, window=10)
    assert (feed(counting, "f"), feed(counting, "f", now=110), feed(counting, "f", now=119)) == ("closed", "closed", "open")


def test_each_failed_probe_lengthens_the_cooldown_up_to_its_limit():
    tried, now, cooldowns = circuit(failure_count=1, cooldown=10, jitter_percent=0, max_cooldown=35), 0, []
    for _ in range(4):
        feed(tried, "f", now)
        cooldowns.append(tried.until - now)
        tried.advance(now := tried.until)
    assert (cooldowns, feed(tried, "s", now)) == ([10, 20, 35, 35], "closed")


def test_a_longer_retry_after_from_a_call_in_flight_extends_the_cooldown():
    tripped = circuit(consecutive_failures=1, cooldown=1)
    feed(tripped, "f")
    tripped.note_retry_after(100, 20)
    assert tripped.until == 120
    tripped.note_retry_after(100, 3600)
    assert tripped.until == 160


def test_twelve_stuck_calls_open_the_circuit_unless_slow_calls_are_known_to_succeed():
    def stick(calls, began):
        for _ in range(calls):
            hanging.note_stuck(began + 10, began)
        return hanging.state

    hanging = circuit()
    hanging.note_success(50, was_stuck=False)
    assert (stick(20, began=49), stick(11, began=51), stick(1, began=51)) == ("closed", "closed", "open")
    hanging.note_success(70, was_stuck=True)
    assert (hanging.state, stick(20, began=71)) == ("closed", "closed")


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("20/S", "20/1s"),
        ("20 per second", "20/1s"),
        ("1,200/min", "1200/60s"),
        ("5/10s", "5/10s"),
        ("9/2 hours", "9/7200s"),
        (0, "off"),
    ],
)
def test_a_limit_is_read_as_it_was_meant(text, sent):
    assert read_policy({"rate_limit": text}).to_json() == {"rate_limit": sent}


def taken_by(source, until, start=0.0):
    """Counts the permits that a caller who never pauses gets."""
    now, taken = start, 0
    while (now := source.ready_at(1, now)) < until:
        source.take(1, now)
        taken += 1
    return taken


def test_a_disconnected_breaker_keeps_to_its_rate_and_saves_a_tenth_of_a_second():
    allowance = Allowance(OwnRate(20, 20), 0, debt=0.5)
    assert taken_by(allowance, 10) == 200
    assert taken_by(allowance, 100.0001, start=100) == 2


def test_its_rate_rises_with_successes_and_halves_with_failures_within_its_bounds():
    allowance, rates = Allowance(OwnRate(4, 40), 0, debt=0), []
    for second, (successes, failures) in enumerate([(32, 0), (1000, 0), (0, 1), (0, 9)]):
        allowance.learn(100 * second, successes, failures)
        rates.append(round(taken_by(allowance, 100 * second + 100, 100 * second) / 100))
    assert rates == [20, 40, 20, 4]


def test_a_whole_limit_is_a_sliding_window():
    limit = WholeLimit(Rate(10, 60))
    limit.take(6, 0)
    limit.take(4, 30)
    assert [limit.ready_at(cost, 31) for cost in (1, 6, 7)] == [60, 60, 90]


def test_a_call_spends_permits_of_its_own_priority_or_a_lower_one_soonest_to_expire_first():
    permits = Permits()
    permits.take_answers([Answer(CRITICAL, 2, 9, 0, ""), Answer(NORMAL, 3, 1, 0, "")], 0)
    assert [permits.spend(BACKGROUND, 1, 0), permits.spend(NORMAL, 4, 0), permits.spend(CRITICAL, 2, 0)] == [False, False, True]
    permits.serve(2)
    assert (permits.unused, permits.spend(CRITICAL, 2, 2), permits.spend(CRITICAL, 1, 2)) == (1, True, False)


def test_a_grant_goes_to_waiting_calls_by_priority_and_then_in_order():
    permits = Permits()
    first, second, third, critical = (
        permits.enqueue(*call, 60, 0) for call in [(NORMAL, 1), (NORMAL, 3), (NORMAL, 1), (CRITICAL, 1)]
    )
    assert [(want["priority"], want["costs"]) for want in permits.take_wants(0)] == [("critical", [1]), ("normal", [1, 3, 1])]
    permits.take_answers([Answer(NORMAL, 3, 1, 0, "")], 0)
    assert [waiter.served for waiter in (critical, first, second, third)] == [True, True, False, False]
    assert not permits.spend(NORMAL, 1, 0), "a new call jumped the queue"


def test_a_call_is_refused_once_no_ask_can_come_in_time_but_is_owed_one():
    permits = Permits()
    hasty, patient = permits.enqueue(NORMAL, 1, 0, 0), permits.enqueue(NORMAL, 1, 5, 0)
    permits.take_wants(0)
    unasked = permits.enqueue(CRITICAL, 1, 0.01, 0.01)
    permits.take_answers([Answer(NORMAL, 0, 0, 4, "rate_limit")], 0.02)
    assert [waiter.done.done() for waiter in (hasty, patient, unasked)] == [True, False, False]
    assert permits.enqueue(NORMAL, 1, 3, 0.02) is None


def test_permits_that_were_lent_and_not_spent_come_back():
    permits = Permits()
    permits.take_answers([Answer(NORMAL, 10, 9, 0, "")], 0)
    assert [permits.spend_first((NORMAL, 2), 0), next(permits.loan.calls)] == [True, True]
    permits.recall()
    assert [(want["offered"], want["held"]) for want in permits.take_wants(1)] == [(4, 6)]
