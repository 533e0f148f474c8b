"""Many predictions at once: the highest, or all of them as a file."""

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, suppress
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from starlette.requests import ClientDisconnect

from hopline.service.backend import backend_of
from hopline.service.http.bodies import JsonResponse, JsonRoute
from hopline.service.http.clients import client_of
from hopline.service.http.replies import HeldStream
from hopline.specs.answering import FileFormat, TopSpec
from hopline.workers.inference.exports import predictions_file
from hopline.workers.inference.lookups import Lookup
from hopline.workers.inference.ranking import rank, top_as_json
from hopline.workers.jobs.wording import Wording

router = APIRouter(prefix="/v1/models", tags=["predictions"], route_class=JsonRoute)

_MEDIA_TYPES = {"parquet": "application/vnd.apache.parquet", "csv": "text/csv"}
_FILES: dict[int | str, dict[str, Any]] = {
    200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}
}


class TopQuery(TopSpec):
    format: Literal["json", FileFormat] = "json"
    """parquet and csv give a file, as `hopline top --out` writes it."""
    version: int | None = None


@router.get("/{name}/top", responses=_FILES)
async def top(request: Request, name: str, query: Annotated[TopQuery, Query()]) -> Response:
    """The nodes with the highest probability of a class, or the highest value."""
    backend = backend_of(request)
    backend.check_batch(query.count)
    request.state.wording = Wording({}, backend.sandbox, TopSpec)
    lookup, pool = await backend.served.get(name, query.version), backend.pools.reports
    if query.format == "json":
        return JsonResponse(await pool.run(request, lambda: top_as_json(lookup, query)))
    ranking = await pool.run(request, lambda: rank(lookup, query))
    pieces = predictions_file(lookup, ranking.rows).pieces(query.format)
    return await _download(request, lookup, pieces, f"-top.{query.format}")


@router.get("/{name}/export", response_class=Response, responses=_FILES)
async def export(
    request: Request, name: str, format: FileFormat = "parquet", version: int | None = None
) -> Response:
    """Every node's prediction, as `hopline predict --out` writes it, sent a block at a time."""
    lookup = await backend_of(request).served.get(name, version)
    return await _download(request, lookup, predictions_file(lookup).pieces(format), f".{format}")


async def _download(
    request: Request, lookup: Lookup, pieces: Iterator[bytes], ending: str
) -> Response:
    """An error in the first piece is a problem document. A later one cuts the reply off."""
    backend, manifest = backend_of(request), lookup.manifest

    def first_piece() -> bytes | None:
        lookup.check()  # a reply that has begun can no longer be a refusal
        return next(pieces, None)

    async def from_first(piece: bytes | None) -> AsyncIterator[bytes]:
        with suppress(ClientDisconnect):
            while piece is not None:
                yield piece
                piece = await backend.pools.exports.run(request, lambda: next(pieces, None))

    name = f"{manifest.name}-v{manifest.version}{ending}"
    headers = {
        "Content-Disposition": f'attachment; filename="{name}"',
        "Hopline-Model-Version": str(manifest.version),
    }
    with ExitStack() as held:
        held.enter_context(backend.quotas.downloads.holding(client_of(request.scope)))
        body = from_first(await backend.pools.exports.run(request, first_piece))
        return HeldStream(body, held, _MEDIA_TYPES[ending.rpartition(".")[2]], headers)
