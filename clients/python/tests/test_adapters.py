"""Each adapter must give the same verdicts, on a real server."""

import asyncio
import gc
import threading
from contextlib import contextmanager, suppress
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
import requests
from conftest import HOUR, WAIT_LIMIT, eventually, fail, refusal, serving, tally

import breakerd
import breakerd.httpx
import breakerd.requests

NETWORK_ERRORS = (requests.RequestException, httpx.TransportError)
CHUNKED, CHUNK = {"Transfer-Encoding": "chunked"}, b"1\r\nx\r\n"


@pytest.fixture
def proceed():
    """Lets the server go on with a reply that it holds."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def url(proceed):
    def handle(request):
        target = urlsplit(request.path)
        match target.path[1:]:
            case "cut" | "stall":
                request.answer(200, {"Content-Length": 9}, b"x")
            case "cut-chunks" | "stream":
                request.answer(200, CHUNKED, CHUNK)
            case "chunks":
                request.answer(200, CHUNKED, CHUNK + b"0\r\n\r\n")
            case "204":
                request.answer(204, {})
            case status if status != "hang":
                request.answer(int(status), {"Content-Length": 4, **dict(parse_qsl(target.query))}, b"body")
        if target.path in ("/hang", "/stall", "/stream"):
            proceed.wait(WAIT_LIMIT)
        request.close_connection = True

    with serving(handle) as url:
        yield url


class Requests:
    def __init__(self, breaker, **options):
        self.session = requests.Session()
        self.session.mount("http://", breakerd.requests.Adapter(breaker, **options))

    def send(self, url, method="GET", content=None, **options):
        with self.session:
            return self.session.request(method, url, data=content, **options)

    @contextmanager
    def stream(self, url):
        with self.session, self.session.get(url, stream=True) as response:
            yield response.iter_content(1)


class Httpx:
    def __init__(self, breaker, **options):
        self.transport = breakerd.httpx.Transport(breaker, httpx.HTTPTransport(verify=False), **options)

    def send(self, url, method="GET", timeout=None, **options):
        with httpx.Client(transport=self.transport, timeout=timeout) as client:
            return client.request(method, url, **options)

    @contextmanager
    def stream(self, url):
        with httpx.Client(transport=self.transport, timeout=None) as client, client.stream("GET", url) as response:
            yield response.iter_bytes()


class AsyncHttpx:
    def __init__(self, breaker, **options):
        self.transport = breakerd.httpx.AsyncTransport(breaker, httpx.AsyncHTTPTransport(verify=False), **options)

    def send(self, url, method="GET", timeout=None, content=None, **options):
        async def parts():
            for part in content:
                yield part

        async def main():
            async with httpx.AsyncClient(transport=self.transport, timeout=timeout) as client:
                return await client.request(method, url, content=content and parts(), **options)

        return asyncio.run(main())


every_adapter = pytest.mark.parametrize("adapter", [Requests, Httpx, AsyncHttpx])
streaming_adapters = pytest.mark.parametrize("adapter", [Requests, Httpx])


@every_adapter
def test_statuses_and_network_errors(offline, adapter, url, dead_url):
    dep = offline.breaker("dep", max_concurrent=1)
    for status in (200, 404, 429, 503):
        response = adapter(dep).send(f"{url}/{status}")
        assert (response.status_code, response.content) == (status, b"body")
    assert [adapter(dep).send(f"{url}/{path}").content for path in ("204", "chunks")] == [b"", b"x"]
    for target, timeout in ((dead_url, None), (url + "/hang", (None, 0.05)), (url + "/cut-chunks", None)):
        with pytest.raises(NETWORK_ERRORS):
            adapter(dep).send(target, timeout=timeout)
    with suppress(*NETWORK_ERRORS):  # urllib3 raises only from version 2
        adapter(dep).send(url + "/cut")
    adapter(dep, classify=lambda _: breakerd.Outcome.IGNORED).send(url + "/500")
    assert tally(dep) == {"successes": 4, "failures": 6, "ignored": 1}
    assert dep.stats().failure_kinds == {"http_429": 1, "http_503": 1, "connect": 1, "timeout": 1, "connection_lost": 2}


@every_adapter
def test_call_timeout_ends_a_request_that_has_no_timeout_of_its_own(offline, adapter, url):
    dep = offline.breaker("dep", call_timeout="50ms")
    for path in ("/hang", "/stall"):
        with pytest.raises(NETWORK_ERRORS):
            adapter(dep).send(url + path)
    assert dep.stats().failure_kinds == {"timeout": 2}


@every_adapter
@pytest.mark.parametrize("headers", ["Retry-After=600", "Retry-After=1 Jan 2001 00:10:00 GMT&Date=1 Jan 2001 00:00:00 GMT"])
def test_retry_after_holds_the_circuit_and_a_refusal_is_the_librarys_error_too(offline, adapter, url, headers):
    dep = offline.breaker("dep", failure_count=1, cooldown="1ms", max_cooldown=HOUR)
    adapter(dep).send(f"{url}/429?{headers}")
    with pytest.raises(breakerd.Refused, match="dep refused the call") as caught:
        adapter(dep).send(url + "/200")
    assert isinstance(caught.value, NETWORK_ERRORS)
    assert 600 - WAIT_LIMIT < caught.value.retry_after <= 600


@every_adapter
def test_the_callers_own_mistakes_are_ignored(offline, adapter, url):
    def unreadable():
        yield b"x"
        raise OSError("the disk failed")

    dep = offline.breaker("dep")
    with pytest.raises(OSError, match="the disk failed"):
        adapter(dep).send(url + "/hang", "POST", content=unreadable())
    with pytest.raises((ValueError, httpx.LocalProtocolError)):
        adapter(dep).send(url + "/200", "G\nET")
    assert tally(dep) == {"ignored": 2}


def test_raise_for_status_inside_a_guard_gives_the_status_as_the_kind(offline, url):
    dep = offline.breaker("dep")
    with pytest.raises(requests.HTTPError), dep.guard():
        requests.get(url + "/502").raise_for_status()
    assert dep.stats().failure_kinds == {"http_502": 1}


@streaming_adapters
def test_a_body_holds_its_slot_and_closing_it_early_is_a_success(offline, adapter, url):
    dep = offline.breaker("dep", max_concurrent=1)
    with adapter(dep).stream(url + "/stall") as parts:
        assert (next(parts), refusal(dep)) == (b"x", "bulkhead")
    assert (tally(dep), refusal(dep)) == ({"successes": 1}, None)


def test_a_response_that_is_dropped_unread_frees_its_slot(offline, url):
    dep = offline.breaker("dep", max_concurrent=1)
    Requests(dep).send(url + "/200", stream=True)
    gc.collect()
    eventually(lambda: refusal(dep) is None)


@streaming_adapters
def test_a_healthy_stream_holds_no_probe_and_fails_if_it_then_breaks(offline, adapter, url, proceed, monkeypatch):
    monkeypatch.setattr("breakerd._exchange.REVIEW_TRIAL_EVERY", 0.01)
    dep = offline.breaker("dep", failure_count=1, cooldown="1ms", ramp=0)
    fail(dep)
    eventually(lambda: dep.state == "half_open")
    with adapter(dep).stream(url + "/stream") as parts:
        assert next(parts) == b"x"
        eventually(lambda: dep.state == "closed")
        proceed.set()
        with pytest.raises(NETWORK_ERRORS):
            next(parts)
    assert tally(dep) == {"successes": 1, "failures": 2}
