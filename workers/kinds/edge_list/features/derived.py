"""Graphs made from a stored one, so that training can be kept from some nodes. Not published."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xxhash

from hopline._arrays import Integers, slices
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.arrays.panels import block_rows, block_values
from hopline.storage.graphs.graph import Adjacency, Graph, GraphDraft
from hopline.workers.ingest.columns import fitting_need
from hopline.workers.ingest.edge_tables.blocks import Written, finish_blocks, write_block
from hopline.workers.ingest.id_index import index_batches
from hopline.workers.ingest.nodes import graph_digest
from hopline.workers.kinds.edge_list.features.refitting import Rescaling, refit
from hopline.workers.kinds.edge_list.ingest.adjacency import (
    SPILL_BYTES,
    SPILL_EDGES,
    MergedEdges,
    Spill,
    build_adjacency,
    sorting_bytes,
    spill_edges,
)
from hopline.workers.kinds.edge_list.update.compaction import copy_all_but_features
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import NODE_BYTES, Need
from hopline.workers.tables.arrow import from_numpy
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.formats.pieces import BATCH_BYTES

_FILTER_BYTES = SPILL_BYTES + 20 * SPILL_EDGES


def deriving_bytes(nodes: int, width: int, entries: int) -> int:
    """The minimum for `subgraph` and `rescaled`, whichever rows are chosen."""
    sorting = NODE_BYTES * nodes + sorting_bytes(entries, weighted=True)
    copying = 2 * 24 * block_values(nodes, width)
    return 8 * nodes + max(fitting_need(nodes).task, _FILTER_BYTES, sorting, copying)


def subgraph(context: Context, graph: Graph, rows: Integers, data: str) -> Graph:
    """The nodes `rows`, which are sorted, and the edges among them.

    Classes and groups keep their numbers. The digest is that of the same graph when ingested.
    """
    manifest, draft = graph.manifest, GraphDraft(graph.files, data)
    _save_ids(context, graph.ids(), rows, draft)
    draft.save_labels(graph.labels()[rows], graph.class_array())
    if (split := graph.split()) is not None:
        draft.save_split(split[rows])
    if groups := graph.groups():
        draft.save_groups(
            replace(groups, of_node=groups.of_node[rows], part_of_node=groups.part_of_node[rows])
        )
    encoders = Encoders.load(graph.files, manifest.data)
    encoders.model_copy(update={"numbers": []}).save(graph.files, data)
    merged = _edges_among(context, graph, rows, draft)

    source, target = graph.features(), draft.create_features(len(rows), manifest.features)
    tasks = [
        partial(_copy_rows, source, rows[target.span(block)], target, block)
        for block in range(target.grid[0])
    ]
    each = 16 * max(target.chunks[0], source.chunks[0]) * manifest.features
    need = Need(each, held=8 * len(rows))
    written = context.run("Selecting features", tasks, need)
    features = finish_blocks(context, target, written, need)
    digest = graph_digest(draft.load_ids(), merged.digest, features)
    sizes = {"nodes": len(rows), "edges": merged.edges, "blocks": merged.blocks}
    return _derived(context, graph, data, digest, sizes)


def rescaled(context: Context, graph: Graph, rows: Integers, data: str) -> Graph:
    """The whole graph, with its scaling fitted to `rows` alone, which are sorted.

    A flag for missing values goes if none of `rows` has it set, so there may be fewer features.
    Where nothing would change, it is `graph` itself.
    """
    rescaling = refit(context, graph, rows)
    if rescaling is None:
        return graph
    manifest, files, encoders = graph.manifest, graph.files, rescaling.new
    draft, blocks = GraphDraft(files, data), manifest.blocks
    target = draft.create_features(manifest.nodes, encoders.width)
    if manifest.base:
        blocks = copy_all_but_features(context, graph, draft, target)
    else:
        for file in files.walk(manifest.data):
            name = file.key.removeprefix(f"{manifest.data}/")
            if not name.startswith(("features/", Encoders.FILE)):
                files.copy(file.key, f"{data}/{name}")
    encoders.save(files, data)
    tasks = [partial(_rescale_block, rescaling, target, block) for block in range(target.grid[0])]
    need = Need(rescaling.bytes_for(block_rows(manifest.nodes, encoders.width)), 8 * len(rows))
    features = finish_blocks(context, target, context.run("Rescaling", tasks, need), need)
    digest = xxhash.xxh3_128_hexdigest(f"{manifest.digest} {features}".encode())
    return _derived(context, graph, data, digest, {"features": encoders.width, "blocks": blocks})


def _derived(
    context: Context, graph: Graph, data: str, digest: str, sizes: dict[str, Any]
) -> Graph:
    context.store.hold(digest)  # no version has it, so nothing else keeps its feature sets from gc
    changes = sizes | {"data": data, "digest": digest, "inputs": None, "base": None}
    return Graph(graph.files, graph.manifest.model_copy(update=changes))


def _edges_among(context: Context, graph: Graph, rows: Integers, draft: GraphDraft) -> MergedEdges:
    manifest, adjacency = graph.manifest, graph.adjacency("in")
    places = np.full(manifest.nodes, -1, np.int32)
    places[rows] = np.arange(len(rows))
    with context.store.scratch() as scratch:
        arrays.save(graph.files, f"{scratch}/places", places)
        del places
        tasks = [
            partial(_spill_block, adjacency, block, scratch, len(rows), manifest.directed)
            for block in range(len(adjacency.bounds) - 1)
        ]
        need = Need(_FILTER_BYTES, held=8 * len(rows))
        spills = [one for some in context.run("Selecting edges", tasks, need) for one in some]
        return build_adjacency(
            context, draft, spills, len(rows), manifest.directed, manifest.weighted, "max"
        )


def _spill_block(
    adjacency: Adjacency, block: int, scratch: str, nodes: int, directed: bool
) -> list[Spill]:
    places = arrays.load(adjacency.files, f"{scratch}/places")
    indptr, indices, weights = adjacency.block(block, adjacency.indptr())
    own = places[adjacency.bounds[block] : adjacency.bounds[block + 1]]
    spills = []
    for span in slices(len(indices), SPILL_EDGES):
        checkpoint()
        sources = places[indices[span]]
        targets = np.repeat(own, np.diff(indptr.clip(span.start, span.stop)))
        # An undirected pair is stored both ways, and spilling mirrors it again.
        kept = (sources >= 0) & (targets >= (0 if directed else sources))
        carried = None if weights is None else weights[span][kept]
        key = f"{scratch}/{block}-{span.start}"
        spills.append(
            spill_edges(
                adjacency.files, key, nodes, directed, sources[kept], targets[kept], carried
            )
        )
    return spills


def _copy_rows(source: Array, rows: Integers, target: Array, block: int) -> Written:
    return write_block(target, block, source.read_rows(rows))


def _rescale_block(rescaling: Rescaling, target: Array, block: int) -> Written:
    span = target.span(block)
    return write_block(target, block, rescaling.read(np.arange(span.start, span.stop)))


def _save_ids(context: Context, ids: IdIndex, rows: Integers, draft: GraphDraft) -> None:
    prefix, text = f"{draft.data}/indexing", ids.to_arrow()
    step = max(BATCH_BYTES * len(ids) // text.nbytes, 1)
    batches = (text.take(from_numpy(rows[at : at + step])) for at in range(0, len(rows), step))
    draft.save_ids(index_batches(context, prefix, batches))
    draft.files.remove(prefix)
