"""Predictions and features as files for other programs, written a block at a time."""

import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray

from hopline.errors import InputError
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays import Array
from hopline.storage.feature_sets import FeatureSet
from hopline.storage.graphs import Graph
from hopline.workers.inference.lookups import Lookup
from hopline.workers.models.decoders import decoder_of
from hopline.workers.propagate.names import distinct

PREDICTION_FORMATS = (".parquet", ".csv")
FEATURE_FORMATS = (".parquet",)
WIDE_FORMATS = (".parquet", ".csv")

_FORMULA = r"^[=+\-@\t\r\n\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]"  # some locales run the wide forms
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def check_target(out: str | os.PathLike[str], formats: tuple[str, ...]) -> Path:
    """Refuse a file that can't be written, before the work that would fill it."""
    path = Path(out).expanduser()
    if path.suffix.lower() not in formats:
        raise InputError(f"Can't write {out}. Give a name that ends in {' or '.join(formats)}.")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Can't write {out}. Name a file in a folder that exists.")
    return path


def export_bytes(values: Array, wide: bool = False) -> int:
    """What an export holds, however many rows it has: a block, and what Arrow makes of it."""
    # Parquet's writer keeps a record of each column of each block until the end.
    records = 1024 * values.shape[1] * (values.grid[0] + 4) if wide else 0
    return (48 << 20) + records + 4 * values.dtype.itemsize * values.chunks[0] * values.shape[1]


def export_features(graph: Graph, feature_set: FeatureSet, path: Path) -> dict[str, Any]:
    ids, values = graph.ids().to_arrow(), feature_set.values()

    def table(block: int) -> pa.Table:
        rows = pa.FixedSizeListArray.from_arrays(values.read_block(block).ravel(), values.shape[1])
        return pa.table({"id": ids[values.span(block)].cast(pa.string()), "features": rows})

    return _write(map(table, range(values.grid[0])), path)


def export_wide(graph: Graph, feature_set: FeatureSet, path: Path) -> dict[str, Any]:
    """A named column for each feature. A missing value is null."""
    from hopline.workers.propagate.stage import feature_names  # it loads Dask

    ids, values = graph.ids().to_arrow(), feature_set.values()
    spec = PropagationSpec(**feature_set.manifest.propagation)
    names = distinct(["id", *feature_names(graph, spec)])
    if path.suffix.lower() == ".csv":
        names = _escape(pa.chunked_array([names]))[0].to_pylist()

    def table(block: int) -> pa.Table:
        columns = np.ascontiguousarray(values.read_block(block).T)
        features = (pa.array(column, mask=np.isnan(column)) for column in columns)
        return pa.table([ids[values.span(block)].cast(pa.string()), *features], names)

    scale = graph.manifest.options["scale"]
    facts = {"columns": values.shape[1], "scale": scale, "scaled": scale != "none"}
    return _write(map(table, range(values.grid[0])), path) | facts


def export_predictions(lookup: Lookup, nodes: list[str] | None, path: Path) -> dict[str, Any]:
    """The predictions for `nodes`, which must all be known, or else for every node."""
    stored, decoder = lookup.model.predictions(), decoder_of(lookup.manifest)
    ids, height = lookup.ids.to_arrow(), stored.chunks[0]

    def table(ids: pa.Array, values: NDArray[np.float32]) -> pa.Table:
        return pa.table({"id": ids.cast(pa.string())} | decoder.columns(values))

    if nodes is None:
        blocks = range(stored.grid[0])
        return _write((table(ids[stored.span(b)], stored.read_block(b)) for b in blocks), path)
    rows = np.array(lookup.rows(nodes), np.int64)
    pieces = np.split(rows, range(height, len(rows), height))
    return _write((table(ids.take(piece), stored.read_rows(piece)) for piece in pieces), path)


def _write(tables: Iterable[pa.Table], path: Path) -> dict[str, Any]:
    """An earlier file of that name stays until the new one is whole."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        write = _write_csv if path.suffix.lower() == ".csv" else _write_parquet
        counts = write(iter(tables), draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return {"path": str(path)} | counts


def _write_parquet(tables: Iterator[pa.Table], path: Path) -> dict[str, int]:
    table, rows = next(tables), 0
    with pq.ParquetWriter(path, table.schema, use_dictionary=["label"]) as writer:
        while table is not None:
            writer.write_table(table)
            rows, table = rows + len(table), next(tables, None)
    return {"rows": rows, "escaped": 0}


def _write_csv(tables: Iterator[pa.Table], path: Path) -> dict[str, int]:
    rows = escaped = 0
    with path.open("wb") as file:
        for number, table in enumerate(tables):
            columns = [_without_lists(column) for column in table.columns]
            for place, text in enumerate(columns):
                if pa.types.is_string(text.type):
                    columns[place], count = _escape(text)
                    escaped += count
            options = pyarrow.csv.WriteOptions(include_header=number == 0)
            pyarrow.csv.write_csv(pa.table(columns, table.column_names), file, options)
            rows += len(table)
    return {"rows": rows, "escaped": escaped}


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
