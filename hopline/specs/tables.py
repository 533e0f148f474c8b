"""The tables of a linked graph: their files, their links and their times."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from operator import not_
from string import digits
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from hopline.specs.base import Spec
from hopline.specs.columns import (
    MAX_FEATURES,
    ColumnType,
    DateOrder,
    Decimal,
    Quote,
    ShortRows,
    number_as_name,
)
from hopline.specs.times import Gap

MAX_TABLES = 256
MAX_LINKS = 64
MAX_EXPRESSIONS = 256
"""Each of one table."""

MissingTime = Literal["error", "drop"]
UnknownNodes = Literal["error", "drop", "add"]


def _inherited(**limits: Any) -> Any:
    """An option that is that of the whole graph unless the table sets it."""
    return Field(default=None, exclude_if=lambda value: value is None, **limits)


class TableSpec(Spec):
    """One of several linked tables. A reading option that it leaves out is the graph's."""

    path: str = Field(min_length=1)
    """A file, a folder of parts or a glob."""
    links: dict[str, str] = Field(default={}, max_length=MAX_LINKS)
    """For each column that holds the ids of a table's rows, that table."""
    time_link: str | None = Field(default=None, min_length=1)
    """A column of links. Each row has the time of the row that it links to."""
    time_column: str | None = _inherited(min_length=1)
    """The column of each row's time."""
    valid_from: str | None = Field(default=None, min_length=1, exclude_if=not_)
    """Each row is a version of its id, from this column's time on. Also the default time_column."""
    derive: dict[str, str] = Field(default={}, max_length=MAX_EXPRESSIONS, exclude_if=not_)
    """For each column to add, its SQL expression."""
    where: str | None = Field(default=None, min_length=1, exclude_if=not_)
    """The SQL condition that a row must meet to be kept."""
    time_format: str | None = _inherited(min_length=2, max_length=200)
    static: bool = Field(default=False, exclude_if=not_)
    """Whether it has no times because its rows have always been there."""
    delay: Gap | None = _inherited()
    missing_time: MissingTime | None = _inherited()
    id_column: str | None = _inherited()
    label_column: str | None = _inherited()
    split_column: str | None = _inherited()
    ignore_column: list[str] | str | None = _inherited()
    keep_column: list[str] | str | None = _inherited()
    column: dict[str, ColumnType] | None = _inherited()
    unknown_nodes: UnknownNodes | None = _inherited()
    max_width: int | None = _inherited(ge=1, le=MAX_FEATURES)
    encoding: str | None = _inherited()
    null: list[str | int | float] | str | None = _inherited()
    no_label: list[str | int | float] | str | None = _inherited()
    quote: Quote | None = _inherited()
    short_rows: ShortRows | None = _inherited()
    no_header: bool | None = _inherited()
    decimal: Decimal | None = _inherited()
    date_order: DateOrder | None = _inherited()

    @field_validator(
        "id_column", "label_column", "split_column", "time_column", "valid_from", mode="before"
    )
    @classmethod
    def _number_as_name(cls, value: Any) -> Any:
        return number_as_name(value)

    @model_validator(mode="before")
    @classmethod
    def _timed_by_versions(cls, given: Any) -> Any:
        if isinstance(given, dict) and not given.get("time_column") and given.get("valid_from"):
            return given | {"time_column": given["valid_from"]}
        return given

    def reading_options(self) -> dict[str, Any]:
        """Those that it sets for itself."""
        return self.model_dump(
            exclude={"path", "links", "time_link", "static", "derive", "where", "valid_from"}
        )


def did_you_mean(wrong: str, names: Iterable[str]) -> str:
    """A sentence that names the nearest of `names`, or else lists them."""
    spelled = {name.casefold(): name for name in names}
    if nearest := get_close_matches(wrong[:200].casefold(), spelled, 1):
        return f"Did you mean {spelled[nearest[0]]!r}?"
    shown = ", ".join(map(repr, [*spelled.values()][:20]))
    return f"The choices are: {shown or 'none'}{', ...' if len(spelled) > 20 else ''}."


