"""Who may do what: bearer tokens, or without them, this machine alone."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from hmac import compare_digest
from typing import Self

from fastapi import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from hopline.errors import InputError
from hopline.service.http.problems import problem

_OPEN = re.compile(r"/(healthz|readyz|docs|openapi\.json|static/.*|)")
_READING_POSTS = re.compile(r"/v1/models/[^/]+/(predictions|recommendations|score)")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::[0-9]*)?")


@dataclass(frozen=True)
class Tokens:
    full: bytes = field(default=b"", repr=False)
    read: bytes = field(default=b"", repr=False)

    @classmethod
    def from_environment(cls) -> Self:
        return cls(_token("HOPLINE_TOKEN"), _token("HOPLINE_READ_TOKEN"))

    def __bool__(self) -> bool:
        return bool(self.full or self.read)


def _token(variable: str) -> bytes:
    value = os.environ.get(variable, "")
    if value and not re.fullmatch(r"[!-~]+", value):
        raise InputError(f"{variable} may hold only printable ASCII, with no spaces.")
    return value.encode()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def only_reads(method: str, path: str) -> bool:
    return method in ("GET", "HEAD") or bool(method == "POST" and _READING_POSTS.fullmatch(path))


@dataclass(frozen=True)
class Gate:
    """Decides on each request. A new route is closed until it is listed here."""

    tokens: Tokens
    read_only: bool = False
    """Whether the store can't be written."""

    def refusal(self, scope: Scope) -> Response | None:
        refusal = self._by_token(scope) if self.tokens else self._by_origin(scope)
        if refusal or only_reads(scope["method"], scope["path"]):
            return refusal
        reason = self.why_not_write(scope)
        return problem(403, reason) if reason else None

    def why_not_write(self, scope: Scope) -> str | None:
        if self.read_only:
            return "This server's store is read-only, so it only reads and predicts."
        if self.tokens and not _bears(scope, self.tokens.full):
            return "This token only reads and predicts. Use HOPLINE_TOKEN."
        return None

    def _by_token(self, scope: Scope) -> Response | None:
        if _bears(scope, self.tokens.full) or _bears(scope, self.tokens.read):
            return None
        if scope["method"] in ("GET", "HEAD") and _OPEN.fullmatch(scope["path"]):
            return None
        detail = "Send a valid token in the header 'Authorization: Bearer TOKEN'."
        return problem(401, detail, {"WWW-Authenticate": "Bearer"})

    def _by_origin(self, scope: Scope) -> Response | None:
        """Without this, any web page could reach the server through its visitor's browser."""
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"").decode("latin-1").lower()
        name = _HOST.fullmatch(host)
        if not name or not is_loopback(name[1] or name[2]):
            return problem(403, "With no token set, the Host must be localhost. Set HOPLINE_TOKEN.")
        origin = headers.get(b"origin")
        if origin is not None and origin.decode("latin-1").lower() != f"http://{host}":
            return problem(403, "With no token set, pages of another Origin are refused.")
        return None


def _bears(scope: Scope, wanted: bytes) -> bool:
    scheme, _, token = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
    return bool(wanted) and scheme.lower() == b"bearer" and compare_digest(token.strip(), wanted)


class AccessMiddleware:
    def __init__(self, app: ASGIApp, gate: Gate) -> None:
        self._app, self._gate = app, gate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._gate.refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)
