"""Cora, Citeseer and Pubmed as Yang et al. published them: `ind.cora.x` and so on."""

from collections.abc import Iterator, Sequence

import numpy as np

from hopline._arrays import AnyArray
from hopline.workers.kinds.edge_list.datasets.layout import Edges, Layout
from hopline.workers.kinds.edge_list.datasets.npy import dense_rows
from hopline.workers.kinds.edge_list.datasets.pickles import as_array, load_pickle

_VAL_NODES = 500


class Planetoid(Layout):
    """`allx` holds the first nodes, and `tx` those that `test.index` lists, in its order.

    Citeseer has nodes that are in neither. They get zeros and no label.
    """

    TITLE = "Planetoid"
    MAIN = r"((?:.*/|)ind\.[^/]+\.)allx"
    FILES = r"y|tx|ty|allx|ally|graph|test\.index"

    def labels(self) -> AnyArray:
        ones = np.concatenate([self._array("ally"), self._array("ty")])
        classes = np.where(ones.any(1), ones.argmax(1), -1)
        labels: AnyArray = np.append(classes, -1)[self._places()]
        return labels

    def features(self) -> Iterator[AnyArray]:
        from scipy import sparse

        matrices = []
        for name in ("allx", "tx"):
            state = load_pickle(self.file(name)).state
            arrays = tuple(as_array(state[key]).copy() for key in ("data", "indices", "indptr"))
            matrices.append(sparse.csr_array(arrays, shape=state["_shape"]))
            matrices[-1].check_format()
        width = matrices[0].shape[1]
        rows = sparse.vstack([*matrices, sparse.csr_array((1, width))], "csr")[self._places()]
        return dense_rows(rows.indptr, width, iter([(rows.indices, rows.data)]))

    def splits(self) -> int:
        return 1

    def split(self, index: int) -> Sequence[AnyArray]:
        train, first = len(self._array("y")), len(self._array("ally"))
        return np.arange(train), np.arange(train, min(train + _VAL_NODES, first)), self._test()

    def edges(self) -> Edges:
        graph = load_pickle(self.file("graph"))
        sources = np.repeat([*map(int, graph)], [*map(len, graph.values())])
        yield sources, np.array([int(node) for nodes in graph.values() for node in nodes], int)

    def _places(self) -> AnyArray:
        """Each node's row in `allx` and `tx` laid end to end, or -1."""
        first, test = len(self._array("ally")), self._test()
        if test.min() < first or test.max() > 2 * (first + len(test)):
            raise ValueError("test.index doesn't fit the other files")
        places = np.full(test.max() + 1, -1)
        places[:first], places[test] = np.arange(first), first + np.arange(len(test))
        return places

    def _test(self) -> AnyArray:
        with self.file("test.index").open() as file:
            return np.array([*map(int, file.read().split())])

    def _array(self, name: str) -> AnyArray:
        return as_array(load_pickle(self.file(name)))
