"""A request's rows of any table, read by the roles that the graph's own columns have."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from hopline._arrays import Int32s, Mask
from hopline.errors import InputError
from hopline.specs.columns import Decimal
from hopline.specs.graph import GraphSpec
from hopline.specs.tables import did_you_mean
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.manifests import GraphManifest
from hopline.workers.ingest.id_index import without_point
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.as_text import json_column, marked_null
from hopline.workers.tables.bad_values import BadValueError, quote
from hopline.workers.tables.encoders.base import Encoder
from hopline.workers.tables.expressions.derivation import Derivation
from hopline.workers.tables.expressions.inputs import with_values
from hopline.workers.tables.formats.names import find_name, fold, list_names

Record = dict[str, Any]

MAX_VALUES = 1 << 24
"""The most features, over all the nodes of a request."""
_MAX_DEPTH = 8


class RequestTable:
    """What each key of a record stands for. Besides its column's name, a role has its own."""

    def __init__(
        self,
        graph: GraphManifest,
        name: str,
        spec: GraphSpec,
        roles: Sequence[str],
        features: Iterable[str] = (),
        noun: str = "row",
    ) -> None:
        """`spec` has an option that names the column of each of the `roles`."""
        self.name, self.spec, self.noun = name, spec, noun
        self._predicted = noun == "node" or name == spec.predict
        self.of_table = f" of {name!r}" if noun == "row" else ""
        stored = [one for one in graph.columns if one.table == name and one.role != "feature"]
        used = [one.name for one in stored if one.role != "ignored"]
        self.roles: dict[str, str] = {}
        """The key that each role's values are kept under."""
        self._keys: dict[str, str] = {}
        for role in roles:
            wanted = getattr(spec, f"{role}_column")
            own = next((one.name for one in stored if one.role == role), None)
            self.roles[role] = own or find_name(used, wanted) or f"<{role}>"
            self._keys |= dict.fromkeys([role, wanted], self.roles[role])
        self._keys |= {one.name: self.roles.get(one.role, one.name) for one in stored}
        self._keys |= {column: column for column in features}
        self._ignored = {fold(one.name) for one in stored if one.role == "ignored"}
        self._derivation = _derivation(graph, name, spec)
        self._keys = {column: column for column in self._derivation.inputs} | self._keys
        self._folded = {fold(column): key for column, key in self._keys.items()}

    def read(self, records: list[Record], known: bool = False) -> "RequestRows":
        """Raw rows, as a file has them. Those that are `known` give only what changes."""
        rows = RequestRows(self, [self._by_key(record) for record in records])
        if not records or not (self._derivation.formulas or self._derivation.time_column):
            return rows
        try:
            return self._derived(rows, known)
        except BadValueError as error:
            place = f"{self.noun.title()} {error.position + 1}{self.of_table}"
            raise InputError(f"{place}, column {quote(error.column)}: {error.reason}") from None

    def key(self, column: str) -> str:
        if key := self._keys.get(column) or self._folded.get(fold(column)):
            return key
        raise InputError(
            f"The table {self.name!r} has no column {quote(column)}. "
            f"{did_you_mean(column, self._keys)}"
        )

    def _derived(self, rows: "RequestRows", known: bool) -> "RequestRows":
        plan, types, kept = self._derivation, self._derivation.types, np.arange(len(rows))
        raw = {name: rows.values(name, types[name].decimal) for name in plan.inputs}
        plan = replace(plan, types={name: with_values(types[name], raw[name]) for name in raw})
        kept = kept if known else plan.kept_rows(raw, len(rows))
        if len(kept) < len(rows) and self._predicted:
            row = np.setdiff1d(np.arange(len(rows)), kept)[0]
            raise InputError(
                f"{self.noun.title()} {row + 1}{self.of_table} doesn't meet the model's "
                f"{' and '.join(one.title for one in plan.conditions)}, so it gets no prediction."
            )
        records = {row: dict(rows.records[row]) for row in kept.tolist()}
        for name, formula in plan.derived.items():
            key, parts = self.key(name), np.array([*map(rows.given, formula.inputs)], np.bool_)
            some, every = (test(parts.reshape(-1, len(rows)), 0) for test in (np.any, np.all))
            if known and (some & ~every).any():
                raise InputError(
                    f"{formula.title} needs all its columns: {list_names(formula.inputs)}. Give a "
                    "known row all of them, or none."
                )
            # Without any of its parts, a derived column may be given as it is.
            made = kept[(some if known else some | ~rows.given(name))[kept]]
            values = plan.values(formula, raw, made).to_pylist()
            for row, value in zip(made.tolist(), values, strict=True):
                records[row][key] = value
        if plan.time_column:
            key = self.key(plan.time_column)
            timed = [row for row in records if isinstance(records[row].get(key), str | int | float)]
            written = marked_null(json_column([records[row][key] for row in timed]), self.spec.null)
            for row, time in zip(
                timed, plan.times(written, np.array(timed)).to_pylist(), strict=True
            ):
                records[row][key] = time
        return RequestRows(self, [*records.values()])

    def _by_key(self, record: Record) -> Record:
        found: Record = {}
        for column, value in _cells(record, self._ignored):
            if (key := self.key(column)) in found:
                raise InputError(f"{quote(column)} is given twice, under two names. Keep one.")
            found[key] = value
        return found


