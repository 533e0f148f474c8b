"""The inner loops of following paths. Sums are taken in float64, and rounded once.

The last two axes of `totals` are the statistic and the column. The sum is kept in the mean's place.
"""

import numpy as np

from hopline._arrays import AnyArray, Float32s, Float64s, Int32s, Int64s
from hopline._native import inlined, native, prefetch
from hopline.workers.kinds.linked.schema import AS_STORED, IS_MISSING
from hopline.workers.tables.times import Times

COUNT, MEAN, SUM, MIN, MAX = range(5)
_LEAST, _GREATEST = 2, 3
RUN_BITS = 3
"""A run holds the totals of 8 members, or of 8 runs of the level below."""
_AHEAD = 16
_NARROW = 8
"""With fewer columns, members are added a column at a time, which keeps the totals in registers."""
_LARGEST = float(np.finfo(np.float32).max)


@native
def gather(values: Float32s, rows: Int32s, sources: Int64s, codes: Int64s) -> Float32s:
    """Features of stored rows. What is missing, and all of a row -1, is NaN."""
    out = np.empty((len(rows), len(sources)), np.float32)
    for at in range(len(rows)):
        prefetch(values, rows[min(at + _AHEAD, len(rows) - 1)] * values.shape[1] + sources[0])
        row = np.uint64(rows[at])
        if rows[at] < 0:
            out[at] = np.nan
            continue
        for column in range(len(sources)):
            value, code = values[row, np.uint64(sources[column])], codes[column]
            # Which category a row has can't be foreseen, so it must not decide a branch.
            coded = np.float32(value == code) + value * np.float32(0)
            flag = np.float32(value != value)
            out[at, column] = value if code == AS_STORED else flag if code == IS_MISSING else coded
    return out


@native
def scatter(matrix: Float32s, index: Int32s, places: Int64s, out: Float32s) -> None:
    """Set `out[:, places]` to `matrix[index]`."""
    for at in range(len(index)):
        for column in range(len(places)):
            out[at, places[column]] = matrix[index[at], column] if index[at] >= 0 else np.nan


@native
def window_bounds(
    starts: Int64s, stops: Int64s, times: Times, cutoffs: Times, windows: Int64s
) -> Int64s:
    """For each list of members: where all time and each window start, and where they end."""
    bounds = np.empty((len(starts), len(windows) + 2), np.int64)
    for query in range(len(starts)):
        stop = stops[query]
        for place in range(len(windows) + 1, 0, -1):
            limit = cutoffs[query] - (windows[place - 1] if place <= len(windows) else 0)
            low = starts[query] if len(times) else stop
            while low < stop:
                middle = (low + stop) >> 1
                if times[middle] <= limit:
                    low = middle + 1
                else:
                    stop = middle
            bounds[query, place] = stop
        bounds[query, 0] = starts[query]
    return bounds


@native
def join_lists(rows: Int32s, starts: Int64s, stops: Int64s) -> Int32s:
    """`rows[start:stop]` for each start and stop, end to end."""
    out, filled = np.empty((stops - starts).sum(), np.int32), 0
    for number in range(len(starts)):
        for at in range(starts[number], stops[number]):
            out[filled] = rows[at]
            filled += 1
    return out


@inlined
def _clear(totals: Float64s) -> None:
    for column in range(totals.shape[1]):
        totals[COUNT, column] = totals[MEAN, column] = 0
        totals[_LEAST, column], totals[_GREATEST, column] = np.inf, -np.inf


@inlined
def _add(totals: Float64s, matrix: AnyArray, row: int, extremes: bool) -> None:
    for column in range(matrix.shape[1]):
        value = np.float64(matrix[row, column])
        totals[COUNT, column] += 1.0 if value == value else 0.0
        totals[MEAN, column] += value if value == value else 0.0
    if extremes:
        for column in range(matrix.shape[1]):
            value = np.float64(matrix[row, column])
            least, greatest = totals[_LEAST, column], totals[_GREATEST, column]
            totals[_LEAST, column] = value if value < least else least
            totals[_GREATEST, column] = value if value > greatest else greatest


@inlined
def _add_members(
    totals: Float64s, matrix: AnyArray, index: Int32s, start: int, stop: int, extremes: bool
) -> None:
    if matrix.shape[1] >= _NARROW:
        for at in range(start, stop):
            if index[at] >= 0:
                _add(totals, matrix, index[at], extremes)
        return
    for column in range(matrix.shape[1]):
        count, total = 0, 0.0
        least, greatest = totals[_LEAST, column], totals[_GREATEST, column]
        for place in range(np.uint64(start), np.uint64(stop)):
            row = index[place]
            value = np.float64(matrix[np.uint64(row), column]) if row >= 0 else np.nan
            if value == value:
                count, total = count + 1, total + value
                least, greatest = min(least, value), max(greatest, value)
        totals[COUNT, column] += count
        totals[MEAN, column] += total
        totals[_LEAST, column], totals[_GREATEST, column] = least, greatest


