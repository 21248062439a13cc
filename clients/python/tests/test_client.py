"""Options, and the client's life. test/conformance has the scenarios that every language shares."""

import ast
import gc
import graphlib
import json
import queue
import threading
import time
import weakref
from collections import Counter, defaultdict
from datetime import timedelta
from functools import partial

import pytest
from conftest import HOUR, PACKAGE, WAIT_LIMIT, eventually, fail, python, refusal, tally

import breakerd
from breakerd._policy import FIELDS, read_policy


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no servers"),
        ({"servers": "ftp://127.0.0.1"}, "a server is a URL"),
        ({"servers": ["127.0.0.1:port"]}, "a server is a URL"),
        ({"servers": [7433]}, "a server is a URL"),
        ({"servers": "http://me:secret@127.0.0.1"}, "use a token"),
        ({"servers": "127.0.0.1", "token": "secret\nsecret"}, "one line"),
        ({"servers": "127.0.0.1", "instance": "x" * 201}, "at most 200 bytes"),
        ({"servers": "127.0.0.1", "match": ["a b"]}, "patterns"),
        ({"servers": "127.0.0.1", "tls": "ca.pem"}, "SSLContext"),
    ],
)
def test_a_bad_argument_is_an_error_that_holds_no_secret(options, message):
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        breakerd.Client(**options)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "a b"}, "cannot name a breaker"),
        ({"cooldwn": 5}, "did you mean 'cooldown'"),
        ({"failure_percent": 0.5}, "for half, write 50"),
        ({"failure_percent": 101}, "out of range; give 1 to 100"),
        ({"cooldown": 0}, "cannot be turned off"),
        ({"cooldown": -1}, "out of range"),
        ({"cooldown": "30"}, "seconds, a timedelta or text"),
        ({"call_timeout": 0.0001}, "out of range"),
        ({"call_timeout": float("nan")}, "seconds"),
        ({"min_calls": True}, "a whole number"),
        ({"adaptive": "yes"}, "True or False"),
        ({"rate_limit": 20}, 'has no period; write "20/s"'),
        ({"rate_limit": "20/fortnight"}, 'write "20/s", "20/m"'),
        ({"rate_limit": "20/500ms"}, "not whole seconds"),
        ({"rate_limit": "1,5/s"}, "is not a limit"),
        ({"rate_limit": "-1/s"}, "is not a limit"),
        ({"rate_limit": True}, "is not a limit"),
        ({"rate_limit": "0/s"}, "out of range"),
        ({"max_wait": -1}, "out of range"),
        ({"exclude": KeyError}, "a list of exception classes"),
        ({"exclude": [len]}, "use classify"),
        ({"classify": 5}, "a plain function"),
    ],
)
def test_a_bad_option_is_an_error_that_says_what_to_give(offline, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        offline.breaker(**{"name": "dep", **options})


def test_a_guard_that_would_count_the_wrong_thing_is_an_error(offline):
    dep = offline.breaker("dep")
    with pytest.raises(TypeError, match="generator"):
        dep(lambda: (yield))
    with pytest.raises(TypeError, match="give a fallback to a decorator"), dep.guard(fallback=print):
        pass
    with pytest.raises(RuntimeError, match="one block"), dep.guard() as guard, guard:
        pass


def test_a_name_gives_one_breaker_with_one_set_of_options(offline):
    dep = offline.breaker("dep", cooldown=90, classify=lambda _: breakerd.Outcome.SUCCESS)
    for same in ({}, {"cooldown": "1m30s"}, {"cooldown": timedelta(seconds=90)}):
        assert offline.breaker("dep", **same) is dep
    for other in ({"cooldown": 91}, {"classify": lambda _: breakerd.Outcome.SUCCESS}, {"exclude": [KeyError]}):
        with pytest.raises(ValueError, match="already exists with another"):
            offline.breaker("dep", **other)


class Judge:
    def __call__(self, error):
        return breakerd.Outcome.SUCCESS

    def method(self, error):
        return breakerd.Outcome.SUCCESS


@pytest.mark.parametrize("make", [lambda: lambda _: None, lambda: Judge().method, Judge, lambda: partial(Judge.method, Judge())])
def test_code_that_makes_its_classifier_twice_gets_the_same_breaker(offline, make):
    assert offline.breaker("dep", classify=make()) is offline.breaker("dep", classify=make())


def test_no_module_imports_itself_through_others():
    imports = {}
    for path in (PACKAGE / "src/breakerd").glob("*.py"):
        relative = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom) and node.level]
        imports[path.stem] = {node.module or alias.name for node in relative for alias in node.names}
    assert imports["_client"] >= {"_breaker"}
    graphlib.TopologicalSorter(imports).prepare()  # which raises CycleError, and names the circle


def test_the_services_defaults_and_fields_are_the_clients(service):
    service.force_open("defaults")
    shown = service.show("defaults")["policy"]
    assert shown.keys() == breakerd.Policy.__annotations__.keys()
    assert read_policy(shown).numbers == {name: field.default for name, field in FIELDS.items()}


