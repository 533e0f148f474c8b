"""Storing the ways along the target's path as edges, each with the time that it became known."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hopline._arrays import AnyArray, Int32s, Int64s, slices
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.arrays.patches import mapped_copy
from hopline.storage.models.model import ITEMS
from hopline.workers.inference.lists.backtests import (
    AT_THE_TIME,
    EDGES,
    SECOND,
    SOURCES,
    TODAY,
    EdgeCounts,
)
from hopline.workers.kinds.linked.question.asking import Asking
from hopline.workers.kinds.linked.question.cutoffs import Cutoffs
from hopline.workers.kinds.linked.question.formulas import find_ways
from hopline.workers.kinds.linked.question.plan import Plan
from hopline.workers.kinds.linked.question.resolving import table_at
from hopline.workers.kinds.linked.stored import StoredTables
from hopline.workers.kinds.linked.versions.past import ALWAYS
from hopline.workers.models.ranking.edges import PIECE_ENTRIES, cuts_by_entries
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import TASK_BYTES
from hopline.workers.tables.expressions.engine import ENGINE_BYTES
from hopline.workers.tables.times import NEVER, Times

_EDGE = np.dtype([("source", np.int32), ("item", np.int32), ("time", np.int64), ("split", "u1")])
_ENTITIES_AT_ONCE = 1 << 16
_ID_BYTES = 72


def storing_bytes(entities: int, items: int) -> int:
    return TASK_BYTES + ENGINE_BYTES + _ID_BYTES * (entities + items)


@dataclass(frozen=True)
class _Finder:
    tables: StoredTables
    plan: Plan
    items: int
    """The rows of their table. One that was removed lies past them, and has no id."""
    looks: list[tuple[int, int, int]]
    """A split takes the ways that became known after one moment, as the next moment sees them."""

    def edges(self, entities: Int32s) -> Iterator[AnyArray]:
        """A source is a place among `entities`."""
        for split, after, moment in self.looks:
            for ways in find_ways(self.tables, self.plan, entities, np.full(len(entities), moment)):
                kept = (ways.times > after) & (ways.items < self.items)
                found = np.empty(int(kept.sum()), _EDGE)
                found["source"], found["item"] = ways.queries[kept], ways.items[kept]
                found["time"], found["split"] = ways.times[kept], split
                yield found


def store_edges(context: Context, asking: Asking, cutoffs: Cutoffs | None) -> None:
    """One pass numbers both ends, and a second gives the edges in that order."""
    stored, entities, schema = asking.stored, asking.entities.rows, asking.stored.schema
    item_ids = stored.ids(table_at(schema, asking.plan.target.terms[0].steps))
    context.budget.require(storing_bytes(len(entities), len(item_ids)), "follow the target's path")
    context.progress.start("Following the target's path", 0)
    tables, looks = StoredTables(stored), [(TODAY, ALWAYS, asking.now)]
    if cutoffs and _has_changed(tables, asking.plan):
        moments = np.union1d(cutoffs.times, cutoffs.times + asking.horizon).tolist()
        looks += [(AT_THE_TIME, *ends) for ends in pairwise([ALWAYS, *moments, asking.now])]
    finder, past = _Finder(tables, asking.plan, len(item_ids), looks), looks[-1][0]
    lengths = np.zeros(len(entities), np.int64)
    firsts, item_firsts = np.full(len(entities), NEVER), np.full(len(item_ids), NEVER)
    for span in slices(len(entities), _ENTITIES_AT_ONCE):
        for found in finder.edges(entities[span]):
            times = np.where(found["split"] == past, found["time"], asking.now + 1)
            np.add.at(lengths[span], found["source"], 1)
            np.minimum.at(firsts[span], found["source"], times)
            np.minimum.at(item_firsts, found["item"], times)
    sources = _by_first_time(asking.entities.nodes.ids, firsts)
    items = _by_first_time(item_ids, item_firsts)[: np.count_nonzero(item_firsts < NEVER)]
    files, data, indptr = stored.files, stored.data, np.append(0, lengths[sources].cumsum())
    asking.entities.nodes.ids.subset(sources).save(files, f"{data}/{SOURCES}")
    item_ids.subset(items).save(files, f"{data}/{ITEMS}")
    arrays.save(files, f"{data}/{SOURCES}/rows", entities[sources])
    arrays.save(files, f"{data}/{EDGES}/indptr", indptr)
    edges = mapped_copy(_in_order(finder, entities[sources], indptr, items), _EDGE)
    for name, dtype, pieces in (
        ("targets", np.int32, (edges["item"][span] for span in slices(len(edges)))),
        ("splits", np.uint8, (edges["split"][span] for span in slices(len(edges)))),
        ("times", np.float64, (edges["time"][span] / SECOND for span in slices(len(edges)))),
    ):
        arrays.save_stream(files, f"{data}/{EDGES}/{name}", edges.shape, dtype, pieces)
    counts = EdgeCounts(sources=len(sources), items=len(items), entries=len(edges), past=past)
    counts.save(files, data)


def _has_changed(tables: StoredTables, plan: Plan) -> bool:
    """Whether an earlier cutoff may have seen other ways than today's tables give it."""
    schema, [term] = tables.schema, plan.target.terms
    names = [table_at(schema, term.steps[:depth]) for depth in range(len(term.steps) + 1)]
    for probe in term.value.probes if term.value else ():
        names += [schema.links[link].target for link in probe.joins]
    return any(map(tables.past, names))


def _by_first_time(ids: IdIndex, firsts: Times) -> Int64s:
    return np.lexsort((ids.hashes(0), firsts))


def _in_order(
    finder: _Finder, entities: Int32s, indptr: Int64s, items: Int64s
) -> Iterator[AnyArray]:
    numbers = np.zeros(finder.items, np.int32)
    numbers[items] = np.arange(len(items))
    for start, stop in pairwise(cuts_by_entries(indptr, PIECE_ENTRIES)):
        found = np.concatenate([np.empty(0, _EDGE), *finder.edges(entities[start:stop])])
        found["item"] = numbers[found["item"]]
        yield found[np.lexsort((found["time"], found["item"], found["source"]))]
