"""Which edges the filters know, and which they must find, at each step of training."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hopline._arrays import Float64s, Int32s
from hopline.storage.arrays.chunked import Array
from hopline.workers.models.ranking.edges import FOLDS, TEST, TRAIN, VAL, Edges, Selection
from hopline.workers.models.ranking.records import Options

TEACHING_PERIODS = 4
_SAMPLED_TIMES = 1 << 20


@dataclass(frozen=True)
class Period:
    """Filters are made of the `known` edges alone, and lists are measured against the `truth`."""

    known: Selection
    truth: Selection | None = None
    now: float | None = None
    """The moment that ages are counted from. By default it follows from the known edges."""
    sources: Int32s | None = None
    """If given, only these are taught or measured."""
    extra: Array | None = None
    """A row for each source, of its own features at that moment. Only the trees read them."""
    kept_at: str | None = None
    """If given, the lists that are measured are stored under this prefix. See `tasks.measure`."""


@dataclass(frozen=True)
class Schedule:
    teaching: list[Period]
    """The most useful first. Later ones are used only while there are too few examples."""
    val: list[Period]
    test: list[Period]
    served: Period
    horizon: float | None = None
    """With times, the seconds that a period's truth spans."""


def served_period(options: Options) -> Period:
    return Period(Selection() if options.serve_test else Selection((TRAIN, VAL)))


def schedule_of(edges: Edges, options: Options) -> Schedule:
    """Hide edges the way that the validation split does: by time, or else at random.

    Nothing here depends on the test edges.
    """
    train, val = Selection((TRAIN,)), Selection((VAL,))
    test = [Period(Selection((TRAIN, VAL)), Selection((TEST,)))]
    served = served_period(options)
    has_val = any(len(entries.rows) for _, entries in edges.pieces(val))
    times = sorted_times(edges, train)
    horizon = None
    if len(times):
        later = sorted_times(edges, val) if has_val else times[times > np.quantile(times, 0.9)]
        cutoff = float(times[-1] if has_val else times[-len(later) - 1])
        if len(later) and later[0] >= cutoff and later[-1] > cutoff:
            horizon = float(later[-1]) - cutoff
            if not has_val:
                train, val = replace(train, until=cutoff), replace(train, after=cutoff)
            earlier = _earlier_periods(times[times <= cutoff], horizon)
            return Schedule(earlier, [Period(train, val)], test, served, horizon)
        horizon = float(times[-1] - times[0]) / FOLDS
    if edges.stored.timed:
        horizon = horizon or 1.0
    folds = tuple(range(FOLDS))
    if not has_val:
        val = replace(train, folds=folds[:1], seed=options.seed)
        train = replace(val, folds=(folds := folds[1:]))
    teaching = [
        Period(
            replace(train, folds=tuple(one for one in folds if one != fold), seed=options.seed),
            replace(train, folds=(fold,), seed=options.seed),
        )
        for fold in folds[:TEACHING_PERIODS]
    ]
    return Schedule(teaching, [Period(train, val)], test, served, horizon)


def _earlier_periods(times: Float64s, horizon: float) -> list[Period]:
    """Periods that end where the next begins, as far back as a quarter of the edges are known."""
    ends = [float(times[-1]) - back * horizon for back in range(TEACHING_PERIODS)]
    return [
        Period(Selection((TRAIN,), until=end - horizon), Selection((TRAIN,), end - horizon, end))
        for end in ends
        if end - horizon >= times[len(times) // 4]
    ]


def sorted_times(edges: Edges, selection: Selection) -> Float64s:
    """Those of the edges or of an even sample, with the first and the last."""
    if edges.times is None:
        return np.empty(0)
    count = sum(len(entries.rows) for _, entries in edges.pieces(selection))
    step, seen, sampled = count // _SAMPLED_TIMES + 1, 0, [np.empty(0)]
    first, last = math.inf, -math.inf
    for _, entries in edges.pieces(selection):
        assert entries.times is not None
        sampled.append(entries.times[-seen % step :: step].copy())
        first, last = entries.times.min(initial=first), entries.times.max(initial=last)
        seen += len(entries.times)
    times = np.sort(np.concatenate(sampled))
    if count:
        times[0], times[-1] = first, last
    return times