@dataclass(frozen=True)
class RequestRows:
    table: RequestTable
    records: list[Record]
    """By the table's keys."""

    def __len__(self) -> int:
        return len(self.records)

    def given(self, column: str) -> Mask:
        """Which rows have the column, even as null."""
        key = self.table.key(column)
        return np.array([key in record for record in self.records], np.bool_)

    def cells(self, role: str, default: object = None) -> list[Any]:
        key = self.table.roles[role]
        return [record.get(key, default) for record in self.records]

    def of_role(self, role: str) -> pa.Array:
        return marked_null(json_column(self.cells(role)), self.table.spec.null)

    def values(self, column: str, decimal: Decimal | None = None) -> pa.Array:
        """As a file with this decimal mark would give them."""
        key = self.table.key(column)
        cells = [record.get(key) for record in self.records]
        if decimal == "comma":  # A JSON number is no text, so the mark must not change it.
            cells = [repr(c).replace(".", ",") if isinstance(c, float) else c for c in cells]
        return marked_null(json_column(cells), self.table.spec.null)

    def features(self, encoders: Iterable[Encoder]) -> dict[str, pa.Array]:
        """The values of each encoder's column, if any row gives it."""
        given = {key for record in self.records for key in record}
        return {
            one.column: self.values(one.column, getattr(one, "decimal", None))
            for one in encoders
            if one.column in given
        }

    def ids(self, role: str) -> list[str]:
        """Of a column that every row must have."""
        return [
            as_id(cell, f"The {role} of {self.table.noun} {number}{self.table.of_table}")
            for number, cell in enumerate(self.cells(role), 1)
        ]

    def links(self, column: str) -> list[str]:
        """The ids that a column names, with empty text for none."""
        what = f"A {column}{self.table.of_table}"
        return [as_id(cell, what) if cell else "" for cell in self.values(column).to_pylist()]

    def new_ids(self, stored: IdIndex) -> list[str]:
        ids = self._distinct_ids()
        if (rows := stored.find_text(ids)).max(initial=-1) >= 0:
            raise InputError(
                f"The graph already has a {self._named(ids[rows.argmax()])}. Give it another id, "
                "or change it with hopline update. To try other values for a predicted node, give "
                "it under known."
            )
        return ids

    def known_ids(self, stored: IdIndex) -> tuple[list[str], Int32s]:
        """Also gives their stored rows."""
        ids = self._distinct_ids()
        if (rows := stored.find_text(ids)).min(initial=0) < 0:
            raise InputError(
                f"The graph has no node {quote(ids[rows.argmin()])}. Give a new node under nodes, "
                "and not under known."
            )
        return ids, rows

    def _distinct_ids(self) -> list[str]:
        ids = self.ids("id")
        for id, count in Counter(ids).most_common(1):
            if count > 1:
                rows = f"{self.table.noun}s{self.table.of_table}"
                raise InputError(f"Two {rows} have the id {quote(id)}. Keep one.")
        return ids

    def _named(self, id: str) -> str:
        return f"{self.table.noun} {quote(id)}{self.table.of_table}"


