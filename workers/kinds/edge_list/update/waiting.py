"""The edges that wait for an end: which of them a day's nodes complete, and which wait on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Mask
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.arrays.parquet import load_batches, save_batches
from hopline.workers.ingest.changes import Update
from hopline.workers.kinds.edge_list.ingest.edges import WAITING_COLUMNS, WAITING_FILE
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.tables.arrow import from_numpy, from_texts
from hopline.workers.tables.formats.pieces import Batch


@dataclass(frozen=True)
class DayEnds:
    """What a day does to the ends of edges."""

    spell: Callable[[pa.Array], pa.Array]
    are_nodes: Callable[[pa.Array], Mask]
    """After the update."""
    has_new_nodes: bool
    removed_nodes: pa.Array
    removed_edges: pa.Array
    """The ids of all the sources, and then those of all the targets."""


@dataclass
class Waited:
    arrived: list[Batch] = field(default_factory=list)
    completed: int = 0
    removed: int = 0


def settle_waiting(update: Update, day: DayEnds, dropped: Batch) -> Waited:
    """Store the edges that still wait, with those that the day `dropped`."""
    files, waited = update.graph.files, Waited()
    source, target = (f"{at}/{WAITING_FILE}" for at in (update.graph.manifest.data, update.data))
    changes = len(day.removed_nodes) + len(day.removed_edges) + len(dropped["weight"])
    if not files.exists(source):
        save_batches(files, target, [dropped])
    elif not changes and not day.has_new_nodes:
        files.copy(source, target)
    else:
        save_batches(files, target, _still_waiting(update, day, source, dropped, waited))
    return waited


def _still_waiting(
    update: Update, day: DayEnds, key: str, dropped: Batch, waited: Waited
) -> Iterator[Batch]:
    directed, half = update.graph.manifest.directed, len(day.removed_edges) // 2
    pairs = pair_ids(day.removed_edges[:half], day.removed_edges[half:], directed)
    cut, doomed = IdIndex.build(pairs)[0], IdIndex.build(day.removed_nodes)[0]
    for batch in load_batches(update.graph.files, key):
        checkpoint()
        sources, targets = day.spell(batch["source"]), day.spell(batch["target"])
        edges = dict(zip(WAITING_COLUMNS, (sources, targets, batch["weight"]), strict=True))
        found = (
            doomed.find(sources),
            doomed.find(targets),
            cut.find(pair_ids(sources, targets, directed)),
        )
        gone = np.max(found, 0) >= 0
        whole = day.are_nodes(sources) & day.are_nodes(targets) & ~gone
        waited.arrived.append(_chosen(edges, whole))
        waited.completed += int(whole.sum())
        waited.removed += int(gone.sum())
        update.require_memory(waited.completed)
        yield _chosen(edges, ~whole & ~gone)
    yield dropped


def pair_ids(sources: pa.Array, targets: pa.Array, directed: bool) -> pa.Array:
    """One text for each edge, which is the same for equal edges."""
    if not directed:
        sources, targets = (
            pc.min_element_wise(sources, targets),
            pc.max_element_wise(sources, targets),
        )
    return pc.binary_join_element_wise(sources, targets, from_texts(["\0"])[0])


def _chosen(edges: Batch, chosen: Mask) -> Batch:
    return {name: values.filter(from_numpy(chosen)) for name, values in edges.items()}
