"""The check `flips`: the same weights give other answers, or odd scores to the newest rows."""

from collections.abc import Iterator

import numpy as np

from hopline._arrays import Float64s
from hopline.storage.manifests import Check
from hopline.workers.inference.diff.predictions import Version
from hopline.workers.inference.gates.new_rows import MOST_ROWS, newest
from hopline.workers.inference.gates.noise import (
    DAYS,
    DEVIATIONS,
    beyond_chance,
    running_means,
    standard_error,
)
from hopline.workers.inference.kind import InferenceKind
from hopline.workers.models.tasks import TASKS
from hopline.workers.tables.bad_values import quote

FLIPS = 0.2
FOLD = 3
_CHANCE = 1e-3
"""It is one test a day, and not one for each column."""
_FAR = 2
"""Predicted values have moved if their mean has by so many deviations of the earlier ones."""
_LEAST_ROWS = 20


def check_flips(
    kind: InferenceKind, old: Version, new: Version, common: int, flipped: int
) -> Check:
    share, limit = flipped / common if common else 0.0, FLIPS
    detail = f"The predictions of {share:.1%} of the nodes flipped."
    if share > FLIPS and (usual := kind.usual_flips(old.model, new.model)):
        detail, limit = f"{detail[:-1]}; {usual:.1%} is usual for that long.", FLIPS + usual
    faults = [detail] if beyond_chance(flipped, common, limit, _CHANCE) else []
    faults += [*_flagged_share(old, new), *_newest_scores(new, new.manifest.nodes - common)]
    detail = faults[0] if faults else detail
    return Check(name="flips", value=share, limit=limit, passed=not faults, detail=detail)


def _flagged_share(old: Version, new: Version) -> Iterator[str]:
    """With a rare class, every flag can come or go while few of the answers flip.

    Where most are positive, as most customers buy nothing, the others count as the flags.
    """
    if (positive := new.manifest.positive) is None:
        return
    before, after = (one.predictions.shares(one.sample)[positive] for one in (old, new))
    was, now = (1 - before, 1 - after) if before > 1 / 2 else (before, after)
    (few, few_of), (many, many_of) = sorted([(was, len(old.sample)), (now, len(new.sample))])
    flags = many * many_of + few * few_of
    if many >= FOLD * few and beyond_chance(
        many * many_of, flags, many_of / (many_of + few_of), _CHANCE
    ):
        yield f"{after:.1%} of the nodes are {quote(positive)}; {before:.1%} were before."


def _newest_scores(new: Version, added: int) -> Iterator[str]:
    """A timed row's answer never changes, so a fault shows only in the rows that are new."""
    if added < _LEAST_ROWS or (times := new.model.graph().times()) is None:
        return
    rows, step = newest(times, len(times), (DAYS + 1) * added), added // MOST_ROWS + 1
    if len(rows) < added + _LEAST_ROWS:
        return
    predictions, positive = new.predictions, new.manifest.positive
    stored = [predictions.read(some[::step]) for some in (rows[-added:], rows[:-added])]
    (name, now), (_, before) = (predictions.scores(one, positive) for one in stored)
    now, before = now.astype(np.float64), before.astype(np.float64)
    numeric = TASKS[new.manifest.task].numeric
    if _moved_far(now, before) if numeric else _changed_threefold(now, before):
        yield (
            f"The mean {name} is {now.mean():.3g} in the {added:,} newest rows; it is "
            f"{before.mean():.3g} in the rows before them."
        )
    if positive is not None:
        cut = new.manifest.threshold or 0.5
        now, before = ((one >= cut).astype(np.float64) for one in (now, before))
        if _changed_threefold(now, before):
            yield (
                f"{now.mean():.1%} of the {added:,} newest rows are {quote(positive)}; "
                f"{before.mean():.1%} of the rows before them are."
            )


def _moved_far(now: Float64s, before: Float64s) -> bool:
    gap = np.abs(now.mean() - running_means(before, len(now))).min()
    return bool(gap > max(_FAR * before.std(), DEVIATIONS * standard_error(now, before)))


def _changed_threefold(now: Float64s, before: Float64s) -> bool:
    """Of probabilities: against the mean of those before, and twofold against any stretch."""
    if before.mean() > 1 / 2:
        now, before = 1 - now, 1 - before
    mean, stretches = now.mean(), running_means(before, len(now))
    rose = mean >= max(FOLD * before.mean(), 2 * stretches.max())
    fell = mean <= min(before.mean() / FOLD, stretches.min() / 2)
    sure = abs(mean - before.mean()) > DEVIATIONS * standard_error(now, before)
    return bool((rose or fell) and sure)
