"""The DuckDB that runs users' expressions. It sees the columns that it is handed, and no more."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from hopline.errors import InputError
from hopline.workers.runtime.memory import MIB
from hopline.workers.tables.arrow import plain
from hopline.workers.tables.bad_values import BadValueError
from hopline.workers.tables.databases.connection import identifier, stopped_after

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Typed = tuple[pa.Array, str | None]
"""A column, and the SQL type that it is cast to, if its own won't do."""

ENGINE_BYTES = 64 * MIB
"""DuckDB's limit, in each thread."""
_STEP_BYTES = 2 * MIB
"""So much input is evaluated at a time."""
_RESULT_BYTES = 24 * MIB
_VECTOR_ROWS = 2048
_TOO_LARGE = "it makes values that are too large."
_TOO_SLOW = "it takes too long for each row. Simplify it, or compute it before the export."
_FIRST_SECONDS, _ROW_SECONDS, _BYTE_SECONDS = 2.0, 250e-6, 1e-6
"""The processor's time that a batch may take: so much, and so much more for each row and byte."""
_BUSY_MACHINE = 5
"""By the clock, a step may take so many times as long."""
_STEP_SECONDS = 0.5
_FINITE = "CASE WHEN isfinite(result) THEN result END"
_RESULTS = {
    "decimal": "result::DOUBLE",
    "interval": "epoch(result) / 86400",
    **dict.fromkeys(["enum", "uuid", "time"], "result::VARCHAR"),
    **dict.fromkeys(["double", "float", "date", "timestamp", "timestamp with time zone"], _FINITE),
}
"""By DuckDB's type: what gives a value that Hopline reads. A division by zero is missing."""

_local = threading.local()
_paces: dict[str, int] = {}
"""For each query, the rows that it gets through in a step's time. DuckDB can't be stopped within
one function's work on a vector of rows, so a new query starts with one row."""


class ExpressionError(InputError):
    """The reason why an expression can't be run on any row."""


def title_of(option: str, sql: str) -> str:
    return f"{option} = {sql if len(sql) <= 200 else sql[:197] + '...'!r}"


@contextmanager
def naming(title: str) -> Iterator[None]:
    """Start a refusal with the option that it is about."""
    try:
        yield
    except ExpressionError as error:
        raise InputError(f"{title}: {error}") from None


def connection() -> "DuckDBPyConnection":
    """This thread's own, so that the limit on memory is too."""
    if not hasattr(_local, "connection"):
        import duckdb

        from hopline.workers.tables.databases.duckdb_file import SEALED

        limits: dict[str, Any] = {
            "threads": 1,
            "memory_limit": f"{ENGINE_BYTES}B",
            "max_temp_directory_size": "0B",
        }
        limits["python_enable_replacements"] = False
        opened = duckdb.connect(config=SEALED | limits)
        opened.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
        _local.connection = opened.execute("SET lock_configuration = true")
    found: DuckDBPyConnection = _local.connection
    return found


def sql_type(kind: pa.DataType) -> str:
    return str(connection().from_arrow(pa.table([pa.nulls(0, kind)], ["value"])).types[0])


def evaluate(sql: str, columns: Mapping[str, Typed], rows: int, table: str = "given") -> pa.Array:
    """The value of a checked expression for each row. A BadValueError says which row has none."""
    # Numbered names can't collide, and the last column gives an expression without any its rows.
    arrays = [*(values for values, _ in columns.values()), pa.nulls(rows)]
    given = pa.table(arrays, [f"c{at}" for at in range(len(arrays))])
    named = [
        f"c{at}{f'::{kind}' if kind else ''} AS {identifier(name)}"
        for at, (name, (_, kind)) in enumerate(columns.items())
    ]
    source = f"(SELECT {', '.join(named) or 'c0'} FROM batch) AS {identifier(table)}"
    query = f"SELECT ({sql}\n) AS result FROM {source}"
    most = max(rows * _STEP_BYTES // max(given.nbytes, 1), 1)
    found, start, seconds = list[pa.Array](), 0, _FIRST_SECONDS
    while start < rows or not found:
        some = given.slice(start, min(most, _paces.get(query, 1)))
        seconds += _ROW_SECONDS * len(some) + _BYTE_SECONDS * some.nbytes
        values, spent = _step(query, some, start, seconds)
        found, start, seconds = found + values, start + len(some), seconds - spent
        if seconds < 0:
            raise ExpressionError(_TOO_SLOW)
        if sum(values.nbytes for values in found) > _RESULT_BYTES + 4 * given.nbytes:
            raise ExpressionError(_TOO_LARGE)
        pace = int(len(some) * _STEP_SECONDS / max(spent, 1e-3))
        _paces[query] = max(pace, 1 if spent > _STEP_SECONDS else _paces.get(query, 1))
    return plain(pa.concat_arrays(found))


def _step(query: str, rows: pa.Table, start: int, seconds: float) -> tuple[list[pa.Array], float]:
    """Also gives the processor's time that it took. DuckDB works in the thread that calls it."""
    import duckdb

    with stopped_after(_BUSY_MACHINE * seconds, connection().interrupt) as stopped:
        began = time.thread_time()
        try:
            return _run(query, rows), time.thread_time() - began
        except (duckdb.OutOfMemoryException, MemoryError):
            raise ExpressionError(_TOO_LARGE) from None
        except (duckdb.Error, OSError, pa.ArrowInvalid) as error:
            if stopped.is_set():
                raise ExpressionError(_TOO_SLOW) from None
            failure = error
    raise _blame(query, rows, start, failure)


def _run(query: str, rows: pa.Table) -> list[pa.Array]:
    own = connection().register("batch", rows)
    try:
        result = own.sql(query)
        result = result.project(_RESULTS.get(result.types[0].id, "result"))
        with result.to_arrow_reader(_VECTOR_ROWS) as reader:
            found, size = [pa.nulls(0, reader.schema.types[0])], 0
            for batch in reader:
                found.append(batch.column(0))
                if (size := size + batch.nbytes) > _RESULT_BYTES + 4 * rows.nbytes:
                    raise MemoryError
        return found
    finally:
        own.unregister("batch")


def _blame(query: str, rows: pa.Table, start: int, error: Exception) -> InputError:
    """DuckDB doesn't say which row it failed on, so halving finds the first."""
    import duckdb

    reason = str(error).partition("\n")[0][:300].rstrip(". ") + "."
    if "Out of Memory" in reason:
        return ExpressionError(_TOO_LARGE)
    if isinstance(error, duckdb.BinderException | duckdb.CatalogException) or not len(rows):
        return ExpressionError(reason)
    if len(rows) == 1:
        return BadValueError(start, reason)
    half = len(rows) // 2
    for offset, some in ((0, rows.slice(0, half)), (half, rows.slice(half))):
        try:
            _run(query, some)
        except (duckdb.Error, OSError, pa.ArrowInvalid) as again:
            return _blame(query, some, start + offset, again)
    return ExpressionError(reason)
