"""Writing a graph that is a base and a patch whole again, so that the base can be freed."""

from functools import partial
from itertools import pairwise

import numpy as np
import xxhash

from hopline.specs.propagation import Direction
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.csr import Csr
from hopline.storage.arrays.patched_ids import PatchedIds
from hopline.storage.arrays.patches import PATCH
from hopline.storage.graphs.graph import Adjacency, Graph, GraphDraft
from hopline.workers.ingest.id_index import index_batches
from hopline.workers.kinds.edge_list.ingest.adjacency import BLOCK_ENTRIES
from hopline.workers.kinds.edge_list.ingest.edges import WAITING_FILE
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk
from hopline.workers.runtime.memory import Need
from hopline.workers.tables.encoders.fitted import Encoders


def compacted(context: Context, graph: Graph) -> Graph:
    """The same graph, whole, in the folder that held its patch. It must not be published yet."""
    manifest, files = graph.manifest, graph.files
    draft = GraphDraft(files, manifest.data)
    size = sum(file.size for file in files.walk(manifest.of_base().data))
    require_disk(files, size, "compact the graph")
    features = draft.create_features(manifest.nodes, manifest.features)
    _copy_matrix(context, graph.features(), features)
    blocks = copy_all_but_features(context, graph, draft, features)
    files.remove(f"{manifest.data}/{PATCH}")
    # Interrupted propagations are resumed by digest, and their chunks have the shape of X's.
    digest = xxhash.xxh3_128_hexdigest(f"{manifest.digest} whole".encode())
    return Graph(
        files, manifest.model_copy(update={"base": None, "blocks": blocks, "digest": digest})
    )


def copy_all_but_features(
    context: Context, graph: Graph, draft: GraphDraft, features: Array
) -> dict[Direction, list[int]]:
    """Store in `draft` all of a patched graph but X and its encoders. Gives the new `blocks`."""
    _copy_ids(context, graph, draft)
    if graph.files.exists(waiting := f"{graph.manifest.data}/{WAITING_FILE}"):
        graph.files.copy(waiting, f"{draft.data}/{WAITING_FILE}")
    draft.save_labels(graph.labels(), graph.class_array())
    if (split := graph.split()) is not None:
        draft.save_split(split, graph.split_days())
    if groups := graph.groups():
        draft.save_groups(groups)
    if scaled := Encoders.load(graph.files, graph.manifest.data).numbers:
        _copy_matrix(context, graph.numbers(), draft.create_numbers(features, len(scaled)))
    return {way: _copy_adjacency(context, graph, draft, way) for way in graph.manifest.blocks}


def _copy_ids(context: Context, graph: Graph, draft: GraphDraft) -> None:
    ids = graph.ids()
    with context.store.scratch() as scratch:
        if isinstance(ids, PatchedIds):
            ids = index_batches(context, scratch, ids.batches(range(len(ids))))
        draft.save_ids(ids)


def _copy_matrix(context: Context, source: Array, target: Array) -> None:
    tasks = [partial(_copy_rows, source, target, block) for block in range(target.grid[0])]
    each = 4 * target.dtype.itemsize * target.chunks[0] * target.shape[1]
    context.run("Compacting features", tasks, Need(each))


def _copy_rows(source: Array, target: Array, block: int) -> None:
    span = target.span(block)
    target.write_block(block, source.read_rows(np.arange(span.start, span.stop)))


def _copy_adjacency(context: Context, graph: Graph, draft: GraphDraft, way: Direction) -> list[int]:
    """A block that has grown to twice the usual size is cut, so that blocks stay bounded."""
    source = graph.adjacency(way)
    indptr, cuts = source.indptr(), []
    for first, stop in pairwise(source.bounds):
        marks = np.arange(indptr[first], indptr[stop] - BLOCK_ENTRIES, BLOCK_ENTRIES)[1:]
        cuts.append(sorted({first, *indptr.searchsorted(marks).tolist(), stop}))
    bounds = sorted({bound for own in cuts for bound in own})
    target = draft.adjacency(way, bounds, source.weighted)

    def copy_block(number: int) -> None:
        block, first = source.block(number, indptr), source.bounds[number]
        for start, stop in pairwise(cuts[number]):
            _save_rows(target, bounds.index(start), block.rows(start - first, stop - first))

    tasks = [partial(copy_block, number) for number in range(len(cuts))]
    each = 12 * int(np.diff(indptr[[*source.bounds]]).max())
    context.here().run("Compacting edges", tasks, Need(each, held=indptr.nbytes))
    target.save_totals([np.diff(indptr).astype(np.int32)], [source.degrees()], [source.looped()])
    return bounds


def _save_rows(target: Adjacency, block: int, rows: Csr) -> None:
    span = slice(rows.indptr[0], rows.indptr[-1])
    weights = None if rows.weights is None else rows.weights[span]
    target.save_block(block, Csr(rows.indptr - span.start, rows.indices[span], weights))
