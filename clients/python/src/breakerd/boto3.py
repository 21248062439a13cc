"""Guards a client of boto3 or botocore: `table = breakerd.boto3.guard(boto3.client("dynamodb"), breaker)`."""

import weakref
from typing import Any, TypeVar

from botocore.client import BaseClient
from botocore.exceptions import ConnectionError as UnreachableError
from botocore.exceptions import HTTPClientError
from botocore.retries.standard import RetryContext, ThrottledRetryableChecker

from ._breaker import Breaker
from ._call import USUAL, Call
from ._errors import IGNORED, Outcome, Verdict, causes, retry_after_header
from ._exchange import StatusClassifier, check_adapter, classify_status
from ._wait import run

__all__ = ["guard"]

AnyClient = TypeVar("AnyClient")


def guard(client: AnyClient, breaker: Breaker, *, classify: StatusClassifier = classify_status) -> AnyClient:
    """Makes each attempt of each of a client's operations one call, and returns the client. Its retries stay as they are.

    A refusal is raised as `breakerd.Refused`, and is not retried. Throttling, network errors, timeouts and 5xx are failures.
    `classify` replaces the rule for the statuses of replies that are not throttling.
    An attempt ends before a streamed body is read, and `call_timeout` does not shorten the SDK's own timeouts.
    """
    check_adapter(breaker, classify)
    if not isinstance(client, BaseClient):
        raise TypeError("guard takes a client of boto3, and then a breaker; for a resource, give its meta.client")
    # An operation's context is the one thing that both events are given.
    key = f"breakerd:{breaker.name}"

    def admit(request: Any, **_: object) -> None:
        call = breaker._new_call(USUAL)
        run(call.admit())
        request.context[key] = call
        # botocore has no event for an attempt that is interrupted, or whose reply it cannot parse.
        weakref.finalize(request, call.abandon)

    def judge(context: Any, exception: Exception | None, response_dict: Any, parsed_response: Any, **_: object) -> None:
        if call := context.pop(key, None):
            call.finish(_judge_error(call, exception) if exception else _judge_reply(response_dict, parsed_response, classify))

    def give_up(context: Any, exception: Exception, **_: object) -> None:
        if call := context.pop(key, None):
            call.end(exception)

    events = client.meta.events
    events.register_last("before-send", admit, unique_id=f"{key}:admit")
    events.register_first("response-received", judge, unique_id=f"{key}:judge")
    events.register_first("after-call-error", give_up, unique_id=f"{key}:give-up")
    return client


def _judge_error(call: Call, error: Exception) -> Verdict:
    # botocore gives a bare HTTPClientError for a request that it could not send, such as one whose body failed.
    unsent = type(error) is HTTPClientError or not any(isinstance(e, UnreachableError | HTTPClientError) for e in causes(error))
    return IGNORED if unsent else call.read(error)


def _judge_reply(reply: Any, parsed: Any, classify: StatusClassifier) -> Verdict:
    status, wait = reply["status_code"], retry_after_header(reply["headers"])
    # Most services throttle with a 400 or a 503, and only the error's code says so.
    if ThrottledRetryableChecker().is_retryable(RetryContext(attempt_number=1, parsed_response=parsed)):
        return Verdict(Outcome.FAILURE, "throttled", wait)
    return Verdict(Outcome(classify(status)), f"http_{status}", wait)
