"""A database's tables, with the keys that it declares."""

from collections import Counter
from dataclasses import dataclass

from hopline.workers.tables.databases.addresses import DatabaseAddress
from hopline.workers.tables.databases.connection import Key, Relation
from hopline.workers.tables.databases.engines import connect
from hopline.workers.tables.databases.writing import MADE_BY_HOPLINE

_QUEUE_TABLES = ("hopline_jobs", "hopline_schema")


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    table: str
    """The `name` of the table that it refers to."""
    references: tuple[str, ...]


@dataclass(frozen=True)
class DeclaredTable:
    name: str
    """No other of the list has it. The schema leads it where two would."""
    fragment: str
    """What follows the `#` in its address."""
    is_view: bool
    is_hoplines: bool
    """Whether Hopline wrote it, so that it holds results or jobs, and no data."""
    primary_key: tuple[str, ...]
    foreign_keys: tuple[ForeignKey, ...]
    """Those that refer to tables of the list."""


def list_tables(location: DatabaseAddress) -> list[DeclaredTable]:
    """Of the whole database, or of the one schema or table that follows the `#`."""
    with connect(location.database) as connection:
        every, keys = connection.relations(), connection.keys()
        whole = [one for one in every if not one.is_partition]
        chosen = [one for one in whole if location.table in ("", one.schema)]
        if location.table and not chosen:
            chosen = [connection.require(location.table, every)]
    counts = Counter(one.name.casefold() for one in chosen)
    names = {
        one: f"{one.schema}_{one.name}" if counts[one.name.casefold()] > 1 else one.name
        for one in chosen
    }
    primary = {key.table: key.columns for key in keys if not key.target}

    def foreign_key(key: Key) -> ForeignKey | None:
        if not key.target or not (target := _referred_to(key.target, chosen)):
            return None
        references = key.references or primary.get((target.schema, target.name), ())
        return ForeignKey(key.columns, names[target], references)

    def declared(one: Relation) -> DeclaredTable:
        place = one.schema, one.name
        foreign = tuple(filter(None, (foreign_key(key) for key in keys if key.table == place)))
        is_hoplines = one.comment.startswith(MADE_BY_HOPLINE) or one.name in _QUEUE_TABLES
        return DeclaredTable(
            names[one], one.fragment, one.is_view, is_hoplines, primary.get(place, ()), foreign
        )

    return [*map(declared, chosen)]


def _referred_to(target: tuple[str, str], relations: list[Relation]) -> Relation | None:
    """SQLite and DuckDB keep a key's table in whatever letter case it was written."""
    schema, name = target
    alike = [one for one in relations if (one.schema, one.name.lower()) == (schema, name.lower())]
    return max(alike, key=lambda one: one.name == name, default=None)
