"""How well lists find the true targets, among all targets, and how well two simple rules do."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hopline._arrays import Float64s, Int32s, Int64s, Mask
from hopline.workers.models.ranking.edges import Edges, Selection
from hopline.workers.models.ranking.kernels import union
from hopline.workers.models.ranking.pasts import pair_keys
from hopline.workers.models.ranking.records import Figures
from hopline.workers.models.ranking.schedule import Period
from hopline.workers.models.ranking.signals import Batch

DEPTH, SHORT = 20, 10
GAINS = (1 / np.log2(np.arange(DEPTH) + 2)).astype(np.float64)


class Truth(NamedTuple):
    """The distinct true targets of some sources."""

    keys: Int64s
    counts: Int64s

    def hits(self, items: Int32s) -> Mask:
        sought = pair_keys(np.arange(len(items))[:, None], items)
        keys = np.append(self.keys, np.iinfo(np.int64).max)
        return np.asarray(keys[np.searchsorted(keys, sought)] == sought)


def truth_of(edges: Edges, sources: Int32s, period: Period, repeats: bool) -> Truth:
    """Without repeats, a target that the source already had is none."""

    def keys_of(selection: Selection) -> Int64s:
        entries = edges.of(sources, selection)
        return pair_keys(entries.rows, entries.targets)

    assert period.truth
    keys = np.sort(keys_of(period.truth))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    if not repeats and len(keys):
        had = np.append(np.sort(keys_of(period.known)), np.iinfo(np.int64).max)
        keys = keys[had[np.searchsorted(had, keys)] != keys]
    return Truth(keys, np.bincount(keys >> 32, minlength=len(sources)))


def measured_sources(edges: Edges, period: Period, repeats: bool) -> Int32s:
    """Those that have a true target."""
    found = [np.empty(0, np.int32)]
    for sources in edges.runs():
        found.append(sources[truth_of(edges, sources, period, repeats).counts > 0])
    sources = np.concatenate(found)
    return sources if period.sources is None else sources[np.isin(sources, period.sources)]


def ideal_gains(counts: Int64s) -> Float64s:
    return np.asarray(GAINS.cumsum()[np.minimum(counts, DEPTH) - 1])


@dataclass
class Tally:
    """Sums over sources, which tasks can make apart."""

    sums: Float64s
    """Of the sources, the recall, its square, the NDCG, the average precision and the precision."""
    covered: Mask

    @classmethod
    def empty(cls, targets: int) -> "Tally":
        return cls(np.zeros(6), np.zeros(targets, bool))

    def add(self, items: Int32s, truth: Truth) -> None:
        hits, counts = truth.hits(items[:, :DEPTH]), truth.counts
        recall, first = hits.sum(1) / counts, hits[:, :SHORT]
        ndcg = (hits * GAINS).sum(1) / ideal_gains(counts)
        precisions = first.cumsum(1) / np.arange(1, SHORT + 1)
        average = (precisions * first).sum(1) / np.minimum(counts, SHORT)
        figures = np.ones(len(items)), recall, recall**2, ndcg, average, precisions[:, -1]
        self.sums += np.sum(figures, 1)
        shown = items[:, :SHORT]
        self.covered[shown[shown >= 0]] = True


def figures_of(tallies: Iterable[Tally]) -> Figures:
    tallies = list(tallies)
    sums = np.sum([tally.sums for tally in tallies], 0)
    # Rounded, so that the order in which tasks added them up doesn't show.
    recall, square, ndcg, average, precision = (sums[1:] / sums[0]).round(10).tolist()
    error = 1.96 * math.sqrt(max(square - recall**2, 0) / max(sums[0] - 1, 1))
    return Figures(
        recall_at_20=recall,
        ndcg_at_20=ndcg,
        map_at_10=average,
        precision_at_10=precision,
        coverage=float(np.any([tally.covered for tally in tallies], 0).mean()),
        sources=int(sums[0]),
        recall_interval=(max(recall - error, 0), min(recall + error, 1)),
    )


def baseline_lists(batch: Batch) -> dict[str, Int32s]:
    """The best sellers and, with repeats, what a source had most of and then the best sellers."""
    past, own = batch.past, np.full((len(batch.sources), DEPTH), -1, np.int32)

    def filled(first: Int32s) -> Int32s:
        return union([first], batch.filters.popular, batch.forbidden, batch.edges.targets, DEPTH)

    lists = {"popular": filled(own)}
    if batch.repeats:
        ties = -batch.filters.popularity[past.targets] if past.ages is None else past.ages
        order = np.lexsort((ties, -past.totals, past.rows))
        ranks = np.arange(len(order)) - past.indptr[past.rows]
        own[past.rows[ranks < DEPTH], ranks[ranks < DEPTH]] = past.targets[order[ranks < DEPTH]]
        lists["own_past"] = filled(own)
    return lists


def surely_gains(after: Float64s, before: Float64s, errors: float) -> bool:
    """Whether the sources' mean gain is more than so many of its standard errors."""
    gains = after - before
    return len(gains) > 1 and gains.mean() > errors * gains.std(ddof=1) / math.sqrt(len(gains))
