"""Replies that are sent while they are made. Each holds a place in a quota until it ends."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from hopline.service.backend import backend_of
from hopline.service.http.clients import client_of


class HeldStream(StreamingResponse):
    """Closes `held` however the reply ends, even if its first piece is never asked for."""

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


async def streamed(
    request: Request,
    pieces: Iterator[bytes],
    media_type: str,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """A download. An error in the first piece is a problem document. A later one cuts it off."""
    backend = backend_of(request)

    async def next_piece() -> bytes | None:
        return await backend.pools.exports.run(request, lambda: next(pieces, None))

    async def from_first(piece: bytes | None) -> AsyncIterator[bytes]:
        while piece is not None:
            yield piece
            try:
                piece = await next_piece()
            except ClientDisconnect:
                return

    with ExitStack() as held:
        held.enter_context(backend.quotas.downloads.holding(client_of(request.scope)))
        return HeldStream(from_first(await next_piece()), held, media_type, headers)
