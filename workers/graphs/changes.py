"""One day's files, and the graph that they make of a stored one."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from hopline.specs.graph import GraphSpec
from hopline.storage.graphs import Graph
from hopline.workers.runtime.context import Context
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.sources import Source, find_sources
from hopline.workers.tables.table import Table, open_table


@dataclass(frozen=True)
class Changes:
    files: dict[str, list[tuple[str, list[Source]]]]
    """By option, such as `remove_edges` or `rows.payments`: each table's address and its files."""
    fingerprint: str
    """Equal for equal content, wherever the files lie and whatever they are called."""

    @classmethod
    def find(cls, addresses: dict[str, list[str]]) -> Self:
        files = {
            option: [(address, find_sources(address)) for address in some]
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

    def tables(
        self, context: Context, scratch: str, option: str, expected: Expected
    ) -> list[Table]:
        """Those of one option that have rows. On a quiet day a file may have none."""
        opened = (
            open_table(
                context,
                f"{scratch}/{xxhash.xxh3_64_hexdigest(option.encode())}-{at}",
                *own,
                expected,
            )
            for at, own in enumerate(self.files.get(option, []))
        )
        return [table for table in opened if table.rows]


@dataclass(frozen=True)
class Updated:
    graph: Graph
    """Not yet published."""
    counts: dict[str, Any]
    """What came and went, as the result gives it."""
    warnings: list[str] = field(default_factory=list)
    touched: NDArray[np.int32] | None = None
    """The sorted rows whose node, values or edges changed, if every other row is as it was."""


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
