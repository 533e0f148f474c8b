"""Sending a large reply no faster than its client reads, and counting it until it has gone."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack

from fastapi import HTTPException
from fastapi.responses import StreamingResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hopline.service.http.clients import Client, Quota, client_of
from hopline.service.http.problems import problem

_PIECE = 256 << 10
_UNCOUNTED = 32 << 10
"""A reply of up to so many bytes is always sent, so that lookups go on whatever else is held."""


class ReplyMiddleware:
    """Middleware. It also gives back what the request's body took of the quota."""

    def __init__(self, app: ASGIApp, buffers: Quota) -> None:
        self._app, self._buffers = app, buffers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        client, begun, refused = client_of(scope), False, False

        async def send_counted(message: Message) -> None:
            nonlocal begun, refused
            if refused or client.gone.done():
                return
            if message["type"] == "http.response.start":
                begun = True
                try:
                    self._count(client, message)
                except HTTPException as refusal:
                    refused = True
                    await problem(refusal.status_code, refusal.detail)(scope, receive, send)
                    return
            if len(message.get("body", b"")) > _UNCOUNTED:
                await _send_in_pieces(client, message, send)
            else:
                await send(message)

        try:
            return await self._app(scope, receive, send_counted)
        except asyncio.CancelledError:
            # The server has waited as long as it will to stop, and uvicorn would answer 500.
            if not begun:
                await problem(503, "The server is stopping. Try again.")(scope, receive, send)
            raise
        finally:
            self._buffers.release(client)

    def _count(self, client: Client, start: Message) -> None:
        """Only a 200 may be refused. A 201 or a 202 tells of a change that was made."""
        size = int(dict(start["headers"]).get(b"content-length", 0))
        if size > _UNCOUNTED and start["status"] == 200:
            self._buffers.take(client, size)


async def _send_in_pieces(client: Client, message: Message, send: Send) -> None:
    """uvicorn would take the whole at once, but waits between pieces while the client lags."""
    body = memoryview(message["body"])
    for start in range(0, len(body), _PIECE):
        if client.gone.done():
            return
        piece = bytes(body[start : start + _PIECE])
        await send({"type": "http.response.body", "body": piece, "more_body": True})
    await send({"type": "http.response.body", "more_body": message.get("more_body", False)})


class HeldStream(StreamingResponse):
    """A reply that is sent while it is made, and holds a place in a quota until it ends.

    It closes `held` however the reply ends, even if its first piece is never asked for.
    """

    def __init__(
        self,
        pieces: AsyncIterator[bytes],
        held: ExitStack,
        media_type: str,
        headers: Mapping[str, str] | None,
    ) -> None:
        super().__init__(pieces, headers=headers, media_type=media_type)
        self._held = held.pop_all()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._held:
            await super().__call__(scope, receive, send)
