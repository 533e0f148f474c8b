"""Request bodies: bounded in size, and for JSON also in depth."""

from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json

from hopline.service.backend import backend_of
from hopline.service.http.clients import client_of

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_UNCOUNTED = 32 << 10
_PARSED_BYTES = 16
"""About what a byte of JSON takes as Python's objects."""


async def limited_body(request: Request, limit: int, option: str) -> AsyncIterator[bytes]:
    """The body in pieces. Starlette's own limit answers in plain text, not with a problem."""
    size = int(request.headers.get("content-length", 0))
    if size <= limit:
        size = 0
        async for piece in request.stream():
            if (size := size + len(piece)) > limit:
                break
            yield piece
    if size > limit:
        raise HTTPException(413, f"The body is over {limit:,} bytes, the server's {option}.")


class JsonResponse(Response):
    """For a body that is JSON already."""

    media_type = "application/json"


class _JsonRequest(Request):
    _content: bytes | None = None

    async def body(self) -> bytes:
        if self._content is None:
            if not self.headers.get("content-type", "").lower().startswith("application/json"):
                raise HTTPException(415, "Send the body as application/json, as curl --json does.")
            self._content = await self._read()
        return self._content

    async def _read(self) -> bytes:
        """`ReplyMiddleware` gives back what this takes of the quota."""
        backend, client, body = backend_of(self), client_of(self.scope), bytearray()
        async for piece in limited_body(self, backend.spec.max_body, "--max-body"):
            body += piece
            if len(body) > _UNCOUNTED:
                backend.quotas.buffers.take(client, len(piece))
        if len(body) > _UNCOUNTED:
            backend.quotas.buffers.take(client, _PARSED_BYTES * len(body))
        return bytes(body)

    async def json(self) -> Any:
        # Unlike the standard parser, this refuses NaN, lone surrogates and deep nesting.
        try:
            return from_json(await self.body(), allow_inf_nan=False, cache_strings="keys")
        except ValueError as error:
            raise HTTPException(400, f"The body is not valid JSON: {error}.") from None


class JsonRoute(APIRoute):
    """The class of every route that takes JSON."""

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def handle_json(request: Request) -> Response:
            return await handle(_JsonRequest(request.scope, request.receive))

        return handle_json
