"""One hop in float64 over stored matrices, for neighbour statistics and label features."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from hopline._arrays import AnyArray, Float64s
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.csr import Csr
from hopline.storage.backends.files import Files
from hopline.workers.propagate.plan import Sizes, Sweep
from hopline.workers.propagate.shared import MappedEdges
from hopline.workers.propagate.sweeps import load_chunk
from hopline.workers.sparse import reductions
from hopline.workers.sparse.reductions import WIDTH_STEP

Result = Literal["sums", "means", "spreads"]
"""Sums are kept in float64. Spreads are five matrices: the means, and those of `spreads_of`."""


class Source(Protocol):
    def load(self, edges: MappedEdges, block: int, panel: int, into: AnyArray) -> None:
        """Set every value of one row block of a panel."""


class Panels(NamedTuple):
    """How the columns of a hop are cut into panels."""

    columns: int
    width: int

    @classmethod
    def of(cls, columns: int, narrow: bool = False) -> "Panels":
        """`narrow` is for many running totals, or sources in float64."""
        return cls(columns, WIDTH_STEP if narrow or columns <= WIDTH_STEP else 2 * WIDTH_STEP)

    def span(self, panel: int) -> slice:
        return slice(panel * self.width, min((panel + 1) * self.width, self.columns))

    def array(self, files: Files, key: str, nodes: int, height: int, dtype: DTypeLike) -> Array:
        """Working space, which needs no metadata in the store."""
        chunks = height, min(self.width, self.columns)
        return Array(files, key, (nodes, self.columns), chunks, np.dtype(dtype))

    def sweep(self, sizes: Sizes, height: int, result: Result) -> Sweep:
        totals = reductions.SPREAD_TOTALS if result == "spreads" else reductions.MEAN_TOTALS
        source = self.width * (8 if result == "sums" else 4)
        finishing = self.width * (72 if result == "spreads" else 24)
        panels = -(-self.columns // self.width)
        return Sweep(
            sizes.nodes, sizes.entries, height, panels, source, 8 * totals * self.width, finishing
        )


@dataclass(frozen=True)
class NeighbourHop:
    """The `Reduction` of a sweep."""

    source: Array | Source
    panels: Panels
    result: Result
    targets: tuple[Array, ...]

    def source_row(self, panel: int) -> tuple[int, DTypeLike]:
        return self.panels.width, self.targets[0].dtype

    def load(self, edges: MappedEdges, block: int, panel: int, into: AnyArray) -> None:
        if isinstance(self.source, Array):
            load_chunk(self.source, block, panel, into)
        else:
            self.source.load(edges, block, panel, into)

    def start(self, edges: MappedEdges, block: int, panel: int) -> Float64s:
        rows, spreads = self.targets[0].span(block), self.result == "spreads"
        return reductions.start_totals(rows.stop - rows.start, self.panels.width, spreads)

    def add(self, totals: Float64s, panel: int, slab: AnyArray, first: int, csr: Csr) -> None:
        span = self.panels.span(panel)
        reductions.add_neighbours(totals, span.stop - span.start, slab, first, *csr)

    def finish(
        self, edges: MappedEdges, block: int, panel: int, totals: Float64s
    ) -> list[AnyArray]:
        if self.result == "sums":
            return [totals[:, reductions.SUM]]
        if self.result == "means":
            return [reductions.means_of(totals)]
        own = np.empty((len(totals), self.panels.width), np.float32)
        self.load(edges, block, panel, own)
        return [reductions.means_of(totals), *reductions.spreads_of(totals, own)]
