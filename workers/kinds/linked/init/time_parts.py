"""Times that take more than a column's name: those in parts, and those written in a rare way."""

from contextlib import suppress

import pyarrow as pa

from hopline.errors import InputError
from hopline.workers.kinds.linked.init.samples import SampledColumn, SampledTable, in_sql
from hopline.workers.kinds.linked.init.words import words_of
from hopline.workers.tables.arrow import is_text
from hopline.workers.tables.as_text import as_text, matches
from hopline.workers.tables.encoders.numbers import is_numeric
from hopline.workers.tables.expressions.derivation import read_formatted
from hopline.workers.tables.formats.names import list_names
from hopline.workers.tables.times import DAY, as_times, find_time_order, looks_like_times

_CLOCK = r"^([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?$"
_TIME_WORDS = {"date", "time", "timestamp", "datetime", "ts", "at", "day", "dt", "created"}
_DATED_TEXT = r"\d{4}-\d\d-\d\d|\d\d?[/.]\w{1,3}[/.]\d{4}|\d\d:\d\d.* \d{4}$|^\d{8}t\d{4}"


def read_by_format(table: SampledTable, time_format: str) -> list[str]:
    """The columns that the user's format reads. They are times from here on."""
    found = []
    for column in table.unused():
        if column.present and _is_written(column):
            with suppress(InputError):
                times = read_formatted(column.values, time_format)
                table.columns[column.name] = SampledColumn(column.name, times)
                found.append(column.name)
    return found


def join_date_parts(table: SampledTable) -> None:
    """Columns or folders of the year, the month and the day, where no column has a whole date."""
    named = {tuple(words_of(one.name)): one for one in table.unused() if one.is_numbered}
    year = next((words for words in named if words[-1:] == ("year",)), None)
    dated = (one for one in table.unused() if not one.is_numbered or one.share(r"^\d{8}"))
    if not year or any(looks_like_times(one.name, one.values) for one in dated):
        return
    parts = [named[year].name]
    for unit in ("month", "day", "hour"):
        if not (column := named.get((*year[:-1], unit))):
            break
        parts.append(column.name)
    if len(parts) > 1:
        numbers = [*(f"{in_sql(name)}::INT" for name in parts), "1"]
        hours = f" + to_hours({numbers[3]})" if len(parts) > 3 else ""
        name = "_".join([*year[:-1], "date"])
        _replace_parts(table, name, f"make_date({', '.join(numbers[:3])}){hours}", parts)


def join_clock(table: SampledTable) -> None:
    """A time column of dates, beside one column of clock times."""
    if not (name := table.options.get("time_column")) or "time_format" in table.options:
        return
    date, clocks = table.columns[name], [one for one in table.unused() if _is_clock(one)]
    with suppress(InputError):
        times = as_times(date.values.drop_null(), find_time_order(table.as_column(date)))
        if len(clocks) == 1 and not date.is_numbered and not (times % DAY).any():
            sql = f"{in_sql(name)}::DATE + {in_sql(clocks[0].name)}::TIME"
            if joined := _replace_parts(table, f"{name}_time", sql, [name, clocks[0].name]):
                table.options["time_column"] = joined


def mark_unread_time(table: SampledTable) -> None:
    """Passed over, a time would let every row be seen from the start. Named, it is refused until
    the user says how it is written."""
    if "time_column" in table.options:
        return
    for column in filter(_is_unread_time, table.unused()):
        try:
            as_times(column.values, find_time_order(table.as_column(column)))
        except InputError as error:
            table.options["time_column"] = column.name
            table.doubts.append(("time_format", f"{column.name!r} seems to be the time. {error}"))
            return


def _replace_parts(table: SampledTable, name: str, sql: str, parts: list[str]) -> str | None:
    try:
        name = table.derive(name, sql)
    except InputError:
        return None
    table.ignored.extend(parts)
    table.doubts.append(("derive", f"{name!r} takes the place of {list_names(parts)}."))
    return name


def _is_written(column: SampledColumn) -> bool:
    return is_text(column.values.type) or is_numeric(column.values.type)


def _is_clock(column: SampledColumn) -> bool:
    if column.missing or not column.present or not {"time", "clock"} & {*words_of(column.name)}:
        return False
    is_typed = pa.types.is_time(column.values.type)
    return is_typed or (_is_written(column) and bool(matches(as_text(column.values), _CLOCK).all()))


def _is_unread_time(column: SampledColumn) -> bool:
    words = words_of(column.name)
    if column.present <= column.missing or not _is_written(column):
        return False
    if {"birth", "due", "updated", "last"} & {*words} or not _TIME_WORDS & {
        *words[-1:],
        *words[:1],
    }:
        return False
    text = as_text(column.values).drop_null()
    patterns = [_DATED_TEXT, *(rf"^\d{{{digits}}}(\.\d+)?$" for digits in (5, 6, 10, 12, 14))]
    return any(matches(text, pattern).mean() >= 0.9 for pattern in patterns)
