"""A client's arguments and environment variables, checked."""

import os
import re
import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

MAX_NAME = 200
MAX_PATTERNS = 100
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,199}")


@dataclass(frozen=True)
class Config:
    """With no servers, the process is the whole fleet."""

    servers: tuple[str, ...] = ()
    token: str = field(default="", repr=False)
    instance: str = ""
    match: tuple[str, ...] = ()
    tls: ssl.SSLContext | None = None
    disabled: bool = False

    def check_name(self, name: object) -> None:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise ValueError(
                f"{name!r:.60} cannot name a breaker; give 1 to 200 letters, digits and . _ : -, not starting with a mark"
            )
        # No trip or override of it would ever arrive.
        if self.match and not any(fnmatchcase(name, pattern) for pattern in self.match):
            raise ValueError(f"breaker {name} fits no pattern in the client's match")


def read_config(
    servers: str | Sequence[str] | None, token: str | None, instance: str | None, match: Sequence[str], tls: ssl.SSLContext | None
) -> Config:
    switch = os.environ.get("BREAKERD_DISABLED", "").strip().lower()
    if switch in ("true", "yes", "on", "1"):
        return Config(disabled=True)
    if switch not in ("", "false", "no", "off", "0"):
        raise ValueError(f"BREAKERD_DISABLED is {switch!r:.40}; give true or false")

    servers = servers or os.environ.get("BREAKERD_SERVER", "")
    if isinstance(servers, str):
        servers = servers.replace(",", " ").split()
    if not servers:
        raise ValueError("no servers; pass servers=[...] or set BREAKERD_SERVER")

    token = token or os.environ.get("BREAKERD_TOKEN", "")
    if not isinstance(token, str) or not re.fullmatch(r"[ -~]*", token.strip()):
        raise ValueError("the token must be one line of ASCII text")

    instance = instance or os.environ.get("BREAKERD_INSTANCE") or socket.gethostname()
    if not isinstance(instance, str) or len(instance.encode()) > MAX_NAME:
        raise ValueError(f"instance must be text of at most {MAX_NAME} bytes")

    patterns = (match,) if isinstance(match, str) else tuple(match)
    if len(patterns) > MAX_PATTERNS or not all(isinstance(p, str) and _NAME.fullmatch(p.replace("*", "x")) for p in patterns):
        raise ValueError(f'match takes up to {MAX_PATTERNS} patterns, each a name in which * stands for anything, as "stripe:*"')

    if tls is not None and not isinstance(tls, ssl.SSLContext):
        raise TypeError("tls takes an ssl.SSLContext, such as ssl.create_default_context(cafile=...)")
    return Config(tuple(map(_read_server, servers)), token.strip(), instance, patterns, tls)


def _read_server(address: str) -> str:
    """Its errors do not quote the address, in case that holds a password."""
    try:
        url = urlsplit(address.strip() if "://" in address else "http://" + address.strip())
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0 and not (url.query or url.fragment)
    except (TypeError, ValueError):
        valid = False
    if not valid or not re.fullmatch(r"[!-~]+", url.geturl()):
        raise ValueError("a server is a URL such as http://127.0.0.1:7433")
    if url.username is not None:
        raise ValueError("a server's URL cannot hold a user or a password; use a token")
    return url.geturl().rstrip("/")
