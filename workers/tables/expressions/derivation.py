"""`where`, `derive` and `time_format` for one table, on any batch of its raw rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Int64s
from hopline.errors import InputError
from hopline.specs.tables import did_you_mean
from hopline.storage.graphs.description import InputType
from hopline.workers.tables.arrow import from_numpy, holds, nulls, without
from hopline.workers.tables.as_text import as_text
from hopline.workers.tables.bad_values import BadValueError, bad_value, quote, relocated
from hopline.workers.tables.databases.connection import literal
from hopline.workers.tables.encoders.dates import is_dated
from hopline.workers.tables.encoders.numbers import present_text
from hopline.workers.tables.expressions.checking import Expression, checked
from hopline.workers.tables.expressions.engine import (
    ExpressionError,
    Typed,
    evaluate,
    naming,
    title_of,
)
from hopline.workers.tables.expressions.inputs import as_typed, fractions
from hopline.workers.tables.formats.names import find_name
from hopline.workers.tables.formats.pieces import Batch

_MAX_STEPS = 128


@dataclass(frozen=True)
class Formula:
    """An expression, and what each name in it stands for."""

    title: str
    """As a message names it, with its SQL."""
    expression: Expression
    sources: "dict[str, str | Formula]"
    """A column of the file, or else a derived one."""

    @property
    def inputs(self) -> list[str]:
        """The columns of the file that it rests on."""
        each = ([one] if isinstance(one, str) else one.inputs for one in self.sources.values())
        return [*dict.fromkeys(name for names in each for name in names)]

    def typed_inputs(self) -> Iterator[str]:
        """Those that aren't only read as text."""
        for name, source in self.sources.items():
            if not isinstance(source, str):
                yield from source.typed_inputs()
            elif self.expression.columns[name] != "text":
                yield source


@dataclass(frozen=True)
class Derivation:
    table: str
    derived: dict[str, Formula]
    conditions: list[Formula]
    time_column: str | None = None
    time_format: str | None = None
    types: dict[str, InputType] = field(default_factory=dict)
    """Of the inputs."""

    @classmethod
    def plan(
        cls,
        table: str,
        derive: dict[str, str],
        where: list[str],
        names: Sequence[str],
        wanted: Iterable[str],
    ) -> Self:
        """`names` are the file's columns, and `wanted` those of `derive` that are to be made."""
        planner = _Planner(table, derive, names)
        derived = {name: planner.derived(name) for name in wanted}
        return cls(table, derived, [planner.formula("where", sql) for sql in where])

    @property
    def formulas(self) -> list[Formula]:
        return [*self.conditions, *self.derived.values()]

    @property
    def inputs(self) -> list[str]:
        return [*dict.fromkeys(name for formula in self.formulas for name in formula.inputs)]

    def with_time(self, time_format: str | None, column: str | None, names: Sequence[str]) -> Self:
        own = find_name([*names, *self.derived], column) if column and time_format else None
        return replace(self, time_column=own, time_format=time_format)

    def kept_rows(self, batch: Batch, count: int) -> Int64s:
        """The rows for which every condition is true."""
        rows = np.arange(count)
        for condition in self.conditions:
            truth = self.values(condition, batch, rows)
            if not pa.types.is_boolean(truth.type):
                raise InputError(f"{condition.title}: it must be true or false. Add a comparison.")
            rows = rows[holds(truth)]
        return rows

    def columns(self, batch: Batch, rows: Int64s) -> Batch:
        """For some rows of a batch, the columns that are new or changed."""
        found = {name: self.values(formula, batch, rows) for name, formula in self.derived.items()}
        if name := self.time_column:
            written = found[name] if name in found else take_rows(batch[name], rows)
            found[name] = self.times(written, rows)
        return found

    def times(self, written: pa.Array, rows: Int64s) -> pa.Array:
        with relocated(rows.__getitem__, self.time_column):
            return read_formatted(written, str(self.time_format))

    def values(self, formula: Formula, batch: Batch, rows: Int64s) -> pa.Array:
        """A row with a fraction in a column of whole numbers is computed apart from the others, so
        that no row's value depends on the rows that it came with."""
        given, odd = {}, np.zeros(len(rows), np.int64)
        for at, (name, source) in enumerate(formula.sources.items()):
            if not isinstance(source, str):
                given[name] = self.values(source, batch, rows)
                continue
            given[name] = take_rows(batch[source], rows)
            if formula.expression.columns[name] != "text":
                with relocated(rows.__getitem__, source):
                    odd |= fractions(given[name], self.types[source]).astype(np.int64) << at % 63
        if not odd.any():
            return self._evaluate(formula, given, rows)
        groups = [np.flatnonzero(odd == pattern) for pattern in np.unique(odd)]
        parts = []
        for some in groups:
            own = {name: take_rows(values, some) for name, values in given.items()}
            parts.append(self._evaluate(formula, own, rows[some]))
        wide = [part.cast(parts[-1].type, safe=False) for part in parts]
        return pa.concat_arrays(wide).take(from_numpy(np.concatenate(groups).argsort()))

    def _evaluate(self, formula: Formula, given: Batch, rows: Int64s) -> pa.Array:
        columns: dict[str, Typed] = {}
        for name, source in formula.sources.items():
            use = formula.expression.columns[name]
            if isinstance(source, str):
                with relocated(rows.__getitem__, source):
                    columns[name] = as_typed(given[name], self.types[source], use)
            else:
                columns[name] = given[name], "VARCHAR" if use == "text" else None
        try:
            return evaluate(formula.expression.sql, columns, len(rows), self.table)
        except BadValueError as error:
            reason = f"{formula.title}: {error.reason}"
            raise BadValueError(
                int(rows[error.position]), reason, [*formula.inputs, ""][0]
            ) from None
        except ExpressionError as error:
            types = ", ".join(f"{name} is {self.types[name].sql}" for name in formula.inputs)
            raise InputError(f"{formula.title}: {error} {types and f'Here {types}.'}") from None


