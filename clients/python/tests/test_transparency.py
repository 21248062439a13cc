"""An HTTP adapter changes nothing but admission: the server and the caller see what they would without it."""

import asyncio
import copy
import gc
import gzip
import io
import pickle
import shutil
import ssl
import subprocess
import threading
from contextlib import closing

import httpx
import pytest
import requests
from conftest import WAIT_LIMIT, eventually, lacking, refusal, serving, tally

import breakerd
import breakerd.httpx
import breakerd.requests

DIGEST = 'Digest realm="test", nonce="abc"'


@pytest.fixture
def seen():
    """What the server has received."""
    return []


@pytest.fixture
def url(seen):
    def handle(request):
        seen.append((request.command, request.path, list(request.headers.items()), request.body))
        status, headers, body = 200, {"Set-Cookie": "seen=1"}, b"one\ntwo\n"
        match request.path:
            case "/moved":
                status, headers["Location"] = 307, "/"
            case "/gzip":
                headers["Content-Encoding"], body = "gzip", gzip.compress(body, mtime=0)
            case "/digest" if "Authorization" not in request.headers:
                status, headers["WWW-Authenticate"] = 401, DIGEST
            case "/down":
                status = 503
            case "/chunks":
                return request.answer(200, {"Transfer-Encoding": "chunked"}, b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")
        return request.answer(status, headers | {"Content-Length": len(body)}, b"" if request.command == "HEAD" else body)

    with serving(handle) as url:
        yield url


def session_of(breaker, *args, **options):
    session = requests.Session()
    if breaker:
        for scheme in ("http://", "https://"):
            session.mount(scheme, breakerd.requests.Adapter(breaker, *args, **options))
    return session


def with_requests(breaker, url):
    with session_of(breaker) as session:
        replies = [
            session.get(url + "/?q=a b", headers={"X-Trace": "1"}, timeout=(WAIT_LIMIT, WAIT_LIMIT)),
            session.head(url),
            session.delete(url, auth=("me", "secret")),
            session.post(url + "/moved", json={"a": 1}),
            session.put(url, data=(part for part in (b"a", b"b"))),
            session.put(url, data=io.BytesIO(b"file")),
            session.get(url + "/digest", auth=requests.auth.HTTPDigestAuth("me", "secret")),
            *(session.get(url + path) for path in ("/gzip", "/chunks", "/down")),
        ]
        return [(r.status_code, r.headers, r.content, r.url, len(r.history), type(r.request.body)) for r in replies]


def httpx_requests(url, upload):
    return [
        ("GET", url + "/?q=a b", {"headers": {"X-Trace": "1"}}),
        ("HEAD", url, {}),
        ("DELETE", url, {"auth": ("me", "secret")}),
        ("POST", url + "/moved", {"json": {"a": 1}, "follow_redirects": True}),
        ("PUT", url, {"content": upload}),
        ("GET", url + "/digest", {"auth": httpx.DigestAuth("me", "secret")}),
        *(("GET", url + path, {}) for path in ("/gzip", "/chunks", "/down")),
    ]


def described(replies):
    return [(r.status_code, r.headers, r.content, r.url, len(r.history), r.http_version, r.request.extensions) for r in replies]


def with_httpx(breaker, url):
    client = httpx.Client(timeout=WAIT_LIMIT)
    with breakerd.httpx.guard(client, breaker) if breaker else client:
        return described(client.request(method, to, **options) for method, to, options in httpx_requests(url, iter([b"a", b"b"])))


def with_async_httpx(breaker, url):
    async def upload():
        yield b"a"

    async def main():
        client = httpx.AsyncClient(timeout=WAIT_LIMIT)
        async with breakerd.httpx.guard(client, breaker) if breaker else client:
            return described(
                [await client.request(method, to, **options) for method, to, options in httpx_requests(url, upload())]
            )

    return asyncio.run(main())


@pytest.mark.parametrize("policy", [{}, {"call_timeout": WAIT_LIMIT - 1}])
@pytest.mark.parametrize("send", [with_requests, with_httpx, with_async_httpx])
def test_the_same_requests_go_out_and_the_same_replies_come_back(offline, url, seen, send, policy):
    dep = offline.breaker("dep", max_concurrent=1, **policy)
    bare = (send(None, url), seen.copy())
    seen.clear()
    assert (send(dep, url), seen) == bare
    assert tally(dep) == {"successes": len(seen) - 1, "failures": 1}


def test_a_guarded_httpx_client_keeps_its_proxy_from_an_argument_or_the_environment(offline, url, seen, dead_url, monkeypatch):
    dep = offline.breaker("dep")
    clients = [
        breakerd.httpx.guard(httpx.Client(proxy=url), dep),
        httpx.Client(proxy=url, transport=breakerd.httpx.Transport(dep)),
    ]
    monkeypatch.setenv("HTTP_PROXY", url)
    clients += [breakerd.httpx.guard(breakerd.httpx.guard(httpx.Client(), dep), dep), session_of(dep)]
    for client in clients:
        client.get(dead_url + "/far")
    assert ([path for _, path, _, _ in seen], tally(dep)) == ([dead_url + "/far"] * 4, {"successes": 4})
    offline.force_open("dep")
    for client in clients:
        with closing(client), pytest.raises(breakerd.Refused):
            client.get(dead_url)
    with pytest.raises(breakerd.Refused):
        asyncio.run(httpx.AsyncClient(proxy=url, transport=breakerd.httpx.AsyncTransport(dep)).get(dead_url))
    with httpx.Client(proxy=url) as unguarded:
        assert unguarded.get(dead_url).status_code == 200


def test_a_clients_authority_and_certificate_are_kept(offline, tmp_path):
    openssl, pem = shutil.which("openssl") or lacking("openssl"), str(tmp_path / "self.pem")
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", tmp_path / "key"]
    made = subprocess.run(
        [openssl, "req", "-x509", *key, "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"],
        capture_output=True,
        check=True,
    )
    (tmp_path / "self.pem").write_bytes(made.stdout + (tmp_path / "key").read_bytes())
    server, own = (ssl.create_default_context(side, cafile=pem) for side in (ssl.Purpose.CLIENT_AUTH, ssl.Purpose.SERVER_AUTH))
    server.verify_mode = ssl.CERT_REQUIRED
    for context in (server, own):
        context.load_cert_chain(pem)

    class OwnAdapter(requests.adapters.HTTPAdapter):
        def init_poolmanager(self, *args, **options):
            super().init_poolmanager(*args, ssl_context=own, **options)

    dep = offline.breaker("dep")
    with serving(lambda request: request.answer(204, {}), server) as url:
        with breakerd.httpx.guard(httpx.Client(verify=own), dep) as client:
            client.get(url)
        with session_of(dep) as session:
            session.get(url, verify=pem, cert=pem)
        with session_of(dep, OwnAdapter()) as session:
            session.get(url, verify=pem)
    assert tally(dep) == {"successes": 3}


def test_a_request_that_timed_out_waiting_for_the_pool_is_ignored(offline, url):
    dep, one = offline.breaker("dep", failure_count=1), httpx.Limits(max_connections=1)
    with breakerd.httpx.guard(httpx.Client(limits=one), dep) as client, client.stream("GET", url):
        for _ in range(20):
            with pytest.raises(httpx.PoolTimeout):
                client.get(url, timeout=httpx.Timeout(WAIT_LIMIT, pool=0.001))
    assert tally(dep) == {"ignored": 20, "successes": 1}


def test_a_copy_of_a_session_keeps_its_breaker_and_a_pickle_says_why_it_cannot(offline, url):
    session = session_of(offline.breaker("dep"))
    offline.force_open("dep")
    with pytest.raises(breakerd.Refused):
        copy.deepcopy(session).get(url)
    with pytest.raises(TypeError, match="breaker dep cannot be pickled"):
        pickle.dumps(session)


@pytest.mark.parametrize(
    "read",
    [
        lambda raw: raw.read(),
        lambda raw: b"".join(iter(lambda: getattr(raw, "read1", raw.read)(3), b"")),
        lambda raw: b"".join(raw),
        lambda raw: setattr(raw, "auto_close", False) or "".join(io.TextIOWrapper(raw)).encode(),
        lambda raw: b"".join(raw.stream(3)),
        lambda raw: setattr(raw, "auto_close", False) or io.BufferedReader(raw).read(),
    ],
)
def test_every_way_to_read_a_raw_body_ends_the_call_and_no_sooner(offline, url, read):
    dep = offline.breaker("dep", max_concurrent=1)
    with session_of(dep) as session:
        raw = session.get(url, stream=True).raw
        gc.collect()
        assert refusal(dep) == "bulkhead"
        assert (read(raw), tally(dep), refusal(dep)) == (b"one\ntwo\n", {"successes": 1}, None)


def test_the_ambient_priority_and_cost_reach_each_adapter(offline, url):
    dep = offline.breaker("dep", rate_limit="9/h")

    async def main():
        async with breakerd.httpx.guard(httpx.AsyncClient(), dep) as client:
            await client.get(url)

    with breakerd.cost(3), session_of(dep) as session, breakerd.httpx.guard(httpx.Client(), dep) as client:
        session.get(url), client.get(url), asyncio.run(main())
    assert (tally(dep), refusal(dep)) == ({"successes": 3}, "rate_limit")

    queued = offline.breaker("queued", rate_limit="1/m", max_wait=120)
    queued.call(int)

    def send():
        with breakerd.priority("critical"), pytest.raises(breakerd.Refused):
            session_of(queued).get(url)

    (thread := threading.Thread(target=send)).start()
    eventually(lambda: queued._engine.permits.lanes[0].waiting)
    offline.close()
    thread.join()
