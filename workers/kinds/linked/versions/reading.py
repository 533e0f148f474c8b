"""What a cutoff sees of tables that have a past."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hopline._arrays import Int32s, Int64s, Integers
from hopline._native import frozen
from hopline.storage.arrays.csr import ranges
from hopline.storage.arrays.patches import places_in
from hopline.workers.kinds.linked.features.kernels import window_bounds
from hopline.workers.kinds.linked.stored import Members, Tables
from hopline.workers.kinds.linked.versions.past import Past
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.tables.times import Times

_LISTED_AT_ONCE = 1 << 17


class MemberLists(NamedTuple):
    """The members of some of a hop's queries."""

    queries: Int64s | slice
    lists: Int32s
    """Neighbouring queries that have the same number here have the same members."""
    members: Members


def version_at(tables: Tables, table: str, ids: Int32s, cutoffs: Times) -> Int32s:
    """The row that each id is at its cutoff, or -1 if it is none then."""
    if not (past := tables.past(table)):
        return ids
    versions = past.versions
    rows = np.where((ids >= past.present) & (ids < past.first), -1, ids).astype(np.int32)
    starts, stops = _spans(versions.ids, ids)
    own = np.flatnonzero((stops > starts) & (places_in(past.fixed, ids) < 0))
    newest = _passed(versions.since, starts[own], stops[own], cutoffs[own]) - 1
    seen = (newest >= starts[own]) & (cutoffs[own] < versions.until[newest])
    rows[own] = np.where(seen, versions.rows[newest], -1)
    return rows


def own_version(tables: Tables, rows: Int32s, cutoffs: Times) -> Int32s:
    """Of predicted rows. One that was away at its cutoff is taken as it is now."""
    found = version_at(tables, tables.schema.predict, rows, cutoffs)
    return np.where(found < 0, rows, found)


def ids_of(tables: Tables, table: str, rows: Int32s) -> Int32s:
    past = tables.past(table)
    return past.laid_over(np.array(rows), "row_ids", rows) if past else rows


def member_lists(tables: Tables, link: int, rows: Int32s, cutoffs: Times) -> Iterator[MemberLists]:
    """For queries that are sorted by row and then by cutoff. Each id is a member once at most.

    Where versions link to a row, its list is made anew for each span of time between their changes.
    """
    ends = tables.schema.links[link]
    owners = ids_of(tables, ends.target, rows)
    if not (past := tables.past(ends.table)):
        yield MemberLists(slice(None), rows, tables.members(link, owners))
        return
    starts, stops = _spans(past.load(f"links/{link}/owners"), owners)
    if len(plain := np.flatnonzero(stops == starts)):
        yield MemberLists(plain, rows[plain], tables.members(link, owners[plain]))
    if not len(queries := np.flatnonzero(stops > starts)):
        return
    owners, cutoffs = owners[queries], cutoffs[queries]
    starts, stops = starts[queries], stops[queries]
    changes = _passed(past.load(f"links/{link}/moments"), 2 * starts, 2 * stops, cutoffs)
    is_first = (np.diff(owners, prepend=-1) != 0) | (np.diff(changes, prepend=-1) != 0)
    firsts, lists = np.flatnonzero(is_first), (is_first.cumsum() - 1).astype(np.int32)
    present = tables.members(link, owners[firsts])
    sizes = present.stops - present.starts + (stops - starts)[firsts]
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // _LISTED_AT_ONCE)) + 1
    for some in np.split(np.arange(len(firsts)), cuts):
        checkpoint()
        at, own = firsts[some], slice(*lists.searchsorted([some[0], some[-1] + 1]))
        found = _listed(tables, link, past, present.take(some), starts[at], stops[at], cutoffs[at])
        yield MemberLists(queries[own], lists[own], found.take(lists[own] - some[0]))


def _listed(
    tables: Tables,
    link: int,
    past: Past,
    present: Members,
    starts: Int64s,
    stops: Int64s,
    cutoffs: Times,
) -> Members:
    """The present members that have no versions, and the versions that each cutoff sees."""
    numbers, sizes = np.arange(len(starts)), present.stops - present.starts
    rows = present.rows[ranges(present.starts, sizes)]
    constant = (places_in(past.versions.ids, rows) < 0) | (places_in(past.fixed, rows) >= 0)
    versions = past.versions.take(
        past.load(f"links/{link}/versions")[ranges(starts, stops - starts)]
    )
    theirs = numbers.repeat(stops - starts)
    seen = (versions.since <= cutoffs[theirs]) & (cutoffs[theirs] < versions.until)
    seen &= places_in(past.fixed, versions.ids) < 0
    rows = np.append(rows[constant], versions.rows[seen]).astype(np.int32)
    lists = np.append(numbers.repeat(sizes)[constant], theirs[seen])
    return members_of(tables, link, rows, lists, numbers)


def members_of(
    tables: Tables, link: int, rows: Int32s, owners: Integers, wanted: Integers
) -> Members:
    """The lists of `wanted`, from some members in any order and the list that each is in."""
    table = tables.schema.source(link)
    times = table.known(tables.times(table.name, rows)) if table.timed else np.empty(0, np.int64)
    order = np.lexsort((times, owners) if table.timed else (owners,))
    starts, stops = _spans(owners[order], wanted)
    return Members(starts, stops, rows[order], times[order] if table.timed else times)


def _spans(ordered: Integers, wanted: Integers) -> tuple[Int64s, Int64s]:
    wanted = wanted.astype(ordered.dtype, copy=False)
    return ordered.searchsorted(wanted), ordered.searchsorted(wanted, "right")


def _passed(moments: Times, starts: Int64s, stops: Int64s, cutoffs: Times) -> Int64s:
    """In each sorted span of `moments`, the place after the last that its cutoff has reached."""
    return window_bounds(starts, stops, frozen(moments), cutoffs, np.empty(0, np.int64))[:, -1]
