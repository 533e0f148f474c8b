"""The part of a report that tells how the files were read, for any kind of graph."""

from collections import Counter
from collections.abc import Sequence

from hopline.workers.tables.table import Table

_RARER = {"padded": "padded_rows", "later": "later_edges", "undated": "undated_edges"}


def reading_counts(tables: Sequence[Table]) -> dict[str, int]:
    """The lines and rows that were passed over or filled in."""
    skipped = sum((table.skipped for table in tables), Counter[str]())
    lines = {f"{kind}_lines": skipped[kind] for kind in ("title", "comment", "empty")}
    return lines | {key: skipped[kind] for kind, key in _RARER.items() if skipped[kind]}


def reading_warnings(tables: Sequence[Table]) -> list[str]:
    return [warning for table in tables for warning in table.warnings]
