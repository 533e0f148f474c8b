"""One day's files, and the graph that they make of a stored one."""

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import pyarrow as pa
import xxhash

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.ids import distinct_ids, mapped_ids
from hopline.storage.graphs.graph import Graph
from hopline.workers.ingest.inputs import mark
from hopline.workers.ingest.opening import open_input
from hopline.workers.ingest.reach import GivenRows, Reach, Scope
from hopline.workers.ingest.roles import TableRules, id_column
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import TASK_BYTES
from hopline.workers.tables.as_text import as_ids
from hopline.workers.tables.databases.addresses import without_password
from hopline.workers.tables.databases.snapshot import copy_tables
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.listing import find_sources
from hopline.workers.tables.sources import Source
from hopline.workers.tables.table import Table

BYTES_PER_CHANGE = 256
"""The rows of an edge's ends, and its two entries through each step of merging."""

Tables = dict[str, list[tuple[str, list[Source]]]]


@dataclass(frozen=True)
class Changes:
    files: Tables
    """By option, such as `remove_edges` or `rows.payments`: each table's address and its files."""
    marks: dict[tuple[str, Source], str]
    """By option and file, what a graph's `sources` has once the file was given."""
    fingerprint: str
    """The one mark that format 2 kept for all the files of an update."""
    whole: bool = True
    """False once files that were given before have been left out."""

    @classmethod
    def find(cls, context: Context, scratch: str, addresses: dict[str, list[str]]) -> Self:
        """The tables of databases are copied into `scratch`."""
        found = {address: find_sources(address) for some in addresses.values() for address in some}
        copies_of = copy_tables(context, scratch, chain.from_iterable(found.values()))
        files = {
            option: [(without_password(address), copies_of(found[address])) for address in some]
            for option, some in addresses.items()
        }
        digests = {one: one.digest() for _, one in _each_file(files)}
        marks = {(role, one): mark(role, one, digests[one]) for role, one in _each_file(files)}
        described = {
            option: [
                [(one.name.rpartition("/")[0], digests[one]) for one in own] for _, own in some
            ]
            for option, some in files.items()
        }
        whole = xxhash.xxh3_128_hexdigest(json.dumps(described, sort_keys=True).encode())
        return cls(files, marks, whole)

    def without(self, known: Collection[str]) -> tuple[Self, list[str]]:
        """Those that a graph with these `sources` lacks, and the addresses of the others.

        Of several copies of a file, only the first is kept.
        """
        first = {one: key for key, one in reversed(self.marks.items())}
        new = {
            key: one for key, one in self.marks.items() if one not in known and first[one] == key
        }
        if self.fingerprint in known:
            new = {}
        elif len(self.files.get("nodes", [])) > 1 and any(option == "nodes" for option, _ in new):
            # Several tables of nodes are the columns of one, so none can be left out.
            new |= {key: one for key, one in self.marks.items() if key[0] == "nodes"}
        files: Tables = {}
        skipped = []
        for option, some in self.files.items():
            for address, sources in some:
                if kept := [one for one in sources if (option, one) in new]:
                    files.setdefault(option, []).append((address, kept))
                    skipped += [one.address for one in sources if (option, one) not in new]
                else:
                    skipped.append(address)
        return replace(self, files=files, marks=new, whole=not skipped), skipped


def _each_file(files: Tables) -> Iterator[tuple[str, Source]]:
    for option, some in files.items():
        yield from ((option, source) for _, sources in some for source in sources)


@dataclass(frozen=True)
class Updated:
    graph: Graph
    """Not yet published."""
    counts: dict[str, Any]
    """What came and went, as the result gives it."""
    warnings: list[str] = field(default_factory=list)
    given: dict[str, GivenRows] = field(default_factory=dict)
    """By table. An edge list has `nodes`."""
    reach: Callable[[Scope], Reach | None] = lambda scope: None
    """Gives None where the changes reach so many nodes that scoring all is faster."""
    unfinished: Collection[str] = ()
    """The marks of the files that have edges after `--as-of`."""


@dataclass(frozen=True)
class Update:
    """What the update of any kind of graph starts from."""

    context: Context
    """Its tasks run in this process, where the files are."""
    graph: Graph
    changes: Changes
    spec: GraphSpec
    """The options that read `graph`, under those that were given for the changes."""
    data: str
    """The prefix for the new version's arrays."""
    scratch: str
    deleted_column: str | None = None
    correct: bool = False
    read_until: dict[str, int] = field(default_factory=dict)
    """By address, the cutoff up to which the graph already has a file's edges."""
    marked: list[str] = field(default_factory=list)
    """It gains the address of each table that turns out to have that column."""

    def ids(self, option: str, spec: GraphSpec) -> pa.Array:
        """The distinct ids in the tables of an option that removes rows."""
        columns = self.id_columns(option, spec)
        self.require_memory(sum(table.rows for table, _ in columns))
        return distinct_ids(mapped_ids(ids_in(columns)))

    def tables(self, option: str) -> Iterator[tuple[str, str, list[Source]]]:
        """Those of one option: a prefix in scratch for each, its address and its files."""
        prefix = f"{self.scratch}/{xxhash.xxh3_64_hexdigest(option.encode())}"
        for at, (address, sources) in enumerate(self.changes.files.get(option, [])):
            yield f"{prefix}-{at}", address, sources

    def open(self, option: str, rules: TableRules, expected: Expected | None = None) -> list[Table]:
        """The keys of all its rows. A table without rows, as on a quiet day, is left out."""
        opened = (
            open_input(self.context, *table, rules, self.graph.manifest, expected, "removals")
            for table in self.tables(option)
        )
        return [table for table in opened if table.rows]

    def id_columns(self, option: str, spec: GraphSpec) -> list[tuple[Table, str]]:
        rules = TableRules(option.partition(".")[2] or "nodes", spec)
        return [(table, id_column(table, rules)) for table in self.open(option, rules)]

    def count_rows(self, option: str) -> int:
        """0 for a table with a fault, which is reported when the table is read."""
        try:
            opened = self.open(option, TableRules("a table", self.spec))
        except InputError:
            return 0
        return sum(table.rows for table in opened)

    def require_memory(self, changes: int) -> None:
        self.context.budget.require(TASK_BYTES + BYTES_PER_CHANGE * changes, "hold the changes")


def ids_in(columns: list[tuple[Table, str]]) -> Iterator[pa.Array]:
    """Those of one column of each table, end to end."""
    for table, name in columns:
        for start, batch in table.batches([name]):
            with table.blaming(name, start):
                ids = as_ids(batch[name]).cast(pa.large_string())
            yield ids
