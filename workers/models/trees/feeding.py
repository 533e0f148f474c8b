"""Handing examples to LightGBM a block at a time, so that only their bins are held."""

from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from hopline.storage.arrays.chunked import Array
from hopline.workers.models.examples import SplitExamples


class StoredRows(lightgbm.Sequence):
    """Some sorted rows of a stored matrix. LightGBM asks for them in order, twice at most."""

    def __init__(self, features: Array, rows: NDArray[np.int32]) -> None:
        self._features, self._rows = features, rows
        self._block, self._values = -1, np.empty((0, 0), np.float32)
        self.batch_size = features.chunks[0]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> NDArray[Any]:
        if isinstance(index, slice):
            return self._features.read_rows(self._rows[index])
        block, offset = divmod(int(self._rows[index]), self._features.chunks[0])
        if block != self._block:
            self._block, self._values = block, self._features.read_block(block)
        row: NDArray[np.float64] = self._values[offset].astype(np.float64)
        return row


class QuietDataset(lightgbm.Dataset):
    """LightGBM bins a Sequence with these parameters alone, and would warn on standard output."""

    def get_params(self) -> dict[str, Any]:
        return super().get_params() | {"verbosity": -1}


def at_most(
    count: int, split: SplitExamples, by_class: bool, seed: int
) -> tuple[SplitExamples, NDArray[np.float64]]:
    """A sample of the examples, and for each the number of examples that it stands for.

    With `by_class` the large classes are thinned first, so that a rare one is kept whole.
    """
    if len(split) <= count:
        return split, np.ones(len(split))
    strata = split.targets if by_class else np.zeros(len(split), np.int8)
    sizes = np.bincount(strata)
    ranked = np.sort(sizes)
    # Were every class cut to the size of the k-th smallest, the sample would have so many.
    totals = np.cumsum(ranked) + ranked * np.arange(len(ranked))[::-1]
    whole = int(np.searchsorted(totals, count, "right"))
    cap = max((count - int(ranked[:whole].sum())) // (len(ranked) - whole), 1)
    rng = np.random.default_rng(seed)
    chosen = [
        rng.choice(np.flatnonzero(strata == stratum), min(size, cap), replace=False)
        for stratum, size in enumerate(sizes.tolist())
    ]
    places = np.sort(np.concatenate(chosen))
    return split.take(places), np.maximum(sizes / cap, 1)[strata[places]]
