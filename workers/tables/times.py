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
from hopline.workers.tables.encoders.dates import DATE_LIKE, as_days, find_order, is_dated
from hopline.workers.tables.encoders.numbers import is_numeric, plain_numbers, present_text

Times = Int64s

NEVER = int(np.iinfo(np.int64).max)
"""The time of a row that has none. It is later than every cutoff, so nothing sees the row."""
DAY = 86_400_000_000
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896
"""The years 1 to 9999."""
_TIME_NAME = re.compile(r"(?i)time|date|stamp|epoch|(^|[\W_])(ts|dt|at|year|when|created)$")


def as_times(values: pa.Array, order: DateOrder | None) -> Times:
    """NEVER stands for a missing value."""
    numbers = _as_numbers(values)
    days = as_days(values, order) if numbers is None else _days_of_numbers(values, numbers)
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


def _days_of_numbers(values: pa.Array, numbers: Float64s) -> Float64s:
    """Years, dates such as 20240131, and Unix times. Their ranges don't overlap."""
    days = np.full(len(numbers), np.nan)
    whole = numbers == np.floor(numbers)
    years = whole & (numbers >= 1000) & (numbers < 3000)
    packed = whole & (numbers >= 1000_01_01) & (numbers < 3000_00_00)
    dated = years | packed
    digits = np.where(years, numbers * 1_00_00 + 1_01, numbers)[dated].astype(np.int64)
    year, month, day = digits // 1_00_00, digits // 100 % 100, digits % 100
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    first, following = (m.astype("datetime64[D]").astype(np.int64) for m in (months, months + 1))
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    days[dated] = np.where(valid, first + day - 1, np.nan)
    for per_second in (1, 1e3, 1e6, 1e9):
        unix = (numbers >= 1e8 * per_second) & (numbers < 1e10 * per_second)
        days[unix] = numbers[unix] / (86_400 * per_second)
    refuse(
        values,
        np.isnan(days) & ~np.isnan(numbers),
        "is not a time. A number may be a year, a date such as 20240131, or a Unix time. Turn "
        "other numbers into dates.",
    )
    return days
