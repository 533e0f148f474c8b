"""The edges that were dropped for an unknown item. An update adds each once its item is there."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline.storage.arrays.parquet import load_batches, save_batches
from hopline.storage.backends.files import Files
from hopline.workers.ingest.changes import Update
from hopline.workers.ingest.id_index import find_linked
from hopline.workers.kinds.interactions.day import Day, pair_ids
from hopline.workers.kinds.interactions.ends import Ends
from hopline.workers.kinds.interactions.reading import (
    EDGE,
    SPILL_EDGES,
    WAITING_COLUMNS,
    ReadEdges,
    as_stored,
    is_mirrored,
    spill,
)
from hopline.workers.tables.arrow import from_numpy, holds, to_numpy
from hopline.workers.tables.formats.pieces import Batch

WAITING_FILE = "waiting_edges.parquet"


def save_waiting(files: Files, data: str, read: ReadEdges) -> None:
    save_batches(files, f"{data}/{WAITING_FILE}", _dropped(read))


def settle_waiting(update: Update, day: Day, ends: Ends, read: ReadEdges) -> ReadEdges:
    """Store those that still wait, with the day's own, and spill those whose ends are there now."""
    files, spec, found = update.graph.files, update.spec, ReadEdges()
    key, cut = f"{update.graph.manifest.data}/{WAITING_FILE}", pair_ids(*day.cut)
    if is_mirrored(spec):
        cut = pa.concat_arrays([cut, pair_ids(*reversed(day.cut))])

    def still_waiting() -> Iterator[Batch]:
        for batch in load_batches(files, key) if files.exists(key) else ():
            ids, rows = (batch["source"], batch["target"]), np.zeros(len(batch), EDGE)
            rows["source"] = find_linked(ends.sources.ids, ids[0])
            rows["target"] = find_linked(ends.items.ids, ids[1])
            rows["weight"], rows["time"] = to_numpy(batch["weight"]), to_numpy(batch["time"])
            gone = holds(pc.is_in(pair_ids(*ids), cut)) | holds(pc.is_in(ids[1], day.removed))
            arrived = (rows["source"] >= 0) & (rows["target"] >= 0)
            if len(own := as_stored(rows[arrived & ~gone], spec)):
                prefix = f"{update.scratch}/arrived-{len(found.spills)}"
                found.spills.append(spill(files, prefix, own, len(ends.sources.ids)))
                found.rows += len(own) // (1 + is_mirrored(spec))
            yield {
                name: batch[name].filter(from_numpy(~arrived & ~gone)) for name in WAITING_COLUMNS
            }
        yield from _dropped(read)

    save_batches(files, f"{update.data}/{WAITING_FILE}", still_waiting())
    return found


def _dropped(read: ReadEdges) -> Iterator[Batch]:
    for piece in read.waiting:
        yield from (batch for _, batch in piece.read(WAITING_COLUMNS, SPILL_EDGES))
