"""A day's edges and items, or those of a newer export, as the check `broken` reads them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hopline._arrays import Float64s, Integers
from hopline.storage.arrays import chunked as arrays
from hopline.storage.graphs.graph import Graph
from hopline.workers.inference.gates.new_rows import KNOWN, MOST_ROWS, UNSEEN, Given, NewValues
from hopline.workers.inference.gates.node_values import feature_values
from hopline.workers.ingest.reach import GivenRows
from hopline.workers.kinds.interactions.reading import Edges
from hopline.workers.kinds.interactions.stored import EDGES, items_of, record_of

_LEAST_IDS = {"source": 50, "target": 10}
"""A few new users, or a launch of a few items, may well make up a day's edges."""
_DAY_SECONDS = 86_400


@dataclass(frozen=True, kw_only=True)
class GivenEdges(GivenRows):
    sample: Edges
    """In the rows of the new graph. An end that was dropped as unknown is -1."""
    count: int


def new_values(old: Graph, new: Graph, given: Given | None) -> Iterator[NewValues]:
    if old.manifest.features and new.manifest.features and (given is None or "nodes" in given):
        yield from feature_values(items_of(old), items_of(new), given["nodes"] if given else None)
    if given is None:
        yield from _of_export(old, new)
    elif isinstance(edges := given.get("edges"), GivenEdges):
        yield from _of_day(old, new, edges, given["nodes"].rows if "nodes" in given else None)


def _of_export(old: Graph, new: Graph) -> Iterator[NewValues]:
    for role, before, after in (("source", old, new), ("target", items_of(old), items_of(new))):
        count = after.manifest.nodes
        rows = np.arange(0, count, count // MOST_ROWS + 1)
        yield _link(new, role, "ids", count, _unseen(before, after, rows))
    for role in _amounts(old, new):
        yield _amount(old, new, role, "edges", new.manifest.edges, _sampled(new, role))


def _of_day(
    old: Graph, new: Graph, day: GivenEdges, listed: Integers | None
) -> Iterator[NewValues]:
    """An item that the day's own table lists is no surprise."""
    edges = day.sample
    dropped = (edges["source"] < 0) | (edges["target"] < 0)
    ends, known = np.where(dropped, UNSEEN, KNOWN), np.full(1, KNOWN)
    yield NewValues("An end", "link", "new edges", day.count, ends, known, known)
    for role, before, after in (("source", old, new), ("target", items_of(old), items_of(new))):
        rows = np.unique(edges[role][~dropped])
        if len(rows) >= _LEAST_IDS[role]:
            values = _unseen(before, after, rows)
            if listed is not None and (role == "target" or record_of(new.manifest).task == "links"):
                values[np.isin(rows, listed)] = KNOWN
            yield _link(new, role, "ids of the new edges", len(rows), values)
    for role in _amounts(old, new):
        yield _amount(old, new, role, "new edges", day.count, edges[role].astype(np.float64))


def _unseen(old: Graph, new: Graph, rows: Integers) -> Float64s:
    return np.where(old.ids().find(new.ids().take(rows)) < 0, UNSEEN, KNOWN)


def _link(graph: Graph, role: str, of: str, count: int, values: Float64s) -> NewValues:
    known = np.full(1, KNOWN)
    return NewValues(_name(graph, role), "link", of, count, values, known, known)


def _amounts(old: Graph, new: Graph) -> list[str]:
    weighted = all(one.manifest.column_with("weight") for one in (old, new))
    timed = all(record_of(one.manifest).timed for one in (old, new))
    return ["weight"] * weighted + ["time"] * timed


def _amount(old: Graph, new: Graph, role: str, of: str, count: int, values: Float64s) -> NewValues:
    earlier = _sampled(old, role)
    if role == "weight":
        return NewValues(_name(new, role), "number", of, count, values, earlier, earlier)
    days, earlier = values / _DAY_SECONDS, np.sort(earlier) / _DAY_SECONDS
    return NewValues(_name(new, role), "time", of, count, days, earlier, earlier)


def _sampled(graph: Graph, role: str) -> Float64s:
    values = arrays.load(graph.files, f"{graph.manifest.data}/{EDGES}/{role}s")
    return values[:: len(values) // MOST_ROWS + 1].astype(np.float64)


def _name(graph: Graph, role: str) -> str:
    return next(
        one.name for one in graph.manifest.columns if (one.table, one.role) == ("edges", role)
    )
