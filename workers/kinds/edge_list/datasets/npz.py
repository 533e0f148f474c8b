"""A whole graph in one `.npz`, under any of the keys that are in common use."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from hopline._arrays import AnyArray
from hopline.errors import InputError
from hopline.workers.kinds.edge_list.datasets.layout import Edges, Layout
from hopline.workers.kinds.edge_list.datasets.npy import Stored, members, sparse_edges, sparse_rows
from hopline.workers.tables.formats.names import list_names

_LABELS = ["node_labels", "labels", "label", "node_label", "y", "targets", "target"]
_FEATURES = [
    "node_features", "attr_matrix", "attr", "features", "feature", "node_feat", "feats", "feat",
    "x", "X",
]  # fmt: skip
_EDGE_LISTS = ["edges", "edge_index", "edge_list"]
_MATRICES = ["adj", "adj_matrix", "adjacency", "A"]
_MOST_UNLISTED_NODES = 1 << 27
_SPLITS = [["train"], ["val", "valid", "validation"], ["test"]]
_SPLIT_KEYS = ["{}_masks", "{}_mask", "{}_idx", "idx_{}", "{}_index"]


class Npz(Layout):
    """Dense arrays as Platonov et al. and PyG name them, or sparse ones as Shchur et al. do."""

    TITLE = ".npz"
    MAIN = r"(.*)\.npz"
    FILES = r"\.npz"

    def labels(self) -> AnyArray:
        if name := self._first(_LABELS):
            return self._array(name).whole()
        if not 0 <= (nodes := self._node_count()) <= _MOST_UNLISTED_NODES:
            raise ValueError(f"it has no labels, and claims {nodes:,} nodes")
        return np.full(nodes, -1, np.int8)

    def features(self) -> Iterator[AnyArray] | None:
        if prefix := self._sparse(_FEATURES):
            return sparse_rows(self.file(".npz"), prefix)
        name = self._first(_FEATURES)
        return self._array(name).rows() if name else None

    def splits(self) -> int:
        train = self._members(_SPLITS[0])
        return 0 if train is None else len(train)

    def split(self, index: int) -> Sequence[AnyArray]:
        found = map(self._members, _SPLITS)
        # WikiCS has many training masks, and one test mask for them all.
        return [np.empty(0, np.int64) if one is None else one[index % len(one)] for one in found]

    def edges(self) -> Edges:
        if name := self._first(_EDGE_LISTS):
            shape = self._array(name).shape
            by_row = shape[:1] == (2,) and (name == "edge_index" or shape[1:] != (2,))
            return self._array(name).pairs(0 if by_row else 1)
        if name := self._first(_MATRICES):
            return _dense_edges(self._array(name))
        return sparse_edges(self.file(".npz"), self._adjacency_prefix())

    def weights(self) -> Iterator[AnyArray] | None:
        weighted = self._first(_EDGE_LISTS) and self._first(["edge_weight"])
        return self._array("edge_weight").batches() if weighted else None

    def _adjacency_prefix(self) -> str:
        if prefix := self._sparse(_MATRICES):
            return prefix
        if self._first(["indptr", "row"]):  # as scipy.sparse.save_npz writes it
            return ""
        source = self.file(".npz")
        raise InputError(
            f"{source.address} has no edges. Its keys are {list_names(sorted(members(source)))}. "
            "Save them as edges or edge_index, or as adj_indptr, adj_indices and adj_shape."
        )

    def _node_count(self) -> int:
        if self._first(["num_nodes"]):
            return int(self._array("num_nodes").whole().item())
        if prefix := self._sparse(_FEATURES):
            return int(self._array(f"{prefix}shape").whole()[0])
        if name := self._first([*_FEATURES, *_MATRICES]):
            return self._array(name).shape[0]
        if self._first(_EDGE_LISTS):
            return max((int(np.max(ends)) + 1 for ends in self.edges()), default=0)
        return int(self._array(f"{self._adjacency_prefix()}shape").whole()[0])

    def _members(self, words: list[str]) -> AnyArray | None:
        """A row for each split: a mask, or the numbers of its nodes."""
        keys = [key.format(word) for key, word in product(_SPLIT_KEYS, words)]
        if not (name := self._first(keys)):
            return None
        values = self._array(name).whole()
        if "mask" not in name:
            return np.atleast_2d(values)
        by_column = values.ndim == 2 and values.shape[1] != len(self.labels())
        return np.atleast_2d(values.T if by_column else values).astype(np.bool_)

    def _sparse(self, names: list[str]) -> str | None:
        """What the keys of a sparse matrix start with, as `adj_` or `adj_matrix.` do."""
        keys = members(self.file(".npz"))
        prefixes = (name + joint for name, joint in product(names, "_."))
        return next((one for one in prefixes if {f"{one}indptr", f"{one}row"} & keys), None)

    def _first(self, names: list[str]) -> str | None:
        return next(filter(members(self.file(".npz")).__contains__, names), None)

    def _array(self, name: str) -> Stored:
        return Stored(self.file(".npz"), name)


def _dense_edges(matrix: Stored) -> Edges:
    first = 0
    for block in matrix.rows():
        rows, columns = np.nonzero(block)
        yield first + rows, columns
        first += len(block)
