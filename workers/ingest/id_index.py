"""Building the stored index of a graph's ids, with neither the ids nor the index held in memory.

The ids wait in scratch, in pieces. An id's place in the hash table rises with its hash, so a range
of hashes is a range of slots: a partition. One task for each piece sorts its entries by hash, one
for each partition fills its slots, and the job's process only writes the partitions end to end.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Int32s, Int64s, UInt8s, UInt64s
from hopline._native import frozen
from hopline.errors import InputError
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays import id_table
from hopline.storage.arrays.id_table import BUCKETS
from hopline.storage.arrays.ids import MAX_NODES, IdIndex, text_and_offsets
from hopline.storage.backends.files import Files
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import TASK_BYTES, Need
from hopline.workers.tables.arrow import changed_where, from_numpy, holds
from hopline.workers.tables.as_text import as_text, contains, matches
from hopline.workers.tables.formats.pieces import PieceWriter, ScratchPiece

PARTITION_IDS = 1 << 20
"""About so many ids make a partition, whose slots then take 32 MiB."""
_SLOT_BYTES = 16


@dataclass(frozen=True)
class Repeats:
    """The rows whose id an earlier row has."""

    count: int
    first: int
    earlier: int
    """The row that has the id of `first` before it."""


@dataclass(frozen=True)
class _Partition:
    key: str
    overflow: UInt64s
    """The entries that found no empty slot before the partition's end."""
    repeats: Repeats | None


def id_batches(pieces: list[ScratchPiece]) -> Iterator[pa.Array]:
    """The column `id` of each piece, mapped from its file."""
    for piece in pieces:
        checkpoint()
        yield from piece.load()["id"].chunks


def index_ids(
    context: Context, prefix: str, pieces: list[ScratchPiece]
) -> tuple[IdIndex, Repeats | None]:
    """Store under `prefix`, in scratch, the index of the large strings in the pieces' `id`."""
    files, count = context.store.files, sum(piece.rows for piece in pieces)
    if count > MAX_NODES:
        raise InputError(f"There are {count:,} nodes, past the limit of {MAX_NODES:,}.")
    _save_text(files, prefix, pieces, count)
    # In one step, an id has two slots, an offset, and the earlier row of the same id.
    fits = (2 * _SLOT_BYTES + 16) * count <= context.budget.available_bytes
    if count <= PARTITION_IDS or (fits and context.cluster.local):
        repeats = _save_whole(files, prefix)
    else:
        repeats = _save_in_partitions(context, prefix, pieces, count)
    return IdIndex.load(files, prefix), repeats


def index_batches(context: Context, prefix: str, batches: Iterable[pa.Array]) -> IdIndex:
    """As `index_ids`, of distinct ids that are not yet in scratch. The caller removes `prefix`."""
    writer = PieceWriter(context.store.files, f"{prefix}/pieces")
    for batch in batches:
        writer.add({"id": batch})
    return index_ids(context, f"{prefix}/index", writer.finish())[0]


def _save_text(files: Files, prefix: str, pieces: list[ScratchPiece], count: int) -> None:
    size = 0

    def offsets() -> Iterator[Int64s]:
        nonlocal size
        yield np.zeros(1, np.int64)
        for _, starts in map(text_and_offsets, id_batches(pieces)):
            yield starts[1:] + (size - starts[0])
            size += int(starts[-1] - starts[0])

    arrays.save_stream(files, f"{prefix}/ids/offsets", (count + 1,), np.int64, offsets())
    texts = (text[at[0] : at[-1]] for text, at in map(text_and_offsets, id_batches(pieces)))
    arrays.save_stream(files, f"{prefix}/ids/text", (size,), np.uint8, texts)


def _load_text(files: Files, prefix: str) -> tuple[UInt8s, Int64s]:
    return arrays.load(files, f"{prefix}/ids/text"), arrays.load(files, f"{prefix}/ids/offsets")


def _save_whole(files: Files, prefix: str) -> Repeats | None:
    stored = IdIndex(*_load_text(files, prefix), np.empty((0, 2), np.uint64))
    index, earlier = IdIndex.build(stored.to_arrow())
    arrays.save(files, f"{prefix}/ids/slots", index.slots)
    repeated = earlier >= 0
    if not repeated.any():
        return None
    first = int(repeated.argmax())
    return Repeats(int(repeated.sum()), first, int(earlier[first]))


