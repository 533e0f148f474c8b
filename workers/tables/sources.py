"""Input files: what an address stands for, and the one place where they are opened."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import xxhash

from hopline.errors import InputError
from hopline.storage.backends.files import Files
from hopline.workers.tables import s3_sources
from hopline.workers.tables.table_folders import DELTA_LOG, delta_tables

readable: ContextVar[Callable[[str], None]] = ContextVar("readable", default=lambda address: None)
"""Called on an address before it is listed, and on each file before it is opened. May raise."""

_S3 = "s3://"
_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Source:
    """One input file. It pickles as addresses, so a task can take it to another machine."""

    address: str
    name: str
    """Its path below the folder or the glob that was given, or else its file name."""
    staged: tuple[Files, str] | None = None
    stamp: str | None = None
    """What a change to the file changes, as it was when the file was found."""
    constants: tuple[tuple[str, str], ...] = ()
    """The columns that a table's log gives to all its rows."""
    columns: tuple[str, ...] | None = None
    """The table's columns by that log. The file may lack some, or have others."""

    @classmethod
    def found(cls, address: str, name: str, **fields: Any) -> Self:
        """A file that must stay as it now is."""
        return cls(address, name, stamp=_stamp(address), **fields)

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """Ingest opens a file many times, and must see the same content each time."""
        with ExitStack() as stack:
            try:
                file = stack.enter_context(self._opened())
            except (FileNotFoundError, PermissionError) as error:
                raise InputError(f"Can't open {self.address}: {error}") from None
            self._check_unchanged()
            try:
                yield file
            except Exception:
                self._check_unchanged()
                raise
            self._check_unchanged()

    @contextmanager
    def stream(self) -> Iterator[pa.NativeFile]:
        """The content, unpacked if it is gzipped."""
        with self.open() as file:
            packed = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            try:
                yield pa.CompressedInputStream(file, "gzip") if packed else file
            except OSError as error:
                if not packed or error.errno:
                    raise
                raise self.damaged("gzip", error) from None

    def damaged(self, kind: str, error: object) -> InputError:
        reason = " ".join(str(error).split())[:200]
        return InputError(
            f"{self.address} can't be read as {kind} ({reason}). Export or download it again."
        )

    def digest(self) -> str:
        """Changes whenever the content does."""
        logged = repr((self.constants, self.columns)) if self.columns else ""
        if self.address.startswith(_S3) and self.stamp:
            return repr(self.stamp.encode()) + logged
        with self.open() as file:
            digest, buffer = xxhash.xxh3_128(logged.encode()), memoryview(bytearray(1 << 20))
            while size := file.readinto(buffer):
                digest.update(buffer[:size])
            return digest.hexdigest()

    def stage(self, files: Files, key: str) -> Self:
        """Copy a local file to where workers on other machines can read it."""
        if self.address.startswith(_S3):
            return self
        with self.open() as file, pa.memory_map(self.address) as mapped:
            content = mapped.read_buffer() if file.size() else b""
            files.create(key, np.frombuffer(content, np.uint8))
        return replace(self, staged=(files, key))

    def _check_unchanged(self) -> None:
        if self.stamp and not self.staged and _stamp(self.address) != self.stamp:
            raise InputError(
                f"{self.address} changed while it was being read. Nothing was stored. Run this "
                "again once the file is whole."
            )

    def _opened(self) -> AbstractContextManager[Any]:
        if self.staged:
            files, key = self.staged
            return closing(pa.BufferReader(files.map(key)))
        if self.address.startswith(_S3):
            return s3_sources.open_object(self.address)
        return closing(pa.OSFile(self.address))


def source_files(address: str) -> list[str]:
    """The files that a file, a folder or a glob stands for."""
    return [source.address for source in find_sources(address)]


def find_sources(address: str) -> list[Source]:
    """As `source_files`, in the order of their names. Those that start with . or _ are no data."""
    if "://" in address and not address.startswith(_S3):
        raise InputError(f"Can't read from {address.split('://')[0]}://. Give a path, or s3://.")
    if not address or not address.isprintable():
        raise InputError(f"{address[:200]!r} is not a path. Check its spelling.")
    root, paths = (_list_s3 if address.startswith(_S3) else _list_local)(address)
    tables = [] if paths == [root] else delta_tables(root, paths, _lister(root, paths))
    inside, sources = tuple(f"{table}/" if table != "." else "" for table in tables), []
    for path in sorted(paths):
        name = path.removeprefix(root).lstrip("/") or path.rpartition("/")[2]
        hidden = path != root and any(_is_hidden(step) for step in name.split("/"))
        if not hidden and not path.startswith(inside):
            readable.get()(path)
            sources.append(Source.found(path, name))
    for table in tables:
        sources += _current_files(table, paths)
    if not sources:
        raise InputError(f"There is no file at {address}. Check the path.")
    return sources


