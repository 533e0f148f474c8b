"""What the examples' times add: a gap between the splits, and metrics for each test period."""

from dataclasses import dataclass

import numpy as np

from hopline._arrays import Int8s, Int64s
from hopline.errors import InputError
from hopline.specs.times import duration_microseconds, format_moment
from hopline.storage.graphs.graph import Split
from hopline.workers.tables.times import DAY, Times

MOST_PERIODS = 24
_STAND_IN = 0.1


def hold_out_latest(split: Int8s, times: Times) -> bool:
    """Make the latest tenth of training stand in for validation, unless it all has one time."""
    train = split == Split.TRAIN
    own = np.sort(times[train])
    if not len(own) or own[0] == own[-1]:
        return False
    first = max(own[-max(round(_STAND_IN * len(own)), 1)], own[0] + 1)
    split[train & (times >= first)] = Split.VAL
    return True


def refuse_timed_labels(times: Times | None) -> None:
    if times is not None:
        raise InputError(
            "--label-features is for a predicted table without times, as a label is not yet known "
            "at its row's time. Leave it out, and give past outcomes as a table of their own."
        )


def leave_gaps(split: Int8s, times: Times | None, horizon: str, may_empty: bool) -> None:
    """Take out of training and validation each row whose label looks into a later split."""
    if times is None:
        raise InputError(
            "--label-horizon needs linked tables whose predicted table has a time_column. Give "
            "it one, or leave the option out."
        )
    given, must_keep = split.copy(), not may_empty and (split == Split.TRAIN).any()
    for earlier in (Split.TRAIN, Split.VAL):
        if (later := given > earlier).any():
            last = times[later].min() - duration_microseconds(horizon)
            split[(given == earlier) & (times > last)] = Split.NONE
    for name, earlier in (("training", Split.TRAIN), ("validation", Split.VAL)):
        if must_keep and (given == earlier).any() and not (split == earlier).any():
            raise InputError(
                f"No {name} row is {horizon} or more before the next split. Give a shorter "
                "--label-horizon, or move the splits apart with --val-from and --test-from."
            )


def leave_gap_after(split: Int8s, times: Times, fitted: int, horizon: str) -> None:
    """Measure no row that the label of a row which was fitted on, at that time, looks ahead to."""
    split[(split > Split.TRAIN) & (times < fitted + duration_microseconds(horizon))] = Split.NONE


@dataclass(frozen=True)
class Period:
    first: str
    last: str
    examples: Int64s
    """Their places in the test split."""


def find_periods(times: Times) -> list[Period]:
    numbers = _period_numbers(times)
    return [
        Period(format_moment(int(times[own].min())), format_moment(int(times[own].max())), own)
        for own in (np.flatnonzero(numbers == number) for number in np.unique(numbers))
    ]


def _period_numbers(times: Times) -> Int64s:
    """The finest of moments, days, weeks, months, quarters and years that gives few periods."""
    months = times.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)
    weeks = (times // DAY + 3) // 7  # 1970 began on a Thursday
    for periods in (times, times // DAY, weeks, months, months // 3, months // 12):
        if len(np.unique(periods)) <= MOST_PERIODS:
            return periods
    years = months // 12
    return years // (np.ptp(years) // (MOST_PERIODS - 1) + 1)
