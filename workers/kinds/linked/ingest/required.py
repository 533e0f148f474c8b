"""What a config must say of time, because no default is safe and no file shows it."""

from collections.abc import Mapping

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.specs.tables import TableSpec
from hopline.workers.tables.formats.names import list_names


def require_times(spec: GraphSpec, predict: str) -> None:
    if undated := undated_tables(spec.tables, predict, bool(spec.as_of)):
        others = f" The same goes for {list_names(undated[1:])}." if undated[1:] else ""
        raise InputError(
            f"Table {undated[0]!r} has no times, so a prediction would see its rows from after "
            "the cutoff too. Give it a time_column or a time_link or, if its rows have always "
            f"been there, static = true.{others}"
        )
    if not (spec.as_of or spec.question) and needs_as_of(spec.tables, predict):
        timed = [name for name, table in spec.tables.items() if _is_timed(table)]
        raise InputError(
            f"The predicted table {predict!r} has no times, so its rows would see those of "
            f"{timed[0]!r} that came after their labels. Give --as-of with the time that the "
            "labels look ahead from, or --as-of latest if they don't look ahead. Or give "
            f"{predict!r} a time_column."
        )


def needs_as_of(tables: Mapping[str, TableSpec], predict: str) -> bool:
    return not _is_timed(tables[predict]) and any(map(_is_timed, tables.values()))


def undated_tables(tables: Mapping[str, TableSpec], predict: str, has_as_of: bool) -> list[str]:
    """Where predicted rows have cutoffs, those that a hop enters and that say nothing of time."""
    if not (has_as_of or any(map(_is_timed, tables.values()))):
        return []
    return [
        name
        for name in sorted(connected(tables, predict) & tables.keys() - {predict})
        if (table := tables[name]).links and not (_is_timed(table) or table.static)
    ]


def connected(tables: Mapping[str, TableSpec], predict: str) -> set[str]:
    """The tables that a chain of links joins to the predicted one."""
    links = [(name, target) for name, table in tables.items() for target in table.links.values()]
    return reached_from(predict, [*links, *((target, name) for name, target in links)])


def reached_from(table: str, links: list[tuple[str, str]]) -> set[str]:
    """Itself, and the tables that some links lead on to, each from its first to its second."""
    reached = {table}
    while more := {target for name, target in links if name in reached} - reached:
        reached |= more
    return reached


def _is_timed(table: TableSpec) -> bool:
    return bool(table.time_column or table.time_link)
