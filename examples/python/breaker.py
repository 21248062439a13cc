"""Use a fleet breaker from Python, with two plain requests per call.

    python3 breaker.py NAME URL     fetches URL through the breaker NAME
"""

import contextlib
import http.client
import json
import os
import socket
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator

SERVER = os.environ.get("BREAKERD_SERVER", "http://127.0.0.1:7433")
TOKEN = os.environ.get("BREAKERD_TOKEN", "")
# The most that each of the two requests may add to a call, in seconds.
TIMEOUT = float(os.environ.get("BREAKERD_PATIENCE", "0.25"))


class Refused(Exception):
    """The circuit is open, and the call was not made."""


def post(name: str, route: str, body: dict) -> dict:
    """Returns the reply, or nothing: breakerd must never be the outage."""
    request = urllib.request.Request(
        f"{SERVER}/v1/breakers/{name}/{route}",
        json.dumps({"instance": socket.gethostname(), **body}).encode(),
        {"Content-Type": "application/json", "Authorization": f"Bearer {TOKEN}"},
    )
    try:
        with urllib.request.urlopen(request, timeout=TIMEOUT) as reply:
            return json.load(reply)
    except (OSError, ValueError, http.client.HTTPException) as error:
        print(f"breakerd did not take {route}: {error}", file=sys.stderr)
        return {}


@contextlib.contextmanager
def breaker(name: str) -> Iterator[None]:
    """Guards a block. An exception from it is a failure, and is raised again."""
    permit = post(name, "permits", {})
    if permit and not permit["allowed"]:
        raise Refused(f"{permit['reason']}, retry in {permit['retry_after_ms']} ms")
    outcome, began = "ignored", time.monotonic()  # as when interrupted
    try:
        yield
        outcome = "success"
    except Exception:
        outcome = "failure"
        raise
    finally:
        if permit:
            took = (time.monotonic() - began) * 1000
            post(name, "outcomes", {"outcome": outcome, "permit": permit["permit"], "duration_ms": took})


def fetch(url: str) -> int:
    """Returns the status, and raises only if the dependency is at fault."""
    try:
        with urllib.request.urlopen(url, timeout=5) as response:
            return response.status
    except urllib.error.HTTPError as error:
        if error.code == 429 or error.code >= 500:
            raise
        return error.code


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        with breaker(sys.argv[1]):
            print("status", fetch(sys.argv[2]))
    except Refused as refusal:
        print("refused:", refusal)
    except OSError as failure:
        print("failed:", failure)
