"""Stored rows as LightGBM reads them: a sample, to choose the bins, and then all in batches."""

from typing import Any

import lightgbm
import numpy as np

from hopline._arrays import AnyArray, Float32s, Float64s, Int32s
from hopline.storage.arrays.chunked import Array

LEAST_IN_BIN = 3
_SURELY_SAMPLED = 30
"""A sample that should have so many of a column's unusual values has enough of them for a bin."""


class StoredRows(lightgbm.Sequence):
    """Sorted rows of a stored matrix, read by blocks. LightGBM asks in order, twice at most.

    It drops a column for good that is constant in its sample. So where it takes `sampled` rows,
    the rare values of a column are written into some of those. The batches are left as they are.
    """

    def __init__(self, features: Array, rows: Int32s, sampled: int = 0) -> None:
        self._features, self._rows = features, rows
        self._block, self._values = -1, np.empty((0, 0), np.float32)
        self.batch_size = features.chunks[0]
        self._asked = 0
        self._planted: dict[int, dict[int, float]] = {}
        if 0 < sampled < len(rows):
            for place, (column, value) in enumerate(self._rare_values(sampled) * LEAST_IN_BIN):
                self._planted.setdefault(place % sampled, {})[column] = value

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> AnyArray:
        if isinstance(index, slice):
            return self._features.read_rows(self._rows[index])
        block, offset = divmod(int(self._rows[index]), self._features.chunks[0])
        if block != self._block:
            self._block, self._values = block, self._features.read_block(block)
        row: Float64s = self._values[offset].astype(np.float64)
        for column, value in self._planted.get(self._asked, {}).items():
            row[column] = value
        self._asked += 1
        return row

    def _rare_values(self, sampled: int) -> list[tuple[int, float]]:
        """For each column that nearly always has one value: its extremes, and NaN if it has any."""
        usual = np.sort(self[:: -(-len(self) // 15)], 0)
        usual = usual[len(usual) // 2]
        least, most = usual.copy(), usual.copy()
        same, missing = np.zeros((2, len(usual)), np.int64)
        for start in range(0, len(self), self.batch_size):
            values: Float32s = self[start : start + self.batch_size]
            np.fmin(least, np.fmin.reduce(values), out=least)
            np.fmax(most, np.fmax.reduce(values), out=most)
            same += (values == usual).sum(0)
            missing += np.isnan(values).sum(0)
        rare = (len(self) - np.maximum(same, missing)) * sampled < _SURELY_SAMPLED * len(self)
        found = [
            (int(column), float(ends[column]))
            for ends in (least, most)
            for column in np.flatnonzero(rare & (ends != usual) & ~np.isnan(ends))
        ]
        return found + [(int(column), np.nan) for column in np.flatnonzero(rare & (missing > 0))]


class QuietDataset(lightgbm.Dataset):
    """LightGBM bins a Sequence with these parameters alone. It would take every core, and warn on
    standard output."""

    def get_params(self) -> dict[str, Any]:
        assert self.params
        return super().get_params() | {"verbosity": -1, "num_threads": self.params["num_threads"]}
