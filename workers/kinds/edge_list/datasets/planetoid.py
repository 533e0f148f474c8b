"""Cora, Citeseer and Pubmed as Yang et al. published them: `ind.cora.x` and so on.

They are pickles, which are read without running any class that they name. The few names that they
need stand for inert records here. Arrays are rebuilt from those afterwards.
"""

import io
import pickle
import pickletools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hopline._arrays import AnyArray
from hopline.errors import InputError
from hopline.workers.kinds.edge_list.datasets.layout import Edges, Layout
from hopline.workers.kinds.edge_list.datasets.npy import dense_rows
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.sources import Source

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
            state = _load_pickle(self.file(name)).state
            arrays = tuple(_as_array(state[key]).copy() for key in ("data", "indices", "indptr"))
            matrices.append(sparse.csr_array(arrays, shape=state["_shape"]))
            matrices[-1].check_format()
        width = matrices[0].shape[1]
        rows = sparse.vstack([*matrices, sparse.csr_array((1, width))], "csr")[self._places()]
        return dense_rows(rows.indptr, width, iter([(rows.indices, rows.data)]))

    def split(self, index: int) -> Sequence[AnyArray]:
        train, first = len(self._array("y")), len(self._array("ally"))
        return np.arange(train), np.arange(train, min(train + _VAL_NODES, first)), self._test()

    def edges(self) -> Edges:
        graph = _load_pickle(self.file("graph"))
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
        return _as_array(_load_pickle(self.file(name)))


class _Record:
    """What a pickle passed to a class, and the state that it then set."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


_STAND_INS = {
    r"numpy (ndarray|dtype)": _Record,
    r"numpy\._?core\.(multiarray _reconstruct|numeric _frombuffer)": _Record,
    r"scipy\.sparse\._?csr csr_matrix": _Record,
    r"(__builtin__|builtins) list": _Record,
    r"collections defaultdict": lambda factory: {},
    r"_codecs encode": lambda text, encoding: text,
}


class _Unpickler(pickle.Unpickler):
    address: str

    def find_class(self, module: str, name: str) -> Any:
        for pattern, stand_in in _STAND_INS.items():
            if re.fullmatch(pattern, f"{module} {name}"):
                return stand_in
        raise InputError(
            f"{self.address} is a pickle that names {quote(f'{module}.{name}')}, which Planetoid's "
            "files don't need. It was not run. Download the dataset again from its publisher."
        )


def _load_pickle(source: Source) -> Any:
    with source.open() as file:
        content = file.read()
    # Python 2 wrote bytes as text, and Latin-1 gives them back unchanged.
    unpickler = _Unpickler(io.BytesIO(content), encoding="latin1")
    unpickler.address = source.address
    try:
        _check_sizes(content)
        return unpickler.load()
    except InputError:
        raise
    except (pickle.UnpicklingError, MemoryError, ValueError) as error:
        raise source.damaged("a pickle", error) from None


def _check_sizes(content: bytes) -> None:
    """The unpickler allocates whatever a length or a place in its memo asks for."""
    for operation, argument, _ in pickletools.genops(content):
        if operation.name.endswith("PUT") and int(argument or 0) > len(content):
            raise ValueError("it numbers more objects than it can hold")


def _as_array(record: _Record) -> AnyArray:
    if record.state is None:
        data, kind, shape, order = record.arguments[:4]
    else:
        shape, kind, by_column, data = record.state[-4:]
        order = "F" if by_column else "C"
    dtype = np.dtype(str(kind.arguments[0])).newbyteorder(kind.state[1])
    if dtype.kind not in "biuf":
        raise ValueError(f"an array holds {dtype}, not numbers")
    raw = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(raw, dtype).reshape(shape, order=order)
