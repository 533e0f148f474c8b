"""One HTTP connection, and its limits: on its headers, on idle time, and on how many there are."""

import asyncio
import resource
import socket
import time
from typing import Any

from fastapi import HTTPException
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from hopline.service.http.clients import Client, Quota
from hopline.service.http.problems import problem
from hopline.specs.service import ServeSpec

KEEP_ALIVE = 650
"""The seconds between requests. Load balancers reuse a connection for up to 600."""
_MAX_HEAD = 64 << 10
_MAX_PIPELINED = 64
_LEAST_PROGRESS = 1 << 10
"""Fewer bytes than this don't restart the idle time, or a trickle would hold on for ever."""
_UNSENT_IN_KERNEL = 256 << 10
_MAX_REFUSED = 32
_OWN_FILES = 192
"""Descriptors that are kept for the store, the database, uploads and refused connections."""


class Connections:
    """All those of one process."""

    def __init__(self, spec: ServeSpec) -> None:
        files, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        files = max(files, min(spec.max_connections + _OWN_FILES, most % (1 << 63)))
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, most))
        limit = max(min(spec.max_connections, files - _OWN_FILES), 1)
        self.admitted = Quota(limit, 503, f"The server has {limit:,} connections, its limit.")
        self.refused = Quota(_MAX_REFUSED, 503, "")
        self.open: set[Connection] = set()
        self._idle_timeout = spec.idle_timeout

    def drop_idle(self) -> None:
        """Call this about once a second."""
        for connection in tuple(self.open):
            if not connection.owes_bytes():
                connection.last_moved = time.monotonic()
            elif connection.stalled_seconds() > self._idle_timeout and not connection.is_resting():
                connection.drop()


class Connection(HttpToolsProtocol, Client):
    """httptools is the faster parser, but by itself would read and wait without end."""

    def __init__(self, connections: Connections, **uvicorn_arguments: Any) -> None:
        HttpToolsProtocol.__init__(self, **uvicorn_arguments)
        Client.__init__(self)
        self._all = connections
        self.app_state = {"client": self}
        self._unparsed = self._received = 0

    def owes_bytes(self) -> bool:
        if self.transport.get_write_buffer_size() or not self.cycle or self.cycle.response_complete:
            return True
        return self.cycle.more_body and not self.flow.read_paused

    def is_resting(self) -> bool:
        """Whether it is between requests, with nothing left to read. uvicorn times that."""
        return bool(self.timeout_keep_alive_task) and not self.transport.get_write_buffer_size()

    def drop(self) -> None:
        self.transport.abort()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # The kernel would otherwise hold megabytes for each client that doesn't read.
        own = transport.get_extra_info("socket")
        own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_IN_KERNEL)
        self._all.open.add(self)
        try:
            self._all.admitted.take(self)
        except HTTPException as refusal:
            self.app = problem(refusal.status_code, refusal.detail, {"Connection": "close"})
            try:
                self._all.refused.take(self)
            except HTTPException:
                self.drop()

    def connection_lost(self, exc: Exception | None) -> None:
        # uvicorn tells only the last request, and cancels its timer only after a clean close.
        self.pipeline.clear()
        self._unset_keepalive_if_required()
        super().connection_lost(exc)
        self._all.open.discard(self)
        self._all.admitted.release(self)
        self._all.refused.release(self)
        self.gone.set_result(None)

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        self._received += len(data)
        if self._received >= _LEAST_PROGRESS or self.timeout_keep_alive_task:
            self.last_moved, self._received = time.monotonic(), 0
        super().data_received(data)
        if self._unparsed > _MAX_HEAD:
            self._refuse_head()

    def resume_writing(self) -> None:
        self.last_moved = time.monotonic()
        super().resume_writing()

    def on_headers_complete(self) -> None:
        if self._unparsed > _MAX_HEAD:  # or else the body came in the same read
            fields = (len(name) + len(value) + 4 for name, value in self.headers)
            if len(self.url) + sum(fields) > _MAX_HEAD:
                self._refuse_head()
        if len(self.pipeline) >= _MAX_PIPELINED:
            self.drop()
        self.last_moved, self._unparsed = time.monotonic(), 0
        if not self.transport.is_closing():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        if not self.transport.is_closing():
            super().on_body(body)

    def on_message_complete(self) -> None:
        self._unparsed = 0
        if not self.transport.is_closing():
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self.last_moved = time.monotonic()
        super().on_response_complete()

    def _refuse_head(self) -> None:
        if not self.transport.is_closing():
            self.send_400_response("The request's line and headers are too long.")
