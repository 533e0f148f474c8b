"""A stored ranker, for requests. It loads neither torch nor Dask, and threads may share it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from hopline._arrays import Float32s, Float64s, Floats, Int32s
from hopline.storage.arrays.csr import Csr
from hopline.storage.backends.files import Files
from hopline.workers.models.ranking.edges import Entries, History, StoredEdges
from hopline.workers.models.ranking.filters import alone, read_record
from hopline.workers.models.ranking.kernels import dots, sum_rows
from hopline.workers.models.ranking.memory import BATCH
from hopline.workers.models.ranking.nearest import best_first
from hopline.workers.models.ranking.records import Explanation, Ranked, Recipe
from hopline.workers.models.ranking.scorer import (
    CANDIDATES,
    MIX,
    Scorer,
    StoredScorer,
    mix_terms,
    tree_columns,
    tree_start,
)
from hopline.workers.models.ranking.signals import POOL, Batch
from hopline.workers.runtime.cancellation import checkpoint
from hopline.workers.runtime.libraries import LIGHTGBM

if TYPE_CHECKING:
    from lightgbm import Booster

_WIDEST = BATCH * POOL
"""The most pairs that are scored at once."""


def save_recipe(files: Files, prefix: str, recipe: Recipe) -> None:
    files.create(f"{prefix}/recipe.json", recipe.model_dump_json().encode())


def read_recipe(files: Files, prefix: str) -> Recipe:
    return read_record(files, f"{prefix}/recipe.json", Recipe)


def served_scorer(edges: StoredEdges, prefix: str, recipe: Recipe) -> StoredScorer:
    content = f"{prefix}/filters/content" if edges.features else None
    return StoredScorer(edges, f"{prefix}/filters", content, recipe)


@dataclass(frozen=True)
class Ranker:
    """A source is a row number, or None for a new one. `added` edges join its stored ones."""

    scorer: Scorer

    @classmethod
    def open(cls, edges: StoredEdges, prefix: str) -> Self:
        return cls(served_scorer(edges, prefix, read_recipe(edges.files, prefix)).open())

    def rank(
        self,
        source: int | None,
        added: History | None = None,
        count: int = 10,
        exclude: Int32s | None = None,
        only: Int32s | None = None,
    ) -> Ranked:
        """With nothing added and nothing left out, it is the stored list."""
        batch = self._one(source, added)
        exclude = np.empty(0, np.int32) if exclude is None else exclude
        if only is None:
            wanted = min(count + len(exclude), self.scorer.edges.stored.targets)
            items, signals = self.scorer.candidates(batch, max(wanted, CANDIDATES))
            scores = self.scorer.scores(batch, items, signals)[0]
            kept = (items[0] >= 0) & ~np.isin(items[0], exclude)
            return _best(items[0][kept], scores[kept], count)
        allowed = np.setdiff1d(only, np.append(exclude, batch.forbidden.indices)).astype(np.int32)
        return _best(allowed, self._score_all(batch, allowed), count)

    def popular(
        self, count: int = 10, exclude: Int32s | None = None, only: Int32s | None = None
    ) -> Ranked:
        return self.rank(None, None, count, exclude, only)

    def edges_of(self, source: int) -> Int32s:
        return np.unique(self.scorer.known(np.array([source], np.int32)).targets)

    def score_pairs(
        self, sources: Int32s, targets: Int32s, added: Mapping[int, History] | None = None
    ) -> Float32s:
        """The score that each pair would have in a list. A negative source is a new one."""
        order = np.argsort(sources, kind="stable")
        distinct, starts, lengths = np.unique(sources[order], return_index=True, return_counts=True)
        scores = np.empty(len(order), np.float32)
        # Sources with about as many pairs go together, as their rows are padded to the longest.
        waiting = np.argsort(-lengths, kind="stable")
        while len(waiting):
            checkpoint()
            longest = int(lengths[waiting[0]])
            some, waiting = np.split(waiting, [min(max(_WIDEST // longest, 1), BATCH)])
            batch = self._batch(distinct[some].astype(np.int32), added or {})
            for first in range(0, longest, _WIDEST):
                columns = np.arange(first, min(first + _WIDEST, longest))
                present = columns < lengths[some, None]
                places = order[np.where(present, starts[some, None] + columns, 0)]
                wanted = np.where(present, targets[places], -1).astype(np.int32)
                scores[places[present]] = self._score(batch, wanted)[present]
        return scores

    def explain(
        self, source: int | None, item: int, added: History | None = None, count: int = 10
    ) -> Explanation:
        scorer, batch = self.scorer, self._one(source, added)
        wanted, one_graph = np.array([[item]], np.int32), scorer.edges.stored.one_graph
        signals = scorer.signals(batch, wanted)
        score = float(scorer.scores(batch, wanted, signals)[0, 0])
        if batch.blank[0]:
            parts, bias = {"popularity": score}, 0.0
        elif (trees := scorer.recipe.trees) is None:
            terms = mix_terms(scorer.recipe.mix, signals, one_graph)
            parts, bias = {name: float(term[0, 0]) for name, term in terms.items()}, 0.0
        else:
            row = tree_columns(batch.with_further_signals(wanted, signals), trees.columns).T
            found = self._booster.predict(row, pred_contrib=True, num_threads=1, verbosity=-1)
            *values, bias = np.asarray(found)[0].tolist()
            parts = dict(zip(trees.columns, values, strict=True))
            start, usual = tree_start(np.array([signals[MIX][0, 0], 0], np.float32)).tolist()
            parts[MIX], bias = parts[MIX] + start - usual, bias + usual
        return Explanation(score, self._leading_edges(batch, item, count), parts, bias)

    def similar(self, item: int, count: int = 10) -> Ranked:
        """By the cosine of two targets' sources, of their features, or the mean of both."""
        filters = self.scorer.filters
        near, products = _row(filters.neighbours, item)
        alike = _row(filters.content.nearest, item)[0] if filters.content else near[:0]
        items = np.union1d(near, alike).astype(np.int32)
        cosines = []
        if len(near):
            lengths = np.sqrt(filters.squares[near] * filters.squares[item])
            cosines.append(np.zeros(len(items), np.float32))
            cosines[0][np.searchsorted(items, near)] = products / np.maximum(lengths, 1e-30)
        if filters.content and len(alike):
            vectors = filters.content.vectors
            query = sum_rows(alone(np.array([item], np.int32)), *vectors)
            cosines.append(dots(query, *vectors, items[None], [query.shape[1]])[0, 0])
        scores = np.mean(cosines, 0).clip(-1, 1) if cosines else np.empty(0, np.float32)
        return _best(items, scores, count)

    @cached_property
    def _booster(self) -> "Booster":
        LIGHTGBM.load()
        from lightgbm import Booster

        assert self.scorer.recipe.trees
        return Booster(model_str=self.scorer.recipe.trees.text)

    def _one(self, source: int | None, added: History | None) -> Batch:
        source = -1 if source is None else source
        return self._batch(np.array([source], np.int32), {source: added} if added else {})

    def _batch(self, sources: Int32s, added: Mapping[int, History]) -> Batch:
        parts, extra = [self.scorer.known(sources)], []
        for row, source in enumerate(sources.tolist()):
            if source in added:
                parts.append(self._entries(row, source, added[source]))
                extra += [(row, own)] if (own := added[source].extra) is not None else []
        fields = [
            None if one[0] is None else np.concatenate(one) for one in zip(*parts, strict=True)
        ]
        batch = self.scorer.batch(sources, Entries(*fields))  # type: ignore[arg-type]
        return replace(batch, given_extra=tuple(extra)) if extra else batch

    def _entries(self, row: int, source: int, history: History) -> Entries:
        """An edge without a weight is an average one, and one without a time is of the present."""
        stored, units = self.scorer.edges.stored, self.scorer.filters.description.units
        targets = np.asarray(history.targets, np.int32)

        def filled(given: Floats | None, usual: float) -> Float64s:
            values = np.full(len(targets), np.nan) if given is None else given
            return np.where(np.isnan(values), usual, values).astype(np.float64)

        weights = filled(history.weights, units.weight).astype(np.float32)
        times = filled(history.times, units.now) if stored.timed else None
        rows = np.full(len(targets), row)
        entries = Entries(rows, targets, weights if stored.weighted else None, times)
        return entries.take(targets != source) if stored.one_graph else entries

    def _score(self, batch: Batch, wanted: Int32s) -> Float32s:
        return self.scorer.scores(batch, wanted, self.scorer.signals(batch, wanted))

    def _score_all(self, batch: Batch, items: Int32s) -> Float32s:
        runs = (items[None, start : start + _WIDEST] for start in range(0, len(items), _WIDEST))
        return np.concatenate([np.empty(0, np.float32), *(self._score(batch, r)[0] for r in runs)])

    def _leading_edges(self, batch: Batch, item: int, count: int) -> Ranked:
        targets, mix = batch.past.targets, self.scorer.recipe.mix
        parts = np.zeros(len(targets), np.float32)
        for start in range(0, len(targets), POOL):
            checkpoint()
            split = batch.edge_by_edge(some := slice(start, start + POOL))
            signals = split.signals(np.full((split.past.height, 1), item, np.int32))
            for name, term in mix_terms(mix, signals, batch.edges.one_graph).items():
                if name not in batch.filters.statistics:  # those say nothing of the source
                    parts[some] += term[:, 0]
        return _best(targets[parts > 0], parts[parts > 0], count)


def _row(matrix: Csr, row: int) -> tuple[Int32s, Float32s]:
    assert matrix.weights is not None
    entries = slice(*matrix.indptr[row : row + 2])
    return matrix.indices[entries], matrix.weights[entries]


def _best(items: Int32s, scores: Float32s, count: int) -> Ranked:
    best = best_first(scores, count)
    return Ranked(items[best], scores[best])
