"""The one type of sparse matrix. It is here so that the store and the kernels can share it."""

from typing import NamedTuple

import numpy as np

from hopline._arrays import Float32s, Int32s, Int64s


class Csr(NamedTuple):
    """Compressed sparse rows. In an adjacency, a row lists the nodes that it gathers from."""

    indptr: Int64s
    """Row r has the entries from indptr[r] up to indptr[r + 1]. It needn't start at 0."""
    indices: Int32s
    weights: Float32s | None
    """None where every entry is 1."""

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    def rows(self, start: int, stop: int) -> "Csr":
        """Some consecutive rows, without a copy."""
        return Csr(self.indptr[start : stop + 1], self.indices, self.weights)


def ranges(starts: Int64s, lengths: Int64s) -> Int64s:
    """All of `range(start, start + length)`, end to end."""
    shifts = np.repeat(starts - lengths.cumsum() + lengths, lengths)
    return np.asarray(shifts + np.arange(lengths.sum()))
