"""From some sources' edges to their lists: the pool, the mix, and then the trees."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hopline._arrays import Float32s, Int32s
from hopline.workers.models.ranking.edges import Edges, Entries, StoredEdges
from hopline.workers.models.ranking.filters import Filters
from hopline.workers.models.ranking.forest import Forest
from hopline.workers.models.ranking.memory import BATCH
from hopline.workers.models.ranking.nearest import best_first
from hopline.workers.models.ranking.pasts import past_of
from hopline.workers.models.ranking.records import Mix, Recipe
from hopline.workers.models.ranking.signals import Batch, Signals
from hopline.workers.runtime.cancellation import checkpoint

CANDIDATES = 192
"""The best of the pool by the mix, which the trees put in order."""
MIX = "mix"
"""The name of the mix's score among the signals."""


class Lists(NamedTuple):
    """A row for each source, best first. A short one is padded with -1."""

    items: Int32s
    scores: Float32s


@dataclass(frozen=True)
class StoredScorer:
    """The address of a `Scorer`, for a task to carry."""

    edges: StoredEdges
    filters: str
    content: str | None
    recipe: Recipe

    def open(self) -> "Scorer":
        forest = Forest.of(self.recipe.trees.trees) if self.recipe.trees else None
        filters = Filters.load(self.edges.files, self.filters, self.content)
        return Scorer(self.edges.open(), filters, self.recipe, forest)


@dataclass(frozen=True)
class Scorer:
    edges: Edges
    filters: Filters
    recipe: Recipe
    forest: Forest | None

    def known(self, sources: Int32s) -> Entries:
        return self.edges.of(sources, self.filters.description.known)

    def batch(self, sources: Int32s, entries: Entries) -> Batch:
        past = past_of(entries, len(sources), self.filters.description.units)
        sizes, repeats = 1 + past.by_source(past.strengths), self.recipe.options.repeats
        return Batch(self.edges.stored, self.filters, repeats, sources, past, sizes)

    def batches(self, sources: Int32s) -> Iterator[Batch]:
        for start in range(0, len(sources), BATCH):
            checkpoint()
            some = sources[start : start + BATCH]
            yield self.batch(some, self.known(some))

    def lists(self, batch: Batch, length: int) -> Lists:
        items, signals = self.candidates(batch, max(length, CANDIDATES))
        return ordered(items, self.scores(batch, items, signals), length)

    def candidates(self, batch: Batch, count: int) -> tuple[Int32s, Signals]:
        pool = batch.pool(max(count - CANDIDATES, 0))
        signals = self.signals(batch, pool)
        best = best_first(np.where(pool < 0, -np.inf, signals[MIX]), count)
        places = best + np.arange(len(pool))[:, None] * pool.shape[1]
        names = list(signals) if self.recipe.options.trees else [MIX]
        return pool.take(places), {
            name: signals[name].take(places) if signals[name].shape == pool.shape else signals[name]
            for name in names
        }

    def signals(self, batch: Batch, wanted: Int32s) -> Signals:
        signals = batch.signals(wanted)
        scores = mixed(self.recipe.mix, signals, self.edges.stored.one_graph)
        scores[batch.blank] = self.filters.popularity[wanted[batch.blank]]
        return signals | {MIX: scores}

    def scores(self, batch: Batch, wanted: Int32s, signals: Signals) -> Float32s:
        if not (self.forest and self.recipe.trees):
            return signals[MIX]
        columns = tree_columns(
            batch.with_further_signals(wanted, signals), self.recipe.trees.columns
        )
        scores = self.forest.scores(columns).reshape(wanted.shape) + tree_start(signals[MIX])
        return np.where(batch.blank[:, None], signals[MIX], scores)


def mix_terms(mix: Mix, signals: Signals, one_graph: bool) -> Signals:
    tilted = tilt_base(signals, one_graph) ** np.float32(mix.tilt)
    return {
        name: signals[name] * np.float32(weight / mix.spreads[name]) * tilted
        for name, weight in mix.weights.items()
    }


def mixed(mix: Mix, signals: Signals, one_graph: bool) -> Float32s:
    total = np.zeros_like(signals["target_size"])
    for name, weight in mix.weights.items():
        total += signals[name] * np.float32(weight / mix.spreads[name])
    return total * tilt_base(signals, one_graph) ** np.float32(mix.tilt) if mix.tilt else total


def tilt_base(signals: Signals, one_graph: bool) -> Float32s:
    """In one graph both ends count, so that a pair scores alike from either."""
    return signals["target_size"] * signals["source_size"] if one_graph else signals["target_size"]


def tree_columns(signals: Signals, names: list[str]) -> Float32s:
    """A row for each signal, and a column for each pair."""
    columns = np.empty((len(names), *signals[MIX].shape), np.float32)
    for column, name in zip(columns, names, strict=True):
        column[:] = signals[name]
    return columns.reshape(len(names), -1)


def tree_start(mix: Float32s) -> Float32s:
    """What the trees add to. It also tells apart the pairs that end in the same leaves."""
    return np.asarray(np.arcsinh(mix) - np.float32(6))


def ordered(items: Int32s, scores: Float32s, length: int) -> Lists:
    best = best_first(np.where(items < 0, -np.inf, scores), length)
    shape = len(items), length
    lists = Lists(np.full(shape, -1, np.int32), np.zeros(shape, np.float32))
    lists.items[:, : best.shape[1]] = np.take_along_axis(items, best, 1)
    lists.scores[:, : best.shape[1]] = np.take_along_axis(scores, best, 1)
    lists.scores[lists.items < 0] = 0
    return lists
