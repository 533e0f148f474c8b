"""Predictions and features as files or database tables, written a block at a time."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from hopline._arrays import Int64s, Integers
from hopline._output_files import check_target, format_of, save_pieces
from hopline.specs.answering import FileFormat
from hopline.specs.propagation import PropagationSpec
from hopline.storage.graphs.feature_sets import FeatureSet
from hopline.storage.graphs.graph import Graph
from hopline.workers.inference.lookups import Lookup
from hopline.workers.propagate.kind import PropagateKind
from hopline.workers.propagate.names import distinct
from hopline.workers.tables.arrow import from_numpy
from hopline.workers.tables.databases.writing import TargetTable

FEATURE_FORMATS = (".parquet",)
WIDE_FORMATS = (".parquet", ".csv")

_CSV_BYTES = 2 << 20
_FORMULA = r"^[=+\-@\t\r\n\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]"  # some locales run the wide forms
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


Target = Path | TargetTable
Beside = Callable[[Integers], dict[str, pa.Array]]
"""Gives the columns that stand beside the ids of some nodes."""


def table_target(out: str | os.PathLike[str], formats: tuple[str, ...]) -> Target:
    """A database's table, or a file in one of `formats`. Refuses one that can't be written."""
    return TargetTable.checked(os.fspath(out)) or check_target(out, formats)


def target_format(target: Target) -> FileFormat:
    """A database takes typed blocks, as Parquet does."""
    return format_of(target) if isinstance(target, Path) else "parquet"


def target_bytes(target: Target, columns: int) -> int:
    """What it takes to write there, beyond what a file takes."""
    return 0 if isinstance(target, Path) else target.engine_bytes(columns)


def export_features(graph: Graph, feature_set: FeatureSet, target: Target) -> dict[str, Any]:
    ids, values = graph.ids().to_arrow(), feature_set.values()

    def table(block: int) -> pa.Table:
        rows = pa.FixedSizeListArray.from_arrays(values.read_block(block).ravel(), values.shape[1])
        return pa.table({"id": ids[values.span(block)].cast(pa.string()), "features": rows})

    return TableFile(map(table, range(values.grid[0]))).save(target)


def export_wide(
    kind: PropagateKind, graph: Graph, feature_set: FeatureSet, target: Target
) -> dict[str, Any]:
    scale = graph.manifest.options["scale"]
    facts = {"columns": feature_set.values().shape[1], "scale": scale, "scaled": scale != "none"}
    tables = wide_tables(kind, graph, feature_set, target_format(target) == "csv")
    return TableFile(tables).save(target) | facts


def wide_tables(
    kind: PropagateKind, graph: Graph, feature_set: FeatureSet, escaped: bool = False
) -> Iterator[pa.Table]:
    """A named column for each feature. A missing value is null."""
    from hopline.workers.propagate.stage import feature_names  # slow to load for `predict`

    ids, values = graph.ids().to_arrow(), feature_set.values()
    spec = PropagationSpec(**feature_set.manifest.propagation)
    names = distinct(["id", *feature_names(kind, graph, spec)])
    if escaped:
        names = _escape(pa.chunked_array([names]))[0].to_pylist()

    def table(block: int) -> pa.Table:
        columns = np.ascontiguousarray(values.read_block(block).T)
        features = (pa.array(column, mask=np.isnan(column)) for column in columns)
        return pa.table([ids[values.span(block)].cast(pa.string()), *features], names)

    return map(table, range(values.grid[0]))


def predictions_file(
    lookup: Lookup, beside: Beside | None, rows: list[int] | None = None
) -> "TableFile":
    """The predictions in `rows`, in that order, or else those of every node."""

    def tables() -> Iterator[pa.Table]:
        done = 0
        for table in lookup.predictions.tables(lookup.ids.to_arrow(), rows):
            start, done = done, done + len(table)
            nodes = np.arange(start, done) if rows is None else np.array(rows[start:done], np.int64)
            more = beside(nodes) if beside else {}
            names = distinct([*table.column_names, "node", *more])[table.num_columns + 1 :]
            columns = dict(zip(table.column_names, table.columns, strict=True))
            yield pa.table({"id": None} | dict(zip(names, more.values(), strict=True)) | columns)

    return TableFile(tables())


def as_timestamps(times: Int64s) -> pa.Array:
    """In whole seconds if they all are, which reads better as text."""
    unit = "us" if (times % 1_000_000).any() else "s"
    return from_numpy(times).cast(pa.timestamp("us")).cast(pa.timestamp(unit))


def save_parquet(path: Path, target: Target) -> dict[str, Any]:
    """Copy an export to another place, in the blocks that it was written in."""
    with pq.ParquetFile(path) as file:
        return TableFile(map(file.read_row_group, range(file.num_row_groups))).save(target)


@dataclass
class TableFile:
    """One or more tables with the same columns, as one file. It can be written once."""

    tables: Iterable[pa.Table]
    rows: int = 0
    escaped: int = 0
    """The values so far that a spreadsheet would have run as formulas."""

    def save(self, target: Target) -> dict[str, Any]:
        if isinstance(target, Path):
            save_pieces(self.pieces(format_of(target)), target)
        else:
            self.rows = target.write(self.tables if target.has_lists else self._flat_tables())
        return {"path": str(target), "rows": self.rows, "escaped": self.escaped}

    def pieces(self, format: FileFormat) -> Iterator[bytes]:
        """The file's bytes, a table at a time."""
        buffer = io.BytesIO()
        for _ in self._write_csv(buffer) if format == "csv" else self._write_parquet(buffer):
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()

    def _flat_tables(self) -> Iterator[pa.Table]:
        for table in chain.from_iterable(map(_slices, self.tables)):
            yield pa.table([*map(_without_lists, table.columns)], table.column_names)

    def _write_parquet(self, buffer: io.BytesIO) -> Iterator[None]:
        tables = iter(self.tables)
        table = next(tables)
        with pq.ParquetWriter(buffer, table.schema, use_dictionary=["label"]) as writer:
            while table is not None:
                writer.write_table(table)
                yield
                self.rows, table = self.rows + len(table), next(tables, None)
        yield

    def _write_csv(self, buffer: io.BytesIO) -> Iterator[None]:
        for number, table in enumerate(self._flat_tables()):
            columns = table.columns
            for place, text in enumerate(columns):
                if pa.types.is_string(text.type):
                    columns[place], count = _escape(text)
                    self.escaped += count
            options = pyarrow.csv.WriteOptions(include_header=number == 0)
            pyarrow.csv.write_csv(pa.table(columns, table.column_names), buffer, options)
            self.rows += len(table)
            yield


def _slices(table: pa.Table) -> Iterator[pa.Table]:
    """As text, numbers take several times the room. An empty table gives one, for the header."""
    step = max(_CSV_BYTES * len(table) // max(table.nbytes, 1), 1)
    return (table.slice(start, step) for start in range(0, max(len(table), 1), step))


def _without_lists(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Labels as `a|b` and a vector as `[1, 2]`, which is how ingest reads them."""
    if not pa.types.is_nested(column.type):
        return column
    if pa.types.is_string(column.type.value_type):
        return pc.binary_join(column, "|")
    items = pc.binary_join(column.cast(pa.list_(pa.string())), ", ")
    return pc.binary_join_element_wise("[", items, "]", "")


def _escape(text: pa.ChunkedArray) -> tuple[pa.ChunkedArray, int]:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Counts those."""
    risky = pc.and_not(*(pc.match_substring_regex(text, p) for p in (_FORMULA, _NUMBER)))
    quoted = pc.binary_join_element_wise("'", text, "")
    return pc.if_else(risky, quoted, text), pc.sum(risky, min_count=0).as_py()
