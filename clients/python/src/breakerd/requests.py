"""Guards a session of requests: `session.mount("https://api.stripe.com", breakerd.requests.Adapter(stripe))`."""

import threading
from collections.abc import Callable, Iterable, Iterator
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
    """Network errors, timeouts, 429, 5xx and a body that breaks off are failures. A request that was never sent is ignored.

    The response is returned whatever its status. `classify` replaces the rule for statuses.
    `adapter` sends the requests, if you have one of your own. Otherwise the other arguments go to HTTPAdapter.
    Retries inside an adapter are all one call. `call_timeout` caps the timeouts, which apply to each read.
    A deep copy of the session keeps its breaker, and pickling it is a TypeError.
    """

    __attrs__ = [*requests.adapters.HTTPAdapter.__attrs__, "_breaker", "_adapter", "_classify"]  # noqa: RUF012 - what a copy keeps

    def __init__(
        self,
        breaker: Breaker,
        adapter: requests.adapters.BaseAdapter | None = None,
        *,
        classify: StatusClassifier = classify_status,
        **options: Any,
    ) -> None:
        check_adapter(breaker, classify)
        if adapter is not None and (options or not isinstance(adapter, requests.adapters.BaseAdapter)):
            raise TypeError("give either an adapter of requests, or the options of an HTTPAdapter")
        super().__init__(**options)
        self._breaker, self._adapter, self._classify = breaker, adapter, classify

    def send(  # type: ignore[override, unused-ignore]
        self, request: requests.PreparedRequest, stream: bool = False, timeout: Any = None, *args: Any, **kwargs: Any
    ) -> requests.Response:
        exchange, body = Exchange(self._breaker, _deadline(timeout)), request.body
        run(exchange.admit(Refused))
        upload = _Upload(body) if isinstance(body, Iterator) and not hasattr(body, "read") else None
        try:
            request.body = upload or body  # type: ignore[assignment, unused-ignore]
            if exchange.call.gate.call_timeout:
                timeout = _capped(timeout, exchange)
            send = self._adapter.send if self._adapter else super().send
            response = send(request, stream, timeout, *args, **kwargs)
            exchange.answered(response.status_code, response.headers, self._classify)
        except BaseException as error:
            exchange.fail(error, _was_never_sent(error) or (upload is not None and upload.broken))
            raise
        finally:
            request.body = body
        response.connection = self  # digest authentication sends its second request through it
        if type(response.raw) is urllib3.HTTPResponse and response.raw.length_remaining != 0:
            _Watched.take_over(response.raw, exchange)
        else:
            exchange.end(None)
        return response

    def close(self) -> None:
        super().close()  # type: ignore[no-untyped-call, unused-ignore]
        if self._adapter:
            self._adapter.close()


def _deadline(timeout: Any) -> float | None:
    if isinstance(timeout, urllib3.Timeout):
        timeout = timeout.clone().read_timeout if timeout.total is None else timeout.total
    elif isinstance(timeout, tuple) and timeout:
        timeout = timeout[-1]
    return timeout if isinstance(timeout, int | float) and timeout > 0 else None


def _capped(timeout: Any, exchange: Exchange) -> Any:
    if not isinstance(timeout, urllib3.Timeout):
        connect, read = timeout if isinstance(timeout, tuple) else (timeout, timeout)
        timeout = urllib3.Timeout(connect=connect, read=read)
    capped = timeout.clone()
    capped.total = exchange.cap(capped.total)
    return capped


def _was_never_sent(error: BaseException) -> bool:
    """requests makes its errors about the request itself ValueErrors too."""
    no_connection = urllib3.exceptions.EmptyPoolError | urllib3.exceptions.ClosedPoolError
    if isinstance(error, ValueError) or any(isinstance(cause, no_connection) for cause in (error, *error.args)):
        return True
    return isinstance(error, Exception) and not isinstance(error, requests.RequestException | urllib3.exceptions.HTTPError)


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


class _Watched(urllib3.HTTPResponse):
    """A response becomes one of these in place, since callers use `response.raw` as a file and set its attributes.

    Every way of reading a body goes through one of the three methods here.
    """

    _exchange: Exchange

    @classmethod
    def take_over(cls, raw: Any, exchange: Exchange) -> None:
        raw._exchange, raw.__class__ = exchange, cls

    def _watch(self, step: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with self._exchange.reading():
            part = step(*args, **kwargs)
        if part is None or self.isclosed() or self.length_remaining == 0:
            # Before version 2, urllib3 lets a body end short without a word.
            self._exchange.end(EOFError() if self.length_remaining else None)
        return part

    def read(self, *args: Any, **kwargs: Any) -> Any:
        return self._watch(super().read, *args, **kwargs)

    if hasattr(urllib3.HTTPResponse, "read1"):  # it came in version 2.2, and io's wrappers use it wherever they see it

        def read1(self, *args: Any, **kwargs: Any) -> Any:
            return self._watch(super().read1, *args, **kwargs)

    def read_chunked(self, *args: Any, **kwargs: Any) -> Any:
        chunks = super().read_chunked(*args, **kwargs)
        while (chunk := self._watch(next, chunks, None)) is not None:
            yield chunk

    def release_conn(self) -> None:
        self._end_unless_reading()
        super().release_conn()

    def close(self) -> None:
        self._end_unless_reading()
        super().close()

    def _end_unless_reading(self) -> None:
        if self._exchange.reader != threading.get_ident():  # urllib3 closes a response that breaks, before the read raises
            self._exchange.end(None)

    def __del__(self) -> None:
        self._exchange.abandon()
        if not self.closed:
            super().close()
