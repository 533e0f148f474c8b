"""The moments at which a question is asked of the past, and the split that each is in."""

from dataclasses import dataclass

import numpy as np

from hopline._arrays import Int8s, Int64s
from hopline.errors import InputError
from hopline.specs.times import format_moment
from hopline.storage.graphs.graph import Split
from hopline.workers.tables.times import DAY, Times

MOST_CUTOFFS = 100_000
_TEST_SHARE, _VAL_SHARE = 1 / 5, 1 / 4
"""Of the entities at all cutoffs, and of those at the cutoffs before the test."""


class UnanswerableError(InputError):
    """The tables give a question too few examples to learn from."""


@dataclass(frozen=True)
class Calendar:
    """All are microseconds."""

    horizon: int
    every: int
    earliest: int
    latest: int
    """The latest time, or the cutoff of the served answers if that is earlier."""
    covered: tuple[int, int]
    """The span in which the target's own tables have rows, up to `latest`."""
    val_from: int | None
    test_from: int | None


@dataclass(frozen=True)
class Cutoffs:
    times: Times
    split: Int8s


def lay_out(calendar: Calendar, arrivals: Times) -> Cutoffs:
    """`arrivals` are when the entities come to exist. No label looks into a later split."""
    times = _grid(calendar)
    apart = -(-calendar.horizon // calendar.every)
    if len(times) <= 2 * apart:
        raise UnanswerableError(_too_short(calendar))
    sizes = np.sort(arrivals).searchsorted(times, "right")
    val, test = (
        None if start is None else int(times.searchsorted(start))
        for start in (calendar.val_from, calendar.test_from)
    )
    if test is None and val is None:
        test = _start(sizes, _TEST_SHARE, 2 * apart)
    elif test is None and val is not None:
        test = val + _start(sizes[val:], 1 / 2, apart)
    assert test is not None
    val = _start(sizes[: max(test - apart + 1, 0)], _VAL_SHARE, apart) if val is None else val
    places = np.arange(len(times))
    within = {
        Split.TRAIN: places <= val - apart,
        Split.VAL: (places >= val) & (places <= test - apart),
        Split.TEST: places >= test,
    }
    for split, own in reversed(within.items()):
        if not own.any():
            raise UnanswerableError(
                f"No cutoff is left for the {split.name.lower()} split. Those with labels run from "
                f"{format_moment(int(times[0]))} to {format_moment(int(times[-1]))}, and a horizon "
                "lies between two splits. Move --val-from and --test-from, or leave them out."
            )
    splits = np.select([*within.values()], [*within], Split.NONE).astype(np.int8)
    return Cutoffs(times[splits != Split.NONE], splits[splits != Split.NONE])


def _grid(calendar: Calendar) -> Times:
    """Those whose horizon is over."""
    horizon, every = calendar.horizon, calendar.every
    first = max(calendar.earliest + horizon, calendar.covered[0])
    last = calendar.covered[1] - horizon
    anchor = calendar.latest - horizon if calendar.test_from is None else calendar.test_from
    if (last - first) // every >= MOST_CUTOFFS:
        raise UnanswerableError(
            f"From {format_moment(first)} to {format_moment(last)} there would be over "
            f"{MOST_CUTOFFS:,} cutoffs. Give a longer --every."
        )
    return np.array(range(first + (anchor - first) % every, last + 1, every), np.int64)


def _start(sizes: Int64s, share: float, least: int) -> int:
    """Where the last cutoffs begin that have about this share of the entities."""
    before = np.cumsum(sizes) - sizes / 2
    return max(min(int(before.searchsorted((1 - share) * sizes.sum())), len(sizes) - 1), least)


def _too_short(calendar: Calendar) -> str:
    first, last = calendar.covered
    days = (last - first) // DAY // 5
    longest = f" of at most {days}d" if days > 0 and days * DAY < calendar.horizon else ""
    remedy = f"a shorter --horizon{longest}"
    if calendar.every > calendar.horizon or calendar.horizon % calendar.every:
        remedy += ", or a shorter --every"
    return (
        f"The target's rows run from {format_moment(first)} to {format_moment(last)}, which is too "
        "short for this horizon. One horizon each is needed for the first features, training, "
        f"validation and the test. Give {remedy}."
    )
