"""Guards a client of httpx: `httpx.Client(transport=breakerd.httpx.Transport(stripe))`, or `AsyncTransport`."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from . import _errors
from ._breaker import Breaker
from ._exchange import Exchange, StatusClassifier, check_adapter, classify_status
from ._wait import run, run_async

__all__ = ["AsyncTransport", "Transport"]


class Refused(_errors.Refused, httpx.TransportError):
    """A refusal, which code that already handles an unreachable server handles too."""


class Transport(httpx.BaseTransport):
    """Network errors, timeouts, 429, 5xx and a body that breaks off are failures. A request that cannot be sent is ignored.

    The response is returned whatever its status. `classify` replaces the rule for statuses.
    `transport` sends the requests; give one to set TLS, a proxy or limits.
    """

    def __init__(
        self, breaker: Breaker, transport: httpx.BaseTransport | None = None, *, classify: StatusClassifier = classify_status
    ) -> None:
        check_adapter(breaker, classify)
        self._breaker, self._transport, self._classify = breaker, transport or httpx.HTTPTransport(), classify

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        with _admitting(self._breaker, request) as exchange:
            run(exchange.call.admit())
        try:
            response = self._transport.handle_request(request)
            _watch(response, exchange, self._classify)
        except BaseException as error:
            run(exchange.fail(error, _is_mistake(error)))
            raise
        if response.is_closed:
            run(exchange.end(None))
        return response

    def close(self) -> None:
        self._transport.close()


class AsyncTransport(httpx.AsyncBaseTransport):
    """`Transport`, for an httpx.AsyncClient on asyncio."""

    def __init__(
        self, breaker: Breaker, transport: httpx.AsyncBaseTransport | None = None, *, classify: StatusClassifier = classify_status
    ) -> None:
        check_adapter(breaker, classify)
        self._breaker, self._transport, self._classify = breaker, transport or httpx.AsyncHTTPTransport(), classify

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        with _admitting(self._breaker, request) as exchange:
            await run_async(exchange.call.admit())
        try:
            response = await self._transport.handle_async_request(request)
            _watch(response, exchange, self._classify)
        except BaseException as error:
            await run_async(exchange.fail(error, _is_mistake(error)))
            raise
        if response.is_closed:
            await run_async(exchange.end(None))
        return response

    async def aclose(self) -> None:
        await self._transport.aclose()


@contextmanager
def _admitting(breaker: Breaker, request: httpx.Request) -> Iterator[Exchange]:
    timeouts = request.extensions.get("timeout", {})
    exchange = Exchange(breaker, timeouts.get("read"))
    try:
        yield exchange
    except _errors.Refused as refusal:
        raise Refused(refusal.name, refusal.reason, refusal.retry_after) from None
    capped = {stage: exchange.cap(timeouts.get(stage)) for stage in ("connect", "read", "write", "pool")}
    request.extensions = {**request.extensions, "timeout": capped}


def _is_mistake(error: BaseException) -> bool:
    return not isinstance(error, httpx.TransportError) or isinstance(error, httpx.LocalProtocolError | httpx.UnsupportedProtocol)


def _watch(response: httpx.Response, exchange: Exchange, classify: StatusClassifier) -> None:
    body = _Body(response.stream, exchange)
    exchange.answered(response.status_code, response.headers, classify, body)
    response.stream = body


class _Body(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream, self._exchange = stream, exchange

    def __iter__(self) -> Iterator[bytes]:
        parts = iter(self._stream)
        while True:
            try:
                with self._exchange.reading():
                    part = next(parts, None)
            except BaseException as error:
                run(self._exchange.end(error))
                raise
            if part is None:
                return
            yield part

    async def __aiter__(self) -> AsyncIterator[bytes]:
        parts = aiter(self._stream)
        while True:
            try:
                with self._exchange.reading():
                    part = await anext(parts, None)
            except BaseException as error:
                await run_async(self._exchange.end(error))
                raise
            if part is None:
                return
            yield part

    def close(self) -> None:
        try:
            run(self._exchange.end(None))
        finally:
            self._stream.close()

    async def aclose(self) -> None:
        try:
            await run_async(self._exchange.end(None))
        finally:
            await self._stream.aclose()
