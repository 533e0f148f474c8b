"""The ids that only edges or links name, found by an external merge sort.

They are sorted so that the order of the edges doesn't matter. No step holds more than a few
batches, however many or long the ids are.
"""

from bisect import bisect_right
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from hopline.storage.arrays.ids import IdIndex
from hopline.storage.backends.files import Files
from hopline.workers.ingest.id_index import find_linked, id_batches, without_point
from hopline.workers.ingest.node_keys import NodeKeys
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import MIB, READING
from hopline.workers.tables.arrow import from_numpy, from_texts
from hopline.workers.tables.as_text import as_ids, is_among, marked_null
from hopline.workers.tables.formats.pieces import PieceWriter, ScratchPiece
from hopline.workers.tables.table import Table

SortedIds = list[ScratchPiece]
"""Distinct ids, in rising order."""

FAN_IN = 16
"""One task merges so many sorted lists."""
HELD_BYTES = 10 * MIB
_BATCH_BYTES = MIB // 2
_RUN_EDGES = 1 << 21
_TABLE_BYTES_PER_ID = 36


def find_new_ids(
    context: Context,
    prefix: str,
    known: NodeKeys,
    table: Table,
    columns: list[str],
    null: list[str],
    whole: bool = False,
) -> SortedIds:
    """The result lies under `prefix`. With `whole`, the id `7.0` is taken as `7`."""
    files, missing = context.store.files, ["", *null]
    collect = partial(_new_in_run, files, known.ids_prefix, missing, columns, whole)
    # Each task maps and checks the id index, so a larger index wants longer tasks.
    tasks = [
        partial(collect, f"{prefix}/0/{run.first}", run)
        for run in table.runs(max(_RUN_EDGES, 2 * len(known.ids)))
    ]
    lists = [one for some in context.run("Finding nodes", tasks, READING) for one in some]
    level = 0
    while len(lists) > 1:
        level += 1
        merges = [
            partial(_merge, PieceWriter(files, f"{prefix}/{level}/{at}"), lists[at : at + FAN_IN])
            for at in range(0, len(lists), FAN_IN)
        ]
        lists = context.run("Sorting nodes", merges, READING)
        files.remove(f"{prefix}/{level - 1}")
    return lists[0] if lists else []


def _new_in_run(
    files: Files,
    known: str,
    missing: list[str],
    columns: list[str],
    whole: bool,
    prefix: str,
    table: Table,
) -> list[SortedIds]:
    index, held = IdIndex.load(files, known), [from_texts([])]
    lists: list[SortedIds] = []

    def write() -> None:
        ids = held.pop()
        writer = PieceWriter(files, f"{prefix}/{len(lists)}")
        add_sorted(writer, ids.filter(from_numpy(~is_among(ids, missing))))
        lists.append(writer.finish())
        held.append(from_texts([]))

    for start, batch in table.batches(columns):
        for name, given in batch.items():
            # Repeats are cheaper to drop before they are text, and no whole number is refused.
            values = pc.unique(given) if pa.types.is_integer(given.type) else given
            with table.blaming(name, start):
                ids = (
                    without_point(as_ids(marked_null(values, missing))) if whole else as_ids(values)
                )
            held.append(ids.filter(from_numpy(find_linked(index, ids) < 0)).cast(pa.large_string()))
        if sum(map(_weight, held)) > HELD_BYTES:
            held.append(_take_distinct(held))
            if _weight(held[0]) > HELD_BYTES // 2:
                write()
    held.append(_take_distinct(held))
    write()
    return [pieces for pieces in lists if pieces]


def _merge(writer: PieceWriter, lists: list[SortedIds]) -> SortedIds:
    """Each round takes, from the next batch of every list, all up to the least of their ends."""
    streams: list[Iterator[pa.Array]] = [id_batches(pieces) for pieces in lists]
    heads = {stream: next(stream) for stream in streams}
    while heads:
        # Python orders text by code point, which is Arrow's order of its UTF-8 bytes.
        bound = min(head[-1].as_py() for head in heads.values())
        taken = []
        for stream, head in [*heads.items()]:
            count = bisect_right(head, bound, key=lambda node: node.as_py())
            taken.append(head[:count])
            if count < len(head):
                heads[stream] = head[count:]
            elif (following := next(stream, None)) is not None:
                heads[stream] = following
            else:
                del heads[stream]
        add_sorted(writer, _take_distinct(taken))
    return writer.finish()


def add_sorted(writer: PieceWriter, ids: pa.Array) -> None:
    order = pc.sort_indices(ids)
    step = max(_BATCH_BYTES * len(ids) // max(ids.nbytes, 1), 1)
    for start in range(0, len(ids), step):
        writer.add({"id": ids.take(order[start : start + step])})


def _take_distinct(batches: list[pa.Array]) -> pa.Array:
    """Empties the list, so that its batches are freed as early as can be."""
    ids = pa.concat_arrays(batches)
    batches.clear()
    return ids.filter(from_numpy(IdIndex.build(ids)[1] < 0))


def _weight(ids: pa.Array) -> int:
    """The bytes of some ids, and of the hash table that finds the distinct ones."""
    return int(ids.nbytes + _TABLE_BYTES_PER_ID * len(ids))
