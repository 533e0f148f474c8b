"""Labels: stored as text whatever they are, and read back as lists or numbers for a task."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Float64s, Int64s
from hopline.errors import InputError
from hopline.specs.graph import Decimal
from hopline.storage.arrays.ids import text_and_offsets
from hopline.storage.graphs.graph import ITEM_SEPARATOR
from hopline.workers.tables.arrow import from_numpy, from_texts, is_list, nulls, without
from hopline.workers.tables.as_text import as_names, as_text, contains, matches
from hopline.workers.tables.bad_values import BadValueError, quote, relocated
from hopline.workers.tables.coding import Coded
from hopline.workers.tables.encoders.base import Column
from hopline.workers.tables.encoders.lists import (
    BARS,
    Lists,
    as_lists,
    as_number_lists,
    find_separators,
)
from hopline.workers.tables.encoders.numbers import as_numbers, find_decimal, parse_numbers
from hopline.workers.tables.spellings import KnownNames, commoner_spellings

_RUN_BYTES = 1 << 20
_SPACED = (
    r"^-?\d+( +-?\d+)* +-?\d\d?( +-?\d+)*$|^\S*\.\S*( +\S+)+$|^\S+( +\S+)* +[+-]?\d*\.\S*( +\S+)*$"
)
_TRIED_ITEMS = 256
_MOST_RESPELLED_BYTES = 1 << 20
"""Distinct labels with more text than this are no classes."""


def label_text(values: pa.Array, beside_lists: bool = False) -> pa.Array:
    """Large strings, null for no label. An empty list is a label, and its text is empty.

    Where other labels of the column are real lists, text such as `a|b` is stored as they are.
    """
    if not is_list(values.type):
        text = as_text(values)
        if not beside_lists:
            return text
        listed = _items(text, find_separators([text]))
        return without(_joined(listed.items, listed.lengths), nulls(text))
    lists = as_lists(values)
    items, rows = as_text(lists.items), lists.rows()
    if (taken := contains(items, ITEM_SEPARATOR)).any():
        reason = "an item holds the control character U+001F. Remove it."
        raise BadValueError(int(rows[taken.argmax()]), reason)
    given = np.bincount(rows[~nulls(items)], minlength=len(values))
    if (partial := (given > 0) & (given < lists.lengths)).any():
        reason = "an item of the list is missing. Correct it, or leave the whole label out."
        raise BadValueError(int(partial.argmax()), reason)
    return without(_joined(items.drop_null(), given), lists.missing | (given < lists.lengths))


def has_lists(classes: pa.Array) -> bool:
    """Whether some of these labels were real lists of several items."""
    return bool(contains(classes, ITEM_SEPARATOR).any())


def _joined(items: pa.Array, lengths: Int64s) -> pa.Array:
    offsets = from_numpy(np.concatenate([[0], lengths.cumsum()]))
    whole = pa.LargeListArray.from_arrays(offsets, items)
    return pc.binary_join(whole, from_texts([ITEM_SEPARATOR])[0])


def without_labels(labels: Coded, marks: list[str]) -> Coded:
    """With no label where `--no-label` names it, or names every item of its list."""
    if not marks:
        return labels
    known, lists = KnownNames(marks), _items(labels.values, BARS)
    others = np.bincount(lists.rows()[known.places(lists.items) < 0], minlength=len(lists.lengths))
    none = (known.places(as_names(labels.values)) >= 0) | ((others == 0) & (lists.lengths > 0))
    return labels.keeping(~none)


def one_spelling(labels: Coded, any_case: bool) -> tuple[Coded, int]:
    """With each label under its commonest spelling. Also gives how many had another."""
    if not 0 < labels.values.nbytes <= _MOST_RESPELLED_BYTES:
        return labels, 0
    own = np.arange(len(labels.values))
    if (commoner_spellings(labels.values, own, any_case) == own).all():
        return labels, 0
    counts = np.bincount(labels.codes[labels.codes >= 0], minlength=len(own))
    commoner = commoner_spellings(labels.values, counts, any_case)
    merged = labels.recoded(commoner, labels.values).keeping(commoner == own)
    return merged, int(counts[commoner != own].sum())


def label_items(classes: pa.Array, known: list[str] | None = None) -> Lists:
    """Each label as a set: the items of a list or of text such as `a|b`, `a,b` or `['a', 'b']`,
    or the places that are set in a vector such as `[0, 1, 1, 0]`.

    `known` are a model's labels. They keep their spelling, and one that holds a comma stays whole.
    """
    whole = known and matches(from_texts(known), "[,;]").any()
    lists = _items(classes, BARS if whole else find_separators([classes]))
    lists = _set_places(classes, lists, known) or lists
    if not known:
        return lists
    return Lists(KnownNames(known).respell(lists.items), lists.lengths, lists.missing)


def _set_places(classes: pa.Array, lists: Lists, known: list[str] | None) -> Lists | None:
    """If the labels are vectors of 0 and 1. They may also be false and true, or -1 and 1."""
    if lists.lengths.max(initial=0) == 1 and _are_bit_strings(lists.items):
        bits = pc.replace_substring_regex(lists.items, r"\B", "|")
        split = as_lists(bits)
        lists = Lists(split.items, lists.lengths * split.lengths[0], lists.missing)
    width = int(lists.lengths.max(initial=0))
    if width < 2 or parse_numbers(lists.items[:_TRIED_ITEMS], "point")[1].any():
        return None
    numbers, unreadable = parse_numbers(lists.items, "point")
    if unreadable.any() or (np.abs(numbers) > 1).any():
        return None
    if (numbers % 1 > 0).any():
        if known or (lists.lengths[lists.lengths > 0] < width).any():
            return None
        raise InputError(
            "The labels are vectors of fractions, and not sets. Round them to 0 and 1, or give "
            "--task regression."
        )
    rows, lengths = lists.rows(), lists.lengths
    stated = np.bincount(rows[~np.isnan(numbers)], minlength=len(lengths))
    ones = np.bincount(rows[numbers == 1], minlength=len(lengths))
    zeros = np.bincount(rows[numbers == 0], minlength=len(lengths))
    repeats = (np.maximum.reduce([ones, zeros, stated - ones - zeros]) > 1).any()
    even = (lengths[stated > 0] == width).all()
    # With no item twice, they are sets of the labels 0 and 1, unless only their order differs.
    if not repeats and not (
        even and (np.count_nonzero(stated) > 1 or (known and "1" in known and len(known) > 2))
    ):
        return None
    mixed = (numbers == 0).any() and (numbers == -1).any()
    unclear = np.bincount(rows[numbers == -1], minlength=len(lengths)) * mixed
    for row in np.flatnonzero((stated > 0) & ((stated != width) | (unclear > 0)))[:1]:
        raise InputError(
            f"The labels are vectors of {width} zeros and ones, but one is "
            f"{quote(classes[row].as_py().replace(ITEM_SEPARATOR, ' '))}. Correct it, or leave it "
            "empty. If it means no label, name its item with --no-label."
        )
    places = np.arange(len(rows)) - (lengths.cumsum() - lengths)[rows]
    return Lists(as_text(from_numpy(places[numbers == 1])), ones, ones == 0)


def _are_bit_strings(items: pa.Array) -> bool:
    """Such as `0110`, as SQL prints bits."""
    if not matches(items, "^[01]{3,}$").all() or not matches(items, "^0").any():
        return False
    return len(pc.binary_length(items).unique()) == 1


def _items(classes: pa.Array, separators: str) -> Lists:
    if has_lists(classes):
        classes = pc.split_pattern(classes, ITEM_SEPARATOR)
    with relocated(int, "label"):
        lists = as_lists(classes, separators)
    items = as_names(lists.items)
    lengths = np.bincount(lists.rows()[~nulls(items)], minlength=len(classes))
    return Lists(items.drop_null(), lengths, lengths == 0)


def label_numbers(classes: pa.Array, decimal: Decimal | None) -> Float64s:
    """A row of numbers for each label, all NaN where it is a word such as `NA`.

    A BadValueError has the label's place in `classes`.
    """
    classes = classes.cast(pa.large_string())

    def read() -> Iterator[pa.Array]:
        return (_number_items(run).items for _, run in _runs(classes))

    def label_of(item: int) -> int:
        lengths = np.concatenate([_number_items(run).lengths for _, run in _runs(classes)])
        return int(np.searchsorted(lengths.cumsum(), item, "right"))

    with relocated(label_of):
        mark = find_decimal(Column("label", read, len(classes), len(classes), decimal=decimal))
    numbers = np.empty((len(classes), 0))
    for start, run in _runs(classes):
        lists = _number_items(run)
        with relocated(start.__add__), relocated(lists.row_of):
            values = as_numbers(lists.items, mark)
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
    """`1 250` is one number, so spaces divide only beside points or short groups of digits."""
    lists = _items(run, BARS)
    if lists.lengths.max(initial=0) == 1 and matches(lists.items, _SPACED).any():
        return as_number_lists(run)
    return lists


def _runs(classes: pa.Array) -> Iterator[tuple[int, pa.Array]]:
    """Slices of about equal size in bytes, and where each starts."""
    if len(classes):
        starts = text_and_offsets(classes)[1]
        marks = np.searchsorted(starts, np.arange(starts[0], starts[-1], _RUN_BYTES))
        for start, stop in pairwise(sorted({0, *marks.tolist(), len(classes)})):
            yield start, classes[start:stop]
