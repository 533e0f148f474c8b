"""A split column, of names or of dates, or columns such as `train_mask` and `test_mask`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa

from hopline._arrays import Float64s, Int8s, Mask
from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.graphs.graph import Split
from hopline.workers.tables.arrow import from_numpy, from_texts, nulls
from hopline.workers.tables.as_text import is_among, matches
from hopline.workers.tables.bad_values import BadValueError, quote, refuse
from hopline.workers.tables.coding import Coded
from hopline.workers.tables.encoders.base import Column
from hopline.workers.tables.encoders.dates import DATE_LIKE, as_days, find_order
from hopline.workers.tables.encoders.numbers import parse_numbers, present_text
from hopline.workers.tables.formats.names import fold
from hopline.workers.tables.formats.pieces import Batch
from hopline.workers.tables.table import BATCH_ROWS, Computed, Table

_SPELLINGS = {
    Split.TRAIN: ["train", "training"],
    Split.VAL: ["val", "valid", "validation", "validate", "dev"],
    Split.TEST: ["test", "testing"],
    Split.NONE: ["unlabeled", "unlabelled", "unused"],
}
_SPLITS = {word: split for split, words in _SPELLINGS.items() for word in words if split}
_MASK_NAME = re.compile(rf"(is|in|mask)?[ _.-]?({'|'.join(_SPLITS)})[ _.-]?(masks?|set|split)?")


def read_split(column: Coded, labelled: Mask, spec: GraphSpec) -> tuple[Int8s, Float64s | None]:
    """Each row's `Split`, and its date if that is what the column has.

    The work is done on the distinct values.
    """
    codes = column.codes
    try:
        text = present_text(column.values)
        names = named_splits(column.values)
        if not (names > Split.NONE).any() and matches(text, DATE_LIKE).any():
            days = np.append(_days(column.values, spec), np.nan)[codes]
            return split_by_date(days, labelled, spec), days
        reason = "is not train, val, test, a date or empty. Correct it, or give --ignore-column."
        refuse(column.values, names[:-1] < 0, reason)
    except BadValueError as error:
        raise BadValueError(int((codes == error.position).argmax()), error.reason) from None
    if spec.val_from or spec.test_from:
        raise InputError("--val-from and --test-from need a date column as --split-column.")
    return names[codes], None


def named_splits(values: pa.Array) -> Int8s:
    """The `Split` that each text names, or -1. One more, at the end, is that of a missing value."""
    text = present_text(values)
    names = np.full(len(text) + 1, -1, np.int8)
    names[-1] = names[:-1][nulls(text)] = Split.NONE
    for split, spellings in _SPELLINGS.items():
        names[:-1][is_among(text, spellings)] = split
    return names


def _days(text: pa.Array, spec: GraphSpec) -> Float64s:
    def read() -> Iterator[pa.Array]:
        return (text.slice(start, BATCH_ROWS) for start in range(0, len(text), BATCH_ROWS))

    column = Column("split", read, len(text), len(text), date_order=spec.date_order)
    order = find_order(column)
    return np.concatenate(list(column.map(lambda values: as_days(values, order))))


def split_by_date(days: Float64s, labelled: Mask, spec: GraphSpec) -> Int8s:
    """The oldest train and the newest test. Nodes of one date stay together."""
    dated = ~np.isnan(days)
    if not dated.any():
        return np.zeros(len(days), np.int8)
    counted = np.sort(days[dated & labelled] if (dated & labelled).any() else days[dated])

    def start(given: date | None, share: float) -> float:
        if given:
            return (given - date(1970, 1, 1)).days
        last = counted[max(round(share * len(counted)) - 1, 0)]
        return float(np.nextafter(last, np.inf))

    conditions = [~dated, days >= start(spec.test_from, 0.8), days >= start(spec.val_from, 0.6)]
    return np.select(conditions, [Split.NONE, Split.TEST, Split.VAL], Split.TRAIN).astype(np.int8)


def find_masks(names: list[str]) -> dict[str, Split]:
    """The columns that are masks. A lone `is_test`, or `train` beside `test`, may be a feature."""
    found = {name: match for name in names if (match := _MASK_NAME.fullmatch(fold(name)))}
    masks = {name: _SPLITS[match[2]] for name, match in found.items() if "mask" in match[0]}
    if Split.TRAIN in masks.values():
        return masks
    marked = {name: _SPLITS[match[2]] for name, match in found.items() if match[1] or match[3]}
    if {Split.TRAIN, Split.TEST} <= {*marked.values()}:
        return marked
    bare = {name: _SPLITS[match[2]] for name, match in found.items()}
    return bare if len({*bare.values()}) == 3 else {}


def with_split(table: Table, masks: dict[str, Split]) -> tuple[Table, str]:
    """The table with a column that holds the split, and the name of that column."""
    name, computed = " or ".join(masks), Computed([*masks], partial(_split_names, masks))
    return replace(table, computed=table.computed | {name: computed}), name


def _split_names(masks: dict[str, Split], batch: Batch) -> pa.Array:
    owners = np.full(len(next(iter(batch.values()))), -1)
    for place, name in enumerate(masks):
        members = _members(batch[name], name)
        for row in np.flatnonzero(members & (owners >= 0))[:1]:
            reason = f"{quote([*masks][owners[row]])} is set too. Put each node in one split."
            raise BadValueError(int(row), reason, name)
        owners[members] = place
    names = from_texts([split.name.lower() for split in masks.values()])
    return names.take(from_numpy(owners, owners < 0))


def _members(values: pa.Array, name: str) -> Mask:
    numbers, unreadable = parse_numbers(values, "point")
    wrong = unreadable | ((numbers != 0) & (numbers != 1) & ~np.isnan(numbers))
    for row in np.flatnonzero(wrong)[:1]:
        reason = (
            f"{quote(values[row].as_py())} is not true or false, as a mask of the split is. "
            f"Correct it or, if it is a feature, give --column {quote(f'{name}=number')}."
        )
        raise BadValueError(int(row), reason, name)
    return np.asarray(numbers == 1)
