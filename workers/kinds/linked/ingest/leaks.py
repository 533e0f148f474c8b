"""The columns of linked tables that leak, judged on the rows that training examples see."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from hopline._arrays import Int32s, Int64s, Mask
from hopline.storage.arrays.patches import places_in
from hopline.workers.ingest.leaks import (
    A_COPY,
    A_LATER_DATE,
    comparable,
    gives_label_away,
    is_later,
    leak_refusal,
    training_sample,
    values_at,
)
from hopline.workers.ingest.roles import InputTable
from hopline.workers.kinds.linked.ingest.examples import PredictedRows
from hopline.workers.kinds.linked.stored import END_OF_TIME, TableFiles, take
from hopline.workers.tables.bad_values import BadValueError
from hopline.workers.tables.encoders.base import Encoder
from hopline.workers.tables.formats.names import find_name, fold
from hopline.workers.tables.times import DAY, NEVER, Times

_MOST_PATHS = 4
"""To any one table."""


@dataclass(frozen=True)
class Seen:
    """Rows of one table, each with the label and the cutoff of an example that sees it."""

    table: str
    rows: Int64s
    labels: Int32s
    cutoffs: Times

    def where(self, chosen: Mask | Int64s) -> Self:
        return type(self)(self.table, self.rows[chosen], self.labels[chosen], self.cutoffs[chosen])

    def once_each(self) -> Self:
        """Sorted by row. A row that many examples see is no more evidence than one."""
        return self.where(np.unique(self.rows, return_index=True)[1])


SeenRows = dict[str, list[Seen]]
"""By table."""


def rows_seen(stored: TableFiles, predicted: PredictedRows, latest: int) -> SeenRows:
    """For each table: the rows that examples reach, by the shortest few paths of links."""
    schema, (nodes, labels) = stored.schema, training_sample(predicted.nodes)
    times = np.full(len(nodes), END_OF_TIME) if predicted.times is None else predicted.times[nodes]
    rows = predicted.rows[nodes].astype(np.int64)
    examples = Seen(schema.predict, rows, labels, np.minimum(times, latest))
    found: dict[str, list[Seen]] = {name: [] for name in schema.tables}
    found[schema.predict].append(examples)

    def has_room(table: str) -> bool:
        return table != schema.predict and len(found[table]) < _MOST_PATHS

    def steps(seen: Seen, came_by: int, shared: bool) -> Iterator[tuple[Seen, int, bool]]:
        """None goes back along the same link. After a join, examples may share their rows."""
        for link in schema.links_to(seen.table):
            if link != came_by and has_room(schema.links[link].table):
                yield _members(stored, link, seen, shared), link, shared
        for link in schema.links_from(seen.table):
            if link != came_by and has_room(table := schema.links[link].target):
                rows = joined_rows(stored, link, seen)
                yield replace(seen, table=table, rows=rows).where(rows >= 0), link, True

    ends = [(examples, -1, False)]
    for end in ends:
        for seen, link, shared in steps(*end):
            if len(seen.rows):
                found[seen.table].append(seen)
                loops = schema.links[link].table == schema.links[link].target
                ends.append((seen, -1 if loops else link, shared))
    return {name: [one.once_each() for one in own if len(one.rows)] for name, own in found.items()}


def judge_column(
    own: InputTable, predicted: InputTable, encoder: Encoder, seen: list[Seen]
) -> str | None:
    """Why it is left out, if it is. One that gives the label away and is no copy is refused."""
    name, elsewhere = encoder.column, own.name != predicted.name
    if elsewhere and name == _repeated_label(own, predicted):
        return A_COPY
    for some in seen:
        with suppress(BadValueError):  # encoding names its row
            values = comparable(encoder, values_at(own, name, some.rows))
            if encoder.type == "date" and is_later(values, some.cutoffs / DAY):
                return A_LATER_DATE
            if gives_label_away(values, some.labels):
                if elsewhere and _is_copy(name, values, some.labels, predicted):
                    return A_COPY
                raise leak_refusal(own, name)
    return None


def _is_copy(name: str, values: pa.Array, labels: Int32s, predicted: InputTable) -> bool:
    """It has the label's name, or else a value for each class."""
    if fold(name) == fold(predicted.keys["label"]):
        return True
    return len(values.drop_null().unique()) == len(np.unique(labels))


def _repeated_label(table: InputTable, predicted: InputTable) -> str | None:
    """The labels in a second copy of the predicted table, unless it says when they became known."""
    label, names = predicted.keys.get("label"), table.table.names
    wanted = [predicted.time, *predicted.links.values(), *predicted.features]
    alike = all(find_name(names, name) for name in wanted if name)
    same_time = not table.time or fold(table.time) == fold(predicted.time or "")
    has_own = any(wanted) or len(names) == len(predicted.table.names)
    return find_name(names, label) if label and alike and same_time and has_own else None


def joined_rows(stored: TableFiles, link: int, seen: Seen) -> Int64s:
    """The row that each one's link leads to, or -1 if none is there by its cutoff."""
    target = stored.schema.target(link)
    rows = stored.targets(link)[seen.rows]
    if (times := stored.times(target.name)) is not None:
        rows = np.where(target.joinable(take(times, rows, NEVER)) <= seen.cutoffs, rows, -1)
    return rows.astype(np.int64)


def _members(stored: TableFiles, link: int, seen: Seen, shared: bool) -> Seen:
    """For each example, one row that links to its row in `seen`.

    Where several examples may share that row, it must be of the example's own moment. Earlier
    ones are its past, which may honestly tell much of the label.
    """
    table = stored.schema.source(link)
    times, rows = stored.times(table.name), np.full(len(seen.rows), -1)
    moments = np.unique(seen.cutoffs)
    by_moment = shared and stored.schema.own_cutoffs
    for members, places in _matches(stored, link, seen, moments if by_moment else None):
        there = np.ones(len(members), np.bool_)
        if times is not None:
            there = table.known(times[members]) <= seen.cutoffs[places]
        rows[places[there]] = members[there]
    return replace(seen, table=table.name, rows=rows).where(rows >= 0)


def _matches(
    stored: TableFiles, link: int, seen: Seen, moments: Times | None
) -> Iterator[tuple[Int64s, Int64s]]:
    """Rows that have the link, and the place in `seen` that each leads to."""
    targets = stored.targets(link)
    times = None if moments is None else stored.times(stored.schema.links[link].table)
    keys = seen.rows
    if times is not None and moments is not None:
        keys = keys * len(moments) + moments.searchsorted(seen.cutoffs)
    keys, places = np.unique(keys, return_index=True)
    for members in stored.linking_to(link, seen.rows):
        own = targets[members].astype(np.int64)
        if times is not None and moments is not None:
            at = places_in(moments, times[members])
            own = np.where(at >= 0, own * len(moments) + at, -1)
        at = places_in(keys, own)
        yield members[at >= 0], places[at[at >= 0]]
