"""Testing an application whose breakers are declared at import."""

import pytest
from conftest import eventually, fail, forced_open, python, refusal

import breakerd.testing

APPLICATION = """
import breakerd

stripe = breakerd.Client().breaker("stripe", failure_count=1)

@stripe.guard(fallback=lambda error, amount: getattr(error, "reason", "failed"))
def charge(amount):
    return 1 / amount
"""
TESTS = """
from application import charge

def test_open(breakers):
    assert charge(1) == 1
    breakers.force_open("stripe")
    assert charge(1) == "forced_open"

def test_failing():
    assert [charge(0), charge(1)] == ["failed", "local_open"]

def test_each_test_starts_closed():
    assert charge(1) == 1
"""


@pytest.mark.parametrize("server_is_set", [False, True])
def test_the_plugin_reaches_breakers_made_at_import_and_no_service(stand_in, tmp_path, server_is_set):
    stand_in.snapshot()
    for name, text in {"application": APPLICATION, "conftest": "import application", "test_charge": TESTS}.items():
        (tmp_path / f"{name}.py").write_text(text)
    variables = {"BREAKERD_SERVER": stand_in.url} if server_is_set else {}
    printed = python(
        "-m", "pytest", "-p", "breakerd.pytest_plugin", "-q", tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", **variables
    )
    assert ("3 passed" in printed, stand_in.streams, stand_in.reports) == (True, [], [])


def test_a_client_that_is_connected_leaves_its_service_for_a_while(stand_in):
    stand_in.snapshot(forced_open())
    with stand_in.connect() as client:
        dep = client.breaker("dep")
        with breakerd.testing.isolate() as breakers:
            fail(dep)
            breakers.force_open("later")
            assert refusal(breakerd.Client().breaker("later")) == "forced_open"
        eventually(lambda: client.status().connected)
        assert refusal(dep) == "forced_open"
    assert stand_in.total("failures") == 0
