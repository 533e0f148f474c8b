"""S on a GPU, through torch. The edges stay on the device, and the panels stream through it."""

import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from hopline._arrays import Float32s
from hopline.storage.arrays.csr import Csr
from hopline.workers.runtime.devices import device_memory
from hopline.workers.sparse.blocks import Block
from hopline.workers.sparse.formulas import Scaling, Step
from hopline.workers.sparse.kernel import RUN
from hopline.workers.sparse.packing import identity_rank


class TorchOperator:
    """A `PanelOperator` on any torch device.

    Each block is two sparse products. The first sums runs of up to RUN edges in float32, and the
    second adds each row's runs in float64. That keeps hubs exact, and evens out the GPU's work.
    """

    def __init__(self, blocks: Sequence[Block], scaling: Scaling, device: str) -> None:
        self.rank = identity_rank(len(scaling.left))
        self._device = device
        with device_memory("the graph's edges"):
            self._left, self._loops, self._right = (
                torch.tensor(values, device=device)[:, None]
                for values in (scaling.left, scaling.loops, scaling.right)
            )
            self._blocks = [(block.rows, *self._products(block.csr)) for block in blocks]

    def smooth(
        self, panels: list[Float32s], steps: Sequence[Step], checkpoint: Callable[[], None]
    ) -> Iterator[Float32s]:
        with device_memory("a panel beside the graph's edges"):
            current = original = torch.from_numpy(panels[0]).to(self._device)
            for step in steps:
                checkpoint()
                source = current * self._right
                current = source * self._loops
                for rows, runs, totals in self._blocks:
                    current[rows] += totals @ (runs @ source).double()
                current.mul_(self._left * step.smoothed).add_(original, alpha=step.original)
                if step.kept:
                    torch.from_numpy(panels[1]).copy_(current)
                    yield panels[1]

    def _products(self, csr: Csr) -> tuple[torch.Tensor, torch.Tensor]:
        edges = slice(csr.indptr[0], csr.indptr[-1])
        indptr, indices = csr.indptr - edges.start, csr.indices[edges]
        counts = -(-np.diff(indptr) // RUN)
        firsts = np.concatenate([[0], counts.cumsum()])
        numbers = np.arange(firsts[-1])
        starts = np.repeat(indptr[:-1] - firsts[:-1] * RUN, counts) + numbers * RUN
        weights = np.ones(len(indices), np.float32) if csr.weights is None else csr.weights[edges]
        return (
            self._csr(np.append(starts, len(indices)), indices, weights, len(self.rank)),
            self._csr(firsts, numbers, np.ones(len(numbers)), len(numbers)),
        )

    def _csr(
        self,
        indptr: NDArray[np.integer],
        indices: NDArray[np.integer],
        values: NDArray[np.floating],
        columns: int,
    ) -> torch.Tensor:
        rows, sources = (torch.tensor(array, dtype=torch.int32) for array in (indptr, indices))
        with warnings.catch_warnings(action="ignore"):  # torch calls its CSR layout a beta
            return torch.sparse_csr_tensor(
                rows,
                sources,
                torch.tensor(values),
                size=(len(indptr) - 1, columns),
                device=self._device,
                check_invariants=False,
            )
