"""Guards a session of requests: `session.mount("https://api.stripe.com", breakerd.requests.Adapter(stripe))`."""

from collections.abc import Iterable, Iterator
from threading import get_ident
from typing import Any

import requests
import urllib3

from . import _errors
from ._breaker import Breaker
from ._exchange import Exchange, StatusClassifier, check_adapter, classify_status
from ._wait import run

__all__ = ["Adapter"]


class Refused(_errors.Refused, requests.ConnectionError):
    """A refusal, which code that already handles an unreachable server handles too."""


class Adapter(requests.adapters.HTTPAdapter):
    """Network errors, timeouts, 429, 5xx and a body that breaks off are failures. A request that cannot be sent is ignored.

    The response is returned whatever its status. `classify` replaces the rule for statuses. Other arguments go to HTTPAdapter.
    """

    def __init__(self, breaker: Breaker, *, classify: StatusClassifier = classify_status, **options: Any) -> None:
        check_adapter(breaker, classify)
        super().__init__(**options)
        self._breaker, self._classify = breaker, classify

    def send(
        self, request: requests.PreparedRequest, stream: bool = False, timeout: Any = None, *args: Any, **kwargs: Any
    ) -> requests.Response:
        if not isinstance(timeout, urllib3.Timeout):
            connect, read = timeout if isinstance(timeout, tuple) else (timeout, timeout)
            timeout = urllib3.Timeout(connect=connect, read=read)
        timeout = timeout.clone()
        deadline = timeout.read_timeout if timeout.total is None else timeout.total
        exchange, upload = Exchange(self._breaker, deadline if isinstance(deadline, int | float) else None), None
        try:
            run(exchange.call.admit())
        except _errors.Refused as refusal:
            raise Refused(refusal.name, refusal.reason, refusal.retry_after) from None
        try:
            if isinstance(request.body, Iterator) and not hasattr(request.body, "read"):
                request = request.copy()
                request.body = upload = _Upload(request.body)
            timeout.total = exchange.cap(timeout.total)
            response = super().send(request, stream, timeout, *args, **kwargs)
            exchange.answered(response.status_code, response.headers, self._classify, response)
        except BaseException as error:
            run(exchange.fail(error, _is_mistake(error) or (upload is not None and upload.broken)))
            raise
        if response.raw.length_remaining == 0:
            run(exchange.end(None))
        else:
            _watch(response.raw, exchange)
        return response


def _is_mistake(error: BaseException) -> bool:
    """requests makes its errors about the request itself ValueErrors too."""
    return isinstance(error, ValueError) or not isinstance(error, requests.RequestException | urllib3.exceptions.HTTPError)


class _Upload:
    """A request's body, which remembers whether it failed by itself: requests reports that as a ConnectionError."""

    def __init__(self, parts: Iterable[bytes]) -> None:
        self._parts, self.broken = parts, False

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from self._parts
        except Exception:
            self.broken = True
            raise


def _watch(raw: Any, exchange: Exchange) -> None:
    """Replaces methods on the response itself, since callers use `response.raw` as a file and set its attributes."""
    read, read_chunked, close = raw.read, raw.read_chunked, raw.close

    def watched(step: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            with exchange.reading():
                part = step(*args, **kwargs)
        except BaseException as error:
            run(exchange.end(error))
            raise
        if part is None or raw.isclosed():
            # Before version 2, urllib3 lets a body end short without a word.
            run(exchange.end(EOFError() if raw.length_remaining else None))
        return part

    def watched_chunks(*args: Any, **kwargs: Any) -> Iterator[bytes]:
        chunks = read_chunked(*args, **kwargs)
        while (chunk := watched(next, chunks, None)) is not None:
            yield chunk

    def watched_close() -> None:
        if exchange.reader != get_ident():  # urllib3 closes a response that breaks, before the read raises
            run(exchange.end(None))
        close()

    raw.read = lambda *args, **kwargs: watched(read, *args, **kwargs)
    raw.read_chunked, raw.close = watched_chunks, watched_close
