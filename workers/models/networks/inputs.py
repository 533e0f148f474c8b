"""X, as the networks read it."""

import math
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from hopline._arrays import Int32s
from hopline.storage.arrays.chunked import Array
from hopline.workers.models.examples import SplitExamples
from hopline.workers.models.fitting import ModelInput
from hopline.workers.models.networks.sparse import Features, Sparse
from hopline.workers.runtime.context import Context
from hopline.workers.sparse.rows import Allocator, gather_rows

SPARSE_SHARE = 0.1
"""With at most this share of values that aren't zero, X is faster as a sparse matrix."""


def count_scale(model_input: ModelInput) -> float:
    """For counts and flags, what makes the mean row sum to 1, as the papers' L2 expects."""
    if model_input.graph.manifest.options.get("scale") != "auto":
        return 1.0
    total = 0.0
    for chunk in map(model_input.features.read_chunk, model_input.features.indices()):
        if chunk.min() < 0:
            return 1.0
        total += float(chunk.sum(dtype=np.float64))
    return model_input.features.shape[0] / total if total else 1.0


def hold(context: Context, values: Array, scale: float, allocator: Allocator) -> Features:
    """All of `values`, times `scale`. The form follows from the values alone, not the budget."""
    (nodes, width), filled = values.shape, 0
    for chunk in map(values.read_chunk, values.indices()):
        filled += int(np.count_nonzero(chunk))
        if filled > min(SPARSE_SHARE * nodes * width, np.iinfo(np.int32).max):
            [matrix] = gather_rows(context, values, [np.arange(nodes, dtype=np.int32)], allocator)
            return torch.from_numpy(matrix) if scale == 1 else torch.from_numpy(matrix).mul_(scale)
    indptr = np.zeros(nodes + 1, np.int32)
    columns, numbers = allocator.empty((filled,), np.int32), allocator.empty((filled,))
    for block in range(values.grid[0]):
        rows, csr = values.span(block), scipy.sparse.csr_array(values.read_block(block))
        indptr[rows.start : rows.stop + 1] = indptr[rows.start] + csr.indptr
        span = slice(indptr[rows.start], indptr[rows.stop])
        columns[span], numbers[span] = csr.indices, csr.data * np.float32(scale)
    return Sparse.of(indptr, columns, numbers, width)


def gathered(sample: Sparse, x: Features) -> Features:
    """`sample` times X, which stays sparse if it can."""
    return _smaller(sample.in_scipy @ x.in_scipy) if isinstance(x, Sparse) else sample @ x


def selected(nodes: Int32s, x: Features) -> Features:
    """Those rows of X."""
    if isinstance(x, Sparse):
        return _smaller(x.in_scipy[nodes])
    return x.index_select(0, torch.from_numpy(nodes))


def _smaller(rows: Any) -> Features:
    if rows.nnz > SPARSE_SHARE * math.prod(rows.shape):
        return torch.from_numpy(rows.toarray())
    return Sparse.of(rows.indptr, rows.indices, rows.data, rows.shape[1])


def targets_of(model_input: ModelInput, split: SplitExamples) -> Tensor:
    return torch.tensor(split.targets, dtype=torch.long, device=model_input.context.device)
