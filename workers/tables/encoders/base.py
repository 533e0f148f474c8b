"""What every type of column has: a way to be fitted, and an encoder that is plain data."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa

from hopline._arrays import Float32s, Float64s, Mask
from hopline.specs.columns import DateOrder, Decimal, Scale
from hopline.storage.records import Record
from hopline.workers.tables.bad_values import relocated

T = TypeVar("T")

LARGEST = float(np.finfo(np.float32).max)
BATCH_VALUES = 1 << 20
"""Rows are encoded in batches of about this many features."""


@dataclass(frozen=True)
class Column:
    """A whole column, which can be read any number of times, and the options for fitting it."""

    name: str
    read: Callable[[], Iterator[pa.Array]]
    rows: int
    examples: int
    """How many rows get its features: more than `rows` if some aren't in this column's table."""
    complete: bool = False
    """Whether it is known, without reading, that no value is null."""
    scale: Scale = "auto"
    decimal: Decimal | None = None
    date_order: DateOrder | None = None
    max_width: int | None = None
    any_case: bool = True
    """Whether `Gold` and `gold` are one value."""

    def map(self, function: Callable[[pa.Array], T]) -> Iterator[T]:
        """`function` of each batch. A bad value's position is counted from the column's start."""
        done = 0
        for values in self.read():
            with relocated(done.__add__):
                yield function(values)
            done += len(values)

    def width_limit(self, least: int, most: int) -> int:
        """As many features as fill 1 GiB, within bounds, unless the user has chosen."""
        return self.max_width or min(max((1 << 28) >> self.examples.bit_length(), least), most)


@dataclass(frozen=True)
class Moments:
    """The sums of each feature's offsets from `origin`, and of their squares."""

    origin: Float64s
    sums: Float64s
    squares: Float64s
    rows: int

    def fields(self, span: slice) -> dict[str, list[float]]:
        """For the encoder of those features."""
        means = self.sums[span] / self.rows
        deviations = np.sqrt(np.maximum(self.squares[span] / self.rows - means**2, 0))
        deviations[deviations < np.finfo(np.float32).tiny] = 1
        return {"means": (means + self.origin[span]).tolist(), "deviations": deviations.tolist()}


class Encoder(Record):
    """Turns one column into features. Its fields are part of the store's format."""

    type: str
    column: str
    missing: int = 0
    """The rows that had no value when it was fitted. If any had none, a last feature flags it."""
    means: list[float] = []
    deviations: list[float] = []
    """With `means`, what `--scale standard` found for each feature."""

    @abstractmethod
    def value_names(self) -> list[str]:
        """A name for each feature but the flag."""

    @abstractmethod
    def fill(self, values: pa.Array, out: Float32s) -> Mask:
        """Set all of `out`, with zeros for the missing values, and say which those are."""

    @cached_property
    def names(self) -> list[str]:
        names = self.value_names()
        return [*names, f"{self.column} is missing"] if self.missing else names

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def marks_missing(self) -> bool:
        """Whether its first feature is -0.0 just where a value is missing.

        A column that was complete when it was fitted has no flag, and may have gaps in a later
        table. To a linear filter they are zeros, and the statistics filter leaves them out.
        """
        return not self.missing and not self.means

    def encode(self, values: pa.Array, out: Float32s) -> Mask:
        """Set `out`, and say which values were missing."""
        return self._finish(self.fill(values, out[:, :-1] if self.missing else out), out)

    def standardise(self, out: Float32s) -> None:
        if self.means:
            with np.errstate(over="ignore"):
                out -= self._moments[0]
                out /= self._moments[1]
            out.clip(-LARGEST, LARGEST, out=out)

    def _finish(self, missing: Mask, out: Float32s) -> Mask:
        if self.missing:
            out[:, -1] = missing
        self.standardise(out)
        self.mark(missing, out)
        return missing

    def mark(self, missing: Mask, out: Float32s) -> None:
        if self.marks_missing and out.size:
            out[:, 0] = np.where(missing, np.float32(-0.0), out[:, 0] + np.float32(0))

    def standardised(self, column: Column) -> Self:
        """The same encoder, but each feature has mean 0 and deviation 1 over the examples."""
        buffer = np.empty((max(BATCH_VALUES // max(self.width, 1), 1), self.width), np.float32)
        wide = np.empty(buffer.shape)
        sums, squares = np.zeros((2, self.width))
        origin: list[Float64s] = []

        def add(values: pa.Array, times: int = 1) -> None:
            for start in range(0, len(values), len(buffer)):
                batch = values.slice(start, len(buffer))
                with relocated(start.__add__):
                    self.encode(batch, buffer[: len(batch)])
                # Measured from the first row, a constant has no variance at all.
                origin[:] = origin or [buffer[0].astype(np.float64)]
                offsets = np.subtract(buffer[: len(batch)], origin[0], out=wide[: len(batch)])
                sums[:] += times * offsets.sum(0)
                squares[:] += times * np.einsum("ij,ij->j", offsets, offsets)

        list(column.map(add))
        if column.examples > column.rows:
            add(pa.nulls(1), column.examples - column.rows)
        fitted = Moments(origin[0], sums, squares, column.examples).fields(slice(None))
        return type(self)(**self.model_dump() | fitted)

    @cached_property
    def _moments(self) -> tuple[Float32s, Float32s]:
        return np.array(self.means, np.float32), np.array(self.deviations, np.float32)
