"""A column that says when each row came to be, as whole microseconds since 1970."""

import re

import numpy as np
import pyarrow as pa

from hopline._arrays import Float64s, Int64s
from hopline.specs.columns import DateOrder
from hopline.workers.tables.arrow import is_text
from hopline.workers.tables.as_text import matches
from hopline.workers.tables.bad_values import BadValueError, refuse
from hopline.workers.tables.encoders.base import Column
from hopline.workers.tables.encoders.dates import (
    DATE_LIKE,
    as_days,
    calendar_days,
    find_order,
    is_dated,
)
from hopline.workers.tables.encoders.numbers import is_numeric, plain_numbers, present_text

Times = Int64s

NEVER = int(np.iinfo(np.int64).max)
"""The time of a row that has none. It is later than every cutoff, so nothing sees the row."""
DAY = 86_400_000_000
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896
"""The years 1 to 9999."""
_OTHER_NUMBERS = (
    "is not a year, a date such as 20240131, or a Unix time. For a date such as 240131, give "
    "time_format = '%y%m%d'. For days as a spreadsheet counts them, derive the time as "
    "\"TIMESTAMP '1899-12-30' + to_seconds(86400.0 * COLUMN)\"; days since 1970 start at "
    "'1970-01-01'."
)
_TIME_NAME = re.compile(
    r"(?i)time|date|stamp|epoch|(^|[\W_])(ts|dt|at|year|year_?id|when|created)$"
)


def as_times(values: pa.Array, order: DateOrder | None) -> Times:
    """NEVER stands for a missing value."""
    numbers = _as_numbers(values)
    days = _days_of_text(values, order) if numbers is None else _days_of_numbers(values, numbers)
    refuse(values, (days < _FIRST_DAY) | (days >= _LAST_DAY + 1), "is not in the years 1 to 9999.")
    missing = np.isnan(days)
    times: Times = np.rint(np.where(missing, 0, days) * DAY).astype(np.int64)
    times[missing] = NEVER
    return times


def find_time_order(column: Column) -> DateOrder | None:
    """The order of day and month, if the column is text that needs one."""
    first = next((values for values in column.read() if values.null_count < len(values)), None)
    if first is None or is_dated(first.type) or _as_numbers(first) is not None:
        return None
    return find_order(column)


def packed_format(numbers: Float64s) -> str | None:
    """The time_format by which all of these are dates with an hour, as 2024011509 is."""
    given = numbers[~np.isnan(numbers)]
    if not len(given) or (given != np.floor(given)).any():
        return None
    for time_format, scale in (("%Y%m%d%H", 100), ("%Y%m%d%H%M", 100_00)):
        dates, clock = np.divmod(given, scale)
        if ((dates >= 1900_01_01) & (dates < 2100_00_00)).all():
            hours, minutes = np.divmod(clock, scale // 100)
            if ((hours < 24) & (minutes < 60) & ~np.isnan(_days_of_dates(dates))).all():
                return time_format
    return None


def looks_like_times(name: str, values: pa.Array) -> bool:
    """Dates, or numbers that can be times in a column whose name speaks of time."""
    if is_dated(values.type):
        return True
    if (numbers := _as_numbers(values)) is None:
        text = present_text(values).drop_null() if is_text(values.type) else pa.nulls(0)
        return bool(len(text) and matches(text, DATE_LIKE).mean() >= 0.9)
    if not _TIME_NAME.search(name) or np.isnan(numbers).all():
        return False
    try:
        as_times(values, None)
    except BadValueError:
        return False
    return True


def _as_numbers(values: pa.Array) -> Float64s | None:
    return plain_numbers(values) if is_numeric(values.type) or is_text(values.type) else None


def _days_of_text(values: pa.Array, order: DateOrder | None) -> Float64s:
    try:
        return as_days(values, order)
    except BadValueError as error:
        advice = "If all are written so, give a time_format, such as '%Y-%m-%d %H:%M:%S %Z'."
        raise BadValueError(error.position, f"{error.reason} {advice}") from None


def _days_of_numbers(values: pa.Array, numbers: Float64s) -> Float64s:
    """Years, dates such as 20240131, and Unix times. Their ranges don't overlap."""
    if time_format := packed_format(numbers):
        advice = f"For the first, give time_format = {time_format!r}, and for the second, a derive."
        refuse(values, ~np.isnan(numbers), f"reads as a date and hour, and as Unix time. {advice}")
    days = np.full(len(numbers), np.nan)
    whole = numbers == np.floor(numbers)
    years = whole & (numbers >= 1000) & (numbers < 3000)
    dated = years | (whole & (numbers >= 1000_01_01) & (numbers < 3000_00_00))
    days[dated] = _days_of_dates(np.where(years, numbers * 1_00_00 + 1_01, numbers)[dated])
    for per_second in (1, 1e3, 1e6, 1e9):
        unix = (numbers >= 1e8 * per_second) & (numbers < 1e10 * per_second)
        days[unix] = numbers[unix] / (86_400 * per_second)
    refuse(values, np.isnan(days) & ~np.isnan(numbers), _OTHER_NUMBERS)
    return days


def _days_of_dates(packed: Float64s) -> Float64s:
    """NaN where a number such as 20240131 is no date."""
    digits = packed.astype(np.int64)
    return calendar_days(digits // 1_00_00, digits // 100 % 100, digits % 100)
