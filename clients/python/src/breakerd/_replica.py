"""HTTP to one replica of the service."""

import encodings.idna  # noqa: F401 - else the first lookup imports it, and a child forked meanwhile would wait for it for ever
import http.client
import json
import os
import socket
import ssl
import weakref
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlsplit

# Leaves room for a snapshot of every breaker that the service's default limit allows.
MAX_BODY = 64 << 20


class Problem(Exception):
    """The replica answered, and not with success."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, Problem) else f"{type(error).__name__}: {error}"


class Replica:
    """Safe for concurrent use. It uses http.client, which no adapter wraps in a breaker."""

    def __init__(self, url: str, token: str, tls: ssl.SSLContext | None) -> None:
        self.url, self._parts, self._tls = url, urlsplit(url), tls
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._idle: deque[http.client.HTTPConnection] = deque()
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._streaming: socket.socket | None = None

    def _connect(self, timeout: float) -> http.client.HTTPConnection:
        if self._parts.scheme == "https":
            connection: http.client.HTTPConnection = http.client.HTTPSConnection(self._parts.netloc, context=self._tls)
        else:
            connection = http.client.HTTPConnection(self._parts.netloc)
        connection.timeout = timeout
        connection.connect()
        self._sockets.add(connection.sock)
        return connection

    def _check(self, response: http.client.HTTPResponse) -> None:
        if response.status // 100 == 2:
            return
        detail = f"{self.url} answered {response.status}"
        if location := response.getheader("Location"):
            to = urlsplit(location)  # its user and its query are left out, in case they hold a secret
            target = to._replace(netloc=to.netloc.rpartition("@")[2], query="", fragment="").geturl()
            detail += f", a redirect to {target}; give the service's final address"
        else:
            with suppress(Exception):  # a proxy's error page is no problem document
                detail += f": {json.loads(response.read(1 << 16))['detail']}"
        raise Problem(response.status, detail)

    def post(self, path: str, body: object, timeout: float) -> dict[str, Any]:
        # The other end may have closed an idle connection. Every request can safely be sent twice.
        with suppress(IndexError, ConnectionError, ssl.SSLEOFError):
            return self._post(self._idle.pop(), path, body, timeout)
        return self._post(self._connect(timeout), path, body, timeout)

    def _post(self, connection: http.client.HTTPConnection, path: str, body: object, timeout: float) -> dict[str, Any]:
        try:
            connection.sock.settimeout(timeout)
            headers = self._headers | {"Content-Type": "application/json"}
            connection.request("POST", self._parts.path + path, json.dumps(body, separators=(",", ":")).encode(), headers)
            with connection.getresponse() as response:
                self._check(response)
                reply = json.loads(response.read(MAX_BODY if response.length is None else min(response.length, MAX_BODY)))
            if not isinstance(reply, dict):
                raise ValueError(f"{self.url} did not answer as breakerd does")
        except BaseException:
            connection.close()
            raise
        if connection.sock and len(self._idle) < 2:
            self._idle.append(connection)
        else:
            connection.close()
        return reply

    def events(
        self, path: str, headers: dict[str, str], time_left: Callable[[], float]
    ) -> Generator[tuple[str, bytes], None, None]:
        """Yields each server-sent event's name and data. time_left says how long the next read may take, or raises."""
        with closing(self._connect(time_left())) as connection:
            self._streaming = sock = connection.sock
            sock.settimeout(time_left())
            connection.request("GET", self._parts.path + path, headers={**self._headers, **headers})
            with connection.getresponse() as response:
                self._check(response)
                yield "open", b""
                name, data = "", b""
                while len(data) <= MAX_BODY:
                    sock.settimeout(time_left())
                    line = response.readline(MAX_BODY)
                    if not line:
                        break
                    key, _, value = line.partition(b":")
                    if key == b"event":
                        name = value.strip().decode(errors="replace")
                    elif key == b"data":
                        data += value
                    elif not line.strip():
                        yield name, data
                        name, data = "", b""

    def hang_up(self) -> None:
        """Ends the stream, from any thread, and closes the idle connections."""
        if self._streaming:
            # It may be closed already. It goes through a copy, since an SSLSocket's own shutdown is not safe during a read.
            with suppress(OSError), socket.socket(fileno=socket.dup(self._streaming.fileno())) as copy:
                copy.shutdown(socket.SHUT_RDWR)
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def disown(self) -> None:
        """Closes a forked child's copies of the sockets, which would keep the parent's stream open after it had gone."""
        for sock in list(self._sockets):
            with suppress(OSError):
                os.close(sock.detach())
