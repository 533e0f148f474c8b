"""Labels: stored as text whatever they are, and read back as lists or numbers for a task."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline.specs.graph import Decimal
from hopline.storage.graphs import ITEM_SEPARATOR
from hopline.workers.tables.arrow import (
    from_numpy,
    from_texts,
    holds,
    is_list,
    nulls,
    text_buffers,
    without,
)
from hopline.workers.tables.as_text import as_names, as_text, matches
from hopline.workers.tables.bad_values import BadValueError, quote
from hopline.workers.tables.encoders.base import Column
from hopline.workers.tables.encoders.lists import Lists, as_lists
from hopline.workers.tables.encoders.numbers import Numbers, as_numbers, find_decimal

_RUN_BYTES = 1 << 20
_SPACED = r"^\S*\.\S*( +\S+)+$|^\S+( +\S+)* +[+-]?\d*\.\S*( +\S+)*$"


def label_text(values: pa.Array) -> pa.Array:
    """Large strings, null for no label. An empty list is a label, and its text is empty."""
    if not is_list(values.type):
        return as_text(values)
    lists = as_lists(values)
    items, rows = as_text(lists.items), lists.rows()
    if (taken := holds(pc.match_substring(items, ITEM_SEPARATOR))).any():
        reason = "an item holds the control character U+001F. Remove it."
        raise BadValueError(int(rows[taken.argmax()]), reason)
    given = np.bincount(rows[~nulls(items)], minlength=len(values))
    if (partial := (given > 0) & (given < lists.lengths)).any():
        reason = "an item of the list is missing. Correct it, or leave the whole label out."
        raise BadValueError(int(partial.argmax()), reason)
    offsets = from_numpy(np.concatenate([[0], given.cumsum()]))
    whole = pa.LargeListArray.from_arrays(offsets, items.drop_null())
    joined = pc.binary_join(whole, from_texts([ITEM_SEPARATOR])[0])
    return without(joined, lists.missing | (given < lists.lengths))


def label_items(classes: pa.Array) -> Lists:
    """The items of each label: those of a list, or of text such as `a|b` or `['a', 'b']`."""
    if holds(pc.match_substring(classes, ITEM_SEPARATOR)).any():
        classes = pc.split_pattern(classes, ITEM_SEPARATOR)
    lists = as_lists(classes)
    items = as_names(lists.items)
    lengths = np.bincount(lists.rows()[~nulls(items)], minlength=len(classes))
    return Lists(items.drop_null(), lengths, lengths == 0)


def label_numbers(classes: pa.Array, decimal: Decimal | None) -> Numbers:
    """A row of numbers for each label, all NaN where it is a word such as `NA`.

    A BadValueError has the label's place in `classes`.
    """
    classes = classes.cast(pa.large_string())

    def read() -> Iterator[pa.Array]:
        return (_number_items(run).items for _, run in _runs(classes))

    numbers = np.empty((len(classes), 0))
    try:
        mark = find_decimal(Column("label", read, len(classes), len(classes), decimal=decimal))
    except BadValueError as error:
        lengths = np.concatenate([_number_items(run).lengths for _, run in _runs(classes)])
        place = int(np.searchsorted(lengths.cumsum(), error.position, "right"))
        raise BadValueError(place, error.reason) from None
    for start, run in _runs(classes):
        lists = _number_items(run)
        try:
            values = as_numbers(lists.items, mark)
        except BadValueError as error:
            raise BadValueError(start + lists.row_of(error.position), error.reason) from None
        given = np.bincount(lists.rows()[~np.isnan(values)], minlength=len(run))
        if not given.any():
            continue
        if not numbers.shape[1]:
            numbers = np.full((len(classes), np.bincount(given[given > 0]).argmax()), np.nan)
        width = numbers.shape[1]
        if (wrong := (given > 0) & ((given != width) | (lists.lengths != width))).any():
            row = int(wrong.argmax())
            raise BadValueError(
                start + row,
                f"{quote(run[row].as_py().replace(ITEM_SEPARATOR, '|'))} has {given[row]} numbers "
                f"among {lists.lengths[row]} values, and other labels have {width}. Correct it.",
            )
        numbers[start + np.flatnonzero(given)] = values[~np.isnan(values)].reshape(-1, width)
    return numbers if numbers.shape[1] else np.full((len(classes), 1), np.nan)


def _number_items(run: pa.Array) -> Lists:
    """Spaces divide a vector only if it has points, since `1 250` is one number."""
    lists = label_items(run)
    if lists.lengths.max(initial=0) == 1 and matches(lists.items, _SPACED).any():
        return as_lists(run, spaced=True)
    return lists


def _runs(classes: pa.Array) -> Iterator[tuple[int, pa.Array]]:
    """Slices of about equal size in bytes, and where each starts."""
    if len(classes):
        starts = text_buffers(classes)[1]
        marks = np.searchsorted(starts, np.arange(starts[0], starts[-1], _RUN_BYTES))
        for start, stop in pairwise(sorted({0, *marks.tolist(), len(classes)})):
            yield start, classes[start:stop]
