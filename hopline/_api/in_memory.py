"""`hopline.propagate` and `hopline.Operator`: the kernel on arrays, with no store."""

import os
from collections.abc import Callable, Sized
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import scipy.sparse as sp

from hopline._api.matrices import is_edge_index, is_on_gpu, to_csr, to_features
from hopline._arrays import Float32s, Float64s, Floats, Int32s, Int64s, Mask
from hopline._halves import for_native
from hopline._native import frozen, native
from hopline.errors import InputError
from hopline.specs.compute import ComputeSpec
from hopline.specs.propagation import Filter, Normalization, Precision, PropagationSpec, SelfLoops
from hopline.storage.arrays.csr import Csr
from hopline.storage.arrays.panels import PANEL_WIDTHS
from hopline.workers.runtime.devices import check_device
from hopline.workers.sparse import direct
from hopline.workers.sparse.blocks import Block, deal
from hopline.workers.sparse.formulas import (
    Scaling,
    filter_steps,
    is_linear,
    keeps_original,
    mostly_half,
    sections,
)
from hopline.workers.sparse.layout import cache_share, choose_layout
from hopline.workers.sparse.operator import CpuOperator, PanelOperator, panels_needed
from hopline.workers.sparse.packing import SpacePool, pack, padded_width, unpack
from hopline.workers.sparse.threads import even_spans, in_threads

if TYPE_CHECKING:
    from hopline.workers.sparse.cuda import TorchOperator

Features = TypeVar("Features")

_WIDTH = PANEL_WIDTHS[-1]
_WORK_A_THREAD = 1 << 17
"""Fewer edges and nodes than this are done before another thread has started."""


class Operator:
    """S for one graph, prepared once so that `operator @ features` is as fast as it can be.

    `adjacency` is a SciPy sparse matrix or a torch sparse tensor, whose row i gathers from its
    columns, or a PyG `edge_index`, whose row 0 is the source. Nothing is symmetrised, and repeated
    entries add up. An `edge_index` may come with `edge_weight` and `num_nodes`; without that, rows
    of features past its last node are nodes with no edges. `workers` is the number of cores.
    `precision="half"` rounds the features to float16 as it gathers them, which is faster. Between
    products it keeps its working memory, which is up to 256 bytes a node.
    """

    __array_ufunc__ = None

    def __init__(
        self,
        adjacency: Any,
        normalization: Normalization = "symmetric",
        self_loops: SelfLoops = "fill",
        *,
        edge_weight: Any = None,
        num_nodes: int | None = None,
        workers: int | None = None,
        device: str = "cpu",
        precision: Precision = "single",
    ) -> None:
        options = {"hops": 1, "normalization": normalization, "self_loops": self_loops}
        self._spec = PropagationSpec.parse(options | {"precision": precision})
        self._device = device
        self._open_ended = num_nodes is None and is_edge_index(adjacency)
        # A copy, as a small graph is used as it lies, and its owner may change it later.
        matrix = to_csr(adjacency, edge_weight, num_nodes).copy()
        self._smoother = _Smoother(matrix, self._spec, float("inf"), workers, device)

    @property
    def shape(self) -> tuple[int, int]:
        return self._smoother.nodes, self._smoother.nodes

    def __matmul__(self, features: Features) -> Features:
        """S X, of the same kind as `features`. The sums are float32."""
        nodes = self._smoother.nodes
        longer = is_on_gpu(features) and len(cast(Sized, features)) > nodes
        values, restore = _taken(features, "cpu" if longer else self._device)
        if self._open_ended and len(values) > nodes:
            unjoined = values[nodes:] * np.float32(self._spec.self_loops != "none")
            result = np.concatenate([self._smoother.apply(values[:nodes]), unjoined])
        else:
            result = self._smoother.apply(values)
        return cast(Features, restore(result))


