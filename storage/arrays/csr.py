"""The one type of sparse matrix. It is here so that the store and the kernels can share it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Csr(NamedTuple):
    """Compressed sparse rows. In an adjacency, a row lists the nodes that it gathers from."""

    indptr: NDArray[np.int64]
    """Row r has the entries from indptr[r] up to indptr[r + 1]. It needn't start at 0."""
    indices: NDArray[np.int32]
    weights: NDArray[np.float32] | None
    """None where every entry is 1."""

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    def rows(self, start: int, stop: int) -> "Csr":
        """Some consecutive rows, without a copy."""
        return Csr(self.indptr[start : stop + 1], self.indices, self.weights)


def ranges(starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """All of `range(start, start + length)`, end to end."""
    shifts = np.repeat(starts - lengths.cumsum() + lengths, lengths)
    return np.asarray(shifts + np.arange(lengths.sum()))
