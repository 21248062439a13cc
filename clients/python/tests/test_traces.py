"""Replays the decision traces that docs/protocol.md describes: the written ones, and random ones from the Go core."""

import json
import os
from dataclasses import asdict
from pathlib import Path

import pytest
from conftest import REPOSITORY

from breakerd._rules import policy
from breakerd._rules.core import Core
from breakerd._rules.counts import Outcomes
from breakerd._rules.decision import Answer, Claim, Counted, NewView, Snapshot, Ticket
from breakerd._rules.standing import Standing
from breakerd._rules.view import View


def read_input(step, ticket):
    if (given := step.get("snapshot")) is not None:
        view = View.read(given["view"]) if given.get("view") else None
        file = policy.from_json(given.get("file", {}))
        standing = tuple(Standing("*", item["state"], item["from"], item["until"]) for item in given.get("standing", ()))
        return Snapshot(view, given.get("age_ms", 0), file, given.get("protocol", 0), given.get("rejoin", False), standing)
    if given := step.get("view"):
        return NewView(View.read(given["view"]), given.get("sent_at", 0))
    if (given := step.get("call")) is not None:
        return Claim(given.get("lease", ""))
    if (given := step.get("answer")) is not None:
        permit = given.get("permit") or {}
        view = View.read(permit["view"]) if permit.get("view") else None
        return Answer(view, permit.get("probe", False), permit.get("retry_after_ms", 0), given.get("sent_at", 0))
    if (given := step.get("outcomes")) is not None:
        marks = {key: given.pop(key) for key in Counted._fields if key in given}
        return Counted(Outcomes(**given), ticket, **marks)
    return step.get("link") or step.get("delivery") or ("renew" if step.get("renew") else "tick")


def differences(got, want):
    """Compares the fields that want names. A field that is left out is zero."""
    if not isinstance(want, dict):
        return (got, want) if (got or None) != (want or None) else None
    found = {key: differences((got or {}).get(key), value) for key, value in want.items()}
    return {key: difference for key, difference in found.items() if difference}


def replay(trace):
    core, tickets = Core("db", policy.from_json(trace["policy"]), trace["steps"][0]["at"]), {}
    for step in trace["steps"]:
        where = f"{trace['about']}, at {step['at']}"
        decision = core.apply(
            read_input(step, tickets.get(step.get("ticket", ""), Ticket())), step["at"], step.get("random", 5000)
        )
        tickets[""] = tickets[step.get("keep", "")] = decision.ticket
        want = step.get("want", {})
        assert {key: getattr(decision, key) for key in want} == want, where
        if "report" not in step:
            continue
        taken, want = core.take_report(step["at"]), step["report"]
        assert (taken is None) == (want is None), where
        if taken:
            entry = taken[0] | {"policy": policy.from_json(taken[0]["policy"])}
            assert not differences(entry, want | {"policy": policy.from_json(want.get("policy", {}))}), (where, asdict(decision))


@pytest.mark.parametrize("directory", [REPOSITORY / "test/traces", os.environ.get("TEST_TRACES")], ids=["written", "random"])
def test_traces(directory):
    if not directory:
        pytest.skip("TEST_TRACES names no directory of random traces; `go test ./test -run Python` makes one")
    traces = [trace for file in sorted(Path(directory).glob("*.json")) for trace in json.loads(file.read_text())]
    assert traces
    for trace in traces:
        replay(trace)
