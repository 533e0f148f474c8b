"""The columns of the statistics filter, and which values of X are missing.

The result is X, and then for each direction: the two degrees, the means at each hop, and the four
spreads at hop 1. Numbers come before the other columns, and the last number is log(1 + degree).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from hopline._arrays import Float32s, Int64s
from hopline.specs.propagation import PropagationSpec
from hopline.workers.sparse.formulas import directions
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.encoders.numbers import ScalarEncoder

SPREADS = ("difference", "deviation", "min", "max")
DEGREES = ("degree", "weighted degree")
_NEGATIVE_ZERO = 0x80000000


@dataclass(frozen=True)
class SourceColumns:
    """X stores a missing value as a number, so another value in its row must tell."""

    numbers: Int64s
    """The columns of X that hold a number or a date."""
    others: Int64s
    markers: Int64s
    """For each column of X, the one that tells whether it is missing, or -1."""
    unset: Float32s
    """For each column that is a flag, its value where nothing is missing. NaN for a marker that is
    no flag, and tells by being -0.0."""
    margins: Float32s
    """How far a flag must be from `unset` to be set."""

    @classmethod
    def of(cls, encoders: Encoders) -> Self:
        width = encoders.width
        is_number, markers = np.zeros(width, np.bool_), np.full(width, -1)
        unset, margins = np.full(width, np.nan, np.float32), np.zeros(width, np.float32)
        for encoder, span in encoders.spans():
            if isinstance(encoder, ScalarEncoder):
                is_number[span.start] = True
            if encoder.missing:
                markers[span.start : span.stop - 1] = flag = span.stop - 1
                unset[flag] = 0
                if encoder.means:
                    unset[flag] = -encoder.means[-1] / encoder.deviations[-1]
                    margins[flag] = 0.5 / encoder.deviations[-1]
            elif encoders.marks_missing and encoder.marks_missing and not encoders.scale_rows:
                markers[span] = span.start
        return cls(np.flatnonzero(is_number), np.flatnonzero(~is_number), markers, unset, margins)

    def width(self, spec: PropagationSpec) -> int:
        """That of the filter's result."""
        numbers = len(self.numbers) + 1
        spreads = len(SPREADS) * numbers if spec.hops else 0
        each = len(DEGREES) + spec.hops * (numbers + len(self.others)) + spreads
        return len(self.markers) + each * len(directions(spec))

    def mark(self, values: Float32s, columns: Int64s, read: Callable[[Int64s], Float32s]) -> None:
        """Put NaN for the missing `values`. `read` gives any columns of the same rows of X."""
        markers, marker_of = np.unique(self.markers[columns], return_inverse=True)
        if not (markers >= 0).any():
            return
        # -1 sorts first, and has a column of its own, in which nothing is missing.
        real = slice(int(markers[0] < 0), None)
        told, unset = read(markers[real]), self.unset[markers[real]]
        missing = np.zeros((len(values), len(markers)), np.bool_)
        # A comparison with NaN is false, so each half finds only its own kind of marker.
        missing[:, real] = (np.abs(told - unset) > self.margins[markers[real]]) | (
            (told.view(np.uint32) == _NEGATIVE_ZERO) & np.isnan(unset)
        )
        np.copyto(values, np.float32(np.nan), where=missing.take(marker_of, 1))

    def mark_rows(self, rows: Float32s) -> None:
        """The same for whole rows of X."""
        self.mark(rows, np.arange(rows.shape[1]), lambda columns: rows[:, columns])


def log_degrees(counts: Int64s) -> Float32s:
    return np.log1p(counts.astype(np.float64)).astype(np.float32)
