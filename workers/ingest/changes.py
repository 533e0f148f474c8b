"""One day's files, and the graph that they make of a stored one."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Self

import pyarrow as pa
import xxhash

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.ids import distinct_ids, mapped_ids
from hopline.storage.graphs.graph import Graph
from hopline.workers.ingest.reach import GivenRows, Reach, Scope
from hopline.workers.ingest.roles import TableRules, id_column, open_input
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


@dataclass(frozen=True)
class Changes:
    files: dict[str, list[tuple[str, list[Source]]]]
    """By option, such as `remove_edges` or `rows.payments`: each table's address and its files."""
    fingerprint: str
    """Equal for equal content, wherever the files lie and whatever they are called."""

    @classmethod
    def find(cls, context: Context, scratch: str, addresses: dict[str, list[str]]) -> Self:
        """The tables of databases are copied into `scratch`."""
        found = {address: find_sources(address) for some in addresses.values() for address in some}
        copies_of = copy_tables(context, scratch, chain.from_iterable(found.values()))
        files = {
            option: [(without_password(address), copies_of(found[address])) for address in some]
            for option, some in addresses.items()
        }
        # A folder such as `country=NO` holds a column, so it is part of the content.
        described = {
            option: [
                [(one.name.rpartition("/")[0], one.digest()) for one in own] for _, own in some
            ]
            for option, some in files.items()
        }
        return cls(files, xxhash.xxh3_128_hexdigest(json.dumps(described, sort_keys=True).encode()))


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

    def ids(self, option: str, spec: GraphSpec) -> pa.Array:
        """The distinct ids in the tables of an option that removes rows."""
        columns = self.id_columns(option, spec)
        self.require_memory(sum(table.rows for table, _ in columns))
        return distinct_ids(mapped_ids(ids_in(columns)))

    def open(self, option: str, rules: TableRules, expected: Expected | None = None) -> list[Table]:
        """The tables of one option that have rows. On a quiet day a file may have none."""
        prefix = f"{self.scratch}/{xxhash.xxh3_64_hexdigest(option.encode())}"
        opened = (
            open_input(self.context, f"{prefix}-{at}", address, sources, rules, expected)
            for at, (address, sources) in enumerate(self.changes.files.get(option, []))
        )
        return [table for table in opened if table.rows]

    def id_columns(self, option: str, spec: GraphSpec) -> list[tuple[Table, str]]:
        rules = TableRules("the ids to remove", spec)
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


@dataclass(frozen=True)
class DaySize:
    changes: int
    """At least as many as any step of the update holds at once."""
    nodes: int
    """The rows that can have a label."""


@dataclass(frozen=True)
class Updater:
    """What a kind of graph needs for `update`."""

    merge: Callable[[Update], Updated]
    measure: Callable[[Update], DaySize]
    """It holds none of the changes."""


def ids_in(columns: list[tuple[Table, str]]) -> Iterator[pa.Array]:
    """Those of one column of each table, end to end."""
    for table, name in columns:
        for start, batch in table.batches([name]):
            with table.blaming(name, start):
                ids = as_ids(batch[name]).cast(pa.large_string())
            yield ids
