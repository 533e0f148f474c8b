"""JSON values as a column. Rows in a request are read as those in a file are."""

from typing import Any

import pyarrow as pa


def json_column(cells: list[Any]) -> pa.Array:
    """Lists keep their type. All else is text, as in a CSV file, and is typed in the same way."""
    if not any(isinstance(cell, list) for cell in cells):
        return pa.array([_text(cell) for cell in cells], pa.string())
    lists = [cell if cell is None or isinstance(cell, list) else [cell] for cell in cells]
    try:
        return pa.array(lists)
    except (pa.ArrowException, OverflowError):
        return pa.array([items and [*map(_text, items)] for items in lists], pa.list_(pa.string()))


def _text(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return None if cell != cell else str(cell).lower()
