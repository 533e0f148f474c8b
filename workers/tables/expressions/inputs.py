"""The SQL type of a column that an expression reads. It is found once, and stored with the graph,
so that a day's small file and a request give what the whole table gave."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Float64s, Mask
from hopline.specs.columns import ColumnType
from hopline.storage.graphs.description import InputType
from hopline.workers.tables.arrow import from_numpy, is_text, nulls, without
from hopline.workers.tables.as_text import as_text, is_among
from hopline.workers.tables.bad_values import refuse
from hopline.workers.tables.encoders.base import Column
from hopline.workers.tables.encoders.dates import as_days, find_order, is_dated
from hopline.workers.tables.encoders.inference import infer_type
from hopline.workers.tables.encoders.numbers import (
    FALSE,
    TRUE,
    find_decimal,
    is_numeric,
    parse_numbers,
    present_text,
)
from hopline.workers.tables.expressions.checking import Use
from hopline.workers.tables.expressions.engine import Typed, sql_type
from hopline.workers.tables.times import DAY

TEXT = InputType(sql="VARCHAR")
EMPTY = InputType(sql="NULL")
"""Of a column that has had no value yet."""
_NUMBERS, _DATES = ("BIGINT", "DOUBLE"), ("DATE", "TIMESTAMP")


def find_type(column: Column, chosen: ColumnType | None, stored: InputType | None) -> InputType:
    """`chosen` is the user's type. With `stored`, only how values are written is found anew."""
    if stored and stored != EMPTY:
        return _respelled(stored, column)
    kind = next((one.type for one in column.read() if one.null_count < len(one)), None)
    if kind is None:
        return EMPTY
    if not (is_text(kind) or is_numeric(kind) or is_dated(kind)):
        return InputType(sql=sql_type(kind))
    if is_text(kind) and not any(column.map(_has_values)):
        return EMPTY
    match chosen or infer_type(column):
        case "number" if all(column.map(_are_answers)):
            return InputType(sql="BOOLEAN")
        case "number":
            narrow, wide = _NUMBERS
        case "date":
            narrow, wide = _DATES
        case _:
            return TEXT
    found = _respelled(InputType(sql=narrow), column)
    has_fractions = any(column.map(lambda values: fractions(values, found).any()))
    return found.model_copy(update={"sql": wide}) if has_fractions else found


def with_values(kind: InputType, values: pa.Array) -> InputType:
    """The stored type, or else the one that a request's values have."""
    column = Column("", lambda: iter([values]), len(values), len(values))
    return find_type(column, None, None) if kind == EMPTY else kind


def as_typed(values: pa.Array, kind: InputType, use: Use) -> Typed:
    """Whole numbers and dates take the wider type if any has a fraction."""
    if kind == EMPTY:
        return pa.nulls(len(values)), None
    if use == "text" or kind == TEXT:
        return (values, None) if pa.types.is_nested(values.type) else (as_text(values), None)
    if kind.sql in _NUMBERS and use == "code":
        digits = pc.replace_substring_regex(as_text(values), r"^(-?\d+)\.0$", r"\1")
        return without(digits, nulls(present_text(values))), None
    if kind.sql not in (*_NUMBERS, *_DATES, "BOOLEAN"):
        return values, kind.sql
    numbers, unreadable = _read(values, kind)
    refuse(values, unreadable, "is not a number. Correct it, or cast the column to VARCHAR.")
    missing, wide = np.isnan(numbers), _has_fraction(numbers).any()
    if kind.sql in _DATES:
        times = from_numpy(np.rint(np.where(missing, 0, numbers) * DAY).astype(np.int64), missing)
        return times.cast(pa.timestamp("us")), "TIMESTAMP" if wide else kind.sql
    if kind.sql == "BIGINT" and not wide and (np.abs(numbers) >= 2**53).any():
        return without(as_text(values), missing), kind.sql  # a float would round them
    return from_numpy(numbers, missing), "DOUBLE" if wide else kind.sql


def fractions(values: pa.Array, kind: InputType) -> Mask:
    """The values that don't fit a type of whole numbers or of dates."""
    if kind.sql not in ("BIGINT", "DATE"):
        return np.zeros(len(values), np.bool_)
    return _has_fraction(_read(values, kind)[0])


def _has_fraction(numbers: Float64s) -> Mask:
    return np.asarray((numbers > np.floor(numbers)) | (np.abs(numbers) >= 2.0**63))


def _read(values: pa.Array, kind: InputType) -> tuple[Float64s, Mask]:
    if kind.sql in _DATES:
        return as_days(values, kind.order), np.zeros(len(values), np.bool_)
    return parse_numbers(values, kind.decimal or "point")


def _respelled(kind: InputType, column: Column) -> InputType:
    if kind.sql in _NUMBERS:
        decimal = find_decimal(replace(column, decimal=column.decimal or kind.decimal))
        return kind.model_copy(update={"decimal": decimal})
    if kind.sql in _DATES:
        order = find_order(replace(column, date_order=column.date_order or kind.order))
        return kind.model_copy(update={"order": order})
    return kind


def _has_values(text: pa.Array) -> bool:
    return any(len(present_text(some).drop_null()) for some in (text.slice(0, 64), text))


def _are_answers(values: pa.Array) -> bool:
    text = present_text(values.slice(0, 64))
    if not (is_among(text, TRUE + FALSE) | nulls(text)).all():
        return False
    return bool(is_among(present_text(values).drop_null(), TRUE + FALSE).all())
