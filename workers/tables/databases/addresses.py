"""What a database's address names, and the same address without its password."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote

from hopline.errors import InputError
from hopline.workers.tables import s3_sources

Engine = Literal["postgresql", "sqlite", "duckdb"]

FILE_STARTS: dict[Engine, bytes] = {
    "sqlite": rb"SQLite format 3",
    "duckdb": rb"(?s:.{8})DUCK[^\w\s]",
}
_SUFFIXES: dict[str, Engine] = {
    ".sqlite": "sqlite",
    ".sqlite3": "sqlite",
    ".db": "sqlite",
    ".duckdb": "duckdb",
    ".ddb": "duckdb",
}
_SCHEME = re.compile(r"(?i)postgres(ql)?(\+\w+)?://")
# People paste passwords with @, / and # as they are, so the last @ before a host ends one.
# But parameters may hold an @ too, as in user=ada@server. The colon before a port starts none.
_USER = r"(?s)([^:/?#\[]*):(?!\d+(?:[?,]|/[^@?#]*(?:[?#]|$)))"
_LOGINS = [
    re.compile(_USER + r"([^/?#]*)@(?=[^@/?#]*/[^@/?#]*\?\w+=)"),
    re.compile(_USER + r"(.*)@(?=[^@/?#]*/)"),
    re.compile(_USER + r"(.*)@"),
]
_SECRET_KEYS = ("password", "sslpassword", "oauth_client_secret")
_LONGEST = 4096


@dataclass(frozen=True)
class Database:
    engine: Engine
    address: str
    """A file, or a URL without its password."""
    secrets: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """What was taken out of the URL, as parameters such as `password=...`."""

    def url(self, *defaults: str) -> str:
        """The URL to connect by, which is never shown. Its own parameters replace `defaults`."""
        start, _, own = self.address.partition("?")
        return f"{start}?{'&'.join(filter(None, [*defaults, own, *self.secrets]))}".rstrip("?")


@dataclass(frozen=True)
class DatabaseAddress:
    database: Database
    table: str
    """What follows the `#`. It is empty for the whole database."""

    def __str__(self) -> str:
        return f"{self.database.address}#{self.table}" if self.table else self.database.address

    def with_password(self) -> str:
        return f"{self.database.url()}#{self.table}".removesuffix("#")


def without_password(address: str) -> str:
    """Any address, as it may be stored and shown."""
    return str(on_server(address) or address)


def on_server(address: str) -> DatabaseAddress | None:
    """None if `address` is not PostgreSQL's."""
    if not (scheme := _SCHEME.match(address)):
        return None
    if len(address) > _LONGEST:
        raise InputError(f"A database's address is past the limit of {_LONGEST:,} characters.")
    rest, secrets = address[scheme.end() :], []
    if login := next(filter(None, (pattern.match(rest) for pattern in _LOGINS)), None):
        secrets.append(f"password={quote(unquote(login[2]), safe='')}")
        rest = f"{login[1].replace('@', '%40')}@{rest[login.end() :]}"
    url, _, table = rest.partition("#")
    start, _, query = url.partition("?")
    secrets += [pair for pair in query.split("&") if _is_secret(pair)]
    query = "&".join(pair for pair in query.split("&") if not _is_secret(pair))
    shown = f"postgresql://{start}?{query}".rstrip("?")
    return DatabaseAddress(Database("postgresql", shown, tuple(secrets)), table)


def find_table(address: str, check: Callable[[str], None]) -> DatabaseAddress | None:
    """None if `address` names no table of a database. `check` may refuse the file or the URL."""
    if found := on_server(address):
        check(found.database.address)
        return found
    address = os.path.expanduser(address)  # noqa: PTH111 - a Path would respell the address
    for path, table in splits(address):
        if table and (database := _file_database(path, check)):
            return DatabaseAddress(database, table)
    return None


def find_database(address: str, check: Callable[[str], None]) -> DatabaseAddress | None:
    """As `find_table`, but a file need not be followed by a table."""
    if found := find_table(address, check):
        return found
    database = _file_database(os.path.expanduser(address), check)  # noqa: PTH111
    return DatabaseAddress(database, "") if database else None


def find_target(address: str) -> DatabaseAddress | None:
    """As `find_table`, for writing. A file that is yet to be made goes by its suffix."""
    if address.startswith("s3://"):
        return None
    if found := find_database(address, lambda _: None):
        return found
    for path, table in splits(os.path.expanduser(address)):  # noqa: PTH111
        if engine := _SUFFIXES.get(Path(path).suffix.lower()):
            return DatabaseAddress(Database(engine, path), table)
    return None


def splits(address: str) -> Iterator[tuple[str, str]]:
    """Each way to read an address as a file and a table. The last is the whole, with no table."""
    for mark in re.finditer("#", address[:_LONGEST]):
        yield address[: mark.start()], address[mark.end() :]
    yield address, ""


def _file_database(path: str, check: Callable[[str], None]) -> Database | None:
    if path.startswith("s3://"):
        check(path)
        if not s3_sources.is_object(path):
            return None
        with s3_sources.open_object(path) as remote:
            start = bytes(remote.read(16))
    elif os.path.isfile(path):  # noqa: PTH113 - never raises
        check(path)
        # Closing a file drops all this process's locks on it, so the engine is asked first.
        if _SUFFIXES.get(Path(path).suffix.lower()) == "duckdb":
            return Database("duckdb", path)
        if _is_sqlite(Path(path)):
            return Database("sqlite", path)
        try:
            with Path(path).open("rb") as file:
                start = file.read(16)
        except PermissionError as error:
            raise InputError(f"Can't open {path}: {error.strerror}.") from None
    else:
        return None
    engines = (engine for engine, pattern in FILE_STARTS.items() if re.match(pattern, start))
    return next((Database(engine, path) for engine in engines), None)


def _is_sqlite(path: Path) -> bool:
    uri = f"{path.absolute().as_uri()}?immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as connection:
        return bool(connection.execute("PRAGMA page_count").fetchone()[0])
    return False


def _is_secret(pair: str) -> bool:
    return unquote(pair.partition("=")[0]).lower() in _SECRET_KEYS
