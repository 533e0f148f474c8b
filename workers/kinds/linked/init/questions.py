"""Where no table has labels: whose future the tables could tell, and three questions about it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.specs.question import QuestionSpec
from hopline.specs.tables import TableSpec, did_you_mean
from hopline.workers.kinds.linked.ingest.roles import declared_schema
from hopline.workers.kinds.linked.init.samples import SampledTable
from hopline.workers.kinds.linked.init.words import (
    is_key_name,
    plural,
    singular,
    thing_of,
    words_of,
)
from hopline.workers.kinds.linked.question.language import parse_target, references
from hopline.workers.kinds.linked.question.resolving import resolve
from hopline.workers.tables.bad_values import BadValueError
from hopline.workers.tables.databases.connection import identifier
from hopline.workers.tables.encoders.inference import infer_type
from hopline.workers.tables.formats.names import find_name, fold
from hopline.workers.tables.times import looks_like_times

_PEOPLE = {
    "customer", "user", "client", "account", "member", "subscriber", "buyer", "shopper", "player",
    "patient", "student", "person", "visitor", "guest", "donor",
}  # fmt: skip
_AMOUNTS = {"amount", "total", "revenue", "sales", "value", "quantity", "units", "qty"}
_HORIZON, _RECENT = "30d", "90d"

Tables = dict[str, SampledTable]


def find_entity(tables: Tables, named: str | None, target: str | None) -> str | None:
    """A table, with or without a file, that the target's first table or any with times links to."""
    if target:
        start = fold(next(references(parse_target(target).calls[0].argument))[0].text)
        sources = [one for one in tables.values() if fold(one.name) == start]
        if not sources:
            raise InputError(
                f"The target names {start!r}, which is no table. {did_you_mean(start, tables)}"
            )
    else:
        sources = [one for one in tables.values() if _has_times(one)]
    for source in sources:
        _link_few_entities(source, tables, named)
    linked = [*dict.fromkeys(name for source in sources for name in source.links.values())]
    if named:
        linked = [*filter(None, [find_name(linked, named)])]
    if target and not linked:
        end = repr(named) if named else "any table"
        raise InputError(
            f"No link was found from {sources[0].name!r} to {end}, so the question has no "
            "entities. Run init without --target, and check the links."
        )
    return max(linked, key=lambda name: (_are_people(name), name in tables), default=None)


def _link_few_entities(source: SampledTable, tables: Tables, named: str | None) -> None:
    """A column of few values is taken for a category, though fifty stores may be the entities."""
    for column in source.unused():
        name = plural(thing_of(column.name))
        wanted = (
            fold(name) == fold(named) if named else is_key_name(column.name) and _are_people(name)
        )
        if wanted and name not in tables and len(column.distinct) and not column.is_unique:
            source.links[column.name] = name
            source.options.get("column", {}).pop(column.name, None)


def check_question(tables: Tables, entity: str, question: QuestionSpec) -> None:
    specs = {name: TableSpec.model_construct(**table.options) for name, table in tables.items()}
    spec = GraphSpec.model_construct(tables=specs, predict=entity)
    columns = {name: [*table.columns] for name, table in tables.items()}
    resolve(question, declared_schema(spec), columns)


def suggest_questions(tables: Tables, entity: str) -> list[dict[str, str]]:
    """Who goes quiet, how much comes, and whether anything else happens."""
    sources = sorted(_paths(tables, entity), key=lambda found: -found[1].table.rows)
    if not sources:
        return []
    path, table = sources[0]
    targets = [f"count({path}) = 0", *(f"sum({path}.{name})" for name in _amounts(table)[:1])]
    targets += [f"count({other}) > 0" for other, _ in sources[1:2]]
    targets += [f"count({path})", f"count({path}) >= 2"]
    rest = {"among": f"count({path}, {_RECENT}) > 0", "horizon": _HORIZON}
    return [{"target": target} | rest for target in targets[:3]]


def list_events(tables: Tables) -> list[dict[str, Any]]:
    """What a question could count or sum, for each table that rows with times link to."""
    entities = dict.fromkeys(name for table in tables.values() for name in table.links.values())
    paths = [(entity, *found) for entity in entities for found in _paths(tables, entity)]
    amounts = {table.name: _amounts(table) for _, _, table in paths}
    return [
        {"entity": entity, "path": path, "table": table.name, "amounts": amounts[table.name]}
        for entity, path, table in sorted(paths, key=lambda found: -found[2].table.rows)
    ]


def _paths(tables: Tables, entity: str) -> Iterator[tuple[str, SampledTable]]:
    for name, table in tables.items():
        columns = [column for column, target in table.links.items() if target == entity]
        if table.timed:
            plain = len(columns) == 1 and name != entity
            yield from ((_sql(name) + f"[{_sql(one)}]" * (not plain), table) for one in columns)


def _amounts(table: SampledTable) -> list[str]:
    """Its columns of numbers, with those first whose names say that they add up."""
    found = []
    for column in table.unused():
        with suppress(BadValueError):
            if not is_key_name(column.name) and infer_type(table.as_column(column)) == "number":
                found.append(column.name)
    return [*map(_sql, sorted(found, key=lambda name: _AMOUNTS.isdisjoint(words_of(name))))]


def _sql(name: str) -> str:
    """In double quotes, unless it reads as a name without them."""
    with suppress(InputError):
        if [*references(parse_target(f"count({name})").calls[0].argument)] == [[(name, None)]]:
            return name
    return identifier(name)


def _has_times(table: SampledTable) -> bool:
    return any(looks_like_times(name, column.values) for name, column in table.columns.items())


def _are_people(name: str) -> bool:
    return any(singular(word) in _PEOPLE for word in words_of(name))
