"""Graphs, their reports, and rows of their feature sets."""

from functools import partial
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic_core import to_json

from hopline.errors import InputError, NotFoundError
from hopline.service.backend import WithBackend, backend_of
from hopline.service.http.bodies import JsonResponse
from hopline.service.routes.rankings import FILES, download
from hopline.specs.answering import FileFormat
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.backends.files import Files
from hopline.storage.backends.watched import is_intact, watched
from hopline.storage.damage import Damage
from hopline.storage.graphs.choice import choose_graph
from hopline.storage.graphs.comparisons import load_comparison
from hopline.storage.graphs.graph import Graph
from hopline.storage.graphs.patched_graph import open_graph
from hopline.storage.maintenance import upkeep
from hopline.storage.summaries import feature_set_summary, graph_summary
from hopline.workers.inference.backtests import labels_file

router = APIRouter(prefix="/v1/graphs", tags=["graphs"])

_MAX_VALUES = 1_000_000
_MAX_OPEN = 4
_open_ids: dict[tuple[Files, str], tuple[Files, IdIndex]] = {}


@router.get("")
def list_graphs(backend: WithBackend) -> dict[str, Any]:
    """The newest version of each graph. `damage` names those that can't be read."""
    damage = Damage()
    return {"graphs": upkeep.list_graphs(backend.store, damage), "damage": damage.found}


@router.get("/{name}")
def get_graph(name: str, backend: WithBackend, version: int | None = None) -> dict[str, Any]:
    """One version, by default the newest, with its report and its feature sets.

    `requested` has the options that read its files, as a job's body has them.
    """
    store = backend.store
    graph = store.graph(name, version)
    return graph_summary(graph.manifest) | {
        "requested": _requested(graph.manifest.options),
        "versions": store.graphs.numbers(name),
        "feature_sets": [*map(feature_set_summary, store.feature_sets.of_graph(graph))],
    }


@router.get("/{name}/comparison")
def get_comparison(name: str, backend: WithBackend) -> dict[str, Any]:
    """The newest result of `compare` on this graph."""
    return load_comparison(backend.store, name)


@router.get("/{name}/labels", response_class=Response, responses=FILES)
async def get_labels(
    request: Request, name: str, format: FileFormat = "parquet", version: int | None = None
) -> Response:
    """The examples of the graph's question, as `hopline labels` writes them."""
    chosen = await run_in_threadpool(choose_graph, backend_of(request).store, name, version)
    file = partial(labels_file, chosen.graph)
    return await download(request, chosen.graph.manifest, file, "-labels", format)


@router.get("/{name}/features")
def get_features(
    name: str,
    node: Annotated[list[str], Query()],
    backend: WithBackend,
    key: str | None = None,
    version: int | None = None,
) -> Response:
    """Propagated features of some nodes, from the newest feature set or from that of `key`."""
    backend.check_batch(len(node))
    graph = choose_graph(backend.store, name, version).graph  # the one that `propagate` takes
    sets = backend.store.feature_sets.of_graph(graph)
    if not (sets := [found for found in sets if key in (None, found.manifest.key)]):
        raise NotFoundError(
            f"Version {graph.manifest.version} of the graph {name!r} has no "
            f"{'such ' if key else ''}feature set. Submit a propagate job."
        )
    manifest = sets[-1].manifest
    if len(node) * manifest.columns > max(_MAX_VALUES, manifest.columns):
        raise InputError(f"That is over {_MAX_VALUES:,} values. Ask for fewer nodes at a time.")
    rows = _ids_of(graph).find_text(node)
    if rows.min() < 0:
        raise NotFoundError(f"The graph {name!r} has no node {node[np.argmin(rows)]!r}.")
    values = sets[-1].values().read_rows(rows).tolist()
    answer = {
        "graph": name,
        "version": graph.manifest.version,
        "key": manifest.key,
        "rows": [{"node": id, "features": row} for id, row in zip(node, values, strict=True)],
    }
    return JsonResponse(to_json(answer, inf_nan_mode="null"))


def _requested(options: dict[str, Any]) -> dict[str, Any]:
    fields = GraphSpec.model_fields
    given = {key: x for key, x in options.items() if key in fields and x != fields[key].default}
    return {"question": given.pop("question", None), "graph": given}


def _ids_of(graph: Graph) -> IdIndex:
    found = _open_ids.get(key := (graph.files, graph.manifest.data))
    if found is None or not is_intact(found[0]):
        if len(_open_ids) >= _MAX_OPEN:
            _open_ids.clear()
        files = watched(graph.files)
        found = _open_ids[key] = files, open_graph(files, graph.manifest).ids()
    return found[1]
