"""What the filters say of a source and a target, and which targets they propose.

A signal is a number for a pair. It doesn't depend on the other candidates, so a pair has the same
score in a list and on its own.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hopline._arrays import Float32s, Int32s, Mask
from hopline.storage.arrays.csr import Csr
from hopline.workers.models.ranking.edges import StoredEdges
from hopline.workers.models.ranking.filters import (
    MOST_STEPS,
    Filters,
    Vectors,
    alone,
    from_lists,
)
from hopline.workers.models.ranking.kernels import best_of_product, dots, sum_rows, union, walk
from hopline.workers.models.ranking.pasts import HALF_LIVES, OLDEST, Past

Signals = dict[str, Float32s]
"""Each has a row for each source, and a column for each target or one for them all."""

POOL = 512
"""The targets that the filters score for a source."""
PEERS = 100
MOST_PEER_STEPS = 128
BANDS = {"lowest": 16, "lower": 4, "low": 2, "all": 1}
"""The frequencies are summed up to their number divided by each of these."""
RATIOS = (
    ("lowest_frequencies", "damped_neighbours"),
    ("lower_frequencies", "damped_neighbours"),
    ("middle_frequencies", "source_all_frequencies"),
    ("closest_neighbour", "neighbours"),
    ("neighbour_count", "source_size"),
    ("peers", "source_peers"),
    ("peer_count", "target_size"),
)
"""Trees would need many splits to see these."""


@dataclass(frozen=True)
class Batch:
    """Some sources, and what the filters make of their pasts. A negative source is new."""

    edges: StoredEdges
    filters: Filters
    repeats: bool
    sources: Int32s
    past: Past
    sizes: Float32s
    """1 + the sum of each one's strengths."""
    given_extra: tuple[tuple[int, Float32s], ...] = ()
    """Rows whose source's own features are not the stored ones."""

    @cached_property
    def blank(self) -> Mask:
        """The sources of which nothing is known."""
        blank = np.diff(self.past.indptr) == 0
        if self.edges.one_graph and (content := self.filters.content):
            blank &= (self.sources < 0) | (content.vectors.scales[self._nodes] == 0)
        return np.asarray(blank)

    @cached_property
    def forbidden(self) -> Csr:
        """What each source may not be offered."""
        own = alone(self.sources if self.edges.one_graph else np.full_like(self.sources, -1))
        if self.repeats:
            return own
        places = self.past.indptr[:-1][np.diff(own.indptr) > 0]
        targets = np.insert(self.past.targets, places, own.indices)
        return Csr(self.past.indptr + own.indptr, targets, None)

    def pool(self, more: int = 0) -> Int32s:
        """What each filter likes best, and then the best sellers."""
        filters, width = self.filters, self.edges.targets
        plain, damped, recent = self._channels
        lists, walks = [], []
        if self.repeats:
            own = self.past.faded.get("earlier", self.past.totals)
            rows = alone(np.arange(self.past.height, dtype=np.int32))
            whole = rows, self.past.csr(own), width, self.forbidden, POOL // 2, width
            lists.append(best_of_product(*whole)[0])
        if self.edges.one_graph:
            walks.append((self.past.csr(damped), filters.forward, POOL // 4))
        if content := filters.content:
            walks.append((self.past.csr(plain + recent), content.nearest, POOL // 8))
            if self.edges.one_graph:
                walks.append((alone(self.sources), content.nearest, POOL // 8))
        sellers = POOL // (4 if self.edges.timed else 16)
        taken = sellers + sum(keep for _, _, keep in walks) + self.repeats * POOL // 2
        keep = max(POOL - taken, POOL // 2) + more
        weights = self.past.csr(plain + recent if self.edges.timed else plain)
        walks.append((weights, filters.neighbours, keep))
        lists += [
            best_of_product(a, b, width, self.forbidden, keep, MOST_STEPS)[0]
            for a, b, keep in walks
        ]
        length = min(sellers + sum(some.shape[1] for some in lists), width)
        return union(lists, filters.popular, self.forbidden, width, length)

    def signals(self, wanted: Int32s) -> Signals:
        """Those that the mix may use, and some that come at no cost."""
        found = self._of_neighbours(wanted) | self._of_frequencies(wanted)
        found |= {name: values[wanted] for name, values in self.filters.statistics.items()}
        found["target_size"] = self.filters.sizes[wanted]
        found["source_size"] = self.sizes[:, None]
        if self.edges.one_graph:
            found |= self._of_common_neighbours(wanted)
        if content := self.filters.content:
            found["features"] = self._likeness(content.vectors, wanted)
        if self.repeats:
            found |= self._of_own_past(wanted)
        return found

    def with_further_signals(self, wanted: Int32s, signals: Signals) -> Signals:
        """With those that only the trees read."""
        past, found = self.past, signals | self._of_peers(wanted)
        found["target_frequencies"] = self.filters.frequencies.scales[wanted]
        found["target_square"] = self.filters.squares[wanted]
        found["source_rarity"] = past.by_source(self._channels[1])[:, None]
        found["middle_frequencies"] = found["all_frequencies"] - found["lower_frequencies"]
        for above, below in RATIOS:
            ratio = found[above] / (np.abs(found[below]) + 1e-9)
            found[f"{above}_per_{below}"] = np.asarray(ratio, np.float32)
        if self.edges.timed:
            for name, values in past.faded.items():
                found[f"source_{name}_edges"] = past.by_source(values)[:, None]
            found["source_age"] = self._least_ages[:, None]
        if self.repeats:
            repeated = past.by_source((past.counts > 1).astype(np.float32))
            found["source_repeat_rate"] = (repeated / (np.diff(past.indptr) + 1))[:, None]
        if self.filters.extra is not None:
            extra = np.where(self.sources[:, None] < 0, np.nan, self.filters.extra[self._nodes])
            for row, values in self.given_extra:
                extra[row] = values
            found |= {f"extra_{at}": extra[:, at, None] for at in range(extra.shape[1])}
        return found

    def edge_by_edge(self, some: slice) -> "Batch":
        """Of one source: a row for each of some targets, which weighs what it does among all."""
        past = self.past.apart(some)
        sources, sizes = np.full(past.height, -1, np.int32), self.sizes.repeat(past.height)
        split = replace(self, sources=sources, past=past, sizes=sizes)
        vars(split)["_channels"] = np.ascontiguousarray(self._channels[:, some])
        return split

    @cached_property
    def _nodes(self) -> Int32s:
        return np.maximum(self.sources, 0)

    @cached_property
    def _least_ages(self) -> Float32s:
        least = np.full(self.past.height, np.inf, np.float32)
        if self.past.ages is not None:
            np.minimum.at(least, self.past.rows, self.past.ages)
        return np.minimum(least, np.float32(OLDEST))

    @cached_property
    def _channels(self) -> Float32s:
        """Three weights for each entry of the past: plain, damped and recent."""
        past = self.past
        sizes, target_sizes = self.sizes[past.rows], self.filters.sizes[past.targets]
        plain = past.strengths / sizes
        if self.edges.one_graph:  # a row of S, so that both ends of a pair count alike
            damped = past.strengths / np.sqrt(sizes * target_sizes)
        else:
            damped = plain / self.filters.dampers[past.targets]
        if past.ages is None:
            return np.stack([plain, damped, plain / target_sizes])
        recent = np.exp2((self._least_ages[past.rows] - past.ages) / HALF_LIVES["latest"])
        return np.stack([plain, damped, recent / past.by_source(recent)[past.rows]])

    def _undamped(self, values: Float32s, wanted: Int32s) -> Float32s:
        return values if self.edges.one_graph else values * self.filters.dampers[wanted]

    def _walk(self, matrix: Csr, wanted: Int32s, channels: Float32s) -> Float32s:
        return walk(self.past.csr(), channels, matrix, self.edges.targets, wanted, MOST_STEPS)

    def _of_neighbours(self, wanted: Int32s) -> Signals:
        sums = self._walk(self.filters.neighbours, wanted, self._channels)
        return {
            "neighbours": sums[0],
            "damped_neighbours": self._undamped(sums[1], wanted),
            "recent_neighbours" if self.edges.timed else "rare_neighbours": sums[2],
            "closest_neighbour": sums[3],
            "neighbour_count": sums[4],
        }

    def _of_frequencies(self, wanted: Int32s) -> Signals:
        vectors = self.filters.frequencies
        queries = sum_rows(self.past.csr(self._channels[1]), *vectors)
        ends = [-(-vectors.steps.shape[1] // share) for share in BANDS.values()]
        sums = self._undamped(dots(queries, *vectors, wanted, ends), wanted)
        found = {f"{name}_frequencies": one for name, one in zip(BANDS, sums, strict=True)}
        lengths = np.sqrt(np.cumsum(queries**2, 1))
        found["source_lower_frequencies"] = lengths[:, ends[1] - 1, None]
        found["source_all_frequencies"] = lengths[:, -1, None]
        return found

    def _of_common_neighbours(self, wanted: Int32s) -> Signals:
        past, (_, damped, recent) = self.past, self._channels
        roots = np.sqrt(self.filters.sizes[past.targets])
        channels = np.stack([damped, past.strengths / roots, recent])
        sums = self._walk(self.filters.forward, wanted, channels)
        return {
            "two_hops": sums[0],
            "resource_allocation": sums[1] * np.sqrt(self.filters.sizes[wanted]),
            "recent_two_hops" if self.edges.timed else "rare_two_hops": sums[2],
            "common_neighbours": sums[4],
        }

    def _likeness(self, vectors: Vectors, wanted: Int32s) -> Float32s:
        """The mean cosine with the source's targets, or in one graph with the source itself."""
        queries = sum_rows(self.past.csr(self._channels[0]), *vectors)
        if self.edges.one_graph:
            own = sum_rows(alone(self.sources), *vectors)
            queries = np.where(own.any(1, keepdims=True), own, queries)
        return np.asarray(dots(queries, *vectors, wanted, [vectors.steps.shape[1]])[0])

    def _of_own_past(self, wanted: Int32s) -> Signals:
        past, places = self.past, self.past.find(wanted)

        def own(values: Float32s, otherwise: float = 0) -> Float32s:
            return np.append(values, np.float32(otherwise))[places]

        found = {"own_past": own(np.log2(1 + past.totals)), "own_count": own(past.counts)}
        found |= {f"own_{name}_past": own(np.log2(1 + one)) for name, one in past.faded.items()}
        if past.ages is not None:
            found["own_age"] = own(past.ages, OLDEST)
            found["own_age_beyond_last"] = own(past.ages - self._least_ages[past.rows], OLDEST)
            found["own_share"] = own(past.totals / (1 + past.by_source(past.totals))[past.rows])
        return found

    def _of_peers(self, wanted: Int32s) -> Signals:
        """What the sources have that are most like this one."""
        filters, past = self.filters, self.past
        scaled = past.strengths / np.sqrt(self.sizes[past.rows] * filters.sizes[past.targets])
        own, width = alone(self.sources), self.edges.sources
        nearest, values = best_of_product(
            past.csr(scaled), filters.backward, width, own, PEERS, MOST_PEER_STEPS
        )
        peers = from_lists(nearest, values)
        assert peers.weights is not None
        roots = np.sqrt(filters.source_sizes[peers.indices])
        channels = np.stack([peers.weights * roots, peers.weights, peers.weights**2 * roots])
        sums = walk(peers, channels, filters.forward, self.edges.targets, wanted, MOST_STEPS)
        target_roots = np.sqrt(filters.sizes[wanted])
        return {
            "peers": sums[0] * target_roots,
            "damped_peers": sums[1],
            "close_peers": sums[2] * target_roots,
            "closest_peer": sums[3] * target_roots,
            "peer_count": sums[4],
            "source_peers": values.sum(1, keepdims=True),
        }
