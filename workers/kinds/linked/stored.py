"""Stored linked tables, mapped from their files, so that none has to fit in memory.

Rows are given by their numbers in one table, with -1 for no row.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from hopline._arrays import AnyArray, Float32s, Int32s, Int64s, Integers, Mask, slices
from hopline._native import frozen
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.backends.files import Files
from hopline.storage.graphs.contents import ID_FILES
from hopline.storage.graphs.graph import Graph
from hopline.storage.graphs.question import BACKTEST
from hopline.storage.manifests import GraphManifest
from hopline.workers.kinds.linked.features.kernels import window_bounds
from hopline.workers.kinds.linked.schema import Schema, tables_prefix
from hopline.workers.kinds.linked.versions.past import Past
from hopline.workers.tables.times import NEVER, Times

END_OF_TIME = NEVER - 1
"""A cutoff at which every row that has a time is seen."""
LABEL_CUTOFFS = "label_cutoffs"


class Members(NamedTuple):
    """For each of some rows, those that link to it: `rows[start:stop]`, the oldest first."""

    starts: Int64s
    stops: Int64s
    rows: Int32s
    times: Times
    """When each of `rows` becomes known. Empty if their table has no times."""

    def bounds(self, cutoffs: Times, *windows: int) -> Int64s:
        """Where each list starts, where each window does, and where its cutoff ends them."""
        spans = np.array(windows, np.int64)
        return window_bounds(self.starts, self.stops, frozen(self.times), cutoffs, spans)

    def take(self, lists: Integers) -> "Members":
        return self._replace(starts=self.starts[lists], stops=self.stops[lists])


class Tables(Protocol):
    """What following paths needs of linked tables."""

    schema: Schema

    def values(self, table: str, rows: Int32s) -> tuple[Float32s, Int32s]:
        """A matrix of stored values, and the row of it that each of `rows` has."""

    def times(self, table: str, rows: Int32s) -> Times:
        """Of a table that has times. NEVER for no row."""

    def targets(self, link: int, rows: Int32s) -> Int32s:
        """The rows that `rows` link to, whatever their times."""

    def members(self, link: int, rows: Int32s) -> Members:
        """The rows that link to each of `rows`, which has no -1."""

    def leads_later(self, link: int) -> bool:
        """Whether a row may be there before the row that it links to."""

    def past(self, table: str) -> Past | None:
        """None if each of its rows has always been as it is. Otherwise `targets` gives ids and
        `members` only those of the present: `versions/reading.py` has what a cutoff sees."""


@dataclass(frozen=True)
class TableFiles:
    """The addresses of the arrays under a graph's `data`. See docs/store-format.md."""

    files: Files
    data: str
    schema: Schema

    def table(self, table: str) -> str:
        return f"{self.data}/{self.schema.table_key(table)}"

    def link(self, link: int) -> str:
        return f"{self.data}/links/{link}"

    def load(self, key: str) -> AnyArray:
        return arrays.load(self.files, key)

    def array(self, table: str, name: str) -> AnyArray:
        return self.load(f"{self.table(table)}/{name}")

    def rows(self, table: str) -> int:
        return len(self.array(table, "values"))

    def targets(self, link: int) -> Int32s:
        return self.load(f"{self.link(link)}/targets")

    def linking_to(self, link: int, wanted: Integers) -> Iterator[Int64s]:
        """The rows whose link leads to one of `wanted`, a slice of the table at a time."""
        targets = self.targets(link) if len(wanted) else wanted
        for span in slices(len(targets)):
            yield span.start + np.flatnonzero(np.isin(targets[span], wanted))

    def first_time(self, table: str, test: Callable[[Times], Mask]) -> int | None:
        """The first row whose time passes a test."""
        times = self.array(table, "times")
        for span in slices(len(times)):
            if (passed := test(times[span])).any():
                return int(span.start + passed.argmax())
        return None

    def times(self, table: str) -> Times | None:
        return self.array(table, "times") if self.schema.tables[table].timed else None

    def ids(self, table: str) -> IdIndex:
        return IdIndex.load(self.files, self.table(table))


