"""Each table's delay: how long after its time a row becomes known."""

import re

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.specs.times import duration_microseconds
from hopline.workers.ingest.roles import InputTable, InputTables
from hopline.workers.kinds.linked.schema import Schema, TableSchema, TimeUnit
from hopline.workers.kinds.linked.stored import TableFiles
from hopline.workers.tables.as_text import as_text, matches
from hopline.workers.tables.times import DAY, NEVER

_LOCAL_MIDNIGHT = r"\d[T ]00:00(:00([.,]0*)?)?\s*(Z|[+-]\d\d(:?\d\d)?)\s*$"
_YEAR = r"^\s*\d{4}(\.0*)?\s*$"


def with_delays(stored: TableFiles, tables: InputTables, spec: GraphSpec) -> Schema:
    """The one that a table is given, or else that of its `time_link`, or the unit of its times."""
    schema, found = stored.schema, dict(stored.schema.tables)
    for table in (one for one in schema.in_time_order() if one.timed):
        delay, unit = _given_delay(table, spec), None
        if delay is None and table.time_link:
            source = found[schema.links[schema.time_link_of(table.name)].target]
            delay, unit = source.delay, source.unit
        elif delay is None:
            unit = _unit(stored, tables[table.name])
            delay = DAY if not unit and _are_local_dates(stored, tables[table.name]) else None
        found[table.name] = table.model_copy(update={"delay": delay or 0, "unit": unit})
    return schema.model_copy(update={"tables": found})


def check_same_delays(learnt: Schema, spec: GraphSpec) -> None:
    for table in (one for one in learnt.tables.values() if one.timed):
        delay = _given_delay(table, spec)
        if delay is not None and (table.unit or delay != table.delay):
            raise InputError(
                f"The model was trained with another delay in {table.name!r}. Leave it out, or "
                "use hopline run."
            )


def _given_delay(table: TableSchema, spec: GraphSpec) -> int | None:
    """That of the whole graph reaches a table with a `time_link` through that link."""
    given = spec.tables[table.name].delay or (None if table.time_link else spec.delay)
    return duration_microseconds(given) if given else None


def _unit(stored: TableFiles, own: InputTable) -> TimeUnit | None:
    """Dates that all happen to start a year are still dates, so the spelling decides too."""
    times, column = stored.array(own.name, "times"), str(own.time)
    if stored.first_time(own.name, lambda some: (some % DAY != 0) & (some != NEVER)) is not None:
        return None
    if form := own.spec.time_format:
        return (
            "D"
            if re.search(r"%-?[dejsFDxcUW]", form)
            else "M"
            if re.search(r"%-?[mbB]", form)
            else "Y"
        )
    for start, batch in own.table.batches([column]):
        if (dated := times[start : start + len(batch[column])] != NEVER).any():
            return "Y" if matches(as_text(batch[column]), _YEAR)[dated].all() else "D"
    return "D"


def _are_local_dates(stored: TableFiles, own: InputTable) -> bool:
    """Whether each time is a midnight in the zone that it is written in."""
    times, column = stored.array(own.name, "times"), str(own.time)
    if (
        stored.first_time(own.name, lambda some: (some % (DAY // 96) != 0) & (some != NEVER))
        is not None
    ):
        return False
    return all(
        matches(as_text(batch[column]), _LOCAL_MIDNIGHT)[
            times[start : start + len(batch[column])] != NEVER
        ].all()
        for start, batch in own.table.batches([column])
    )
