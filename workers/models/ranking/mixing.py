"""Choosing the weight of each filter, one at a time, on edges that the filters don't know."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hopline._arrays import Float32s, Float64s, Int32s, Int64s, Mask
from hopline.workers.models.ranking.edges import StoredEdges
from hopline.workers.models.ranking.kernels import ndcg_of_hits
from hopline.workers.models.ranking.metrics import GAINS, ideal_gains, surely_gains, truth_of
from hopline.workers.models.ranking.pasts import HALF_LIVES
from hopline.workers.models.ranking.records import Mix
from hopline.workers.models.ranking.schedule import Period
from hopline.workers.models.ranking.scorer import StoredScorer, tilt_base
from hopline.workers.models.ranking.signals import BANDS
from hopline.workers.models.ties import best_of
from hopline.workers.runtime.cancellation import checkpoint

WEIGHTS = (0.0, 0.0625, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
TILTS = (-0.3, -0.2, -0.1, 0.0, 0.1, 0.2, 0.3, 0.5)
PASSES = 3
MARGIN = 1.0
"""The standard errors by which a change must gain."""


class Pools(NamedTuple):
    """The pools of some sources. A row stands for a source, and a column for a target."""

    signals: Float32s
    """A matrix for each signal of the mix."""
    log_sizes: Float32s
    present: Mask
    hits: Mask
    counts: Int64s
    """Each source's true targets, in its pool or not."""


def first_weights(edges: StoredEdges, repeats: bool) -> dict[str, float]:
    """Every signal that the mix may use, with the weight that it has until another gains."""
    weights = {"neighbours": 0.5, "damped_neighbours": 0.5}
    weights |= {f"{name}_frequencies": 0.25 for name in BANDS}
    if edges.one_graph:
        weights = dict.fromkeys(weights, 0.0) | {"damped_neighbours": 0.125}
        weights |= {"two_hops": 0.0, "resource_allocation": 0.25}
    else:
        weights["popularity"] = 0.0625
    if edges.timed:
        weights |= {"recent_neighbours": 0.25, "latest_popularity": 0.25, "recent_popularity": 0.0}
    if edges.features:
        weights["features"] = 2.0 if edges.one_graph else 0.5
    if repeats:
        weights["own_past"] = 2.0
        weights |= {f"own_{name}_past": 1.0 for name in HALF_LIVES if edges.timed}
    return weights


def gather_pools(stored: StoredScorer, period: Period, sources: Int32s) -> list[Pools]:
    """A task."""
    scorer, repeats = stored.open(), stored.recipe.options.repeats
    found = []
    for batch in scorer.batches(sources):
        pool, truth = batch.pool(), truth_of(scorer.edges, batch.sources, period, repeats)
        signals, kept = batch.signals(pool), ~batch.blank
        mixed = np.stack([signals[name][kept] for name in first_weights(stored.edges, repeats)])
        log_sizes = np.log(tilt_base(signals, stored.edges.one_graph)[kept])
        present, hits = pool[kept] >= 0, truth.hits(pool)[kept]
        found.append(Pools(mixed * present, log_sizes, present, hits, truth.counts[kept]))
    return found


def choose_mix(pools: Sequence[Pools], weights: dict[str, float]) -> Mix:
    """Raise the NDCG. A change that chance could explain is not made."""
    pools = [pool for pool in pools if len(pool.counts)]
    if not pools:
        return Mix(weights=weights, spreads=dict.fromkeys(weights, 1.0))
    spreads = _spreads(pools)
    search = _Search(pools, spreads)
    chosen = np.array([*weights.values(), 0.0])
    best = search.quality(search.total(chosen), chosen[-1])
    # Only its features lead to a new target, and validation may have had none.
    needed = [name == "features" for name in [*weights, "tilt"]]
    for _ in range(PASSES):
        before = chosen.copy()
        for place in range(len(chosen)):
            checkpoint()
            changes = search.changes(chosen, place, needed[place])
            value, found = best_of(changes, lambda one: (-one[1].mean(),))
            if surely_gains(found, best, MARGIN):
                chosen[place], best = value, found
        if (chosen == before).all():
            break
    kept = {name: float(one) for name, one in zip(weights, chosen[:-1], strict=True) if one}
    named = dict(zip(weights, spreads.tolist(), strict=True))
    return Mix(weights=kept, spreads={name: named[name] for name in kept}, tilt=chosen[-1])


def _spreads(pools: Sequence[Pools]) -> Float32s:
    """Each signal's standard deviation within a pool, on average."""
    total, count = np.zeros(len(pools[0].signals)), 0
    for pool in pools:
        sizes = np.maximum(pool.present.sum(1), 1)
        means = pool.signals.sum(2) / sizes
        deviations = (pool.signals - means[..., None].astype(np.float32)) * pool.present
        total += np.sqrt((deviations**2).sum(2) / sizes).sum(1)
        count += len(sizes)
    return np.where(total / count > 1e-12, total / count, 1).astype(np.float32)


class _Search:
    """The pools that hold a true target. No mix changes how the others fare."""

    def __init__(self, pools: Sequence[Pools], spreads: Float32s) -> None:
        useful = [pool.hits.any(1) for pool in pools]
        pairs = list(zip(pools, useful, strict=True))
        self._signals = [
            np.concatenate([pool.signals[at][rows] for pool, rows in pairs]) / spread
            for at, spread in enumerate(spreads)
        ]
        self._log_sizes = np.concatenate([pool.log_sizes[rows] for pool, rows in pairs])
        present = np.concatenate([pool.present[rows] for pool, rows in pairs])
        self._absent = np.where(present, np.float32(0), np.float32(-np.inf))
        hits = np.concatenate([pool.hits[rows] for pool, rows in pairs])
        self._hits = [np.ascontiguousarray(places) for places in hits.nonzero()]
        self._ideal = ideal_gains(np.concatenate([pool.counts[rows] for pool, rows in pairs]))

    def total(self, weights: Float64s) -> Float32s:
        total = self._absent.copy()
        for signal, weight in zip(self._signals, weights[:-1], strict=True):
            if weight:
                total += signal * np.float32(weight)
        return total

    def quality(self, total: Float32s, tilt: float) -> Float64s:
        return self._ndcg(total * self._tilted(tilt))

    def changes(
        self, chosen: Float64s, place: int, needed: bool
    ) -> Iterator[tuple[float, Float64s]]:
        """Each value for one weight, or for the tilt, with the NDCG that it gives each source."""
        if place == len(self._signals):
            total = self.total(chosen)
            yield from ((tilt, self.quality(total, tilt)) for tilt in TILTS)
            return
        others, tilted = chosen.copy(), self._tilted(chosen[-1])
        others[place] = 0
        rest, own = self.total(others) * tilted, self._signals[place] * tilted
        for weight in WEIGHTS if others[:-1].any() and not needed else WEIGHTS[1:]:
            yield weight, self._ndcg(rest + own * np.float32(weight))

    def _tilted(self, tilt: float) -> Float32s:
        return np.asarray(np.exp(self._log_sizes * np.float32(tilt)))

    def _ndcg(self, scores: Float32s) -> Float64s:
        gains = ndcg_of_hits(scores, self._hits[0], self._hits[1], GAINS.astype(np.float32))
        # The 0 gives a mean to pools without any hit.
        return np.append(gains / self._ideal, 0)