def _save_in_partitions(
    context: Context, prefix: str, pieces: list[ScratchPiece], count: int
) -> Repeats | None:
    files, size, work = context.store.files, 2 * count + 1, f"{prefix}/work"
    need = Need(max(TASK_BYTES, 2 * _SLOT_BYTES * (count // BUCKETS + PARTITION_IDS)))
    keys = [f"{work}/entries-{number}" for number in range(len(pieces))]
    firsts = accumulate((piece.rows for piece in pieces), initial=0)
    hashing = [partial(_spill, *each) for each in zip(pieces, firsts, keys, strict=False)]
    starts = context.run("Hashing ids", hashing, need)

    wanted = min(max(-(-count // PARTITION_IDS), context.cluster.threads), BUCKETS)
    cuts = [BUCKETS * number // wanted for number in range(wanted + 1)]
    bounds = [bucket * size // BUCKETS for bucket in cuts]
    filling = []
    for (low, high), span in zip(pairwise(cuts), pairwise(bounds), strict=True):
        ranges = {key: range(own[low], own[high]) for key, own in zip(keys, starts, strict=True)}
        filling.append(partial(_fill, files, prefix, size, range(*span), ranges))
    partitions = context.run("Indexing ids", filling, need)
    slots = _end_to_end(files, partitions, bounds)
    arrays.save_stream(files, f"{prefix}/ids/slots", (size, 2), np.uint64, slots)
    files.remove(work)

    if not (found := [partition.repeats for partition in partitions if partition.repeats]):
        return None
    first = min(found, key=lambda repeats: repeats.first)
    return Repeats(sum(repeats.count for repeats in found), first.first, first.earlier)


def _spill(piece: ScratchPiece, first_row: int, key: str) -> Int64s:
    """Write a piece's entries in the order of their buckets, and give where each bucket starts."""
    ids = piece.load()["id"].combine_chunks()
    entries, starts = id_table.entries_by_bucket(*text_and_offsets(ids), first_row)
    piece.files.create(key, entries.reshape(-1).view(np.uint8))
    return starts


def _fill(
    files: Files, prefix: str, size: int, span: range, ranges: dict[str, range]
) -> _Partition:
    """Fill the slots `span` of a table of `size`, from a range of each file of entries."""
    # Every entry could overflow. The pages that none reaches take no memory.
    slots = np.zeros((len(span) + sum(map(len, ranges.values())) + 1, 2), np.uint64)
    repeats = np.zeros(3, np.int64)
    text = frozen(np.empty(0, np.uint8)), frozen(np.empty(0, np.int64))
    for key, own in ranges.items():
        checkpoint()
        raw = files.read_range(key, _SLOT_BYTES * own.start, _SLOT_BYTES * own.stop)
        entries = frozen(raw.view(np.uint64).reshape(-1, 2))
        done = id_table.fill(slots, size, span.start, entries, *text, repeats)
        if done < len(entries):
            text = _load_text(files, prefix)
            id_table.fill(slots, size, span.start, entries[done:], *text, repeats)
    key = f"{prefix}/work/slots-{span.start}"
    files.create(key, slots[: len(span)].reshape(-1).view(np.uint8))
    stop = len(span)
    while slots[stop, 1]:
        stop += 1
    found = Repeats(*repeats.tolist()) if repeats[0] else None
    return _Partition(key, slots[len(span) : stop].copy(), found)


def _end_to_end(files: Files, partitions: list[_Partition], bounds: list[int]) -> Iterator[UInt64s]:
    """The whole table, with each overflow in the first empty slots after its own partition."""

    def is_filled(slot: int) -> bool:
        number = int(np.searchsorted(bounds, slot, "right")) - 1
        start = _SLOT_BYTES * (slot - bounds[number])
        return bool(files.read_range(partitions[number].key, start, start + _SLOT_BYTES).any())

    moved: dict[int, UInt64s] = {}
    for partition, end in zip(partitions, bounds[1:], strict=True):
        slot = end % bounds[-1]
        for entry in partition.overflow:
            while slot in moved or is_filled(slot):
                slot = (slot + 1) % bounds[-1]
            moved[slot] = entry
    for partition, (first, end) in zip(partitions, pairwise(bounds), strict=True):
        slots, written = files.map(partition.key).view(np.uint64).reshape(-1, 2), 0
        for place in sorted(slot - first for slot in moved if first <= slot < end):
            yield slots[written:place]
            yield moved[first + place]
            written = place + 1
        yield slots[written:]


def find_linked(index: IdIndex, ids: pa.Array) -> Int32s:
    """The row that each link, or end of an edge, names, or -1.

    `7.0` names `7` unless it is an id itself, since pandas saves whole numbers so beside a gap.
    So `1e+05`, as R saves it, names `100000`.
    """
    rows = index.find(ids)
    if len(index) and rows.min(initial=0) < 0:
        missed = np.flatnonzero((rows < 0) & (holds(pc.ends_with(ids, ".0")) | contains(ids, "e+")))
        rows[missed] = index.find(without_point(ids.take(from_numpy(missed))))
    return rows


def without_point(ids: pa.Array) -> pa.Array:
    if contains(ids, "e+").any():
        short = matches(ids, r"^-?[1-9](\.\d{1,4})?e\+(0[5-9]|1[0-4])$")
        ids = changed_where(ids, short, lambda x: as_text(x.cast(pa.float64())).cast(x.type))
    if not pc.ends_with(ids, ".0").true_count:
        return ids
    return pc.replace_substring_regex(ids, r"^(-?\d+)\.0$", r"\1")
