"""S on a GPU, through torch. The edges stay on the device, and the panels stream through it."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from hopline._arrays import Float32s
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.panels import PANEL_WIDTHS
from hopline.workers.runtime.devices import check_device, device_memory
from hopline.workers.sparse.blocks import Block, deal, row_lengths
from hopline.workers.sparse.formulas import Scaling, Step, filter_steps, keeps_original, sections
from hopline.workers.sparse.halving import suits_half
from hopline.workers.sparse.kernel import RUN
from hopline.workers.sparse.packing import identity_rank

EDGES_A_SHARE = 1 << 27
"""The edges of one call. They are numbered in int32, and the call takes memory for each."""
HALF_HOPS = 2
"""Fewer than on the CPU, as `embedding_bag` also rounds the sum of each run to float16."""
_PEAK_BITS = 8
"""A run of values under 2**8 sums to less than the largest float16."""


class TorchOperator:
    """A `PanelOperator` on any torch device. The same input gives the same bits."""

    def __init__(self, blocks: Sequence[Block], scaling: Scaling, device: str) -> None:
        check_device(device)
        self.rank = identity_rank(len(scaling.left))
        self._device = device
        # `embedding_bag` would want the weights in float16 too.
        self._suits_half = blocks[0].csr.weights is None and suits_half(scaling)
        count = int(row_lengths(blocks).sum()) // EDGES_A_SHARE + 1
        with device_memory("the graph's edges"):
            self._left, self._loops, self._right = (
                torch.tensor(values, device=device)[:, None]
                for values in (scaling.left, scaling.loops, scaling.right)
            )
            self._shares = [_Share(share, device) for share in deal(blocks, count)]

    def smooth(
        self, panels: list[Float32s], steps: Sequence[Step], checkpoint: Callable[[], None]
    ) -> Iterator[Float32s]:
        """It leaves the working space untouched, so that takes no memory."""
        panel = torch.from_numpy(panels[0])
        with device_memory("a panel beside the graph's edges"):
            for result in self._kept(panel.to(self._device, copy=True), steps, checkpoint):
                panel.copy_(result)
                yield panels[0]

    def apply(self, x: Tensor, spec: PropagationSpec) -> Tensor:
        """`spec`'s filter of a matrix that is on the device, and stays there."""
        (nodes, columns), width = x.shape, PANEL_WIDTHS[-1]
        with device_memory("the result beside the graph's edges"):
            result = x.new_empty(nodes, sections(spec), columns)
            if keeps_original(spec):
                result[:, 0] = x
            for first in range(0, columns, width):
                span = slice(first, first + width)
                panel = x[:, span].to(self._device, torch.float32).contiguous()
                kept = self._kept(panel, filter_steps(spec), lambda: None)
                for section, values in enumerate(kept, 1 if keeps_original(spec) else 0):
                    result[:, section, span] = values
        return result.flatten(1)

    def _kept(
        self, original: Tensor, steps: Sequence[Step], checkpoint: Callable[[], None]
    ) -> Iterator[Tensor]:
        current = original
        for number, step in enumerate(steps, -len(steps)):
            checkpoint()
            source = current * self._right
            current = source * self._loops
            half = step.half and self._suits_half and number >= -HALF_HOPS
            source, scales = _halved(source) if half else (source, None)
            for share in self._shares:
                sums = share.sums(source)
                current[share.rows] += sums if scales is None else sums.mul_(scales)
            current *= self._left * step.smoothed
            if step.original:
                current.add_(original, alpha=step.original)
            if step.kept:
                yield current


class _Share:
    """Consecutive rows of A, each cut into runs of up to RUN edges.

    A run is summed in float32, and a row's runs in float64. That keeps hubs exact, and evens out
    the GPU's work. `embedding_bag` adds in a fixed order, which a sparse product doesn't.
    """

    def __init__(self, blocks: Sequence[Block], device: str) -> None:
        def joined(name: str) -> Tensor:
            arrays = (getattr(csr, name)[csr.indptr[0] : csr.indptr[-1]] for _, csr in blocks)
            return torch.cat([torch.tensor(array, device=device) for array in arrays])

        self.rows = slice(blocks[0].first, blocks[-1].rows.stop)
        self._sources = joined("indices")
        self._weights = None if blocks[0].csr.weights is None else joined("weights")
        lengths = torch.tensor(row_lengths(blocks).astype(np.int32), device=device)
        counts = (lengths + RUN - 1) // RUN
        self._first_runs = _starts(counts)
        self._runs = torch.arange(int(counts.sum()), dtype=torch.int32, device=device)
        shifts = _starts(lengths) - self._first_runs.long() * RUN
        self._first_edges = (shifts.repeat_interleave(counts) + self._runs.long() * RUN).int()

    def sums(self, source: Tensor) -> Tensor:
        runs = embedding_bag(
            self._sources, source, self._first_edges, mode="sum", per_sample_weights=self._weights
        )
        return embedding_bag(self._runs, runs.double(), self._first_runs, mode="sum")


def _halved(panel: Tensor) -> tuple[Tensor, Tensor]:
    """As float16, and the power of two that each column was divided by. It overwrites `panel`."""
    peaks = torch.linalg.vector_norm(panel, float("inf"), 0)
    if not peaks.isfinite().all():
        return panel, torch.ones_like(peaks)
    exponents = (torch.frexp(peaks).exponent - _PEAK_BITS).clamp(min=-126)
    scales = ((exponents + 127) << 23).view(torch.float32)
    return panel.div_(scales).half(), scales


def _starts(lengths: Tensor) -> Tensor:
    return lengths.cumsum(0, dtype=torch.int32) - lengths
