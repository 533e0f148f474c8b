"""Storing a table's past: its versions in order, their values, and which of them link to a row."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hopline._arrays import AnyArray, Float32s, Int32s, Int64s, Integers, UInt64s, row_slices
from hopline.storage.arrays import chunked as arrays
from hopline.workers.kinds.linked.ingest.assembly import leading_later
from hopline.workers.kinds.linked.stored import TableFiles, take
from hopline.workers.kinds.linked.versions.past import ALWAYS, PAST, Versions
from hopline.workers.tables.times import NEVER, Times

VERSION_BYTES = 160
"""What is held for each version of a table while they are put in order."""


@dataclass(frozen=True)
class RowSource:
    """Rows that versions may be. Their links hold the ids of the tables that are being stored."""

    size: int
    values: Callable[[Int32s], Float32s]
    times: Callable[[Int32s], Times]
    targets: Callable[[int, Int32s], Int32s]


def versions_from(ids: Integers, rows: Integers, since: Times | int) -> Versions:
    """Each lasts until the next of its id starts."""
    starts = np.broadcast_to(since, len(ids)).astype(np.int64)
    return Versions(ids.astype(np.int32), rows.astype(np.int64), starts, np.full(len(ids), NEVER))


def joined(*parts: Versions) -> Versions:
    return Versions(*map(np.concatenate, zip(*parts, strict=True)))


def in_order(versions: Versions) -> Versions:
    """Of two that start at once, the later in the list stands. Equal neighbours become one."""
    ids, _, since, until = versions = versions.take(np.lexsort((versions.since, versions.ids)))
    until[:-1] = np.where(ids[1:] == ids[:-1], np.minimum(until[:-1], since[1:]), until[:-1])
    ids, rows, since, until = versions = versions.take(since < until)
    goes_on = (rows[1:] == rows[:-1]) & (ids[1:] == ids[:-1]) & (since[1:] == until[:-1])
    firsts, lasts = (~np.insert(goes_on, at, False)[: len(ids)] for at in (0, len(goes_on)))
    return versions.take(firsts)._replace(until=until[lasts])


def save_past(
    stored: TableFiles, name: str, versions: Versions, sources: list[RowSource], removed: UInt64s
) -> None:
    """`versions` are in order. Past the table's own rows, they number those of `sources`.

    `removed` has a hash of the id of each row that is no longer in the table.
    """
    table, key = stored.schema.tables[name], f"{stored.table(name)}/{PAST}"
    present = stored.rows(name)
    plain = (versions.rows < present) & (versions.since == ALWAYS) & (versions.until == NEVER)
    versions = versions.take(~plain)
    if not len(versions.ids) and not len(removed):
        return
    earlier = versions.rows >= present
    rows, firsts, places = np.unique(versions.rows[earlier], True, True)
    ends = present + np.cumsum([0, *(source.size for source in sources)])
    shares = [
        (source, (rows[slice(*rows.searchsorted([start, stop]))] - start).astype(np.int32))
        for source, start, stop in zip(sources, ends, ends[1:], strict=False)
    ]
    numbered = versions.rows.astype(np.int32)
    numbered[earlier] = present + len(removed) + places
    saved: dict[str, AnyArray] = versions._replace(rows=numbered)._asdict()
    saved |= {"removed": removed, "row_ids": versions.ids[earlier][firsts]}
    if table.timed:
        saved["times"] = np.concatenate([source.times(own) for source, own in shares])
    for link in stored.schema.links_from(name):
        targets = np.concatenate([source.targets(link, own) for source, own in shares])
        owners = take(stored.targets(link), numbered, -1)
        owners[earlier] = targets[places]
        saved[f"links/{link}/targets"] = targets
        saved |= {
            f"links/{link}/{array}": one for array, one in _by_owner(versions, owners).items()
        }
        later = leading_later(stored, link)(targets, saved.get("times"))
        saved[f"links/{link}/leads_later"] = np.array([later])
    for array, values in saved.items():
        arrays.save(stored.files, f"{key}/{array}", values)
    shape = len(rows), table.stored_width
    pieces = (one.values(own[at]) for one, own in shares for at in row_slices(len(own), shape[1]))
    arrays.save_stream(stored.files, f"{key}/values", shape, np.float32, pieces)


def _by_owner(versions: Versions, owners: Int32s) -> dict[str, AnyArray]:
    """The versions by the id that they link to, with both ends of each in the order of time."""
    order: Int64s = np.flatnonzero(owners >= 0)
    order = order[owners[order].argsort(kind="stable")]
    moments = np.append(versions.since[order], versions.until[order])
    moments = moments[np.lexsort((moments, np.tile(owners[order], 2)))]
    return {"owners": owners[order], "versions": order, "moments": moments}
