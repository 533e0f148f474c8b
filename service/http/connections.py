"""One HTTP connection, and its limits: on its headers, on idle time, and on how many there are.

uvicorn has no such limits. So a `Connection` stands between the socket and uvicorn's protocol, and
knows that only by asyncio's interface.
"""

import asyncio
import re
import resource
import socket
import sys
import time
from typing import Any, cast

import httptools
from fastapi import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from hopline.service.http.clients import Client, Quota
from hopline.service.http.problems import problem
from hopline.specs.service import ServeSpec

_MAX_HEAD = 64 << 10
_MAX_PIPELINED = 64
_LEAST_PROGRESS = 1 << 10
"""Fewer bytes than this don't restart the idle time, or a trickle would hold on for ever."""
_TCP_NOTSENT_LOWAT = 0x201 if sys.platform == "darwin" else 25
"""Some builds of Python, such as conda-forge's, have no name for it."""
_UNSENT_IN_KERNEL = 256 << 10
_MAX_REFUSED = 32
_OWN_FILES = 192
"""Descriptors that are kept for the store, the database, uploads and refused connections."""
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_UPGRADE = re.compile(rb"\nupgrade:[^\n]*", re.IGNORECASE)
_TOO_LONG = b"The request's line and headers are too long."


class Connections:
    """The limits on all those of one process."""

    def __init__(self, spec: ServeSpec) -> None:
        files, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        files = max(files, min(spec.max_connections + _OWN_FILES, most % (1 << 63)))
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, most))
        limit = max(min(spec.max_connections, files - _OWN_FILES), 1)
        self.admitted = Quota(limit, 503, f"The server has {limit:,} connections, its limit.")
        self.refused = Quota(_MAX_REFUSED, 503, "")
        self.idle_timeout = spec.idle_timeout


def through_connections(app: ASGIApp) -> ASGIApp:
    """The app for a server whose protocol is `Connection`."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        connection: Connection = scope["state"]["client"]
        try:
            await (connection.refusal or app)(scope, receive, send)
        finally:
            connection.answered += 1
            connection.last_moved = time.monotonic()

    return answer


class _Requests:
    """How far a client has got with its requests. httptools calls the `on_` methods."""

    def __init__(self) -> None:
        self.count = 0
        self.unfinished = False
        self.unparsed = 0
        """The bytes that the parser holds of a head, or of trailers."""

    def on_message_begin(self) -> None:
        self.unfinished = True

    def on_headers_complete(self) -> None:
        self.count, self.unparsed = self.count + 1, 0

    def on_body(self, body: bytes) -> None:
        self.unparsed = 0

    def on_message_complete(self) -> None:
        self.unfinished, self.unparsed = False, 0


class Connection(asyncio.Protocol, Client):
    def __init__(self, connections: Connections, **uvicorn_arguments: Any) -> None:
        Client.__init__(self)
        self.refusal: ASGIApp | None = None
        self.answered = 0
        self._all, self._requests = connections, _Requests()
        self._parser = httptools.HttpRequestParser(self._requests)
        uvicorn_arguments["app_state"] = {"client": self}
        self._http = HttpToolsProtocol(**uvicorn_arguments)
        self._head, self._received = bytearray(), 0

    def owes_bytes(self) -> bool:
        if self._transport.get_write_buffer_size() or self.answered >= self._requests.count:
            return True
        return self._requests.unfinished and self._transport.is_reading()

    def drop(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._http.connection_made(self._transport)
        self._check_idle()
        # The kernel would otherwise hold megabytes for each client that doesn't read.
        own = transport.get_extra_info("socket")
        own.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _UNSENT_IN_KERNEL)
        try:
            self._all.admitted.take(self)
        except HTTPException as refusal:
            self.refusal = problem(refusal.status_code, refusal.detail, {"Connection": "close"})
            try:
                self._all.refused.take(self)
            except HTTPException:
                self.drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._http.connection_lost(None)  # after an error, uvicorn would leave its timer running
        self._next_check.cancel()
        self._all.admitted.release(self)
        self._all.refused.release(self)
        self.gone.set_result(None)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._received >= _LEAST_PROGRESS or self._is_resting():
            self.last_moved, self._received = time.monotonic(), 0
        if self._requests.unfinished or not (self._head or data[:1].isalpha()):
            self._hand_on(data)
        else:
            self._gather_head(data)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self.last_moved = time.monotonic()
        self._http.resume_writing()

    def _gather_head(self, data: bytes) -> None:
        """Hand it on once it is whole, without `Upgrade`, after which httptools skips the body."""
        searched = max(len(self._head) - 2, 0)
        self._head += data
        if end := _END_OF_HEAD.search(self._head, searched, _MAX_HEAD):
            gathered, self._head = bytes(self._head), bytearray()
            self.last_moved = time.monotonic()
            self._hand_on(_UPGRADE.sub(b"", gathered[: end.end()]) + gathered[end.end() :])
        elif len(self._head) >= _MAX_HEAD:
            self._refuse(_TOO_LONG)

    def _hand_on(self, data: bytes) -> None:
        self._requests.unparsed += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            return self._refuse(b"This server takes no CONNECT, and no pipelined Upgrade.")
        except httptools.HttpParserError:
            pass  # uvicorn's own parser finds it too, and answers
        if self._requests.unparsed > _MAX_HEAD:
            return self._refuse(_TOO_LONG)
        if self._requests.count - self.answered > _MAX_PIPELINED:
            return self.drop()
        return self._http.data_received(data)

    def _refuse(self, reason: bytes) -> None:
        head = b"HTTP/1.1 400 Bad Request\r\ncontent-type: text/plain\r\nconnection: close\r\n"
        self._transport.write(b"%scontent-length: %d\r\n\r\n%s" % (head, len(reason), reason))
        self._transport.close()

    def _is_resting(self) -> bool:
        """Whether it is between requests, with nothing left to read. uvicorn times that."""
        busy = self._head or self._requests.unfinished or self._transport.get_write_buffer_size()
        return not busy and self.answered >= self._requests.count > 0

    def _check_idle(self) -> None:
        self._next_check = asyncio.get_running_loop().call_later(1, self._check_idle)
        if not self.owes_bytes():
            self.last_moved = time.monotonic()
        elif self.stalled_seconds() > self._all.idle_timeout and not self._is_resting():
            self.drop()
