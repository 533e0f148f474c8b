"""Which row of a fresh export each row of the earlier tables has become."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from hopline._arrays import Int32s, UInt64s, row_slices, slices
from hopline.storage.arrays.patches import mapped_copy
from hopline.workers.ingest.id_spellings import spelled_as
from hopline.workers.kinds.linked.stored import TableFiles, take
from hopline.workers.runtime.cluster import checkpoint

_SORTED_AT_ONCE = 1 << 19
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Successors:
    """Of one table's earlier rows."""

    new_rows: Callable[[Int32s], Int32s]
    """-1 for no row, and for one that is removed."""
    removed: Int32s
    added: Int32s
    """The new rows that follow none."""
    replaced: Int32s | None
    """The earlier rows that were given again, if not all were."""


def find_successors(old: TableFiles, new: TableFiles) -> dict[str, Successors]:
    """By id. A row that has none is followed by one with the same values, time and links."""
    found: dict[str, Successors] = {}
    for table in sorted(new.schema.tables.values(), key=lambda table: not table.indexed):
        name = table.name
        if table.indexed:
            before, after = old.ids(name), new.ids(name)
            rows = (
                after.find(spelled_as(after, ids)) for ids in before.batches(range(len(before)))
            )
            moved = mapped_copy(rows, np.dtype(np.int32))
        elif all(one.files.children(f"{one.table(name)}/id_hashes") for one in (old, new)):
            moved = _matched(*(one.array(name, "id_hashes") for one in (old, new)))
        else:
            hashes = (_content_hashes(old, name, found), _content_hashes(new, name, {}))
            moved = _matched(*(mapped_copy(some, np.dtype(np.uint64)) for some in hashes))
        is_new = np.ones(new.rows(name), np.bool_)
        for span in slices(len(moved)):
            is_new[moved[span][moved[span] >= 0]] = False
        removed, added = (np.flatnonzero(one).astype(np.int32) for one in (moved < 0, is_new))
        found[name] = Successors(partial(take, moved, absent=-1), removed, added, None)
    return found


def _matched(old: UInt64s, new: UInt64s) -> Int32s:
    """The place in `new` of each of `old`, or -1. Equal values are paired in their order."""
    moved = np.full(len(old), -1, np.int32)
    shares = 1 << (max(len(old), len(new)) // _SORTED_AT_ONCE).bit_length()
    for share in range(shares):
        checkpoint()
        (before, old_rows), (after, new_rows) = (_share(one, share, shares) for one in (old, new))
        places = after.searchsorted(before) + np.arange(len(before)) - before.searchsorted(before)
        paired = places < after.searchsorted(before, "right")
        moved[old_rows[paired]] = new_rows[places[paired]]
    return moved


def _share(hashes: UInt64s, share: int, shares: int) -> tuple[UInt64s, Int32s]:
    """Those that are `share` modulo `shares`, sorted, and their rows."""
    found = (
        one.start + np.flatnonzero(hashes[one] & (shares - 1) == share)
        for one in slices(len(hashes))
    )
    rows = np.concatenate([np.empty(0, np.int32), *found], dtype=np.int32)
    rows = rows[hashes[rows].argsort(kind="stable")]
    return hashes[rows], rows


def _content_hashes(
    stored: TableFiles, name: str, renumbered: dict[str, Successors]
) -> Iterator[UInt64s]:
    schema, values = stored.schema, stored.array(name, "values")
    times = stored.times(name)
    links = {at: stored.targets(at) for at in schema.links_from(name)}
    for span in row_slices(*values.shape):
        checkpoint()
        columns = [*np.nan_to_num(values[span], nan=np.inf).view(np.uint32).T]
        columns += [] if times is None else [times[span]]
        for link, targets in links.items():
            target = renumbered.get(schema.links[link].target)
            columns.append(target.new_rows(targets[span]) if target else targets[span])
        hashes = np.zeros(len(values[span]), np.uint64)
        for column in columns:
            hashes = (hashes ^ column.astype(np.uint64)) * _MIXER + np.uint64(1)
            hashes ^= hashes >> np.uint64(29)
        yield hashes
