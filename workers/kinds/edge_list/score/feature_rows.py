"""A few nodes' rows of a model's feature set, under any filter and with its label features.

Neighbour statistics and label features go through the same kernels as the stored ones, with the
same rounding, so that trees take the same branches.
"""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import pyarrow.compute as pc

from hopline._arrays import Float32s, Float64s, Int32s, Int64s, slices
from hopline._native import native
from hopline.storage.models.model import Model
from hopline.storage.models.training_labels import TrainingLabels
from hopline.workers.inference.kind import EdgeAllowance
from hopline.workers.kinds.edge_list.score.neighbourhood import Neighbourhood, Rings
from hopline.workers.kinds.edge_list.score.node_rows import NodeRows
from hopline.workers.kinds.edge_list.score.subgraph import Centres, SubgraphReader
from hopline.workers.propagate import label_means
from hopline.workers.propagate.names import distinct, filter_names, label_names
from hopline.workers.propagate.statistics.columns import SourceColumns, log_degrees
from hopline.workers.runtime.cancellation import checkpoint
from hopline.workers.sparse import reductions
from hopline.workers.sparse.formulas import is_linear
from hopline.workers.sparse.reductions import WIDTH_STEP, rounded
from hopline.workers.tables.arrow import from_numpy, from_texts, integers

Owners = Sequence[str | None]
"""The id by which each new node may have a training label, in row order."""


class FeatureRows:
    def __init__(self, model: Model, around: SubgraphReader) -> None:
        self._around, self._spec = around, around.spec
        self._columns = SourceColumns.of(around.encoders)
        self._labels = None
        blocks = filter_names(around.encoders, self._spec)
        if model.manifest.options.get("label_features"):
            self._labels = TrainingLabels.load(model.files, model.manifest.data)
            blocks += label_names(self._labels.names, self._spec)
        self.names = distinct(name for block in blocks for name in block)
        least = 0 if is_linear(self._spec) else 1
        self.hops = max(self._spec.hops, least, label_means.HOPS if self._labels else 0)
        """How far a node's features look."""

    def of(self, centres: Centres, owners: Owners, allowance: EdgeAllowance) -> Float32s:
        spec, linear, sections, labelled = self._spec, is_linear(self._spec), [], []
        if not linear:
            sections.append(centres.features.copy())
            self._columns.mark_rows(sections[0])
        depth = (label_means.HOPS if self._labels else 0) if linear else self.hops
        for edges in centres.edges:
            rings = Rings.around(edges, centres.nodes, depth, allowance, merged=True)
            if linear:
                near = Neighbourhood(edges, centres.nodes, spec, allowance)
                table = self._table.holding(near.nodes[len(centres.nodes) :])
                sections += [*near.smooth(centres.features, table, range(table.shape[1]))]
            else:
                counts = edges.neighbour_counts(rings.nodes[: rings.sizes[spec.hops + 1]])
                sections += self._statistics(rings, centres.features, counts)
            if self._labels:
                labelled += _label_features(rings, self._labels, self._places_of(rings, owners))
        return np.hstack(sections + labelled, dtype=np.float32)

    @cached_property
    def _table(self) -> NodeRows:
        return NodeRows(self._around.graph.features(), None)

    def _statistics(self, rings: Rings, own: Float32s, counts: Int64s) -> list[Float32s]:
        """One direction's columns. `counts` has the degree of every node that is read."""
        hops, columns, size = self._spec.hops, self._columns, len(own)
        indptr, indices, weights = rings.edges[0]
        assert weights is not None
        weighted = reductions.neighbour_weights(0, indptr, indices, weights)
        degrees = rounded(np.stack([counts[:size], weighted], 1))
        if not hops:
            return [degrees]
        others = rings.nodes[size : len(counts)]
        read = partial(_read, own, self._table.holding(others), others)
        means: list[list[Float32s]] = [[] for _ in range(hops)]
        spreads = []
        for chosen, numbers in ((columns.numbers, True), (columns.others, False)):
            width = WIDTH_STEP if numbers else 2 * WIDTH_STEP
            for first in range(0, len(chosen) + int(numbers), width):
                strip = chosen[first : first + width]
                panel, used = np.zeros((len(counts), width), np.float32), len(strip)
                panel[:, :used] = read(strip)
                columns.mark(panel[:, :used], strip, read)
                if numbers and used < width:
                    panel[:, used], used = log_degrees(counts), used + 1
                for hop in range(hops):
                    totals = _hop(rings, hops - hop, panel, used, spreads=numbers and not hop)
                    if numbers and not hop:
                        spreads.append(reductions.spreads_of(totals[:size], panel)[:, :, :used])
                    panel = reductions.means_of(totals)
                    means[hop].append(panel[:size, :used].copy())
        by_kind = zip(*spreads, strict=True)
        return [degrees, *(strip for strips in (*means, *by_kind) for strip in strips)]

    @cached_property
    def _stored_places(self) -> Int32s:
        assert self._labels
        return self._labels.places(self._around.graph)

    @cached_property
    def _absent(self) -> Int64s:
        """The training examples that the model's graph no longer has. A request may bring one."""
        assert self._labels
        present = np.zeros(len(self._labels.codes) + 1, np.bool_)
        present[self._stored_places] = True
        return np.flatnonzero(~present[:-1])

    def _places_of(self, rings: Rings, owners: Owners) -> Int32s:
        assert self._labels
        stored, nodes = self._stored_places, rings.nodes[: rings.sizes[label_means.HOPS + 1]]
        absent = self._labels.ids.take(from_numpy(self._absent))
        found = pc.index_in(from_texts([owner or "" for owner in owners]).cast(absent.type), absent)
        returned = np.append(self._absent, -1)[integers(found, -1)]
        places, new = stored.take(nodes, mode="clip"), nodes >= len(stored)
        places[new] = returned[nodes[new] - len(stored)]
        return places


