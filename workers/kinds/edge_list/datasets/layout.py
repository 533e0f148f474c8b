"""What a dataset's layout gives, and the code that layouts share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from hopline._arrays import AnyArray, Int8s
from hopline.errors import InputError
from hopline.storage.graphs.graph import Split
from hopline.workers.tables.arrow import from_numpy, from_texts
from hopline.workers.tables.sources import Source

Edges = Iterator[tuple[AnyArray, AnyArray]]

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
    def labels(self) -> AnyArray:
        """A class or a target for each node, or a row of them, as `label_column` reads it."""

    @abstractmethod
    def features(self) -> Iterator[AnyArray] | None:
        """Matrices of consecutive rows."""

    def splits(self) -> int:
        return 1

    @abstractmethod
    def split(self, index: int) -> Sequence[AnyArray]:
        """The train, val and test nodes, each as numbers or as a mask."""

    @abstractmethod
    def edges(self) -> Edges: ...

    def weights(self) -> Iterator[AnyArray] | None:
        """In the batches that `edges` gives."""
        return None

    def file(self, name: str) -> Source:
        if name not in self.files:
            beside = next(iter(self.files.values())).address
            raise InputError(
                f"The {self.TITLE} dataset at {beside} lacks its file {name}. Download it again."
            )
        return self.files[name]


def label_column(labels: AnyArray) -> pa.Array:
    """NaN is no label. Nor is -1 or -100 among the numbers of classes, though it is as a target."""
    if labels.dtype.kind in "SU":
        return from_texts(labels.reshape(len(labels)).astype(str).tolist())
    if labels.ndim == 2 and labels.shape[1] != 1:
        return _label_rows(labels)
    labels = labels.reshape(len(labels)).astype(np.float64)
    missing, negative = np.isnan(labels), labels < 0
    is_one_mark = negative.any() and not np.ptp(labels[negative]) and not (labels % 1 > 0).any()
    are_signs = (np.abs(labels[~missing]) == 1).all() and not negative.all()
    return from_numpy(labels, missing | negative if is_one_mark and not are_signs else missing)


def _label_rows(labels: AnyArray) -> pa.Array:
    """Rows of 0 and 1 are the sets of their places that are set. Any others are vectors."""
    if ((labels != 0) & (np.abs(labels) != 1) & (labels == labels)).any():
        values = labels.astype(np.float64)
        absent = from_numpy(np.asarray(np.isnan(values).all(1)))
        flat = from_numpy(values.ravel())
        return pa.FixedSizeListArray.from_arrays(flat, values.shape[1], mask=absent)
    rows, classes = np.nonzero(labels > 0)
    offsets = np.searchsorted(rows, np.arange(len(labels) + 1))
    absent = from_numpy(np.count_nonzero(labels >= 0, axis=1) == 0)
    return pa.LargeListArray.from_arrays(from_numpy(offsets), from_numpy(classes), mask=absent)


def split_column(splits: Sequence[AnyArray], nodes: int) -> Int8s:
    split = np.zeros(nodes, np.int8)
    for code, members in zip((Split.TRAIN, Split.VAL, Split.TEST), splits, strict=True):
        if members.dtype != bool:
            members = members.astype(np.int64)
        if members.min(initial=0) < 0 or split[members].any():
            raise ValueError("the parts of its split overlap, or name no node")
        split[members] = code
    return split
