"""Values of any type as text: ids, the names of classes and categories, and tests on text."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Mask
from hopline.workers.tables.arrow import (
    changed_where,
    from_numpy,
    from_texts,
    holds,
    is_list,
    is_text,
    nulls,
    to_numpy,
    without,
)
from hopline.workers.tables.bad_values import BadValueError, refuse


def matches(text: pa.Array, pattern: str) -> Mask:
    return holds(pc.match_substring_regex(text, pattern, ignore_case=True))


def contains(text: pa.Array, substring: str) -> Mask:
    return holds(pc.match_substring(text, substring))


def is_among(text: pa.Array, choices: list[str]) -> Mask:
    return holds(pc.is_in(text, value_set=from_texts(choices).cast(text.type)))


def as_text(values: pa.Array) -> pa.Array:
    """Large strings, null where a value is missing or empty. 1.0 is "1", and a list is "a|b"."""
    if pa.types.is_floating(values.type):
        return _floats_as_text(values)
    if pa.types.is_decimal(values.type) and values.type.scale > 0:
        values = _decimals_as_text(values)
    try:
        if is_list(values.type):
            values = pc.binary_join(
                values.cast(pa.large_list(pa.large_string())), from_texts(["|"])[0]
            )
        text = values.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise BadValueError(0, f"values of type {values.type} can't be read as text.") from None
    return without(text, to_numpy(pc.binary_length(text)) == 0)


def as_names(values: pa.Array) -> pa.Array:
    """As `as_text`, but trimmed, and with one spelling for each accented letter."""
    text = pc.utf8_trim_whitespace(as_text(values))
    foreign = holds(pc.invert(pc.string_is_ascii(text)))
    return as_text(changed_where(text, foreign, lambda some: pc.utf8_normalize(some, "NFC")))


def as_ids(values: pa.Array) -> pa.Array:
    """Text without nulls. A missing id is empty, which no row's own may be."""
    if pa.types.is_floating(values.type):
        numbers = to_numpy(values)
        inexact = np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
        reason = "is a float too large to be an exact id. Export ids as integers or text."
        refuse(values, inexact & ~nulls(values), reason)
    text = values if is_text(values.type) else as_text(values)
    return text.fill_null("") if text.null_count else text


def _decimals_as_text(values: pa.Array) -> pa.Array:
    """Arrow writes small ones with an exponent, and a zero of ten places as 0E-10."""
    text = pc.replace_substring_regex(values.cast(pa.large_string()), r"^0E-\d+$", "0.0")
    small = from_numpy(holds(pc.match_substring(text, "E")))
    written_out = from_texts([f"{value:f}" for value in values.filter(small).to_pylist()])
    return pc.replace_substring_regex(pc.replace_with_mask(text, small, written_out), r"\.?0*$", "")


def _floats_as_text(values: pa.Array) -> pa.Array:
    numbers = to_numpy(values)
    whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < np.float64(2**63))
    digits = from_numpy(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.large_string())
    text = pc.if_else(from_numpy(whole), digits, values.cast(pa.large_string()))
    return without(text, nulls(values) | np.isnan(numbers))


def marked_null(values: pa.Array, marks: list[str]) -> pa.Array:
    """With nulls in place of the values that `--null` names."""
    if not marks or pa.types.is_nested(values.type):
        return values
    return without(values, is_among(as_text(values), marks))


def json_column(cells: list[Any]) -> pa.Array:
    """Of a JSON file or a request. Lists keep their type, and the rest is text, as in CSV."""
    if not any(isinstance(cell, list) for cell in cells):
        return pa.array([_cell_text(cell) for cell in cells], pa.string())
    lists = [cell if cell is None or isinstance(cell, list) else [cell] for cell in cells]
    try:
        return pa.array(lists)
    except (pa.ArrowException, OverflowError):
        return pa.array(
            [items and [*map(_cell_text, items)] for items in lists], pa.list_(pa.string())
        )


def _cell_text(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return None if cell != cell else str(cell).lower()