@dataclass(frozen=True)
class GrownIds:
    """The ids of a stored table, and after its rows those that a request adds."""

    stored: IdIndex
    first: int
    added: dict[str, int] = field(default_factory=dict)

    def add(self, ids: list[str]) -> None:
        self.added.update((id, row) for row, id in enumerate(ids, self.first + len(self.added)))

    def follow(self, ids: list[str], add_unknown: bool) -> tuple[Int32s, list[str]]:
        """The row that each link or end names, or -1, and the ids that named none.

        As in `find_linked`, `7.0` names `7` unless it is an id itself.
        """
        rows = self._find(ids)
        missed = [at for at in np.flatnonzero(rows < 0).tolist() if ids[at]]
        if missed:
            plain = without_point(from_texts([ids[at] for at in missed]))
            rows[missed] = self._find(plain.to_pylist())
        missed = [at for at in missed if rows[at] < 0]
        unknown = [*dict.fromkeys(ids[at] for at in missed)]
        if add_unknown:
            self.add(unknown)
            rows[missed] = [self.added[ids[at]] for at in missed]
        return rows, unknown

    def _find(self, ids: list[str]) -> Int32s:
        rows = self.stored.find_text(ids)
        missed = np.flatnonzero(rows < 0).tolist()
        rows[missed] = [self.added.get(ids[at], -1) for at in missed]
        return rows


def check_size(nodes: int, features: int) -> None:
    if nodes * features > MAX_VALUES:
        raise InputError(
            f"{nodes:,} nodes of {features:,} features are more than {MAX_VALUES:,} values. "
            "Score fewer at a time, or use hopline apply."
        )


def _derivation(graph: GraphManifest, table: str, spec: GraphSpec) -> Derivation:
    types, (derive, where) = graph.input_types(table), spec.expressions(table)
    plan = replace(Derivation.plan(table, derive, where, [*types], derive), types=types)
    times = [one.name for one in graph.columns if one.table == table and one.role == "time"]
    return plan.with_time(spec.time_format, next(iter(times), None), times)


def _cells(
    record: Record, ignored: set[str], prefix: str = "", depth: int = 1
) -> Iterator[tuple[str, Any]]:
    """As in a JSON file, an object inside a record gives columns such as `address.city`."""
    for key, given in record.items():
        name = f"{prefix}{key}"
        value = given.tolist() if isinstance(given, np.ndarray | np.generic) else given
        if isinstance(value, dict) and depth < _MAX_DEPTH:
            yield from _cells(value, ignored, f"{name}.", depth + 1)
        elif isinstance(value, list | tuple) and {list, dict}.isdisjoint(map(type, value)):
            yield name, list(value)
        elif isinstance(value, list | tuple) and fold(name) in ignored:
            yield name, json.dumps(value, default=str)
        elif isinstance(value, list | tuple | dict):
            raise InputError(f"{quote(name)} is nested too deeply. Give a value or a flat list.")
        else:
            yield name, value


def as_id(value: Any, what: str) -> str:
    if isinstance(value, str) and value:
        value.encode()  # raises for a lone surrogate
        return value
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    if whole or (isinstance(value, Integral) and not isinstance(value, bool)):
        return str(int(value))
    found = "missing" if value in (None, "") else quote(value)
    raise InputError(f"{what} is {found}. Give text or a whole number.")
