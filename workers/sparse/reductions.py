"""The gather of `kernel.py` with other reductions: means, deviations and extremes of neighbours.

Trees jump at a split, so every path must give a feature the same value. These kernels therefore
sum in float64, edge by edge, and a result is rounded once. NaN is a missing value and is left out,
and a node is not its own neighbour.

The running totals of a row can be carried from one slab of sources to the next.

`totals` are rows by running totals by columns.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from hopline._arrays import Float32s, Float64s, Floats, Int32s, Int64s
from hopline._native import FAR_LEVEL, emit_prefetch, inlined, instruction, native
from hopline.specs.model import Pooling

WIDTH_STEP = 16
"""The width of a panel is a multiple of this."""
SUM, WEIGHT, FIRST, OFFSETS, SQUARES, COUNT, LEAST, GREATEST = range(8)
"""The totals. OFFSETS and SQUARES are measured from the FIRST value, so that they don't cancel."""
MEAN_TOTALS, SPREAD_TOTALS = 2, 8
LARGEST = float(np.finfo(np.float32).max)

_EDGES_AHEAD = 96
_SPREAD_LANES = 8
_I64 = ir.IntType(64)


def start_totals(rows: int, width: int, spreads: bool) -> Float64s:
    totals = np.zeros((rows, SPREAD_TOTALS if spreads else MEAN_TOTALS, width))
    if spreads:
        totals[:, FIRST], totals[:, LEAST], totals[:, GREATEST] = np.nan, np.inf, -np.inf
    return totals


@inlined
def _round(value: float) -> np.float32:
    """`rounded`, of one value."""
    return np.float32(LARGEST if value > LARGEST else -LARGEST if value < -LARGEST else value)


@native
def means_of(totals: Float64s) -> Float32s:
    """The mean of no values, or of no weight, is missing."""
    means = np.empty((len(totals), totals.shape[2]), np.float32)
    for row in range(len(totals)):
        for column in range(totals.shape[2]):
            means[row, column] = _round(totals[row, SUM, column] / totals[row, WEIGHT, column])
    return means


@native
def spreads_of(totals: Float64s, own: Float32s) -> Float32s:
    """Four matrices: `own` less the mean, the deviation, the least and the greatest."""
    spreads = np.empty((4, len(totals), totals.shape[2]), np.float32)
    for row in range(len(totals)):
        for column in range(totals.shape[2]):
            mean = totals[row, SUM, column] / totals[row, WEIGHT, column]
            count = totals[row, COUNT, column]
            offset = totals[row, OFFSETS, column] / count
            variance = totals[row, SQUARES, column] / count - offset * offset
            spreads[0, row, column] = _round(own[row, column] - mean)
            spreads[1, row, column] = _round(np.sqrt(0 if variance < 0 else variance))
            spreads[2, row, column] = totals[row, LEAST, column] if count else np.nan
            spreads[3, row, column] = totals[row, GREATEST, column] if count else np.nan
    return spreads


def pool_rows(rows: Floats, how: Pooling) -> Float64s:
    """No rows give zeros, and a column with no values is missing."""
    if not len(rows):
        return np.zeros(rows.shape[1])
    if how == "max":
        return np.asarray(np.fmax.reduce(rows, 0), np.float64)
    counts = (~np.isnan(rows)).sum(0)
    divisors = np.where(counts > 0, counts if how == "mean" else 1, np.nan)
    return np.asarray(np.nansum(rows, 0, np.float64) / divisors)


def rounded(values: Float64s) -> Float32s:
    return values.clip(-LARGEST, LARGEST).astype(np.float32)


def _add_to_mean(b: Any, totals: list[Any], value: Any, weight: Any) -> list[Any]:
    present, zero = b.fcmp_ordered("==", value, value), value.type(None)
    term = b.fmul(b.select(present, value, zero), weight, flags=("contract",))
    return [
        b.fadd(totals[0], term, flags=("contract",)),
        b.fadd(totals[1], b.select(present, weight, zero)),
    ]


def _add_to_spread(b: Any, totals: list[Any], value: Any, one: Any) -> list[Any]:
    first, offsets, squares, count, least, greatest = totals
    present, zero = b.fcmp_ordered("==", value, value), value.type(None)
    first = b.select(b.fcmp_ordered("==", first, first), first, value)
    offset = b.select(present, b.fsub(value, first), zero)
    return [
        first,
        b.fadd(offsets, offset),
        b.fadd(squares, b.fmul(offset, offset)),
        b.fadd(count, b.select(present, one, zero)),
        b.select(b.fcmp_ordered("<", value, least), value, least),
        b.select(b.fcmp_ordered(">", value, greatest), value, greatest),
    ]


