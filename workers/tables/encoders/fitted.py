"""All the encoders of a table: fitting one, applying them together, and where they are stored."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate
from operator import not_
from typing import Annotated, get_args

import numpy as np
import pyarrow as pa
from pydantic import Field

from hopline._arrays import Float32s, Float64s
from hopline.specs.columns import ColumnType
from hopline.storage.records import RecordFile
from hopline.workers.tables.bad_values import relocated
from hopline.workers.tables.encoders.base import Column, Encoder
from hopline.workers.tables.encoders.categories import CategoryEncoder, TagsEncoder
from hopline.workers.tables.encoders.dates import DateEncoder
from hopline.workers.tables.encoders.inference import infer_type
from hopline.workers.tables.encoders.numbers import NumberEncoder, ScalarEncoder
from hopline.workers.tables.encoders.random import RandomEncoder
from hopline.workers.tables.encoders.text import TextEncoder
from hopline.workers.tables.encoders.vectors import VectorEncoder

ColumnEncoder = (
    NumberEncoder | VectorEncoder | CategoryEncoder | TagsEncoder | TextEncoder | DateEncoder
)
_BY_TYPE: dict[str, type[ColumnEncoder]] = {
    kind.model_fields["type"].default: kind for kind in get_args(ColumnEncoder)
}


def fit_encoder(column: Column, kind: ColumnType | None) -> ColumnEncoder:
    """It never sees a label."""
    encoder = _BY_TYPE[kind or infer_type(column)].fit(column)
    return encoder.standardised(column) if column.scale == "standard" else encoder


class Encoders(RecordFile):
    """From a row's raw values to its features."""

    FILE = "encoders.json"

    columns: list[Annotated[ColumnEncoder | RandomEncoder, Field(discriminator="type")]]
    scale_rows: bool = False
    numbers: list[int] = []
    """The places of the columns whose numbers are also stored unscaled. Scaling them again to
    fewer rows is then exact, where undoing it in float32 could lose every digit."""
    marks_missing: bool = False
    """Whether X was written by the rule of `Encoder.marks_missing`. In older graphs, -0.0 is 0."""
    left_out: dict[str, str] = Field(default={}, exclude_if=not_)
    """The columns that would leak, each with the reason."""

    @property
    def names(self) -> list[str]:
        """A readable name for each feature."""
        return [name for encoder in self.columns for name in encoder.names]

    @property
    def width(self) -> int:
        return sum(encoder.width for encoder in self.columns)

    def spans(self) -> Iterator[tuple[Encoder, slice]]:
        """Each column's encoder, and where its features lie."""
        stops = accumulate(encoder.width for encoder in self.columns)
        for encoder, stop in zip(self.columns, stops, strict=True):
            yield encoder, slice(stop - encoder.width, stop)

    def encode(
        self,
        values: Mapping[str, pa.Array],
        out: Float32s,
        filled: Counter[str] | None = None,
        numbers: Float64s | None = None,
    ) -> Float32s:
        """Set and return `out`, a row for each of theirs. A column that isn't given is missing.

        `filled` counts each column's missing values, and `numbers` takes those that are kept.
        """
        kept = {} if numbers is None else dict(zip(self.numbers, numbers.T, strict=True))
        for place, (encoder, span) in enumerate(self.spans()):
            given = values[encoder.column] if encoder.column in values else pa.nulls(len(out))
            with relocated(int, encoder.column):
                if isinstance(encoder, ScalarEncoder) and place in kept:
                    kept[place][:] = encoder.read(given)
                    missing = encoder.encode_numbers(kept[place], out[:, span])
                else:
                    missing = encoder.encode(given, out[:, span])
            if filled is not None:
                filled[encoder.column] += int(np.count_nonzero(missing))
        if self.scale_rows:
            sums = out.sum(1, np.float64)
            # A row whose values cancel has nothing to divide by, and stays as it is.
            sums[np.abs(sums) <= 1e-7 * np.maximum(out.max(1), -out.min(1))] = 1
            out /= sums[:, None]
        return out
