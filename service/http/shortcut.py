"""Answers a plain lookup before routing, which would cost as much again as the lookup does."""

import re
from contextlib import suppress
from urllib.parse import unquote_plus

from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from hopline.errors import HoplineError
from hopline.service.backend import Backend

_PATH = re.compile(r"/v1/models/([^/]+)/predictions")
_QUERY = re.compile(rb"node=([^&]*(?:&node=[^&]*)*)(?:&version=([0-9]{1,9}))?")
_JSON = (b"content-type", b"application/json")


class LookupShortcut:
    """Middleware. All else goes on to `route`, which gives the same answers, and the refusals."""

    def __init__(self, app: ASGIApp, backend: Backend, route: BaseRoute) -> None:
        self._app, self._backend, self._route = app, backend, route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "GET" or (body := await self._answer(scope)) is None:
            return await self._app(scope, receive, send)
        scope["route"] = self._route  # for the metrics
        headers = [(b"content-length", b"%d" % len(body)), _JSON]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": body})

    async def _answer(self, scope: Scope) -> bytes | None:
        path, query = _PATH.fullmatch(scope["path"]), _QUERY.fullmatch(scope["query_string"])
        if path and query:
            nodes = [*map(unquote_plus, query[1].decode("latin-1").split("&node="))]
            with suppress(HoplineError, OSError):
                self._backend.check_batch(len(nodes))
                lookup = await self._backend.served.get(
                    path[1], int(query[2]) if query[2] else None
                )
                return lookup.as_json(nodes)
        return None
