"""Storing the label features of linked tables. A task computes one block of rows."""

from functools import partial

import numpy as np

from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import create_panels
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.training_labels import TrainingLabels
from hopline.workers.kinds.linked.features.evaluate import WORK_BYTES
from hopline.workers.kinds.linked.features.label_walks import LabelWalks, label_paths
from hopline.workers.kinds.linked.features.rows import round_down
from hopline.workers.kinds.linked.schema import Schema
from hopline.workers.kinds.linked.stored import StoredTables, take
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import Need

LABEL_TASK_BYTES = 8 * WORK_BYTES


def store_label_features(
    context: Context, graph: Graph, step: str | None, labels: TrainingLabels, work: str
) -> Array:
    """`step` is --time-step. The caller removes the prefix `work`."""
    files, paths = graph.files, label_paths(Schema.load(graph.files, graph.manifest.data))
    target = create_panels(
        files, f"{work}/means", graph.manifest.nodes, len(paths) * len(labels.names)
    )
    # The tasks read the labels from the store, as they may be many.
    with context.store.scratch() as scratch:
        labels.save(files, scratch)
        arrays.save(files, f"{scratch}/places", labels.places(graph))
        tasks = [
            partial(_fill_block, graph, step, scratch, target, at) for at in range(target.grid[0])
        ]
        context.run("Label features", tasks, Need(LABEL_TASK_BYTES))
    return target


def _fill_block(graph: Graph, step: str | None, scratch: str, target: Array, block: int) -> None:
    whole = [target.keep_if_whole((block, panel)) for panel in range(target.grid[1])]
    if all(whole):
        return
    tables = StoredTables.open(graph.files, graph.manifest.data)
    (rows, cutoffs), places = tables.examples(), arrays.load(graph.files, f"{scratch}/places")
    walks = LabelWalks(
        tables,
        TrainingLabels.load(graph.files, scratch),
        lambda rows: take(places, np.where(rows < len(places), rows, -1), -1),
        int(round_down(cutoffs[:1], step)[0]),
        lambda members: checkpoint(),
    )
    target.write_block(block, walks.features(np.array(rows[target.span(block)])))
