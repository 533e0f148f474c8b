"""What a dataset's layout gives, and the code that layouts share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hopline.errors import InputError
from hopline.storage.graphs import Split
from hopline.workers.tables.arrow import from_numpy
from hopline.workers.tables.sources import Source

Values = NDArray[Any]
Edges = Iterator[tuple[Values, Values]]

STEP = 1 << 19
"""Arrays are read about this many values at a time."""


@dataclass(frozen=True)
class Layout(ABC):
    """Nodes are numbered from 0. A fault in the files may raise ValueError or LookupError."""

    TITLE: ClassVar[str]
    MAIN: ClassVar[str]
    """A pattern for the path of the file that marks the layout. Its first group, which the paths
    of the other files start with too, is the dataset's prefix."""
    FILES: ClassVar[str]
    """A pattern for what follows the prefix in the path of each file that is read."""

    files: dict[str, Source]
    """By what follows the prefix."""

    @abstractmethod
    def labels(self) -> Values:
        """A class for each node, NaN or negative for none; or a 0/1 row for each, of several."""

    @abstractmethod
    def features(self) -> Iterator[Values] | None:
        """Matrices of consecutive rows."""

    @abstractmethod
    def splits(self) -> int: ...

    @abstractmethod
    def split(self, index: int) -> Sequence[Values]:
        """The train, val and test nodes, each as numbers or as a mask."""

    @abstractmethod
    def edges(self) -> Edges: ...

    def file(self, name: str) -> Source:
        if name not in self.files:
            beside = next(iter(self.files.values())).address
            raise InputError(
                f"The {self.TITLE} dataset at {beside} lacks its file {name}. Download it again."
            )
        return self.files[name]


def label_column(labels: Values) -> pa.Array:
    if labels.ndim == 2 and labels.shape[1] != 1:
        rows, classes = np.nonzero(labels > 0)
        offsets = np.searchsorted(rows, np.arange(len(labels) + 1))
        absent = from_numpy(np.count_nonzero(labels >= 0, axis=1) == 0)
        return pa.LargeListArray.from_arrays(from_numpy(offsets), from_numpy(classes), mask=absent)
    labels = labels.reshape(len(labels)).astype(np.float64)
    return from_numpy(labels, ~(labels >= 0))


def split_column(splits: Sequence[Values], nodes: int) -> NDArray[np.int8]:
    split = np.zeros(nodes, np.int8)
    for code, members in zip((Split.TRAIN, Split.VAL, Split.TEST), splits, strict=True):
        if members.dtype != bool:
            members = members.astype(np.int64)
        if members.min(initial=0) < 0 or split[members].any():
            raise ValueError("the parts of its split overlap, or name no node")
        split[members] = code
    return split
