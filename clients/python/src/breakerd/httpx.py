"""Guards a client of httpx, plain or async: `http = breakerd.httpx.guard(httpx.Client(...), stripe)`."""

import functools
import weakref
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx

from . import _errors
from ._breaker import Breaker
from ._exchange import Exchange, StatusClassifier, check_adapter, classify_status
from ._wait import run, run_async

__all__ = ["AsyncTransport", "Transport", "guard"]

AnyClient = TypeVar("AnyClient", bound=httpx.Client | httpx.AsyncClient)


class Refused(_errors.Refused, httpx.TransportError):
    """A refusal, which code that already handles an unreachable server handles too."""


def guard(client: AnyClient, breaker: Breaker, *, classify: StatusClassifier = classify_status) -> AnyClient:
    """Puts every request of a client through a breaker, and returns the client. Its proxies and other settings all hold.

    Network errors, timeouts, 429, 5xx and a body that breaks off are failures. A request that was never sent is ignored.
    The response is returned whatever its status. `classify` replaces the rule for statuses.
    `call_timeout` caps httpx's timeouts, which apply to each read.
    """
    if not isinstance(client, httpx.Client | httpx.AsyncClient):
        raise TypeError("guard takes an httpx.Client or an httpx.AsyncClient, and then a breaker")
    wrapper = Transport if isinstance(client, httpx.Client) else AsyncTransport

    def wrap(transport: Any) -> Any:
        is_guarded = isinstance(transport, wrapper) and transport._breaker is breaker
        return transport if transport is None or is_guarded else wrapper(breaker, transport, classify=classify)

    # httpx has no public way to reach the transports that it has made from a client's settings.
    client._transport = wrap(client._transport)
    client._mounts = {pattern: wrap(transport) for pattern, transport in client._mounts.items()}
    return client


class Transport(httpx.BaseTransport):
    """Guards one transport, as for one of a client's `mounts`.

    httpx applies none of a client's TLS settings, limits or proxy variables to a transport that it is given. `guard` keeps them.
    Given both `transport` and `proxy`, httpx would send past the breaker, so making a Transport patches it not to.
    """

    def __init__(
        self, breaker: Breaker, transport: httpx.BaseTransport | None = None, *, classify: StatusClassifier = classify_status
    ) -> None:
        check_adapter(breaker, classify)
        _keep_breaker_behind_proxy(httpx.Client, Transport)
        self._breaker, self._transport, self._classify = breaker, transport or httpx.HTTPTransport(), classify

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        exchange = Exchange(self._breaker, request.extensions.get("timeout", {}).get("read"))
        run(exchange.admit(Refused))
        with _sending(request, exchange):
            return _watch(self._transport.handle_request(request), exchange, self._classify)

    def __enter__(self) -> "Transport":
        self._transport.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._transport.__exit__(*error)

    def close(self) -> None:
        self._transport.close()


class AsyncTransport(httpx.AsyncBaseTransport):
    """`Transport`, for an httpx.AsyncClient on asyncio."""

    def __init__(
        self, breaker: Breaker, transport: httpx.AsyncBaseTransport | None = None, *, classify: StatusClassifier = classify_status
    ) -> None:
        check_adapter(breaker, classify)
        _keep_breaker_behind_proxy(httpx.AsyncClient, AsyncTransport)
        self._breaker, self._transport, self._classify = breaker, transport or httpx.AsyncHTTPTransport(), classify

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        exchange = Exchange(self._breaker, request.extensions.get("timeout", {}).get("read"))
        await run_async(exchange.admit(Refused))
        with _sending(request, exchange):
            return _watch(await self._transport.handle_async_request(request), exchange, self._classify)

    async def __aenter__(self) -> "AsyncTransport":
        await self._transport.__aenter__()
        return self

    async def __aexit__(self, *error: Any) -> None:
        await self._transport.__aexit__(*error)

    async def aclose(self) -> None:
        await self._transport.aclose()


@functools.cache
def _keep_breaker_behind_proxy(client_class: Any, wrapper: Any) -> None:
    """Given both `transport=` and `proxy=`, httpx sends everything past the transport, and tells it nothing.

    The breaker would be lost in silence. So this patches httpx, with no effect on a client whose transport is not ours.
    """
    make_transport = client_class._init_proxy_transport

    @functools.wraps(make_transport)
    def make_guarded(client: Any, *args: Any, **kwargs: Any) -> Any:
        made, given = make_transport(client, *args, **kwargs), getattr(client, "_transport", None)
        return wrapper(given._breaker, made, classify=given._classify) if given and isinstance(given, wrapper) else made

    client_class._init_proxy_transport = make_guarded


@contextmanager
def _sending(request: httpx.Request, exchange: Exchange) -> Iterator[None]:
    extensions = request.extensions
    if exchange.call.gate.call_timeout:
        capped = {stage: exchange.cap(extensions.get("timeout", {}).get(stage)) for stage in ("connect", "read", "write", "pool")}
        request.extensions = {**extensions, "timeout": capped}
    try:
        yield
    except BaseException as error:
        unsent = isinstance(error, httpx.LocalProtocolError | httpx.UnsupportedProtocol | httpx.PoolTimeout)
        exchange.fail(error, unsent or (isinstance(error, Exception) and not isinstance(error, httpx.TransportError)))
        raise
    finally:
        request.extensions = extensions


def _watch(response: httpx.Response, exchange: Exchange, classify: StatusClassifier) -> httpx.Response:
    exchange.answered(response.status_code, response.headers, classify)
    if response.is_closed:
        exchange.end(None)
    else:
        response.stream = _Body(response.stream, exchange)
        weakref.finalize(response.stream, exchange.abandon)
    return response


class _Body(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream, self._exchange = stream, exchange

    def __iter__(self) -> Iterator[bytes]:
        parts = iter(self._stream)
        while True:
            with self._exchange.reading():
                part = next(parts, None)
            if part is None:
                return
            yield part

    async def __aiter__(self) -> AsyncIterator[bytes]:
        parts = aiter(self._stream)
        while True:
            with self._exchange.reading():
                part = await anext(parts, None)
            if part is None:
                return
            yield part

    def close(self) -> None:
        self._exchange.end(None)
        self._stream.close()

    async def aclose(self) -> None:
        self._exchange.end(None)
        await self._stream.aclose()