def list_folder(address: str) -> tuple[list[str], list[str]]:
    """The names of the files and of the subfolders that a folder holds, but for hidden ones."""
    readable.get()(address)
    if address.startswith(_S3):
        top = address.rstrip("/")
        steps = {path[len(top) + 1 :].partition("/")[:2] for path in s3_sources.list_objects(top)}
        found = sorted((name, bool(slash)) for name, slash in steps)
    else:
        try:
            found = sorted((path.name, path.is_dir()) for path in Path(address).iterdir())
        except OSError as error:
            raise InputError(f"Can't list {address}: {error.strerror}. Name a folder.") from None
    shown = [(name, is_folder) for name, is_folder in found if not _is_hidden(name)]
    files = [name for name, is_folder in shown if not is_folder]
    return files, [name for name, is_folder in shown if is_folder]


def _current_files(table: str, paths: list[str]) -> list[Source]:
    """All of a Delta table, or what a glob or a partition's folder holds of its current files."""
    from hopline.workers.tables.formats.delta import ScannedTable, current_files  # it imports this

    log = f"{table}/{DELTA_LOG}"
    for path in (_list_s3 if table.startswith(_S3) else _list_local)(log)[1]:
        readable.get()(path)
    current = current_files(table)
    if any(path.startswith(f"{log}/") for path in paths):
        return current
    if isinstance(current[0], ScannedTable):
        raise InputError(f"{table} is a Delta table that can only be read whole. Name its folder.")
    named = {*paths}
    return [
        source
        for source in current
        if source.address.removeprefix("./") in named or source.address in named
    ]


def _lister(root: str, paths: list[str]) -> Callable[[str], list[str]]:
    """The names in a folder. On S3, those below `root` cost no further request."""
    known: dict[str, list[str]] = {}
    for folder, _, name in (path.rpartition("/") for path in paths):
        known.setdefault(folder, []).append(name)

    def names_in(folder: str) -> list[str]:
        with suppress(OSError, InputError):
            if not folder.startswith(_S3):
                return os.listdir(folder)  # noqa: PTH208
            if folder not in known and len(folder.rpartition("/")[0]) <= len(root):
                return [path.rpartition("/")[2] for path in s3_sources.list_objects(folder)]
        return known.get(folder, [])

    return names_in


def _stamp(address: str) -> str | None:
    with suppress(FileNotFoundError, PermissionError):
        if address.startswith(_S3):
            return s3_sources.entity_tag(address)
        found = Path(address).stat()
        return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
    return None


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name and name != ".."


def _glob_root(pattern: str) -> str:
    return "".join(_WILDCARD.split(pattern)[0].rpartition("/")[:2])


def _list_local(address: str) -> tuple[str, list[str]]:
    address = os.path.expanduser(address)  # noqa: PTH111 - a Path would respell the address
    readable.get()(address)
    if not os.path.exists(address) and _WILDCARD.search(address):  # noqa: PTH110 - never raises
        root, found = _glob_root(address), glob.glob(address, recursive=True)  # noqa: PTH207
    else:
        root, found = address, [address]
    below = (f"{top.rstrip('/')}/{name}" for path in found for top, name in _walk(path))
    return root, [path for path in {*found, *below} if os.path.isfile(path)]  # noqa: PTH113


def _walk(folder: str) -> Iterator[tuple[str, str]]:
    def refuse(error: OSError) -> None:
        if isinstance(error, PermissionError):
            raise InputError(f"Can't list {error.filename}: {error.strerror}.")

    for top, folders, names in os.walk(folder, onerror=refuse):
        for link in (Path(top, name) for name in folders if not _is_hidden(name)):
            if link.is_symlink():
                raise InputError(f"{link} is a link to a folder. Reach its files with a glob.")
        yield from ((top, name) for name in names)


def _list_s3(address: str) -> tuple[str, list[str]]:
    readable.get()(address)
    address = address.rstrip("/")
    root = _glob_root(address) if _WILDCARD.search(address) else address
    if root == address and s3_sources.is_object(address):
        return address, [address]
    pattern = address.split("/")
    found = s3_sources.list_objects(root)
    return root, [path for path in found if _matches(path.split("/"), pattern)]


def _matches(steps: list[str], pattern: list[str]) -> bool:
    """Whether a glob matches a path, or a folder above it."""
    reached = {0}
    for step in pattern:
        if step == "**":
            reached = set(range(min(reached, default=len(steps)), len(steps)))
        else:
            reached = {at + 1 for at in reached if at < len(steps) and fnmatchcase(steps[at], step)}
    return bool(reached)
