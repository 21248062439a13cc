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
from contextlib import suppress
from pathlib import Path

import pytest

import breakerd.testing

PACKAGE = Path(__file__).parent.parent
REPOSITORY = PACKAGE.parent.parent
# How long a test waits for something that should happen at once.
PATIENCE = 30
HOUR = 3600


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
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


def python(*argv, **env):
    """Runs a program that can import the package, and returns what it printed."""
    env = {**os.environ, "PYTHONPATH": str(PACKAGE / "src"), **env}
    result = subprocess.run([sys.executable, *argv], env=env, text=True, capture_output=True, timeout=2 * PATIENCE)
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
        with self._opener.open(request, timeout=PATIENCE) as reply:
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
