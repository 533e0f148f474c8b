"""What Hopline needs of a database, and how the name after a `#` finds its table."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from hopline.errors import InputError
from hopline.specs.tables import did_you_mean
from hopline.workers.tables.databases.addresses import Database

Batches = Generator[pa.RecordBatch, None, None]

_PART = r'"(?:[^"]|"")+"'
_QUALIFIED = re.compile(rf'(?s)(?:({_PART}|[^."]+)\.)?(.+)')


@dataclass(frozen=True)
class Relation:
    """A table or a view."""

    schema: str
    """Empty where the database has no schemas, or is left to choose one."""
    name: str
    is_view: bool = False
    is_visible: bool = True
    """Whether its name alone finds it."""
    is_partition: bool = False
    comment: str = ""
    catalog: str = ""
    """The database's own name, where its schema's may be mistaken for that."""

    @property
    def sql(self) -> str:
        parts = (self.catalog, self.schema, self.name) if self.schema else (self.name,)
        return ".".join(identifier(part) for part in parts if part)

    @property
    def fragment(self) -> str:
        """What names it after the `#`."""
        parts = [self.name] if self.schema in ("", "main") else [self.schema, self.name]
        return ".".join(identifier(part) if re.search(r'[."]', part) else part for part in parts)


class Column(NamedTuple):
    name: str
    type: str
    """As the database spells it."""


class Key(NamedTuple):
    """A declared key. A table is its schema and its name, and a primary key has no `target`."""

    table: tuple[str, str]
    columns: tuple[str, ...]
    target: tuple[str, str] | None = None
    references: tuple[str, ...] = ()
    """The target's columns. None are given where they are its primary key."""


class Connection(ABC):
    """An open database. Its faults are raised as InputError, or as UnavailableError in an outage.

    Closing it undoes a transaction that is still open.
    """

    ERRORS: ClassVar[tuple[type[Exception], ...]]
    """Those that its driver raises."""
    HAS_SCHEMAS: ClassVar[bool] = True
    NAME_BYTES: ClassVar[int] = 1 << 16

    database: Database
    _connection: Any
    """The driver's. The next four methods are for one that follows the DB-API."""

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """A short answer."""
        with self._translating():
            return list(self._connection.execute(sql).fetchall())

    def execute(self, sql: str) -> None:
        self.rows(sql)

    def close(self) -> None:
        self._connection.close()

    def interrupt(self) -> None:
        """From another thread, make the statement that is running fail."""
        self._connection.interrupt()

    @abstractmethod
    def failure(self, error: Exception) -> BaseException:
        """What one of its `ERRORS` means."""

    @abstractmethod
    def relations(self) -> list[Relation]:
        """All but the database's own."""

    @abstractmethod
    def columns(self, relation: Relation) -> list[Column]: ...

    @abstractmethod
    def keys(self) -> list[Key]: ...

    @abstractmethod
    def read(self, relation: Relation, columns: list[Column]) -> Batches:
        """Every row. A type that Arrow lacks comes as text."""

    @abstractmethod
    def append(self, relation: Relation, rows: pa.Table) -> None: ...

    def begin_reading(self, relations: Sequence[Relation]) -> None:
        """Until COMMIT, the tables stay as they now are."""
        self.execute("BEGIN")

    def begin_writing(self, name: str) -> None:
        """Until COMMIT, no other Hopline writes a table of this name."""
        self.execute("BEGIN")

    def create(self, relation: Relation, columns: list[Column], comment: str) -> None:
        self.execute(f"CREATE TABLE {relation.sql} ({definitions(columns)})")
        self.execute(f"COMMENT ON TABLE {relation.sql} IS {literal(comment)}")

    def named(self, fragment: str) -> Relation:
        """The table that `fragment` spells, whether or not there is one."""
        found = _QUALIFIED.fullmatch(fragment) if self.HAS_SCHEMAS else None
        schema, name = (found[1] or "", found[2]) if found else ("", fragment)
        return Relation(_unquoted(schema), _unquoted(name))

    def find(self, fragment: str, relations: list[Relation]) -> Relation | None:
        """The exact spelling comes first, and then the only one in another letter case."""
        spellings = [self.named(fragment), Relation("", fragment), self.named(unquote(fragment))]
        for fold in (str, str.casefold):
            for wanted in spellings:
                found = [
                    one
                    for one in relations
                    if fold(one.name) == fold(wanted.name)
                    and (fold(one.schema) == fold(wanted.schema) or not wanted.schema)
                    and (one.is_visible or wanted.schema)
                ]
                if len(found) == 1:
                    return found[0]
        return None

    def require(self, fragment: str, relations: list[Relation]) -> Relation:
        if found := self.find(fragment, relations):
            return found
        hint = did_you_mean(fragment, [one.fragment for one in relations])
        if not fragment:
            raise InputError(f"Name a table, as in {self.database.address}#TABLE. {hint}")
        raise InputError(f"{self.database.address} has no table {fragment[:200]!r}. {hint}")

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except self.ERRORS as error:
            raise self.failure(error) from None


@contextmanager
def stopped_after(seconds: float, interrupt: Callable[[], None]) -> Iterator[threading.Event]:
    """Interrupts a statement that is still running by then. The event says that it did."""
    stopped = threading.Event()

    def stop() -> None:
        stopped.set()
        interrupt()

    timer = threading.Timer(seconds, stop)
    timer.start()
    try:
        yield stopped
    finally:
        timer.cancel()
        timer.join()


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def definitions(columns: list[Column]) -> str:
    return ", ".join(f"{identifier(column.name)} {column.type}" for column in columns)


def reason_of(error: Exception) -> str:
    """A driver's message on one line, without its codes and the statement."""
    text = re.split(r"\n+(?:LINE \d|Query was|query:|Possible solutions)", str(error))[0]
    text = re.sub(r"^[A-Z_]+: |\[\w+\]:? |Failed to [\w ]+: |Execution error |ERROR: ", "", text)
    return " ".join(text.split())[:400].rstrip(".")


def _unquoted(part: str) -> str:
    return part[1:-1].replace('""', '"') if re.fullmatch(_PART, part) else part