class StoredTables:
    """Each array is mapped and checked when it is first needed."""

    def __init__(self, stored: TableFiles, cutoffs: str = "nows", rows: str = "examples") -> None:
        self.stored, self.schema, self._rows, self._cutoffs = stored, stored.schema, rows, cutoffs
        self.load: Callable[[str], AnyArray] = cache(stored.load)
        self._past = cache(lambda table: Past.open(stored.files, stored.table(table), self.load))

    @classmethod
    def of(cls, graph: Graph) -> "StoredTables":
        """At the cutoffs of `graph`, which may be those that it was labelled under."""
        files, manifest = graph.files, graph.manifest
        stored = TableFiles(files, tables_prefix(manifest.data), Schema.load(files, manifest.data))
        if stored.data != manifest.data:
            return cls(stored, f"{BACKTEST}/times", f"{BACKTEST}/examples")
        return cls(stored, LABEL_CUTOFFS if manifest.digest == manifest.labelled_digest else "nows")

    def values(self, table: str, rows: Int32s) -> tuple[Float32s, Int32s]:
        present = self.load(f"{self.stored.table(table)}/values")
        return past.values(present, rows) if (past := self.past(table)) else (present, rows)

    def times(self, table: str, rows: Int32s) -> Times:
        times = take(self.load(f"{self.stored.table(table)}/times"), rows, NEVER)
        return past.laid_over(times, "times", rows) if (past := self.past(table)) else times

    def targets(self, link: int, rows: Int32s) -> Int32s:
        targets = take(self.load(f"{self.stored.link(link)}/targets"), rows, -1)
        past = self.past(self.schema.links[link].table)
        return past.laid_over(targets, f"links/{link}/targets", rows) if past else targets

    def members(self, link: int, rows: Int32s) -> Members:
        starts, members, times = (
            self.load(f"{self.stored.link(link)}/{name}") for name in ("starts", "rows", "times")
        )
        # The ids of removed rows lie past the end.
        first, stop = (starts.take(one, mode="clip") for one in (rows, rows + 1))
        return Members(first, stop, members, times)

    def leads_later(self, link: int) -> bool:
        past = self.past(self.schema.links[link].table)
        if past and past.load(f"links/{link}/leads_later").any():
            return True
        return bool(self.load(f"{self.stored.data}/leads_later")[link])

    def past(self, table: str) -> Past | None:
        return self._past(table)

    def examples(self) -> tuple[Int32s, Times]:
        """The row of the predicted table that each of the graph's nodes is, and its cutoff."""
        data = self.stored.data
        return self.load(f"{data}/{self._rows}"), self.load(f"{data}/{self._cutoffs}")


def latest_cutoff(spec: GraphSpec) -> int:
    return END_OF_TIME if spec.cutoff is None else spec.cutoff


def take(values: AnyArray, rows: Int32s, absent: int) -> AnyArray:
    """`values[rows]`, with `absent` for no row."""
    if not len(values):
        return np.full(len(rows), absent, values.dtype)
    taken = values.take(rows, mode="clip")
    taken[rows < 0] = absent
    return taken


def linked_arrays(graph: GraphManifest) -> list[str]:
    """Tables are numbered in the order of their names, and links in that of the manifest."""
    tables, links = graph.tables, graph.links
    indexed = {tables[0].name, *(link.to for link in links)}
    found = ["examples", "nows", "leads_later", *(["times"] if graph.timed else [])]
    found += [LABEL_CUTOFFS] if graph.labelled_digest else []
    for number, table in enumerate(sorted(tables, key=lambda table: table.name)):
        names = ["values", *(["times"] if table.time_column or table.time_link else [])]
        names += ID_FILES[1:] if table.name in indexed else []
        found += [f"tables/{number}/{name}" for name in names]
    for number in range(len(links)):
        found += [f"links/{number}/{name}" for name in ("targets", "starts", "rows", "times")]
    return found