def _row_reduction(
    lanes: int, places: range, add: Callable[[Any, list[Any], Any, Any], list[Any]]
) -> Callable[..., Any]:
    """An instruction that takes `lanes` columns of one row's totals through the row's edges."""
    double = ir.VectorType(ir.DoubleType(), lanes)

    def emit(context: Any, b: Any, signature: Any, args: Any) -> None:
        def array(position: int) -> Any:
            return context.make_array(signature.args[position])(context, b, args[position])

        def vector_at(data: Any, line: Any) -> Any:
            address = b.gep(data, [b.add(b.mul(line, width), column)])
            return b.bitcast(address, ir.VectorType(data.type.pointee, lanes).as_pointer())

        def source(edge: Any) -> Any:
            return b.zext(b.load(b.gep(indices.data, [edge])), _I64)

        def weight(edge: Any) -> Any:
            if signature.args[5] == numba.none:
                return double([1.0] * lanes)
            number = b.fpext(b.load(b.gep(array(5).data, [edge])), ir.DoubleType())
            one = b.insert_element(double(ir.Undefined), number, _I64(0))
            return b.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), lanes)(None))

        totals, panel, indices = array(0), array(3), array(4)
        row, column, (start, stop, itself) = args[1], args[2], args[6:]
        _, height, width = cgutils.unpack_tuple(b, totals.shape)
        homes = [vector_at(totals.data, b.add(b.mul(row, height), _I64(at))) for at in places]
        running = [cgutils.alloca_once(b, double) for _ in places]
        for home, total in zip(homes, running, strict=True):
            b.store(b.load(home, align=8), total)
        with cgutils.for_range(b, stop, start=start) as loop:
            later = b.add(loop.index, _I64(_EDGES_AHEAD))
            later = b.select(b.icmp_signed("<", later, indices.nitems), later, loop.index)
            emit_prefetch(b, vector_at(panel.data, source(later)), FAR_LEVEL)
            with b.if_then(b.icmp_signed("!=", source(loop.index), itself), likely=True):
                value = b.load(vector_at(panel.data, source(loop.index)), align=4)
                value = value if value.type == double else b.fpext(value, double)
                added = add(b, [*map(b.load, running)], value, weight(loop.index))
                for new, total in zip(added, running, strict=True):
                    b.store(new, total)
        for home, total in zip(homes, running, strict=True):
            b.store(b.load(total), home, align=8)

    def typer(
        typing: Any, totals: Any, row: Any, column: Any, panel: Any,
        indices: Any, weights: Any, start: Any, stop: Any, itself: Any,
    ) -> Any:  # fmt: skip
        i64 = numba.int64
        return numba.void(totals, i64, i64, panel, indices, weights, i64, i64, i64), emit

    return instruction(typer)


_mean_row = _row_reduction(WIDTH_STEP, range(MEAN_TOTALS), _add_to_mean)
_spread_row = _row_reduction(_SPREAD_LANES, range(MEAN_TOTALS, SPREAD_TOTALS), _add_to_spread)


@native
def add_neighbours(
    totals: Float64s,
    columns: int,
    panel: Floats,
    first: int,
    indptr: Int64s,
    indices: Int32s,
    weights: Float32s | None,
) -> None:
    """Add the first `columns` of each row's neighbours in `panel` to its totals.

    `panel` is as wide as `totals`, and the rows are its nodes from `first` on, which may lie
    outside it.
    """
    for row in range(len(totals)):
        start, stop = indptr[row], indptr[row + 1]
        if start == stop:
            continue
        for column in range(0, columns, WIDTH_STEP):
            _mean_row(totals, row, column, panel, indices, weights, start, stop, first + row)
        if totals.shape[1] == SPREAD_TOTALS:
            for column in range(0, columns, _SPREAD_LANES):
                _spread_row(totals, row, column, panel, indices, None, start, stop, first + row)


@native
def neighbour_weights(first: int, indptr: Int64s, indices: Int32s, weights: Float32s) -> Float64s:
    """The sum of each row without its loop. The rows are the nodes from `first` on."""
    sums = np.zeros(len(indptr) - 1)
    for row in range(len(sums)):
        for edge in range(indptr[row], indptr[row + 1]):
            if indices[edge] != first + row:
                sums[row] += weights[edge]
    return sums
