"""Which column says when each row came to be."""

import re

from hopline.workers.kinds.linked.ingest.required import reached_from
from hopline.workers.kinds.linked.init.samples import SampledColumn, SampledTable
from hopline.workers.kinds.linked.init.time_parts import (
    join_clock,
    join_date_parts,
    mark_unread_time,
    read_by_format,
)
from hopline.workers.kinds.linked.init.words import words_of
from hopline.workers.tables.bad_values import BadValueError
from hopline.workers.tables.times import NEVER, as_times, find_time_order, looks_like_times

_BIRTH = re.compile(r"birth.*|born|dob|founded|built")
_LATER = re.compile(
    r"updated?|modified|edit(ed)?|last|latest|closed?|end(ed)?|finish(ed)?|deleted|resolved|"
    r"shipp(ed|ing)|deliver.*|cancel.*|returned|churn.*|completed|approved|settled|loaded|synced"
)
_PLANNED = re.compile(r"due|expir.*|until|estimated|scheduled|required|limit")
_FIRST = re.compile(
    r"creat.*|open(ed)?|start(ed)?|sign(ed|up)?|regist.*|join(ed)?|placed|purchased?|event|first"
)
_PLAIN = {"date", "time", "timestamp", "datetime", "ts", "at", "day", "dt"}


def guess_times(
    tables: dict[str, SampledTable], predict: str, time_format: str | None, asks: bool
) -> None:
    """With `asks`, the predicted rows are a question's entities, which may have no file."""
    for table in tables.values():
        formatted = read_by_format(table, time_format) if time_format else []
        join_date_parts(table)
        _guess_time_column(table)
        if table.options.get("time_column") in formatted:
            table.options["time_format"] = time_format
        join_clock(table)
        mark_unread_time(table)
        _leave_out_later_links(table)
    # A row that links to a predicted row, or to its customer, may have come at any time since.
    links = [(name, target) for name, table in tables.items() for target in table.links.values()]
    events = {name: tables[name] for name in tables.keys() - reached_from(predict, links)}
    # A table may take its time from one that has just taken its own.
    while any(
        _guess_time_link(table, tables if table.name == predict else events)
        for table in tables.values()
    ):
        pass
    following = [one.name for one in tables.values() if predict in one.links.values()]
    if following and not asks and "time_column" in (own := tables[predict]).options:
        doubt = (
            f"Each row sees only what was there at its own time, and not the later rows of "
            f"{following[0]!r}. To predict for all as of one day, give as_of in place of this."
        )
        own.doubts.append(("time_column", doubt))


def _guess_time_column(table: SampledTable) -> None:
    dated = [one for one in table.unused() if looks_like_times(one.name, one.values)]
    dated = [one for one in dated if not _says(one, _BIRTH)]
    usable = [one for one in dated if one.missing < one.present and not _says(one, _PLANNED)]
    if not usable:
        return
    best, *others = sorted(usable, key=_rank)
    if _says(best, _LATER) and best.missing:
        table.doubts.append(("time_column", f"{best.name!r} is not taken for the rows' time."))
        return
    table.options["time_column"] = best.name
    others = [one for one in others if _rank(one)[:2] == _rank(best)[:2]]
    if others or best.is_numbered or _says(best, _LATER):
        rivals = f" It could be {others[0].name!r}." if others else ""
        table.doubts.append(("time_column", f"Is this when a row became known?{rivals}"))
    if best.missing:
        table.options["missing_time"] = "drop"
        share = best.missing / len(best.values)
        table.doubts.append(("missing_time", f"{share:.1%} of the rows have no time, and go."))
    try:
        find_time_order(table.as_column(best))
    except BadValueError:
        table.doubts.append(("date_order", 'Give date_order = "day-first" or "month-first".'))
    if later := [one.name for one in dated if one is not best and _is_later(one, best)]:
        table.ignored.extend(later)
        doubt = f"{', '.join(map(repr, later))} may be written after the row's time, and leak."
        table.doubts.append(("ignore_column", doubt))


def _leave_out_later_links(table: SampledTable) -> None:
    """Such as the last editor of a post, who came after the post's time."""
    for name in [*table.links] if "time_column" in table.options else ():
        column = table.columns[name]
        if column.missing and _says(column, _LATER):
            del table.links[name]
            table.ignored.append(name)
            doubt = f"The link {name!r} may be written after the row's time, and leak."
            table.doubts.append(("ignore_column", doubt))


def _is_later(column: SampledColumn, time: SampledColumn) -> bool:
    """Whether it tells of what came after the row's time. A due date was known before."""
    if _says(column, _LATER) or _says(column, _PLANNED):
        return not _says(column, _PLANNED)
    try:
        own, times = (as_times(one.values, None) for one in (column, time))
    except BadValueError:
        return False
    given = own != NEVER
    return len(own) == len(times) and bool(2 * (own > times)[given].sum() > given.sum())


def _rank(column: SampledColumn) -> tuple[bool, ...]:
    """The least is the likeliest. Among equals, the first column wins."""
    words = set(words_of(column.name))
    is_year = column.share(r"^\d{4}$") > 0.9
    named = _says(column, _FIRST) or words <= _PLAIN
    return _says(column, _LATER), is_year, column.missing > 0, not named


def _says(column: SampledColumn, pattern: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(word) for word in words_of(column.name))


def _guess_time_link(table: SampledTable, tables: dict[str, SampledTable]) -> bool:
    """A line of an order has the time of the order. Says whether one was found."""
    if table.timed:
        return False
    timed = {
        column: tables[target]
        for column, target in table.links.items()
        if target in tables and tables[target].timed and not table.columns[column].missing
    }
    if not timed:
        return False
    # Of orders and products, it is the orders that happen, and there are more of them.
    column = max(timed, key=lambda name: timed[name].table.rows)
    table.options["time_link"] = column
    if "unknown_nodes" in table.options:
        table.options["missing_time"] = "drop"
    doubt = f"It has no time of its own. Is a row known by the time of its {timed[column].name!r}?"
    table.doubts.append(("time_link", doubt))
    return True