def read_formatted(values: pa.Array, time_format: str) -> pa.Array:
    """Times by `strptime`. Those that the file itself holds as times stay as they are."""
    if is_dated(values.type):
        return values
    text = without(pc.utf8_trim_whitespace(as_text(values)), nulls(present_text(values)))
    if (example := datetime(2011, 11, 11, 11, 11, 11).strftime(time_format)).isdigit():
        # As a number, 050115 has lost its zero, and may have gained a point.
        text = pc.utf8_lpad(pc.replace_substring_regex(text, r"\.0$", ""), len(example), "0")
    sql = f"strptime(text, {literal(time_format)})"
    try:
        with naming(f"time_format = {quote(time_format)}"):
            return evaluate(sql, {"text": (text, None)}, len(text))
    except BadValueError as error:
        reason = f"doesn't fit the time_format {quote(time_format)}. Correct one."
        raise bad_value(values, error.position, reason) from None


def named_columns(table: str, name: str, sql: str) -> list[str]:
    """Those in the expression of one derived column."""
    with naming(title_of(f"derive.{name}", sql)):
        return [*checked(sql, table).columns]


def take_rows(values: pa.Array, rows: Int64s) -> pa.Array:
    """`rows` are in order."""
    return values if len(rows) == len(values) else values.take(from_numpy(rows))


@dataclass
class _Planner:
    """As in a SELECT, a name is the file's column if there is one, and else a derived one."""

    table: str
    derive: dict[str, str]
    names: Sequence[str]
    steps: int = 0

    def derived(self, name: str, within: tuple[str, ...] = ()) -> Formula:
        return self.formula(f"derive.{name}", self.derive[name], (*within, name))

    def formula(self, option: str, sql: str, within: tuple[str, ...] = ()) -> Formula:
        with naming(title := title_of(option, sql)):
            expression = checked(sql, self.table)
        self.steps += len(within) > 1
        if self.steps > _MAX_STEPS:
            raise InputError(
                f"{title}: derived columns are used over {_MAX_STEPS} times in others."
            )
        sources: dict[str, str | Formula] = {}
        others = [name for name in self.derive if name not in within]
        for name in expression.columns:
            if own := find_name(self.names, name):
                sources[name] = own
            elif own := find_name(others, name):
                sources[name] = self.derived(own, within or ("",))
            else:
                raise InputError(
                    f"{title}: the table has no column {quote(name)}. "
                    f"{did_you_mean(name, [*self.names, *others])} Text goes in single quotes, "
                    "and a name with a space or a dot in double quotes."
                )
        return Formula(title, expression, sources)