@native
def _merge(totals: Float64s, other: Float64s) -> None:
    for column in range(totals.shape[1]):
        totals[COUNT, column] += other[COUNT, column]
        totals[MEAN, column] += other[MEAN, column]
        totals[_LEAST, column] = min(totals[_LEAST, column], other[_LEAST, column])
        totals[_GREATEST, column] = max(totals[_GREATEST, column], other[_GREATEST, column])


@native
def total_runs(matrix: AnyArray, index: Int32s, levels: Int64s, extremes: bool) -> Float64s:
    """The totals of aligned runs of 8 members, of 64, and so on. Each level starts at `levels`.

    Any span of members is then a few runs. Unlike a difference of two running sums, that loses no
    digits to a huge value outside the span, and it gives extremes too.
    """
    runs = np.empty((levels[-1], 4, matrix.shape[1]))
    for level in range(len(levels) - 1):
        for run in range(levels[level + 1] - levels[level]):
            totals = runs[levels[level] + run]
            _clear(totals)
            for at in range(run << RUN_BITS, (run + 1) << RUN_BITS):
                if level:
                    _merge(totals, runs[levels[level - 1] + at])
                elif index[at] >= 0:
                    _add(totals, matrix, index[at], extremes)
    return runs


@native
def summarise(
    matrix: AnyArray,
    index: Int32s,
    runs: Float64s,
    levels: Int64s,
    extremes: bool,
    bounds: Int64s,
    carried: Float64s,
    outputs: Int64s,
    cuts: Int64s,
    shifts: Float64s,
    unit: float,
    out: Float32s,
) -> None:
    """For each query and window, statistics of `matrix[index[start:stop]]` that leave out NaN.

    The windows are nested, so one pass from the newest member to the oldest gives them all.
    `carried`, unless it is empty, gathers the totals of calls on slices of the same lists. Each
    statistic is added to its query's shift, and divided by `unit`.
    """
    totals = np.empty((4, matrix.shape[1]))
    for query in range(len(bounds)):
        _clear(totals)
        at = bounds[query, -1]
        for window in range(len(cuts) - 2, -1, -1):
            start = bounds[query, window]
            while at > start:
                level, longer = 0, 1 << RUN_BITS
                while level < len(levels) - 1 and not at & (longer - 1) and at - longer >= start:
                    level, longer = level + 1, longer << RUN_BITS
                if level:
                    at -= longer >> RUN_BITS
                    _merge(totals, runs[levels[level - 1] + (at >> (RUN_BITS * level))])
                else:
                    aligned = (at - 1) & -longer if len(levels) > 1 else start
                    _add_members(totals, matrix, index, max(aligned, start), at, extremes)
                    at = max(aligned, start)
            own, shift = (cuts[window], cuts[window + 1]), shifts[query]
            if len(carried):
                _merge(carried[query, window], totals)
                _write(carried[query, window], outputs, own, shift, unit, out, query)
            else:
                _write(totals, outputs, own, shift, unit, out, query)


@inlined
def _write(
    totals: Float64s,
    outputs: Int64s,
    own: tuple[int, int],
    shift: float,
    unit: float,
    out: Float32s,
    query: int,
) -> None:
    for output in range(np.uint64(own[0]), np.uint64(own[1])):
        column, statistic = np.uint64(outputs[output, 0]), outputs[output, 1]
        count = totals[COUNT, column]
        if statistic == MEAN:
            value = (totals[MEAN, column] + count * shift) / (count * unit)
        else:
            value = (totals[statistic - 1, column] + shift) / unit if count else np.nan
        value = _LARGEST if value > _LARGEST else -_LARGEST if value < -_LARGEST else value
        out[query, np.uint64(outputs[output, 2])] = value


@native
def rescale(values: Float32s, columns: Int64s, scales: Float64s) -> None:
    """In place. `scales` has each column's centre, its spread, and where its tails are drawn in."""
    for row in range(len(values)):
        for number in range(len(columns)):
            value = (values[row, columns[number]] - scales[number, 0]) / scales[number, 1]
            beyond = min(abs(value) - scales[number, 2], _LARGEST)
            if beyond > 0 and value == value:
                size = scales[number, 2] + np.log(np.float32(1 + beyond))
                value = size if value > 0 else -size
            values[row, columns[number]] = value


def no_totals(*shape: int) -> Float64s:
    """Those of no member, for a `shape` whose last size is the number of columns."""
    totals = np.zeros((*shape[:-1], 4, shape[-1]))
    totals[..., _LEAST, :], totals[..., _GREATEST, :] = np.inf, -np.inf
    return totals
