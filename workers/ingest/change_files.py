"""A day's file of rows, in which a column may mark removals, as in change data capture."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from hopline._arrays import Float64s, Mask
from hopline.errors import InputError
from hopline.storage.arrays.ids import IdIndex, distinct_ids, mapped_ids
from hopline.workers.ingest.changes import Update, ids_in
from hopline.workers.ingest.opening import TOOLS_MARKS, derived, open_as_saved
from hopline.workers.ingest.roles import TableRules, find_column, id_column
from hopline.workers.tables.arrow import nulls
from hopline.workers.tables.as_text import is_among, marked_null, matches
from hopline.workers.tables.bad_values import quote, refuse
from hopline.workers.tables.encoders.dates import DATE_LIKE
from hopline.workers.tables.encoders.numbers import parse_numbers, present_text
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.names import find_name, fold
from hopline.workers.tables.some_rows import some_rows
from hopline.workers.tables.table import Table

_PLAIN_MARKS = ["deleted", "is_deleted", "deleted_at", "change_type", "op", "operation"]
"""A table may also have such a column of its own."""
_COMMIT = "_commit_version"
_REMOVALS = ["true", "t", "yes", "y", "1", "1.0", "d", "delete", "deleted", "remove", "removed"]
_OLD_IMAGES = ["update_preimage", "update_before"]
_ROWS = [
    "false", "f", "no", "n", "0", "0.0", "c", "create", "i", "insert", "r", "read", "u", "update",
    "upsert", "update_postimage", "update_after",
]  # fmt: skip


@dataclass(frozen=True)
class Keys:
    """What tells a table's rows apart."""

    read: Callable[[Table], pa.Array]
    """Gives a text for each row."""
    repeat: bool = False
    """Whether rows with one key add up, as edges do. Otherwise the last one stands."""


@dataclass(frozen=True)
class ChangeRows:
    """None of its tables is empty."""

    rows: list[Table] = field(default_factory=list)
    removed: list[Table] = field(default_factory=list)
    left_out: list[Table] = field(default_factory=list)
    """The rows that `where` doesn't keep. A stored row with such an id must go."""


def open_changes(
    update: Update,
    option: str,
    rules: TableRules,
    keys: Keys | None,
    expected: Expected | None = None,
) -> ChangeRows:
    """The tables of an option that adds rows. Without `keys`, no row can be named for removal."""
    context, like, found = update.context, update.graph.manifest, ChangeRows()
    for prefix, address, sources in update.tables(option):
        table = open_as_saved(context, prefix, address, sources, rules, expected)
        if mark := _find_mark(update, table, rules):
            update.require_memory(table.rows)
            keyed = derived(context, f"{prefix}/keys", table, rules, like, "removals")
            kept, removed = _net_changes(table, mark, keyed, keys, rules)
            unused = {mark, _COMMIT} - {find_name(table.names, name) for name in rules.known or []}
            found.removed.append(_without(some_rows(keyed, removed), unused))
            table = _without(some_rows(table, kept), unused)
        if table.rows:
            found.rows.append(derived(context, prefix, table, rules, like, "rows"))
        if table.rows and keys and not keys.repeat and rules.spec.expressions(rules.name)[1]:
            found.left_out.append(derived(context, f"{prefix}/out", table, rules, like, "left out"))
    return ChangeRows(*([one for one in some if one.rows] for some in vars(found).values()))


def by_id(rules: TableRules) -> Keys:
    return Keys(lambda table: mapped_ids(ids_in([(table, id_column(table, rules))])))


def ids_of(update: Update, tables: list[Table], rules: TableRules) -> pa.Array:
    update.require_memory(sum(table.rows for table in tables))
    return distinct_ids(mapped_ids(ids_in([(one, id_column(one, rules)) for one in tables])))


def _find_mark(update: Update, table: Table, rules: TableRules) -> str | None:
    """Refuses a column that looks like one and wasn't named, since its removals would be added."""
    names, wanted = table.names, update.deleted_column
    if wanted and ((mark := find_name(names, wanted)) or not names):
        update.marked.append(table.address)
        return mark if table.rows else None
    own = {fold(one.name) for one in update.graph.manifest.columns if one.table == rules.name}
    ignored = {find_column(names, name, rules.name, names) for name in rules.spec.ignore_column}
    for name in names:
        is_plain = fold(name) in _PLAIN_MARKS and fold(name) not in own and name not in ignored
        if is_plain or fold(name) in TOOLS_MARKS:
            other = f", or --ignore-column {quote(name)} if it marks none" if is_plain else ""
            raise InputError(
                f"{table.address} looks like a change file, whose column {quote(name)} marks the "
                f"rows that were deleted. Give --deleted-column {quote(name)}{other}."
            )
    return None


def _net_changes(
    table: Table, mark: str, keyed: Table, keys: Keys | None, rules: TableRules
) -> tuple[Mask, Mask]:
    """Which rows stand once all the changes are made in their order, and which removals."""
    removes, old_image = np.hstack([*_read_marks(table, mark, rules)])
    if keys is None:
        for row in np.flatnonzero(removes)[:1].tolist():
            raise InputError(
                f"{table.where(row)} is a removal, and the table has no ids to find its row by. "
                "Use hopline apply, or give the table an id_column and train again."
            )
        return ~removes, removes
    # The rows of one commit, or of a Snowflake stream, are in no order.
    commits = _read_commits(table)
    unordered = commits is not None or fold(mark) == "metadata$action"
    later = ~removes if unordered else ~old_image
    ranks = np.lexsort((later,) if commits is None else (later, commits)).argsort()
    text = keys.read(keyed)
    owners = IdIndex.build(text)[0].find(text)
    last, counted = np.full(len(ranks), -1), removes if keys.repeat else slice(None)
    np.maximum.at(last, owners[counted], ranks[counted])
    return ~removes & (ranks >= last[owners]), removes & (ranks == last[owners])


def _read_marks(table: Table, mark: str, rules: TableRules) -> Iterator[Mask]:
    """For each batch, the rows that are removals, over those that are an update's old image."""
    for start, batch in table.batches([mark]):
        with table.blaming(mark, start):
            text = present_text(marked_null(batch[mark], rules.spec.null))
            old_image = is_among(text, _OLD_IMAGES)
            removes = old_image | is_among(text, _REMOVALS) | matches(text, DATE_LIKE)
            reason = (
                "doesn't say whether the row is removed. Give true or false, delete or insert, or "
                "the time of the removal."
            )
            refuse(batch[mark], ~(removes | is_among(text, _ROWS) | nulls(text)), reason)
        yield np.stack([removes, old_image])


def _read_commits(table: Table) -> Float64s | None:
    if _COMMIT not in table.names:
        return None
    batches = table.batches([_COMMIT])
    return np.concatenate([parse_numbers(batch[_COMMIT], "point")[0] for _, batch in batches])


def _without(table: Table, columns: set[str]) -> Table:
    return replace(table, names=[name for name in table.names if name not in columns])
