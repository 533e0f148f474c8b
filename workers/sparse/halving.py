"""The rules of --precision half: which hops gather float16, and how a panel is made ready."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from hopline._arrays import Float32s
from hopline._halves import HalfBits, column_peaks, narrow_rows, scales_below
from hopline._native import frozen
from hopline.workers.sparse.formulas import Scaling
from hopline.workers.sparse.threads import in_threads

MOST_SPREAD = 2.0**20
"""Between the nodes' factors. float16 can't hold a wider range beside that of the values."""
_PEAK_BITS = 15


def suits_half(scaling: Scaling) -> bool:
    right = scaling.right
    return bool(right.max(initial=0) <= MOST_SPREAD * right.min(initial=np.inf, where=right > 0))


def peaks_of(panel: Float32s, factors: Float32s, spans: Sequence[slice]) -> Float32s:
    """The largest magnitude of each column, with each row times its factor if there are any."""

    def peaks(rows: slice) -> Float32s:
        return column_peaks(frozen(panel[rows]), factors[rows])

    return np.asarray(np.max(in_threads(peaks, spans), 0))


def halved(
    panel: Float32s, factors: Float32s, space: Float32s, spans: Sequence[slice]
) -> tuple[HalfBits, Float32s] | None:
    """The rows of `panel` times `factors`, as float16 in `space`, and the scale of each column.

    None if a value is not finite.
    """
    peaks = peaks_of(panel, factors, spans)
    if not np.isfinite(peaks).all():
        return None
    scales = scales_below(peaks, _PEAK_BITS)
    bits = space.reshape(-1).view(np.uint16)[: panel.size].reshape(panel.shape)
    in_threads(partial(_narrow, bits, frozen(panel), factors, np.reciprocal(scales)), spans)
    return bits, frozen(scales)


def _narrow(
    bits: HalfBits, panel: Float32s, by_row: Float32s, by_column: Float32s, rows: slice
) -> None:
    narrow_rows(bits[rows], panel[rows], by_row[rows], by_column)
