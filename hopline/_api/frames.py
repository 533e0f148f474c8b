"""Paths, and tables in memory, as the addresses that ingest takes."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hopline._api import pyg
from hopline.errors import InputError
from hopline.specs.inputs import changed_inputs

_ROW_GROUP_BYTES = 32 << 20
_FAULTS = (pa.ArrowException, TypeError, ValueError, OverflowError)
_ADVICE = "Give a path, an Arrow table, or a pandas or polars frame with one type in each column."


@contextmanager
def with_addresses(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """`options`, with each table that is in memory written to a file for as long as this lasts.

    A refusal names the table as the caller knows it, and not that file.
    """
    plain = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in options.items()}
    plain, titles = pyg.with_data_as_dataset(plain), dict[str, str]()

    def address(folder: str, name: str, title: str, table: Any) -> str:
        if isinstance(table, str | os.PathLike):
            return str(os.fspath(table))
        path = save(table, Path(folder, name), title, as_edges=name.startswith("edges"))
        titles[str(path)] = f"the {title} frame" if path.suffix == ".parquet" else "the PyG Data"
        return str(path)

    with TemporaryDirectory(prefix="hopline-") as folder:
        try:
            yield plain | changed_inputs(plain, partial(address, folder))
        except InputError as error:
            message = str(error)
            for path, title in titles.items():
                message = message.replace(path, title)
            if message != str(error):
                error.args = (message[0].upper() + message[1:],)
            raise


def save(table: Any, stem: Path, what: str, as_edges: bool = False) -> Path:
    """Write a table, or a PyG `Data`, to a file that starts with `stem`."""
    if pyg.is_data(table) and not as_edges:
        return pyg.save(table, stem.with_suffix(".npz"))
    path, table = stem.with_suffix(".parquet"), as_arrow(table, what)
    rows = max(_ROW_GROUP_BYTES * len(table) // max(table.nbytes, 1), 1)
    try:
        pq.write_table(table, path, row_group_size=rows, compression="none")
    except pa.ArrowNotImplementedError as error:
        name = next(field.name for field in table.schema if not _can_write(table, field.name))
        raise _bad_column(what, name, error) from None
    return path


def as_arrow(table: Any, what: str) -> pa.Table:
    """A frame, or anything that Arrow reads as a table. `what` names it in a message."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    try:
        if pyg.is_data(table):
            return pa.table(pyg.edge_columns(table))
        if pandas and isinstance(table, pandas.Series):
            table = table.to_frame()
        if pandas and isinstance(table, pandas.DataFrame):
            return _from_pandas(table, what)
        if polars and isinstance(table, polars.LazyFrame):
            table = table.collect()
        if polars and isinstance(table, polars.DataFrame):
            return _from_polars(table, what)
        return pa.table(table)
    except InputError:
        raise
    except _FAULTS as error:
        raise InputError(f"Can't read the {what}: {error}. {_ADVICE}") from None


def _from_pandas(frame: Any, what: str) -> pa.Table:
    # An index with a name is a column, such as the ids. One without is just row numbers.
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    names = [_column_name(name) for name in frame.columns]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"The {what} frame has {count} columns named {name!r}. Rename one.")
    frame = frame.set_axis(names, axis=1)
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biufM" or not hasattr(dtype, "isnative"):
            frame[name] = _readable(frame[name], what)
    return pa.Table.from_pandas(frame, preserve_index=False)


def _column_name(name: Any) -> str:
    """`groupby` and `pivot` give names of several levels, as in `("amount", "sum")`."""
    if not isinstance(name, tuple):
        return str(name)
    levels = tuple(map(str, name))
    return levels[0] if not any(levels[1:]) else str(levels)


def _readable(column: Any, what: str) -> Any:
    """A pandas column in a type that Parquet keeps."""
    pandas, dtype = sys.modules["pandas"], column.dtype
    if isinstance(dtype, pandas.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(dtype, pandas.PeriodDtype):
        return column.dt.to_timestamp()
    if isinstance(dtype, pandas.IntervalDtype):
        return _readable(column.astype("category"), what)
    if isinstance(dtype, pandas.CategoricalDtype):
        kind = dtype.categories.inferred_type
        plain = kind in ("string", "integer", "floating", "boolean", "empty") or "date" in kind
        return column if plain else column.map(str, na_action="ignore").astype("category")
    if pandas.api.types.is_object_dtype(dtype) or dtype.kind == "c":
        return _objects(column, what)
    return column


def _objects(column: Any, what: str) -> Any:
    """Numbers beside text are read as they would be in CSV, and tensors and sets as lists."""
    try:
        if not pa.types.is_struct(pa.array(column, from_pandas=True).type):
            return column
    except _FAULTS:
        pass
    cells = column.map(_plain_cell, na_action="ignore")
    if not cells.map(lambda cell: isinstance(cell, list | dict | complex)).any():
        return cells.map(_as_text, na_action="ignore")
    try:
        pa.array(cells, from_pandas=True)
    except _FAULTS as error:
        raise _bad_column(what, column.name, error) from None
    return cells


def _plain_cell(cell: Any) -> Any:
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    return (
        cell.tolist() if hasattr(cell, "tolist") else [*cell] if isinstance(cell, tuple) else cell
    )


def _as_text(cell: Any) -> str:
    whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53
    return str(int(cell) if whole else cell)


def _from_polars(frame: Any, what: str) -> pa.Table:
    for name, dtype in frame.schema.items():
        if dtype == sys.modules["polars"].Object:
            raise _bad_column(what, name, "it holds Python objects")
    return frame.to_arrow()


def _can_write(table: pa.Table, name: str) -> bool:
    try:
        pq.write_table(table.select([name]), pa.MockOutputStream())
    except pa.ArrowNotImplementedError:
        return False
    return True


def _bad_column(what: str, name: str, cause: object) -> InputError:
    return InputError(
        f"Can't read the column {name!r} of the {what} frame: {cause}. Give it one type, of "
        "numbers, text, dates or flat lists, or drop it."
    )