def test_disabled_starts_no_thread_and_keeps_fallbacks(monkeypatch):
    monkeypatch.setenv("BREAKERD_DISABLED", "maybe")
    with pytest.raises(ValueError, match="BREAKERD_DISABLED"):
        breakerd.Client()
    monkeypatch.setenv("BREAKERD_DISABLED", "True")
    before = set(threading.enumerate())
    with breakerd.Client() as client:
        dep = client.breaker("dep", failure_count=1)
        guarded = dep.guard(fallback=lambda error: type(error))(lambda: 1 / 0)
        assert ([guarded(), guarded()], tally(dep)) == ([ZeroDivisionError] * 2, {})
        eventually(lambda: set(threading.enumerate()) <= before)


def test_without_the_service_calls_are_made_and_close_ends_every_thread(dead_url):
    before = set(threading.enumerate())
    with breakerd.Client([dead_url]) as client:
        dep = client.breaker("dep", failure_count=1)
        fail(dep)
        assert refusal(dep) == "local_open"
        assert "refused" in eventually(lambda: client.status().error)
        assert not client.flush(0.01)
    eventually(lambda: set(threading.enumerate()) <= before)


def test_match_narrows_the_stream_and_refuses_other_names(stand_in):
    stand_in.snapshot()
    with breakerd.Client([stand_in.url], match=["a:*", "b"]) as client:
        assert eventually(lambda: stand_in.streams)[0].path == "/v1/watch?match=a%3A%2A&match=b"
        client.breaker("a:1")
        with pytest.raises(ValueError, match="fits no pattern"):
            client.breaker("c")


def test_a_failing_breaker_does_not_wait_behind_a_burst_of_new_names(stand_in, monkeypatch):
    monkeypatch.setattr("breakerd._link.ATTEMPT_TIMEOUT", WAIT_LIMIT)
    monkeypatch.setattr("breakerd._reporter.MIN_PACE", 0)
    arrived, taken = queue.Queue(), threading.Semaphore(0)

    def hold(report):
        arrived.put(report)
        taken.acquire(timeout=WAIT_LIMIT)

    stand_in.on_report = hold
    stand_in.snapshot()
    with breakerd.Client([stand_in.url]) as client:
        eventually(lambda: client.status().connected)
        client.breaker("first")
        arrived.get(timeout=WAIT_LIMIT)
        for n in range(700):
            client.breaker(f"host{n}")
        for name in ("before-the-burst-is-sent", "while-it-is"):
            fail(client.breaker(name))
            taken.release()
            assert arrived.get(timeout=WAIT_LIMIT)["breakers"][0]["name"] == name
        taken.release(100)
        assert client.flush(WAIT_LIMIT)
    assert len({entry["name"] for entry in stand_in.entries()}) == 703


@pytest.mark.usefixtures("long_waits")
def test_a_call_after_a_suspend_waits_for_a_new_snapshot(stand_in, monkeypatch):
    monkeypatch.setattr("breakerd._engine.COLLECT_EVERY", 0)
    stand_in.snapshot()
    with breakerd.Client([stand_in.url]) as client:
        dep = client.breaker("dep")
        assert (refusal(dep), client.flush(WAIT_LIMIT)) == (None, True)
        stand_in.snapshot({"name": "dep", "version": 1, "state": "open", "forced": True, "forever": True})
        wall_clock = time.time
        monkeypatch.setattr(time, "time", lambda: wall_clock() + HOUR)
        assert refusal(dep) == "forced_open"


def test_an_idle_breaker_is_let_go_unless_it_is_held_or_has_options(offline, monkeypatch):
    held = offline.breaker("held")
    dropped, configured = weakref.ref(offline.breaker("dropped")), weakref.ref(offline.breaker("configured", probes=2))
    monkeypatch.setattr("breakerd._runtime.monotonic", lambda: 10**15)
    offline._membership.runtime()._let_go()
    monkeypatch.undo()
    gc.collect()
    assert (dropped(), configured() is offline.breaker("configured")) == (None, True)
    offline.force_open("held")
    assert refusal(held) == "forced_open"


def test_a_fork_just_after_the_start_gives_the_child_the_first_snapshot(stand_in):
    stand_in.snapshot({"name": "dep", "version": 1, "state": "open", "forced": True, "forever": True})
    program = f"""
import os, breakerd
breakerd._runtime.LONGEST_WAIT = {WAIT_LIMIT}
dep = breakerd.Client().breaker("dep")
if os.fork() == 0:
    breakerd._link.Link.follow = lambda _: None
    breakerd._runtime.LONGEST_WAIT = 0
    print(dep.state, flush=True)
    os._exit(0)
os.wait()
"""
    assert python("-c", program, BREAKERD_SERVER=stand_in.url) == "open\n"


def test_each_forked_child_is_a_member_and_reports_as_it_ends(stand_in):
    stand_in.snapshot({"name": "forced", "version": 1, "state": "open", "forced": True, "forever": True})
    children = json.loads(python(PACKAGE / "tests/programs/forks.py", BREAKERD_SERVER=stand_in.url, BREAKERD_INSTANCE="web"))
    counts, ids, left = defaultdict(Counter), set(), set()
    for report in stand_in.reports:
        ids.add(report["client"])
        left.update([report["instance"]] if report.get("leaving") else [])
        for entry in report["breakers"]:
            counts[report["instance"]] += {key: entry[key] for key in ("successes", "failures") if key in entry}
    # The parent's calls count once, though they were unreported or still running at each fork.
    assert counts == {"web": {"successes": 3}} | {f"web.{pid}": {"failures": 1} for pid in children}
    assert (len(ids), left) == (4, counts.keys())
