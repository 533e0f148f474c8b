"""A connection through an ADBC driver.

The driver's DB-API module loads pandas, which would take 50 MiB of the budget.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import pyarrow as pa
from adbc_driver_manager import AdbcConnection, AdbcDatabase, AdbcStatement, Error

from hopline.workers.tables.databases.addresses import Database
from hopline.workers.tables.databases.connection import Batches, Connection


class DriverConnection(Connection):
    ERRORS = (Error, OSError, pa.ArrowInvalid)
    """A fault in the middle of a result comes through Arrow's stream, as one of the last two."""

    def __init__(self, database: Database, open_driver: Callable[[], AdbcDatabase]) -> None:
        self.database = database
        self._connection = None
        with ExitStack() as stack, self._translating():
            driver = stack.enter_context(open_driver())
            self._connection = stack.enter_context(AdbcConnection(driver))
            self._open = stack.pop_all()

    def close(self) -> None:
        self._open.close()

    def interrupt(self) -> None:
        with suppress(Error):
            self._connection.cancel()

    def query(self, sql: str, **options: Any) -> Batches:
        """Each batch is fetched while the caller works on the one before."""
        with self._statement(options) as (statement, start), ExitStack() as stack:
            statement.set_sql_query(sql)
            reader = pa.RecordBatchReader.from_stream(start(statement.execute_query).result()[0])
            stack.callback(lambda: start(reader.close))  # after the fetch that is under way
            coming = start(lambda: next(reader, None))
            while (batch := coming.result()) is not None:
                coming = start(lambda: next(reader, None))
                yield batch

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        lists = ([values.to_pylist() for values in batch.columns] for batch in self.query(sql))
        return [row for columns in lists for row in zip(*columns, strict=True)]

    def execute(self, sql: str, rows: pa.Table | None = None, **options: Any) -> None:
        """With no `sql`, the `options` say where `rows` are written."""
        with self._statement(options) as (statement, start):
            if sql:
                statement.set_sql_query(sql)
            if rows is not None:
                statement.bind_stream(rows)
            start(statement.execute_update).result()

    def answers(self) -> bool:
        """Whether the database is still there, once any transaction has been given up."""
        with suppress(*self.ERRORS):
            if self._connection:
                with AdbcStatement(self._connection) as statement:
                    statement.set_sql_query("ROLLBACK")
                    statement.execute_update()
                return True
        return False

    @contextmanager
    def _statement(
        self, options: dict[str, Any]
    ) -> Iterator[tuple[AdbcStatement, Callable[[Callable[[], Any]], Future[Any]]]]:
        """A driver waits in a thread of its own, so that Ctrl-C can cancel the statement."""
        with (
            self._translating(),
            AdbcStatement(self._connection) as statement,
            ThreadPoolExecutor(1, "hopline-database") as pool,
        ):
            statement.set_options(**options)
            try:
                yield statement, pool.submit
            except (KeyboardInterrupt, GeneratorExit):
                self.interrupt()
                raise
