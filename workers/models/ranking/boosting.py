"""Teaching trees to put the candidates in order, on edges that the filters don't know."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hopline._arrays import Float32s, Float64s, Int32s, Int64s
from hopline.workers.models.ranking.kernels import ndcg_of_hits
from hopline.workers.models.ranking.metrics import GAINS, ideal_gains, surely_gains, truth_of
from hopline.workers.models.ranking.schedule import Period
from hopline.workers.models.ranking.scorer import (
    CANDIDATES,
    MIX,
    StoredScorer,
    tree_rows,
    tree_start,
)
from hopline.workers.models.ties import beats
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.libraries import LIGHTGBM, openmp_threads

if TYPE_CHECKING:
    from lightgbm import Booster

MOST_ROUNDS, ROUNDS_A_STEP, PATIENCE = 200, 10, 4
MARGIN = 2.0
"""The standard errors by which the trees must gain on the mix."""
LEAST_HITS = 100
"""Fewer true targets among the candidates teach nothing."""


class Examples(NamedTuple):
    """Candidates, source by source. Only sources with a true target among them teach anything."""

    columns: list[str]
    rows: Float32s
    """A row for each candidate that is `present`."""
    present: NDArray[np.bool_]
    hits: NDArray[np.bool_]
    counts: Int64s
    """Each source's true targets, among its candidates or not."""


def gather_examples(stored: StoredScorer, period: Period, sources: Int32s) -> list[Examples]:
    """A task."""
    scorer, repeats = stored.open(), stored.recipe.options.repeats
    found = []
    for batch in scorer.batches(sources):
        items, signals = scorer.candidates(batch, CANDIDATES)
        signals |= batch.further_signals(items)
        truth = truth_of(scorer.edges, batch.sources, period, repeats)
        hits, columns = truth.hits(items), list(signals)
        useful = hits.any(1) & ~batch.blank
        present = (items >= 0) & useful[:, None]
        rows = tree_rows(signals, columns)[present.ravel()]
        found.append(Examples(columns, rows, present[useful], hits[useful], truth.counts[useful]))
    return found


def teach(
    context: Context, taught: Sequence[Examples], judges: Sequence[Examples], seed: int
) -> "Booster | None":
    """The trees that the `judges` like best, if they surely beat the mix."""
    if _hits(taught) < LEAST_HITS or not _hits(judges):
        return None
    context.progress.start("Fitting trees", 0)
    settings = _settings(context.cores, _hits(taught), seed)
    booster, jury = _booster(taught, settings), _Jury(judges)
    alone = best = jury.quality()
    kept = 0
    for rounds in range(0, MOST_ROUNDS, ROUNDS_A_STEP):
        before = booster.current_iteration()
        for _ in range(ROUNDS_A_STEP):
            booster.update()
            context.progress.advance()
        jury.hear(booster, before, context.cores)
        found = jury.quality()
        if beats((-found.mean(),), (-best.mean(),)):
            best, kept = found, booster.current_iteration()
        if rounds + ROUNDS_A_STEP - kept >= PATIENCE * ROUNDS_A_STEP:
            break
    if not surely_gains(best, alone, MARGIN):
        return None
    return booster.model_from_string(booster.model_to_string(kept))


def teach_again(
    context: Context, examples: Sequence[Examples], rounds: int, seed: int
) -> "Booster":
    booster = _booster(examples, _settings(context.cores, _hits(examples), seed))
    for _ in range(rounds):
        booster.update()
        context.progress.advance()
    return booster


def _hits(examples: Sequence[Examples]) -> int:
    return sum(int(some.hits.sum()) for some in examples)


def _settings(cores: int, hits: int, seed: int) -> dict[str, Any]:
    return {
        "objective": "binary",
        "learning_rate": 0.1,
        "num_leaves": 31,
        "min_data_in_leaf": min(max(hits // 20, 20), 500),
        "lambda_l2": 10.0,
        "feature_fraction": 0.5,
        "max_bin": 63,
        "force_col_wise": True,
        "deterministic": True,
        "seed": seed % 2**31,
        "num_threads": openmp_threads(cores),
        "verbosity": -1,
    }


def _booster(examples: Sequence[Examples], settings: dict[str, Any]) -> "Booster":
    LIGHTGBM.load()
    import lightgbm

    examples = [some for some in examples if len(some.rows)]
    mix = examples[0].columns.index(MIX)
    dataset = lightgbm.Dataset(
        [some.rows for some in examples],
        np.concatenate([some.hits[some.present] for some in examples]),
        group=np.concatenate([some.present.sum(1) for some in examples]),
        init_score=np.concatenate([tree_start(some.rows[:, mix]) for some in examples]),
        params=settings,
    )
    return lightgbm.Booster(settings, dataset)


class _Jury:
    """The scores that the trees so far give the judges' candidates."""

    def __init__(self, judges: Sequence[Examples]) -> None:
        self._rows = np.concatenate([some.rows for some in judges])
        self._present = np.concatenate([some.present for some in judges])
        hits = np.concatenate([some.hits for some in judges])
        self._hits = [np.ascontiguousarray(places) for places in hits.nonzero()]
        self._ideal = ideal_gains(np.concatenate([some.counts for some in judges]))
        self._scores = np.full(hits.shape, -np.inf, np.float32)
        self._scores[self._present] = tree_start(self._rows[:, judges[0].columns.index(MIX)])

    def hear(self, booster: "Booster", first: int, cores: int) -> None:
        """Add the trees from number `first` on."""
        if booster.current_iteration() > first:
            threads = openmp_threads(cores)
            found = booster.predict(self._rows, first, raw_score=True, num_threads=threads)
            self._scores[self._present] += np.asarray(found, np.float32)

    def quality(self) -> Float64s:
        gains = ndcg_of_hits(self._scores, self._hits[0], self._hits[1], GAINS.astype(np.float32))
        return np.asarray(gains / self._ideal)