def propagate(
    adjacency: Any,
    features: Features,
    hops: int = 2,
    normalization: Normalization = "symmetric",
    self_loops: SelfLoops = "fill",
    *,
    filter: Filter = "power",
    alpha: float = 0.1,
    edge_weight: Any = None,
    workers: int | None = None,
    device: str = "cpu",
    precision: Precision = "single",
) -> Features:
    """S^K X, or another filter, of the same kind as `features`. See `Operator` for the rest."""
    options = {"normalization": normalization, "self_loops": self_loops, "filter": filter}
    spec = PropagationSpec.parse(options | {"hops": hops, "alpha": alpha, "precision": precision})
    values, restore = _taken(features, device)
    matrix = to_csr(adjacency, edge_weight, len(values) if is_edge_index(adjacency) else None)
    uses = spec.hops * -(-values.shape[1] // _WIDTH)
    return cast(Features, restore(_Smoother(matrix, spec, uses, workers, device).apply(values)))


def _taken(features: Any, device: str) -> tuple[Any, Callable[[Any], Any]]:
    """As `to_features`, but a tensor that is on the GPU stays there."""
    if device != "cpu" and is_on_gpu(features):
        return features, lambda result: result
    return to_features(features)


class _Smoother:
    """One filter on one graph. All the threads share a panel, and so share it in the cache too."""

    def __init__(
        self,
        matrix: sp.csr_array,
        spec: PropagationSpec,
        uses: float,
        workers: int | None,
        device: str,
    ) -> None:
        if not is_linear(spec):
            raise InputError(
                f"The {spec.filter} filter needs the types of the columns, which a stored graph "
                "has. Use hopline.open(...).ingest, and then its propagate."
            )
        compute = ComputeSpec.parse({"workers": workers, "device": device})
        check_device(compute.device)
        self.nodes: int = matrix.shape[0]
        self._spec, self._spaces = spec, SpacePool(self.nodes)
        worthwhile = (matrix.nnz + self.nodes) // _WORK_A_THREAD + 1
        self._threads = threads = min(compute.workers or _cores(), worthwhile)
        if self.nodes == 0:
            return
        block, scaling = _measure(matrix, spec, threads)
        self._operator: PanelOperator
        # Kept only where it may be used, as a tiled operator has no more need of the matrix.
        sparse = compute.device == "cpu" and matrix.nnz <= direct.MOST_EDGES_A_NODE * self.nodes
        self._plain = (block, scaling) if sparse else None
        if compute.device == "cpu":
            layout = choose_layout(self.nodes, matrix.nnz, uses, cache_share(), mostly_half(spec))
            self._operator = CpuOperator([block], scaling, layout, threads, threads)
        else:
            from hopline.workers.sparse.cuda import TorchOperator

            self._operator = TorchOperator([block], scaling, compute.device)

    def apply(self, values: Any) -> Any:
        """`values` is from `_taken`."""
        if len(values) != self.nodes:
            raise InputError(
                f"The features have {len(values)} rows, and the graph has {self.nodes} nodes. "
                "Give one row for each node."
            )
        if is_on_gpu(values):
            return cast("TorchOperator", self._operator).apply(values, self._spec)
        return self._on_host(values)

    def _on_host(self, values: Floats) -> Floats:
        """float16 is converted on its way into a panel and out of it."""
        spec, total = self._spec, values.shape[1]
        plain = self._plain if total >= direct.LEAST_COLUMNS else None
        values = values.astype(np.float32, copy=False) if plain else values
        result = np.empty((self.nodes, total * sections(spec)), values.dtype)
        if keeps_original(spec):
            result[:, :total] = values
        steps = filter_steps(spec)
        if not (steps and values.size):
            return result
        if plain:
            direct.smooth_directly(*plain, steps, values, result, self._threads)
            return result

        operator, spans = self._operator, even_spans(self.nodes, self._threads)

        def load(panel: Float32s, first: int, columns: int, rows: slice) -> None:
            pack(panel, operator.rank[rows], frozen(for_native(values[rows])), first, columns)

        def save(panel: Float32s, first: int, columns: int, rows: slice) -> None:
            unpack(for_native(result[rows]), first, columns, panel, operator.rank[rows])

        with self._spaces.borrow(padded_width(min(total, _WIDTH)), panels_needed(steps)) as space:
            for first in range(0, total, _WIDTH):
                columns = min(_WIDTH, total - first)
                panels = space.panels(padded_width(columns))
                in_threads(partial(load, panels[0], first, columns), spans)
                smoothed = operator.smooth(panels, steps, lambda: None)
                for section, panel in enumerate(smoothed, 1 if keeps_original(spec) else 0):
                    in_threads(partial(save, panel, section * total + first, columns), spans)
        return result


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _measure(matrix: sp.csr_array, spec: PropagationSpec, threads: int) -> tuple[Block, Scaling]:
    """Check the entries, and find the degrees. Weights that are all 1 are left out."""
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"The adjacency holds {matrix.dtype}. Weights must be real numbers.")
    kinds = ((matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, np.float32))
    block = Block(0, Csr(*(frozen(np.ascontiguousarray(*kind)) for kind in kinds)))
    degrees, looped = np.empty(matrix.shape[0]), np.zeros(matrix.shape[0], np.bool_)

    def scan(share: list[Block]) -> tuple[int, bool]:
        return _scan(share[0].first, *share[0].csr, degrees, looped)

    faults, plain = zip(*in_threads(scan, deal([block], threads)), strict=True)
    if rows := [row for row in faults if row >= 0]:
        raise InputError(
            f"An edge into node {rows[0]} has a negative, NaN or infinite weight, or comes from a "
            "node that doesn't exist. Correct it or leave it out."
        )
    scaling = Scaling.of(degrees, looped, spec.normalization, spec.self_loops)
    return Block(0, block.csr._replace(weights=None)) if all(plain) else block, scaling


@native
def _scan(
    first: int, indptr: Int64s, indices: Int32s, weights: Any, degrees: Float64s, looped: Mask
) -> tuple[int, bool]:
    """Fill in the degrees and loops. Gives the first faulty row or -1, and if all weights are 1."""
    plain, nodes = True, np.uint32(len(degrees))
    for row in range(len(indptr) - 1):
        start, stop, node = (
            np.uint64(indptr[row]),
            np.uint64(indptr[row + 1]),
            np.int32(first + row),
        )
        loops, outside, other = False, False, False
        for edge in range(start, stop):
            loops |= indices[edge] == node
            outside |= bool(np.uint32(indices[edge]) >= nodes)
            other |= weights[edge] != np.float32(1)
        degree = float(stop - start)
        if other:
            plain, degree, loops = False, 0.0, False
            for edge in range(start, stop):
                loops |= indices[edge] == node and weights[edge] != 0  # a stored zero is no loop
                degree += weights[edge]
                outside |= weights[edge] < 0
        if outside or not np.isfinite(degree):
            return first + row, plain
        degrees[node], looped[node] = degree, loops
    return -1, plain
