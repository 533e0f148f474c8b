"""Teaching trees to put the candidates in order, on edges that the filters don't know."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hopline._arrays import Float32s, Float64s, Int32s, Int64s, Mask
from hopline.workers.models.ranking.forest import MOST_LEAVES, Forest, tree_of
from hopline.workers.models.ranking.kernels import ndcg_of_hits, union
from hopline.workers.models.ranking.metrics import GAINS, ideal_gains, surely_gains, truth_of
from hopline.workers.models.ranking.records import Tree, Trees
from hopline.workers.models.ranking.schedule import Period
from hopline.workers.models.ranking.scorer import (
    CANDIDATES,
    MIX,
    StoredScorer,
    tree_columns,
    tree_start,
)
from hopline.workers.models.ranking.signals import Batch
from hopline.workers.models.ties import beats
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.libraries import LIGHTGBM, openmp_threads

if TYPE_CHECKING:
    from lightgbm import Booster

MOST_ROUNDS, ROUNDS_A_STEP, PATIENCE = 250, 10, 4
MARGIN = 2.0
"""The standard errors by which the trees must gain on the mix."""
LEAST_HITS = 100
"""Fewer true targets among the candidates teach nothing."""
ENOUGH_HITS = 20_000
"""With so many, more would not repay the filters of another period."""
STRANGERS = 12
THINNING = 4
"""The trees are taught on one in so many of the candidates that are not true targets."""


class Examples(NamedTuple):
    """Candidates, source by source. Only sources with a true target among them teach anything."""

    columns: list[str]
    rows: Float32s
    """A row for each candidate that is `present`."""
    present: Mask
    hits: Mask
    counts: Int64s
    """Each source's true targets, among its candidates or not."""

    def thinned(self) -> "Examples":
        turns = np.arange(len(self.hits))[:, None] + np.arange(self.hits.shape[1])
        kept = self.present & (self.hits | (turns % THINNING == 0))
        return self._replace(rows=self.rows[kept[self.present]], present=kept)


def gather_examples(
    stored: StoredScorer, period: Period, sources: Int32s, thin: bool
) -> list[Examples]:
    """A task."""
    scorer, repeats = stored.open(), stored.recipe.options.repeats
    found = []
    for batch in scorer.batches(sources):
        items, signals = scorer.candidates(batch, CANDIDATES)
        if thin:
            items = _with_strangers(batch, items)
            signals = scorer.signals(batch, items)
        signals = batch.with_further_signals(items, signals)
        truth = truth_of(scorer.edges, batch.sources, period, repeats)
        hits, columns = truth.hits(items), list(signals)
        useful = hits.any(1) & ~batch.blank
        present = (items >= 0) & useful[:, None]
        rows = tree_columns(signals, columns).compress(present.ravel(), 1).T
        examples = Examples(columns, rows, present[useful], hits[useful], truth.counts[useful])
        found.append(examples.thinned() if thin else examples)
    return found


def _with_strangers(batch: Batch, items: Int32s) -> Int32s:
    """With a few targets from anywhere, as a pair that is asked about need be no candidate."""
    every, targets = batch.filters.popular, batch.edges.targets
    rng = np.random.default_rng(batch.sources[0])
    drawn = [rng.choice(every, (len(items), STRANGERS))] if len(every) else []
    return union([items, *drawn], every[:0], batch.forbidden, targets, items.shape[1] + STRANGERS)


def teach(
    context: Context, taught: Sequence[Examples], judges: Sequence[Examples], seed: int
) -> Trees | None:
    """The trees that the `judges` like best, if they surely beat the mix."""
    if count_hits(taught) < LEAST_HITS or not count_hits(judges):
        return None
    context.progress.start("Fitting trees", 0)
    settings = _settings(context.cores, count_hits(taught), seed)
    booster, jury = _booster(taught, settings), _Jury(judges)
    alone = best = jury.quality()
    kept = 0
    for rounds in range(0, MOST_ROUNDS, ROUNDS_A_STEP):
        before = booster.current_iteration()
        for _ in range(ROUNDS_A_STEP):
            booster.update()
            context.progress.advance()
        jury.hear(_trees(booster, before, booster.current_iteration()))
        found = jury.quality()
        if beats((-found.mean(),), (-best.mean(),)):
            best, kept = found, booster.current_iteration()
        if rounds + ROUNDS_A_STEP - kept >= PATIENCE * ROUNDS_A_STEP:
            break
    if not surely_gains(best, alone, MARGIN):
        return None
    return _learnt(booster, kept, taught[0].columns)


def teach_again(context: Context, examples: Sequence[Examples], rounds: int, seed: int) -> Trees:
    booster = _booster(examples, _settings(context.cores, count_hits(examples), seed))
    for _ in range(rounds):
        booster.update()
        context.progress.advance()
    return _learnt(booster, booster.current_iteration(), examples[0].columns)


def _learnt(booster: "Booster", count: int, columns: list[str]) -> Trees:
    return Trees(
        columns=columns, trees=_trees(booster, 0, count), text=booster.model_to_string(count)
    )


def _trees(booster: "Booster", first: int, stop: int) -> list[Tree]:
    dumped = booster.dump_model(stop - first, first)["tree_info"] if stop > first else []
    return [tree_of(tree["tree_structure"]) for tree in dumped]


def count_hits(examples: Sequence[Examples]) -> int:
    return sum(int(some.hits.sum()) for some in examples)


def _settings(cores: int, hits: int, seed: int) -> dict[str, Any]:
    return {
        "objective": "binary",
        "learning_rate": 0.1,
        "num_leaves": MOST_LEAVES,
        "min_data_in_leaf": min(max(hits // 20, 20), 500),
        "lambda_l2": 10.0,
        "feature_fraction": 0.5,
        "max_bin": 63,
        "max_delta_step": 4.0,
        "bin_construct_sample_cnt": 50_000,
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
    starts = np.concatenate([tree_start(some.rows[:, mix]) for some in examples])
    dataset = lightgbm.Dataset(
        [some.rows for some in examples],
        np.concatenate([some.hits[some.present] for some in examples]),
        init_score=starts + np.log(THINNING),  # so that the odds are those of all candidates
        params=settings,
    )
    return lightgbm.Booster(settings, dataset)


class _Jury:
    """The scores that the trees so far give the judges' candidates."""

    def __init__(self, judges: Sequence[Examples]) -> None:
        self._rows, mix = [some.rows for some in judges], judges[0].columns.index(MIX)
        self._present = np.concatenate([some.present for some in judges])
        hits = np.concatenate([some.hits for some in judges])
        self._hits = [np.ascontiguousarray(places) for places in hits.nonzero()]
        self._ideal = ideal_gains(np.concatenate([some.counts for some in judges]))
        self._scores = np.full(hits.shape, -np.inf, np.float32)
        self._scores[self._present] = tree_start(
            np.concatenate([rows[:, mix] for rows in self._rows])
        )

    def hear(self, trees: list[Tree]) -> None:
        forest = Forest.of(trees)
        self._scores[self._present] += np.concatenate([forest.scores(r.T) for r in self._rows])

    def quality(self) -> Float64s:
        gains = ndcg_of_hits(self._scores, self._hits[0], self._hits[1], GAINS.astype(np.float32))
        return np.asarray(gains / self._ideal)
