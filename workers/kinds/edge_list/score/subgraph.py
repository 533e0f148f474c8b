"""A model's own graph, open for working out the features of a few nodes."""

import threading
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hopline._arrays import Float32s, Int32s, slices
from hopline.specs.propagation import Direction, PropagationSpec
from hopline.storage.models.model import Model
from hopline.workers.inference.kind import Edge
from hopline.workers.kinds.edge_list.score.edges import GrownEdges, StoredEdges
from hopline.workers.kinds.edge_list.score.request import EncodedNodes, NodeReader
from hopline.workers.sparse.formulas import Scaling, directions
from hopline.workers.tables.encoders.fitted import Encoders

_BATCH_NODES = 1 << 16


class Centres(NamedTuple):
    """The nodes whose features are wanted."""

    nodes: Int32s
    """Distinct rows of the graph. All those past the stored ones must be among them."""
    features: Float32s
    """Their rows of X, which stand in for any that are stored."""
    edges: list[GrownEdges]
    """For each direction of the filter."""
    stored: bool = False
    """Whether the features and the edges are all just as the graph has them."""


class SubgraphReader:
    def __init__(self, model: Model, spec: PropagationSpec) -> None:
        self.graph = graph = model.graph()
        self.spec = spec
        self.encoders = Encoders.load(model.files, graph.manifest.data)
        self._stored: dict[Direction, StoredEdges] = {}
        self._opening = threading.Lock()

    @cached_property
    def reader(self) -> NodeReader:
        return NodeReader(self.graph, self.encoders)

    @cached_property
    def right_factors(self) -> list[Float32s]:
        """For each direction of the filter, `Scaling.right` of every node."""
        return [_right_factors(self._edges(way), self.spec) for way in directions(self.spec)]

    def stored(self, rows: Int32s) -> Centres:
        """Nodes of the graph, as they are."""
        return Centres(rows, self.graph.features().read_rows(rows), self.unchanged(), True)

    def unchanged(self) -> list[GrownEdges]:
        return [GrownEdges.unchanged(self._edges(way)) for way in directions(self.spec)]

    def grown(self, new: EncodedNodes) -> Centres:
        """A request's nodes, in the graph with its edges added."""
        graph = self.graph.manifest
        nodes = graph.nodes + len(new.features) - len(new.known)
        adding = graph.options["duplicates"] == "sum"
        edges = [
            GrownEdges.merged(self._edges(way), nodes, *new.entries(way, graph.directed), adding)
            for way in directions(self.spec)
        ]
        return Centres(new.rows(graph.nodes), new.features, edges)

    def links(self, ids: list[str]) -> list[Edge]:
        """The edges among some nodes, without loops, and each undirected pair once."""
        rows, links = self.reader.ids.find_text(ids), []
        for target, row in enumerate(rows.tolist()):
            weights = self._edges("in").weights_to(row, rows)
            links += [
                Edge(ids[source], ids[target], float(weights[source]))
                for source in np.flatnonzero(~np.isnan(weights)).tolist()
                if source < target or (source > target and self.graph.manifest.directed)
            ]
        return links

    def _edges(self, direction: Direction) -> StoredEdges:
        """Opened once, however many threads ask. On a patched graph that copies its totals."""
        with self._opening:
            if direction not in self._stored:
                self._stored[direction] = StoredEdges(self.graph.adjacency(direction))
            return self._stored[direction]


def _right_factors(edges: StoredEdges, spec: PropagationSpec) -> Float32s:
    factors = np.empty(len(edges), np.float32)
    for rows in slices(len(edges), _BATCH_NODES):
        totals = edges.degrees[rows], edges.looped[rows]
        factors[rows] = Scaling.of(*totals, spec.normalization, spec.self_loops).right
    return factors
