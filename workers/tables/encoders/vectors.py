"""Columns whose values are lists of numbers, all of one length."""

from typing import Literal, Self

import numpy as np
import pyarrow as pa

from hopline._arrays import Float32s, Mask
from hopline.workers.tables.arrow import is_list, to_numpy
from hopline.workers.tables.bad_values import BadValueError, quote
from hopline.workers.tables.encoders.base import Column, Encoder
from hopline.workers.tables.encoders.lists import Lists, as_number_lists
from hopline.workers.tables.encoders.numbers import parse_numbers, present_text


def as_vectors(values: pa.Array) -> Lists:
    return as_number_lists(values if is_list(values.type) else present_text(values))


class VectorEncoder(Encoder):
    type: Literal["vector"] = "vector"
    length: int

    @classmethod
    def fit(cls, column: Column) -> Self:
        length = present = 0
        for lists in column.map(as_vectors):
            filled = lists.lengths[lists.lengths > 0]
            present += len(filled)
            length = length or (int(np.bincount(filled).argmax()) if len(filled) else 0)
            # Vectors are most of the input. `fill` checks each, so they are decoded only once.
            if length and column.complete:
                present = column.rows
                break
        return cls(column=column.name, length=length, missing=column.examples - present)

    def value_names(self) -> list[str]:
        return [f"{self.column}[{place}]" for place in range(self.length)]

    def fill(self, values: pa.Array, out: Float32s) -> Mask:
        lists = as_vectors(values)
        missing: Mask = lists.lengths == 0
        if (wrong := ~missing & (lists.lengths != self.length)).any():
            row = int(wrong.argmax())
            raise BadValueError(
                row,
                f"a vector has {lists.lengths[row]} values, and others have {self.length}. "
                "Give all one length, or read the column as tags with --column.",
            )
        items = lists.items
        if items.type == pa.float32() and not items.null_count:
            numbers = to_numpy(items)
        else:
            with np.errstate(over="ignore"):
                numbers = parse_numbers(items, "point")[0].astype(np.float32)
        if not np.isfinite([numbers.min(initial=0), numbers.max(initial=0)]).all():
            item = int(np.isfinite(numbers).argmin())
            raise BadValueError(
                lists.row_of(item),
                f"a vector holds {quote(items[item].as_py())}, which is missing, infinite or not "
                "a number. Correct it, or leave the whole vector empty.",
            )
        if missing.any():
            out[:] = 0
            out[~missing] = numbers.reshape(len(out) - missing.sum(), self.length)
        else:
            out[:] = numbers.reshape(out.shape)
        return missing
