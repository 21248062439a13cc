import importlib.util
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import breakerd.testing

PACKAGE = Path(__file__).parent.parent
REPOSITORY = PACKAGE.parent.parent
# How long a test waits for something that should happen at once.
WAIT_LIMIT = 30
HOUR = 3600


def eventually(condition):
    deadline = time.monotonic() + WAIT_LIMIT
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


def fail(breaker, error=None):
    error = error or RuntimeError("down")
    with pytest.raises(type(error)), breaker.guard():
        raise error


def refusal(breaker):
    """Returns why a call is refused, or None. A call that is made proves nothing."""
    try:
        with breaker.guard() as call:
            call.ignore()
    except breakerd.Refused as refused:
        return refused.reason
    return None


def tally(breaker):
    stats = breaker.stats()
    return {name: count for name in ("successes", "failures", "ignored") if (count := getattr(stats, name))}


def lacking(what):
    """Skips a test, except in CI with an environment that should have everything."""
    complete = os.environ.get("CI") == "true" and not os.environ.get("TEST_PARTIAL")
    (pytest.fail if complete else pytest.skip)(f"needs {what}")


def need(*modules):
    if missing := [name for name in modules if not importlib.util.find_spec(name)]:
        lacking(", ".join(missing))


costly = pytest.mark.skipif(os.environ.get("CI") != "true", reason="costly; set CI=true to run it")


def environment(**variables):
    """Returns the environment of a program that can import the package."""
    path = [str(PACKAGE / "src"), str(PACKAGE / "tests/programs"), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(path), **variables}


def python(*argv, **variables):
    """Runs a program, and returns what it printed."""
    result = subprocess.run(
        [sys.executable, *argv], env=environment(**variables), text=True, capture_output=True, timeout=2 * WAIT_LIMIT
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith("BREAKERD_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def offline():
    with breakerd.testing.Client() as client:
        yield client


@pytest.fixture
def dead_url():
    """An address that refuses connections, and that nothing else can take."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


class Service:
    def __init__(self, url):
        self.url = url
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send(self, method, path, body=None):
        request = urllib.request.Request(self.url + path, body and json.dumps(body).encode(), method=method)
        with self._opener.open(request, timeout=WAIT_LIMIT) as reply:
            return json.load(reply)

    def show(self, name):
        with suppress(urllib.error.HTTPError):
            return self.send("GET", f"/v1/breakers/{name}")
        return {"state": None, "window": {}}

    def force_open(self, name):
        self.send("PUT", f"/v1/breakers/{name}/override?create=true", {"state": "open", "reason": "test", "duration": "1h"})

    def half_open(self, name):
        self.force_open(name)
        self.send("DELETE", f"/v1/breakers/{name}/override")

    def connect(self, **options):
        client = breakerd.Client([self.url], **options)
        eventually(lambda: client.status().connected)
        return client


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """The real service. Tests share it, each with breakers of its own."""
    binary = os.environ.get("TEST_BREAKERD") or pytest.skip(
        "TEST_BREAKERD names no binary; `go test ./test -run Python` builds one"
    )
    argv = [binary, "serve", "--listen", "127.0.0.1:0", "--data-dir", tmp_path_factory.mktemp("data")]
    env = {name: value for name, value in os.environ.items() if not name.startswith("BREAKERD_")}
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            url = next(found[1] for line in process.stdout if (found := re.search(r"listening on (http://[\d.:]+)", line)))
            threading.Thread(target=process.stdout.read, daemon=True).start()
            yield Service(url)
        finally:
            process.kill()


@contextmanager
def serving(handle, tls=None):
    """Serves HTTP on loopback, and gives its URL. handle gets each request, with its body read."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def serve(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            while self.headers.get("Transfer-Encoding") == "chunked" and not self.body.endswith(b"0\r\n\r\n"):
                self.body += self.rfile.readline() or b"0\r\n\r\n"
            handle(self)

        def answer(self, status, headers, body=b""):
            self.send_response_only(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

        do_GET = do_POST = do_HEAD = do_PUT = do_DELETE = serve

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # clients hang up
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class StandIn:
    """A service that says only what a test tells it to, and when."""

    def __init__(self):
        self.url, self.reports, self.streams = "", [], []
        self.first_event, self.ended = None, threading.Event()
        self._events = []
        # It is given each report, and may return fields of the receipt, or a status to answer with.
        self.on_report = lambda report: None

    def snapshot(self, *views, **fields):
        """Sets what each new stream begins with."""
        self.first_event = _event("snapshot", {"views": views, **fields})

    def push(self, event, **data):
        self._events.append(_event(event, data))

    def entries(self, name=None):
        return [entry for report in self.reports for entry in report["breakers"] if name in (None, entry["name"])]

    def total(self, field, name=None):
        return sum(entry.get(field, 0) for entry in self.entries(name))

    def connect(self, **options):
        client = breakerd.Client([self.url], **options)
        eventually(lambda: client.status().connected)
        return client

    def handle(self, request):
        if request.command == "GET":
            self._stream(request)
            return
        report = json.loads(request.body)
        reply = self.on_report(report) or {}
        self.reports.append(report)
        text = json.dumps(reply).encode()
        request.answer(reply if isinstance(reply, int) else 200, {"Content-Length": len(text)}, text)

    def _stream(self, request):
        self.streams.append(request)
        sent, beat_at = len(self._events), time.monotonic()
        request.answer(200, {"Connection": "close"}, eventually(lambda: self.first_event))
        while not self.ended.wait(0.005):
            events = self._events[sent:]
            sent += len(events)
            if time.monotonic() > beat_at + 0.5:
                beat_at = time.monotonic()
                events.append(_event("heartbeat", {}))
            if events:
                request.wfile.write(b"".join(events))


def _event(name, data):
    return f"event: {name}\ndata: {json.dumps(data)}\n\n".encode()


def view(state="closed", version=1, name="dep", **fields):
    return {"name": name, "version": version, "generation": f"generation-{state}", "state": state, "policy": {}, **fields}


def forced_open(name="dep"):
    return view("open", name=name, forced=True, forever=True)


@pytest.fixture
def long_waits(monkeypatch):
    """With no limit on a wait, one that blocked the loop would never end, and a slow machine cannot cut one short."""
    for module in ("_runtime", "_engine", "_call", "_permits"):
        monkeypatch.setattr(f"breakerd.{module}.LONGEST_WAIT", HOUR)
    monkeypatch.setattr("breakerd._link.ATTEMPT_TIMEOUT", WAIT_LIMIT)


@pytest.fixture
def stand_in():
    service = StandIn()
    with serving(service.handle) as service.url:
        yield service
        service.ended.set()
