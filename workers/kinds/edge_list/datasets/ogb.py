"""The Open Graph Benchmark's node datasets: `raw/` in its CSV or its binary form, and `split/`."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hopline._arrays import AnyArray
from hopline.workers.kinds.edge_list.datasets.layout import Edges, Layout
from hopline.workers.kinds.edge_list.datasets.npy import Stored, members
from hopline.workers.tables.arrow import nulls, to_numpy
from hopline.workers.tables.formats.lines import open_lines


class Ogb(Layout):
    TITLE = "OGB"
    MAIN = r"(.*/|)raw/(edge\.csv\.gz|data\.npz)"
    FILES = (
        r"raw/((edge|node-feat|node-label)\.csv\.gz|(data|node-label)\.npz)"
        r"|split/[^/]+/(train|valid|test)\.csv\.gz"
    )

    def labels(self) -> AnyArray:
        if binary := self.files.get("raw/node-label.npz"):
            return Stored(binary, "node_label").whole()
        return np.concatenate([*self._rows("raw/node-label.csv.gz", pa.float32())])

    def features(self) -> Iterator[AnyArray] | None:
        if binary := self.files.get("raw/data.npz"):
            return Stored(binary, "node_feat").rows() if "node_feat" in members(binary) else None
        name = "raw/node-feat.csv.gz"
        return self._rows(name, pa.float32()) if name in self.files else None

    def splits(self) -> int:
        return len(self._split_names())

    def split(self, index: int) -> Sequence[AnyArray]:
        folder = f"split/{self._split_names()[index]}"
        splits = (
            self._rows(f"{folder}/{name}.csv.gz", pa.int64()) for name in ("train", "valid", "test")
        )
        return [np.concatenate([np.empty((0, 1), np.int64), *rows]).ravel() for rows in splits]

    def edges(self) -> Edges:
        if binary := self.files.get("raw/data.npz"):
            return Stored(binary, "edge_index").pairs(0)
        return ((rows[:, 0], rows[:, 1]) for rows in self._rows("raw/edge.csv.gz", pa.int64()))

    def _split_names(self) -> list[str]:
        return sorted({name.split("/")[1] for name in self.files if name.startswith("split/")})

    def _rows(self, name: str, kind: pa.DataType) -> Iterator[AnyArray]:
        """A CSV file of numbers with no header."""
        with open_lines(self.file(name), "utf-8") as lines:
            while data := lines.chunk().encode():
                names = [*map(str, range(data.count(b",", 0, data.index(b"\n")) + 1))]
                table = pa.csv.read_csv(
                    pa.py_buffer(data),
                    pa.csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
                    # pandas writes a missing label as an empty line, which must keep its place.
                    pa.csv.ParseOptions(ignore_empty_lines="label" not in name),
                    pa.csv.ConvertOptions(column_types=dict.fromkeys(names, kind)),
                )
                columns = (column.combine_chunks() for column in table.columns)
                blank = np.nan if kind == pa.float32() else -1
                yield np.stack([np.where(nulls(c), blank, to_numpy(c)) for c in columns], axis=1)
