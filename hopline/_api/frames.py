"""Paths, pandas frames and Arrow tables, as the addresses that ingest takes."""

import os
import sys
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hopline.errors import InputError
from hopline.specs.graph import change_addresses
from hopline.specs.updating import change_removals_and_rows

_ROW_GROUP_BYTES = 32 << 20


def as_addresses(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    """`options`, with each table that is in memory written into `folder`."""
    plain = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in options.items()}

    def address(name: str, table: Any) -> str:
        return _address(table, folder / f"{name}.parquet")

    return change_removals_and_rows(change_addresses(plain, address), address)


def as_arrow(table: Any, what: str) -> pa.Table:
    """A frame, or anything that Arrow reads as a table. `what` names it in a message."""
    pandas = sys.modules.get("pandas")
    try:
        if pandas and isinstance(table, pandas.DataFrame):
            # An index with a name is a column, such as the ids. One without is just row numbers.
            named = any(name is not None and name not in table for name in table.index.names)
            table = table.reset_index(drop=not named).rename(columns=str)
        return pa.table(table)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"Can't read the {what}: {error}. Give a path, an Arrow table, or a "
            "pandas frame with one type in each column."
        ) from None


def _address(table: Any, path: Path) -> str:
    if isinstance(table, str | os.PathLike):
        return str(os.fspath(table))
    table = as_arrow(table, path.stem.split("-")[0])
    rows = max(_ROW_GROUP_BYTES * len(table) // max(table.nbytes, 1), 1)
    pq.write_table(table, path, row_group_size=rows, compression="none")
    return str(path)
