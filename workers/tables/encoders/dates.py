"""Columns of dates and times, as days since 1970."""

from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import AnyArray, Float64s
from hopline.specs.columns import DateOrder
from hopline.workers.tables.arrow import from_texts, integers, nulls, to_numpy, without
from hopline.workers.tables.as_text import as_text, is_among, matches
from hopline.workers.tables.bad_values import BadValueError, refuse
from hopline.workers.tables.encoders.base import Column
from hopline.workers.tables.encoders.numbers import PER_DAY, ScalarEncoder, present_text

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>\d\d?)"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?"
    r"(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<zone>[+-]\d\d):?(?P<past>\d\d)?)?)?"
)
_PLAIN = [
    rf"(?P<year>\d{{4}})[-/.]{_MONTH}[-/.]{_DAY}",
    rf"(?:[a-z]+,? )?{_DAY}[-. ]+{_NAME}[-, ]+{_YEAR}",
    rf"(?:[a-z]+,? )?{_NAME} {_DAY},? {_YEAR}",
]
_ORDERED: dict[DateOrder, str] = {
    "day-first": rf"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}",
    "month-first": rf"{_MONTH}[-/.]{_DAY}[-/.]{_YEAR}",
}
_NO_DATE = r"^(-?infinity|0000-00-00.*)$"
_YEAR_ONE = -719_162 + 2
"""Programs write 0001-01-01, in some zone, for a date that was never set."""
DATE_LIKE = rf"^(?:{'|'.join([*_PLAIN, _ORDERED['day-first']])}){_TIME}$"


def is_dated(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def as_days(values: pa.Array, order: DateOrder | None) -> Float64s:
    """NaN stands for a missing value. A time without a zone is taken as UTC."""
    if is_dated(values.type):
        return _days(values)
    text = as_text(values)
    try:
        text[:256].cast(pa.timestamp("us"))
        return _days(text.cast(pa.timestamp("us")))
    except pa.ArrowInvalid:
        text = present_text(text)
    coded = pc.dictionary_encode(without(text, matches(text, _NO_DATE)))
    distinct = np.full(len(coded.dictionary) + 1, np.nan)
    for pattern in [*_PLAIN, *([_ORDERED[order]] if order else [])]:
        fields = pc.extract_regex(coded.dictionary, f"^{pattern}{_TIME}$")
        distinct[:-1][~nulls(fields)] = _from_fields(fields.drop_null())
    days: Float64s = distinct[integers(coded.indices, -1)]
    reason = f"is not a {order + ' ' if order else ''}date. Correct it, or name it with --null."
    refuse(values, np.isnan(days) & ~nulls(coded), reason)
    return np.where(days < _YEAR_ONE, np.nan, days)


def calendar_days(year: AnyArray, month: AnyArray, day: AnyArray) -> Float64s:
    """NaN where there is no such date."""
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    first, following = (m.astype("datetime64[D]").astype(np.int64) for m in (months, months + 1))
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(valid, first + day - 1, np.nan)


def find_order(column: Column) -> DateOrder | None:
    """The one order of day and month that fits every value, if any value needs one."""
    if column.date_order:
        return column.date_order
    faults: dict[DateOrder | None, int] = {}
    for order in (None, *_ORDERED):
        try:
            for _ in column.map(lambda values, order=order: as_days(values, order)):  # type: ignore[misc]
                pass
        except BadValueError as error:
            faults[order] = error.position
        if None not in faults:
            return None
    if len(faults) == 1:
        reason = (
            "reads both day-first and month-first, as all this column does. "
            "Give --date-order day-first or --date-order month-first."
        )

        def compare(values: pa.Array) -> None:
            one, other = (as_days(values, order) for order in _ORDERED)
            refuse(values, np.abs(one - other) > 0, reason)

        list(column.map(compare))
    return max((None, *_ORDERED), key=lambda order: faults.get(order, column.rows))


class DateEncoder(ScalarEncoder):
    type: Literal["date"] = "date"
    order: DateOrder | None = None

    @classmethod
    def fit(cls, column: Column) -> Self:
        order = find_order(column)
        batches = column.map(lambda values: as_days(values, order))
        return cls(order=order, **cls.fitted_fields(column, batches))

    def read(self, values: pa.Array) -> Float64s:
        return as_days(values, self.order)


def _days(values: pa.Array) -> Float64s:
    """A database's `infinity` is saved as the largest number that the type holds."""
    is_date = values.type == pa.date32()
    ticks = to_numpy(values.cast(pa.int32() if is_date else pa.int64()))
    days = ticks / (1 if is_date else PER_DAY[getattr(values.type, "unit", "ms")])
    endless = np.abs(ticks) >= np.iinfo(ticks.dtype).max - 1
    return np.where(nulls(values) | endless | (days < _YEAR_ONE), np.nan, days)


def _from_fields(fields: pa.StructArray) -> Float64s:
    """NaN where there is no such day or time."""

    def number(name: str) -> Float64s:
        text = as_text(fields.field(name))
        text = without(text, is_among(text, _MONTHS)).cast(pa.float64())
        return np.where(nulls(text), 0, to_numpy(text))

    named = pc.index_in(as_text(fields.field("month")), value_set=from_texts(_MONTHS))
    year, month, day = number("year"), number("month") + integers(named, -1) + 1, number("day")
    is_short = to_numpy(pc.binary_length(fields.field("year"))) == 2
    year += is_short * np.where(year < 69, 2000, 1900)
    hour, minute, half = number("hour"), number("minute"), fields.field("half")
    valid = (hour <= 24) & (minute < 60)
    hour = np.where(is_among(half, [""]), hour, hour % 12 + 12 * is_among(half, ["pm"]))
    zone = number("zone") * 60 + np.copysign(number("past"), number("zone"))
    days = calendar_days(year, month, day)
    seconds = days * 86400 + (hour * 60 + minute - zone) * 60 + number("second")
    return np.where(valid, seconds / 86400, np.nan)