def check_keys(name: str, options: Mapping[str, Any]) -> None:
    for key in map(str, options):
        if key not in TableSpec.model_fields:
            raise ValueError(
                f"Table {str(name)[:80]!r} has an unknown option {key[:80]!r}. "
                f"{did_you_mean(key, TableSpec.model_fields)}"
            )


def check_tables(tables: Mapping[str, TableSpec], predict: str | None) -> None:
    """Refuse what is wrong without a look at the files. Without `predict`, they may be a part."""
    if predict is None:
        return
    named = [*tables, *(target for table in tables.values() for target in table.links.values())]
    if predict not in named:
        raise ValueError(
            f"predict names {predict[:80]!r}, which is no table. {did_you_mean(predict, named)}"
        )
    for name, table in tables.items():
        for column, target in table.links.items():
            _check_target(tables, name, column, target)
        if table.valid_from:
            _check_versions(tables, name, predict)
        timed = table.time_column or table.time_link
        if timed and table.static:
            raise ValueError(f"Table {name!r} has times, and is static too. Keep one of the two.")
        if table.delay and not timed:
            raise ValueError(f"Table {name!r}, delay: it has no times. Give it a time_column.")
    for name in tables:
        _check_time_link(tables, name)


def _check_versions(tables: Mapping[str, TableSpec], name: str, predict: str) -> None:
    table, start = tables[name], f"Table {name!r}, valid_from:"
    if name == predict:
        raise ValueError(
            f"{start} a predicted row has one version. Predict for a table that links to this one. "
            "For a question, give the versions as a table of their own, with a time_column and a "
            "link to the entity."
        )
    if table.time_link:
        raise ValueError(f"{start} it doesn't go with time_link. Leave that out.")
    for other, one in tables.items() if table.valid_from == table.time_column else ():
        if one.links.get(one.time_link or "") == name:
            raise ValueError(
                f"{start} each version has another time, so the time_link of {other!r} leads to "
                "none. Give one of the two tables a time_column."
            )


def _check_target(tables: Mapping[str, TableSpec], name: str, column: str, target: str) -> None:
    """A link may name a table that has no file. One that all but names another is misspelt."""
    if target in tables:
        return
    # The table that holds the link is no candidate: order_items may well link to orders.
    others = {other.casefold(): other for other in tables if other != name}
    others |= {name.casefold(): name} if abs(len(name) - len(target)) <= 1 else {}
    # Nor is one of a numbered series: zone1 and zone2 are two tables.
    stem = target.casefold().rstrip(digits)
    apart = [
        other for other in others if other == target.casefold() or other.rstrip(digits) != stem
    ]
    close = get_close_matches(target[:200].casefold(), apart, 1, 0.8)
    if not target.strip() or (close and abs(len(close[0]) - len(target)) <= 2):
        raise ValueError(
            f"Table {name!r}, links.{column}: there is no table {target[:80]!r}. "
            f"{did_you_mean(target, others.values())} If it is a table that only links name, "
            "give it a name less like the others."
        )


def _check_time_link(tables: Mapping[str, TableSpec], name: str) -> None:
    chain = [name]
    while column := (table := tables[chain[-1]]).time_link:
        start = f"Table {chain[-1]!r}, time_link:"
        if table.time_column:
            raise ValueError(f"{start} the table has a time_column too. Keep one of the two.")
        if column not in table.links:
            raise ValueError(
                f"{start} {column[:80]!r} is not one of its links. "
                f"{did_you_mean(column, table.links)}"
            )
        target = table.links[column]
        if target in chain:
            raise ValueError(
                f"{start} the time_links go in a circle: {' -> '.join([*chain, target])}. "
                "Give one of these tables a time_column instead."
            )
        if target not in tables or not (tables[target].time_column or tables[target].time_link):
            raise ValueError(
                f"{start} {column!r} leads to {target!r}, which has no times. Give that table a "
                "time_column, or leave time_link out."
            )
        chain.append(target)
