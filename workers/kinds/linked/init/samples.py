"""The start of each table, read as ingest would read it."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from hopline._arrays import Int64s
from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.backends.files import Files
from hopline.workers.runtime.memory import MIB
from hopline.workers.tables.arrow import is_text
from hopline.workers.tables.as_text import as_text, is_among, marked_null, matches
from hopline.workers.tables.bad_values import BadValueError
from hopline.workers.tables.databases.addresses import without_password
from hopline.workers.tables.databases.connection import identifier
from hopline.workers.tables.encoders.base import Column
from hopline.workers.tables.encoders.numbers import is_numeric
from hopline.workers.tables.expressions.checking import checked
from hopline.workers.tables.expressions.derivation import Derivation
from hopline.workers.tables.expressions.inputs import find_type
from hopline.workers.tables.formats.detect import plan_file
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.names import find_name, fold, is_unnamed, list_names
from hopline.workers.tables.formats.pieces import Batch, ParsedFile, PieceWriter
from hopline.workers.tables.formats.records import NestedColumnError
from hopline.workers.tables.listing import find_sources
from hopline.workers.tables.sources import Source
from hopline.workers.tables.table import Computed, Table

SAMPLE_ROWS = 1 << 15
NULL_MARKS = ["\\N", "NULL"]
"""As databases write a missing value."""
_SAMPLE_BYTES = 4 * MIB
_PARSED_BYTES = 256 * MIB
_REMEDIES = {
    "give --short-rows pad": ("short_rows", "pad", "Some rows leave out their last fields."),
    "give --quote none": ("quote", "none", "Some quotes are not those of CSV."),
}


@dataclass(frozen=True)
class SampledColumn:
    name: str
    values: pa.Array

    @cached_property
    def missing(self) -> int:
        if not is_text(self.values.type):
            return int(self.values.is_null(nan_is_null=True).true_count)
        return int(as_text(self.values).null_count)

    @property
    def present(self) -> int:
        return len(self.values) - self.missing

    @cached_property
    def distinct(self) -> pa.Array:
        """As ids are spelled. Empty if the values can't be ids, as fractions and dates can't."""
        kind = self.values.type
        if is_text(kind) or pa.types.is_binary(kind) or (is_numeric(kind) and kind != pa.bool_()):
            with suppress(BadValueError):
                text = as_text(self.values).drop_null().unique()
                if not matches(
                    text[:1000], r"^-?\d*\.\d*[1-9]\d*$|^\d{4}-\d\d-\d\d([ t].*)?$"
                ).any():
                    return text
        return pa.nulls(0, pa.large_string())

    @property
    def is_unique(self) -> bool:
        return 0 < len(self.distinct) == len(self.values)

    @cached_property
    def is_numbered(self) -> bool:
        """Whether the values are whole numbers, which match other such columns by chance."""
        return self.share(r"^-?\d{1,15}(\.0+)?$") > 0.9

    def share(self, pattern: str) -> float:
        """Of the distinct values."""
        return float(matches(self.distinct[:1000], pattern).mean()) if len(self.distinct) else 0.0


@dataclass
class SampledTable:
    """A table, and what has been guessed of it so far."""

    name: str
    table: Table
    is_whole: bool
    """Whether `table` has all the rows. Of large text files it has only the first."""
    columns: dict[str, SampledColumn]
    options: dict[str, Any]
    """Its section of the config."""
    doubts: list[tuple[str, str]] = field(default_factory=list)
    """Each an option, and what the user should check."""
    id: str | None = None
    declared_links: dict[str, str] = field(default_factory=dict)
    """The table that a database says each of these columns refers to."""
    parts: dict[str, str] = field(default_factory=dict)
    """The columns that are part of a key of several, each with the table whose key that is."""

    def as_column(self, column: SampledColumn) -> Column:
        size, order = len(column.values), self.options.get("date_order")
        whole = Column(column.name, lambda: iter([column.values]), size, size, date_order=order)
        return replace(whole, decimal=self.options.get("decimal") or self.table.decimal)

    def derive(self, wanted: str, sql: str) -> str:
        """Add a column, to the config and to the sample. Gives its name, which no other has."""
        names = (wanted, *(f"{wanted}_{number}" for number in range(2, len(self.columns) + 3)))
        name = next(one for one in names if not find_name([*self.columns], one))
        plan = Derivation.plan(self.name, {name: sql}, [], [*self.columns], [name])
        types = {
            one: find_type(self.as_column(self.columns[one]), None, None) for one in plan.inputs
        }
        plan, null = replace(plan, types=types), self.options.get("null", [])

        def compute(batch: Batch) -> pa.Array:
            given = {one: marked_null(batch[one], null) for one in plan.inputs}
            return plan.columns(given, np.arange(len(given[plan.inputs[0]])))[name]

        sampled = compute({one: self.columns[one].values for one in plan.inputs})
        computed = self.table.computed | {name: Computed(plan.inputs, compute)}
        self.table = replace(self.table, computed=computed)
        self.columns[name] = SampledColumn(name, sampled)
        self.options.setdefault("derive", {})[name] = sql
        return name

    def take_id(self, column: str) -> None:
        self.id = column
        if fold(column) != "id":
            self.options["id_column"] = column

    @property
    def links(self) -> dict[str, str]:
        links: dict[str, str] = self.options.setdefault("links", {})
        return links

    @property
    def ignored(self) -> list[str]:
        ignored: list[str] = self.options.setdefault("ignore_column", [])
        return ignored

    @property
    def timed(self) -> bool:
        return "time_column" in self.options or "time_link" in self.options

    def unused(self) -> list[SampledColumn]:
        """The columns that would be features, as things stand."""
        roles = (self.options.get(option) for option in ("time_column", "label_column"))
        taken = {self.id, *roles, *self.links, *self.ignored, *self.options.get("column", {})}
        return [column for name, column in self.columns.items() if name not in taken]


def in_sql(name: str) -> str:
    """A column's name, in quotes only if it needs them."""
    with suppress(InputError):
        if name.isidentifier() and [*checked(name).columns] == [name]:
            return name
    return identifier(name)


