"""Scores and contributions of a head on propagated features: logits = head(f(S) X)."""

from collections.abc import Iterator
from functools import cached_property, lru_cache, partial
from itertools import product

import numpy as np

from hopline._arrays import Float64s, Floats, Int32s
from hopline.specs.answering import NewNodes
from hopline.specs.propagation import PropagationSpec
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model
from hopline.workers.inference.kind import Contributions, Edge, EdgeAllowance, Scored
from hopline.workers.inference.request_rows import check_size
from hopline.workers.ingest.reach import Scope
from hopline.workers.kinds.edge_list.score.neighbourhood import Neighbourhood, StoredNeighbourhood
from hopline.workers.kinds.edge_list.score.node_rows import NodeRows
from hopline.workers.kinds.edge_list.score.subgraph import Centres, SubgraphReader
from hopline.workers.models.linear.stored_head import Head
from hopline.workers.runtime.cancellation import checkpoint
from hopline.workers.sparse.formulas import is_linear

_MAPPED_CHUNKS = 4096


def reads_linear_features(model: ModelManifest) -> bool:
    """Whether its features are f(S) X and no more, so that weights can be applied to X first."""
    linear = is_linear(PropagationSpec(**model.propagation))
    return linear and not model.options.get("label_features")


class HeadAnswers:
    """The filter's sections lie side by side, so the first weight has a slice W_p for each."""

    def __init__(self, model: Model, spec: PropagationSpec, head: Head) -> None:
        self._around, self._head = SubgraphReader(model, spec), head
        self._graph, self._spec = self._around.graph, self._around.spec
        self.why_not_explainable = head.why_not_explainable
        self.scope = Scope(self._spec.hops, self._spec.direction, len(head.layers[0][0]))
        self._features = self._graph.features()
        self._chunk = lru_cache(_MAPPED_CHUNKS)(partial(self._features.read_chunk, mapped=True))
        weight = head.layers[0][0]
        self._weights = weight.reshape(-1, self._features.shape[1], weight.shape[1])
        sections, features, outputs = self._weights.shape
        self._projects = sections * outputs < features and not head.unit_rows

    def score(self, request: NewNodes, allowance: EdgeAllowance) -> Scored:
        new = self._around.reader.read(request)
        logits = self._logits(self._around.grown(new), allowance)
        return Scored(new.ids, logits[: len(new.ids)], new.unknown)

    def stored_logits(self, rows: Int32s, allowance: EdgeAllowance) -> Floats:
        return self._logits(self._around.stored(rows), allowance)

    def contributions(self, row: int, output: int, allowance: EdgeAllowance) -> Contributions:
        """The logit is the bias plus f_p(S)[row, j] X[j, f] W_p[f], summed over p, j and f."""
        centres, starts = self._centres(row)
        edges = self._around.unchanged()
        sides = [Neighbourhood(side, centres, self._spec, allowance) for side in edges]
        nodes = np.unique(np.concatenate([side.nodes for side in sides]))
        hops = np.full(len(nodes), self._spec.hops)
        shares = np.zeros((len(self._weights), len(nodes)))
        pieces = np.split(shares, len(starts) * len(sides))
        for own, (start, side) in zip(pieces, product(starts, sides), strict=True):
            places = nodes.searchsorted(side.nodes)
            own[:, places] = side.shares(start)
            hops[places] = np.minimum(hops[places], side.distances())
        by_node, by_feature = self._split(nodes, shares, self._weights[:, :, output])
        ids = self._around.reader.ids.take(nodes)
        bias = float(self._head.layers[0][1][output])
        return Contributions(ids, by_node, hops, self._around.encoders.names, by_feature, bias)

    def links(self, ids: list[str]) -> list[Edge]:
        return self._around.links(ids)

    @cached_property
    def _table(self) -> NodeRows:
        weight = np.hstack([*self._weights], dtype=np.float32) if self._projects else None
        return NodeRows(self._features, weight)

    def _centres(self, row: int) -> tuple[Int32s, Float64s]:
        """The nodes whose propagated features make an example's row, and each pool's shares."""
        return np.array([row], np.int32), np.ones((1, 1))

    def _logits(self, centres: Centres, allowance: EdgeAllowance) -> Floats:
        """f_p(S) X W_p is f_p(S) (X W_p), so whichever of X and X W is narrower is smoothed."""
        if not self._projects:
            return self._head.logits(self._rows(centres, allowance))
        outputs = self._weights.shape[2]
        total = np.zeros((len(centres.nodes), outputs))
        for place, section in enumerate(self._smoothed(centres, allowance)):
            first = place * outputs % section.shape[1]
            total += section[:, first : first + outputs]
        return self._head.finish(total)

    def _rows(self, centres: Centres, allowance: EdgeAllowance) -> Float64s:
        """The centres' propagated features."""
        check_size(len(centres.nodes), len(self._head.layers[0][0]))
        return np.hstack([*self._smoothed(centres, allowance)])

    def _smoothed(self, wanted: Centres, allowance: EdgeAllowance) -> Iterator[Float64s]:
        """The centres' rows of each section of the filter, of X or of that direction's X W."""
        centres, features, sides = wanted.nodes, wanted.features, wanted.edges
        own = self._table.project(features)
        width = own.shape[1] // len(sides) if self._projects else own.shape[1]
        for side, edges in enumerate(sides):
            around: Neighbourhood
            if wanted.stored and self._spec.hops:
                right = self._around.right_factors[side]
                around = StoredNeighbourhood(edges, centres, self._spec, allowance, right)
                table = self._table.whole()
            else:
                around = Neighbourhood(edges, centres, self._spec, allowance)
                table = self._table.holding(around.nodes[len(centres) :])
            first = side * width * self._projects
            yield from around.smooth(own, table, range(first, first + width))

    def _split(self, nodes: Int32s, shares: Float64s, weights: Floats) -> tuple[Float64s, Float64s]:
        """One pass over the rows of X that the sorted `nodes` have gives both sums."""
        x = self._features
        by_node, propagated = np.zeros(len(nodes)), np.zeros(weights.shape)
        cuts = nodes.searchsorted(np.arange(x.grid[0] + 1) * x.chunks[0])
        for block in np.flatnonzero(np.diff(cuts)).tolist():
            own = slice(cuts[block], cuts[block + 1])
            offsets = nodes[own] - x.span(block).start
            for panel in range(x.grid[1]):
                checkpoint()
                weight = weights[:, x.span(panel, 1)]
                rows = self._chunk((block, panel)).take(offsets, 0)[:, : weight.shape[1]]
                rows = rows.astype(np.float64)
                by_node[own] += (shares[:, own] * (weight @ rows.T)).sum(0)
                propagated[:, x.span(panel, 1)] += shares[:, own] @ rows
        length = self._head.lengths(propagated.reshape(1, -1)).item() if self._head.unit_rows else 1
        return by_node / length, (propagated * weights).sum(0) / length
