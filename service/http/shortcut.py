"""Answers a plain lookup before routing, which would cost as much again as the lookup does."""

import re
from contextlib import suppress
from urllib.parse import unquote_plus

from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from hopline.errors import HoplineError
from hopline.service.backend import Backend
from hopline.specs.answering import ListSpec
from hopline.workers.inference.lists.stored import is_quick, stored_as_json

_PATH = re.compile(r"/v1/models/([^/]+)/(predictions|recommendations)")
_QUERY = re.compile(
    rb"node=([^&]*(?:&node=[^&]*)*)(?:&count=([1-9][0-9]?|100))?(?:&version=([0-9]{1,9}))?"
)
_LISTS = {b"%d" % count: ListSpec(count=count) for count in range(1, 101)} | {None: ListSpec()}
_JSON = (b"content-type", b"application/json")


class LookupShortcut:
    """Middleware. All else goes on to the routes, which give the same answers, and the refusals."""

    def __init__(
        self, app: ASGIApp, backend: Backend, predictions: BaseRoute, recommendations: BaseRoute
    ) -> None:
        self._app, self._backend = app, backend
        self._routes = {"predictions": predictions, "recommendations": recommendations}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "GET" or (body := await self._answer(scope)) is None:
            return await self._app(scope, receive, send)
        scope["route"] = self._routes[scope["path"].rpartition("/")[2]]  # for the metrics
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
                    path[1], int(query[3]) if query[3] else None
                )
                if path[2] == "predictions":
                    return lookup.as_json(nodes)
                if is_quick(len(nodes), spec := _LISTS[query[2]]):
                    return stored_as_json(lookup, nodes, spec)
        return None