class _EnoughError(Exception):
    pass


class _LimitedWriter(PieceWriter):
    """Stops its parser once so many bytes are written."""

    def __init__(self, files: Files, prefix: str, room: int) -> None:
        super().__init__(files, prefix)
        self.room, self.names = room, dict[str, None]()

    def add(self, batch: Batch, numbers: Int64s | None = None) -> None:
        if self.room <= 0:
            raise _EnoughError
        super().add(batch, numbers)
        self.names |= dict.fromkeys(batch)
        self.room -= sum(values.nbytes for values in batch.values())


def sample_table(
    files: Files, prefix: str, name: str, address: str, options: dict[str, Any]
) -> SampledTable:
    """Text is parsed into `files`. Where a refusal names an option, that option is tried."""
    sources, own, doubts = find_sources(address), dict(options), list[tuple[str, str]]()
    address = without_password(address)
    while True:
        try:
            table, is_whole = _open(files, f"{prefix}/{len(doubts)}", address, sources, own)
            break
        except NestedColumnError as error:
            own["ignore_column"] = [*own.get("ignore_column", []), error.column]
            doubts.append(
                ("ignore_column", f"{error.column!r} is nested too deeply for a feature.")
            )
        except InputError as error:
            untried = (fix for hint, fix in _REMEDIES.items() if hint in str(error))
            if not (remedy := next((fix for fix in untried if fix[0] not in own), None)):
                raise
            own[remedy[0]] = remedy[1]
            doubts.append((remedy[0], f"{remedy[2]} Check that the file is whole."))
    head = _head(table)
    texts = [as_text(values) for values in head.values() if is_text(values.type)]
    found = (mark for mark in NULL_MARKS if any(is_among(one, [mark]).any() for one in texts))
    own["null"] = marks = [*dict.fromkeys([*own.get("null", []), *found])]
    if not table.names:
        raise InputError(f"{address} has no columns. Export it again.")
    if unnamed := [one for one in table.names if is_unnamed(one)]:
        doubts.append(("ignore_column", f"Left out, as they have no name: {list_names(unnamed)}."))
    columns = {one: SampledColumn(one, marked_null(values, marks)) for one, values in head.items()}
    return SampledTable(name, table, is_whole, columns, own, doubts)


def _open(
    files: Files, prefix: str, address: str, sources: list[Source], options: dict[str, Any]
) -> tuple[Table, bool]:
    spec = GraphSpec.parse(options | {"edges": address})
    parsed, room = [], _PARSED_BYTES
    for at, source in enumerate(sources):
        writer = _LimitedWriter(files, f"{prefix}/{at}", room)
        try:
            parsed.append((source, plan_file(source, Expected(spec, False))(writer)))
        except _EnoughError:
            parsed.append((source, ParsedFile([*writer.names], [*writer.finish()], sparse=True)))
            return Table.from_files(address, parsed), False
        room = writer.room
    return Table.from_files(address, parsed), True


def _head(table: Table) -> Batch:
    names = [name for name in table.names if not is_unnamed(name)]
    batches, sizes = [], Counter[str]()
    for _, batch in table.batches(names, SAMPLE_ROWS // 4) if names else ():
        batches.append(batch)
        sizes.update(rows=len(batch[names[0]]), bytes=sum(one.nbytes for one in batch.values()))
        if sizes["rows"] >= SAMPLE_ROWS or sizes["bytes"] >= _SAMPLE_BYTES:
            break
    return {name: _joined([batch[name] for batch in batches]) for name in names}


def _joined(batches: list[pa.Array]) -> pa.Array:
    """Files may give one column different types. Those of the first that has values are kept."""
    kind = next((one.type for one in batches if one.null_count < len(one)), pa.null())
    alike = [pa.nulls(len(one), kind) if one.null_count == len(one) else one for one in batches]
    alike = [one for one in alike if one.type == kind]
    return pa.concat_arrays(alike or [pa.nulls(0)])
