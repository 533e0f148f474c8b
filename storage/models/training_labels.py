"""The labels that label features are made of. A model keeps them by id, for later graphs."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import xxhash

from hopline._arrays import Float32s, Int32s
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.csr import Csr, ranges
from hopline.storage.arrays.ids import mapped_ids
from hopline.storage.arrays.parquet import load_batches, load_table, save_table
from hopline.storage.backends.files import Files
from hopline.storage.graphs.graph import Graph

_FOLDER = "training_labels"


@dataclass(frozen=True)
class TrainingLabels:
    ids: pa.Array
    """Those of the training examples: nodes, or groups."""
    codes: Int32s
    """Each example's row of `table`."""
    table: Csr
    """The distinct labels as rows of numbers: a 1 for each of their classes, or their values."""
    names: list[str]
    """Those of the table's columns."""

    @classmethod
    def load(cls, files: Files, data: str) -> Self:
        """Those that were saved under the prefix `data`."""
        key = f"{data}/{_FOLDER}"
        ids = mapped_ids(batch["id"] for batch in load_batches(files, f"{key}/ids.parquet"))
        table = Csr(*(arrays.load(files, f"{key}/{name}") for name in Csr._fields))
        names = load_table(files, f"{key}/names.parquet")["name"].to_pylist()
        return cls(ids, arrays.load(files, f"{key}/codes"), table, names)

    def save(self, files: Files, data: str) -> None:
        key = f"{data}/{_FOLDER}"
        save_table(files, f"{key}/ids.parquet", pa.table({"id": self.ids}))
        save_table(files, f"{key}/names.parquet", pa.table({"name": self.names}))
        for name, values in (self.table._asdict() | {"codes": self.codes}).items():
            arrays.save(files, f"{key}/{name}", values)

    def places(self, graph: Graph) -> Int32s:
        """For each node of `graph`, the place in `ids` of the node or of its group, or -1."""
        groups = graph.groups()
        index = groups.ids if groups else graph.ids()
        rows = index.find(self.ids)
        # The last place takes the ids that this graph lacks, and the nodes of no group.
        places = np.full(len(index) + 1, -1, np.int32)
        places[rows] = np.arange(len(rows), dtype=np.int32)
        places[-1] = -1
        return places[groups.of_node] if groups else places[:-1]

    def rows(self, places: Int32s, columns: slice = slice(None)) -> Float32s:
        """Some columns of the label at each of `places`, which has a 1 after it. -1 gives zeros."""
        first, stop, _ = columns.indices(len(self.names) + 1)
        out = np.zeros((len(places), stop - first), np.float32)
        labelled, (indptr, indices, values) = np.flatnonzero(places >= 0), self.table
        assert values is not None
        codes = self.codes[places[labelled]]
        starts, lengths = indptr[codes], indptr[codes + 1] - indptr[codes]
        cells = ranges(starts, lengths)
        wanted = (indices[cells] >= first) & (indices[cells] < stop)
        rows, cells = np.repeat(labelled, lengths)[wanted], cells[wanted]
        out[rows, indices[cells] - first] = values[cells]
        if stop > len(self.names):
            out[labelled, -1] = 1
        return out

    def digest(self, graph: Graph) -> str:
        """A hash of what the nodes of `graph` are labelled with, and of which belong together."""
        digest = self._digest.copy()
        digest.update(self.places(graph).data)
        return digest.hexdigest()

    @cached_property
    def _digest(self) -> xxhash.xxh3_128:
        digest = xxhash.xxh3_128(json.dumps([self.names, len(self.codes)]).encode())
        for values in (self.codes, *self.table):
            digest.update(np.ascontiguousarray(values).data)
        return digest