def _read(own: Float32s, table: Float32s, others: Int32s, columns: Int64s) -> Float32s:
    """Sorted columns of X, for the centres and then for the other nodes."""
    if len(columns) and columns[-1] - columns[0] < len(columns):
        span = slice(columns[0], columns[-1] + 1)
        return np.concatenate([own[:, span], table[others, span]])
    return np.concatenate([own[:, columns], table[np.ix_(others, columns)]])


def _hop(
    rings: Rings, depth: int, panel: Float32s | Float64s, columns: int, spreads: bool = False
) -> Float64s:
    """The totals of the nodes in the first `depth` rings. Spreads are only for the centres."""
    checkpoint()
    width, sizes = panel.shape[1], rings.sizes
    totals = reductions.start_totals(sizes[depth], width, spreads)
    for ring, csr in enumerate(rings.edges[:depth]):
        own = totals[sizes[ring] : sizes[ring + 1]]
        added = own if not (ring and spreads) else reductions.start_totals(len(own), width, False)
        reductions.add_neighbours(added, columns, panel, sizes[ring], *csr)
        own[:, : reductions.MEAN_TOTALS] = added[:, : reductions.MEAN_TOTALS]
    return totals


def _label_features(rings: Rings, labels: TrainingLabels, places: Int32s) -> list[Float32s]:
    size, width = rings.sizes[1], len(labels.names)
    returning = _returning(rings, places)
    own, sums = labels.rows(places[:size]).astype(np.float64), np.empty((2, size, width + 1))
    for strip in slices(width + 1, WIDTH_STEP):
        panel, used = np.zeros((len(places), WIDTH_STEP)), strip.stop - strip.start
        panel[:, :used] = labels.rows(places, strip)
        for hop in range(label_means.HOPS):
            panel = _hop(rings, label_means.HOPS - hop, panel, used)[:, reductions.SUM].copy()
            sums[hop, :, strip] = panel[:size, :used]
    return [label_means.without_own(sums[hop], own, returning[hop]) for hop in range(len(sums))]


def _returning(rings: Rings, places: Int32s) -> Float64s:
    """At each hop, the weight of each centre's walks that end at its own label."""
    size = rings.sizes[1]
    returning = np.zeros((label_means.HOPS, size))
    if (places[:size] >= 0).any():
        indptr, indices, weights = rings.joined(label_means.HOPS)
        assert weights is not None
        _weigh_returns(returning, places, indptr, indices, weights)
    return returning


@native
def _weigh_returns(
    returning: Float64s, places: Int32s, indptr: Int64s, indices: Int32s, weights: Float32s
) -> None:
    for centre in range(returning.shape[1]):
        own = places[centre]
        for edge in range(indptr[centre], indptr[centre + 1] if own >= 0 else 0):
            middle, reached = indices[edge], 0.0
            if middle == centre:
                continue
            if places[middle] == own:
                returning[0, centre] += weights[edge]
            for second in range(indptr[middle], indptr[middle + 1]):
                if indices[second] != middle and places[indices[second]] == own:
                    reached += weights[second]
            returning[1, centre] += weights[edge] * reached
