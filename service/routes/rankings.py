"""Many predictions at once: the highest, or all of them as a file."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from starlette.requests import ClientDisconnect

from hopline.service.backend import backend_of
from hopline.service.http.bodies import JsonResponse, JsonRoute
from hopline.service.http.clients import client_of
from hopline.service.http.replies import HeldStream
from hopline.service.served import ServedModels
from hopline.specs.answering import FileFormat, ListSpec, TopSpec
from hopline.storage.manifests import VersionManifest
from hopline.workers.inference.backtests import backtest_file
from hopline.workers.inference.exports import Beside, TableFile, predictions_file
from hopline.workers.inference.lists.answers import list_answers
from hopline.workers.inference.lookups import Lookup
from hopline.workers.inference.ranking import rank, top_as_json
from hopline.workers.jobs.wording import Wording
from hopline.workers.kinds.registry import kind_of

router = APIRouter(prefix="/v1/models", tags=["predictions"], route_class=JsonRoute)

_MEDIA_TYPES = {"parquet": "application/vnd.apache.parquet", "csv": "text/csv"}
FILES: dict[int | str, dict[str, Any]] = {
    200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}
}


class TopQuery(TopSpec):
    format: Literal["json", FileFormat] = "json"
    """parquet and csv give a file, as `hopline top --out` writes it."""
    version: int | None = None


@router.get("/{name}/top", responses=FILES)
async def top(request: Request, name: str, query: Annotated[TopQuery, Query()]) -> Response:
    """The nodes with the highest probability of a class, or the highest value."""
    backend = backend_of(request)
    backend.check_batch(query.count)
    request.state.wording = Wording({}, backend.sandbox, TopSpec)
    lookup, pool = await backend.served.get(name, query.version), backend.pools.rankings
    if query.format == "json":
        answer = await pool.run(request, lambda: top_as_json(lookup, _beside(lookup), query))
        return JsonResponse(answer)
    ranking = await pool.run(request, lambda: rank(lookup, query))
    file = partial(_predictions, lookup, ranking.rows)
    return await download(request, lookup.manifest, file, "-top", query.format)


@router.get("/{name}/export", response_class=Response, responses=FILES)
async def export(
    request: Request,
    name: str,
    format: FileFormat = "parquet",
    version: int | None = None,
    backtest: Annotated[bool, Query(description="A question's examples instead.")] = False,
    count: Annotated[int | None, Query(description="Of ranked lists. Default: 100.")] = None,
) -> Response:
    """Every node's prediction, as `hopline predict --out` writes it, sent a block at a time."""
    lookup = await backend_of(request).served.get(name, version)
    file = partial(backtest_file, lookup.model) if backtest else partial(_predictions, lookup)
    if count is not None and not backtest:
        file = partial(_lists, backend_of(request).served, lookup, ListSpec.parse({"count": count}))
    return await download(request, lookup.manifest, file, "-backtest" * backtest, format)


def _beside(lookup: Lookup) -> Beside | None:
    return kind_of(lookup.manifest.input).beside_ids(lookup.model.graph())


def _lists(served: ServedModels, lookup: Lookup, spec: ListSpec) -> TableFile:
    lookup.check()
    return list_answers(served.answers(lookup)).lists_file(None, spec)


def _predictions(lookup: Lookup, rows: list[int] | None = None) -> TableFile:
    lookup.check()  # a reply that has begun can no longer be a refusal
    return predictions_file(lookup, _beside(lookup), rows)


async def download(
    request: Request,
    manifest: VersionManifest,
    file: Callable[[], TableFile],
    ending: str,
    format: FileFormat,
) -> Response:
    """An error in the first piece is a problem document. A later one cuts the reply off."""

    def every_piece() -> Iterator[bytes]:
        yield from file().pieces(format)

    backend, pieces = backend_of(request), every_piece()

    async def from_first(piece: bytes | None) -> AsyncIterator[bytes]:
        with suppress(ClientDisconnect):
            while piece is not None:
                yield piece
                piece = await backend.pools.exports.run(request, lambda: next(pieces, None))

    name = f"{manifest.name}-v{manifest.version}{ending}.{format}"
    headers = {
        "Content-Disposition": f'attachment; filename="{name}"',
        "Hopline-Model-Version": str(manifest.version),
    }
    with ExitStack() as held:
        held.enter_context(backend.quotas.downloads.holding(client_of(request.scope)))
        body = from_first(await backend.pools.exports.run(request, lambda: next(pieces, None)))
        return HeldStream(body, held, _MEDIA_TYPES[format], headers)
