"""boto3, with its retries on, against a mock of DynamoDB on loopback."""

import json
import os
import types

import pytest
from conftest import need, serving, tally

import breakerd

THROTTLED = (400, {"__type": "ProvisionedThroughputExceededException"})
BROKEN, MISSING, FINE = (500, {"__type": "InternalServerError"}), (400, {"__type": "ResourceNotFoundException"}), (200, {})


@pytest.fixture(scope="module")
def aws():
    need("boto3")
    import boto3

    with pytest.MonkeyPatch.context() as patch:
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.delenv("AWS_PROFILE", raising=False)
        yield boto3.Session(aws_access_key_id="test", aws_secret_access_key="test", region_name="us-east-1")


@pytest.fixture(params=["legacy", "standard"])
def connect(aws, request, monkeypatch):
    from botocore.config import Config

    import breakerd.boto3

    monkeypatch.setattr("botocore.endpoint.time", types.SimpleNamespace(sleep=lambda _: None))
    config = Config(retries={"mode": request.param, "total_max_attempts": 5}, proxies={})
    return lambda url, breaker: breakerd.boto3.guard(aws.client("dynamodb", endpoint_url=url, config=config), breaker)


@pytest.fixture
def replies():
    """What the mock has yet to answer."""
    return []


@pytest.fixture
def url(replies):
    def handle(request):
        status, body = replies.pop(0)
        request.answer(status, {"Content-Length": len(text := json.dumps(body).encode())}, text)

    with serving(handle) as url:
        yield url


def test_each_attempt_counts_and_an_answer_is_a_success(offline, connect, url, replies):
    dep = offline.breaker("dep", max_concurrent=1)
    dynamodb = connect(url, dep)
    replies += [THROTTLED, THROTTLED, BROKEN, FINE, MISSING]
    dynamodb.list_tables()
    with pytest.raises(dynamodb.exceptions.ResourceNotFoundException):
        dynamodb.describe_table(TableName="gone")
    assert (tally(dep), dep.stats().failure_kinds) == ({"successes": 2, "failures": 3}, {"throttled": 2, "http_500": 1})


def test_each_attempt_takes_its_permits_and_a_refusal_is_not_retried(offline, connect, url, replies):
    dep = offline.breaker("dep", rate_limit="10/h")
    replies += [THROTTLED] * 5
    with breakerd.cost(5), pytest.raises(breakerd.Refused, match="rate_limit"):
        connect(url, dep).list_tables()
    assert (len(replies), dep.stats().refusals) == (3, {"rate_limit": 1})


def test_attempts_that_cannot_connect_open_the_circuit(offline, connect, dead_url):
    dep = offline.breaker("dep", failure_count=3)
    with pytest.raises(breakerd.Refused, match="local_open"):
        connect(dead_url, dep).list_tables()
    assert dep.stats().failure_kinds == {"connect": 3}
