"""A split column, of names or of dates."""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.graphs.graph import Split
from hopline.workers.tables.arrow import Mask, nulls
from hopline.workers.tables.as_text import is_among, matches
from hopline.workers.tables.bad_values import BadValueError, refuse
from hopline.workers.tables.coding import Coded
from hopline.workers.tables.encoders.base import Column
from hopline.workers.tables.encoders.dates import DATE_LIKE, as_days, find_order
from hopline.workers.tables.encoders.numbers import present_text
from hopline.workers.tables.table import BATCH_ROWS

SPELLINGS = {
    Split.TRAIN: ["train", "training"],
    Split.VAL: ["val", "valid", "validation", "validate", "dev"],
    Split.TEST: ["test", "testing"],
    Split.NONE: ["unlabeled", "unlabelled", "unused"],
}


def read_split(
    column: Coded, labelled: Mask, spec: GraphSpec
) -> tuple[NDArray[np.int8], NDArray[np.float64] | None]:
    """Each row's `Split`, and its date if that is what the column has.

    The work is done on the distinct values.
    """
    codes = column.codes
    try:
        text = present_text(column.values)
        names = np.full(len(text) + 1, -1, np.int8)
        names[-1] = names[:-1][nulls(text)] = Split.NONE
        for split, spellings in SPELLINGS.items():
            names[:-1][is_among(text, spellings)] = split
        if holds_dates(column.values):
            days = np.append(_days(column.values, spec), np.nan)[codes]
            return split_by_date(days, labelled, spec), days
        reason = "is not train, val, test, a date or empty. Correct it, or give --ignore-column."
        refuse(column.values, names[:-1] < 0, reason)
    except BadValueError as error:
        raise BadValueError(int((codes == error.position).argmax()), error.reason) from None
    if spec.val_from or spec.test_from:
        raise InputError("--val-from and --test-from need a date column as --split-column.")
    return names[codes], None


def holds_dates(values: pa.Array) -> bool:
    """Whether the distinct values of a split column are dates, with no name of a split."""
    text = present_text(values)
    names = [name for split, spellings in SPELLINGS.items() for name in spellings if split]
    return bool(not is_among(text, names).any() and matches(text, DATE_LIKE).any())


def _days(text: pa.Array, spec: GraphSpec) -> NDArray[np.float64]:
    def read() -> Iterator[pa.Array]:
        return (text.slice(start, BATCH_ROWS) for start in range(0, len(text), BATCH_ROWS))

    column = Column("split", read, len(text), len(text), date_order=spec.date_order)
    order = find_order(column)
    return np.concatenate(list(column.map(lambda values: as_days(values, order))))


def split_by_date(days: NDArray[np.float64], labelled: Mask, spec: GraphSpec) -> NDArray[np.int8]:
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
