"""What an address stands for: a file, a folder, a glob, or a table of Delta or a database."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from hopline.errors import InputError
from hopline.workers.tables import s3_sources
from hopline.workers.tables.databases.addresses import find_table
from hopline.workers.tables.databases.snapshot import DatabaseTable
from hopline.workers.tables.formats.delta import ScannedTable, current_files
from hopline.workers.tables.sources import S3, Source, readable

_WILDCARD = re.compile(r"[*?[]")
_DELTA_LOG = "_delta_log"
_REFUSED = [
    # In these, old and new rows lie side by side, and a log that Hopline can't read chooses.
    # A subfolder, a pattern for the name of a file in it, and what the folder then is.
    ("metadata", r".*\.metadata\.json(\.gz)?", "an Iceberg table"),
    (".hoodie", r".*", "a Hudi table"),
    ("snapshot", r"snapshot-\d+", "a Paimon table"),
    ("_versions", r".*\.manifest", "a Lance dataset"),
]
_ACID = re.compile(r"(.*)/(?:delete_)?delta_\d{7,}_\d{7,}(?:_\w+)?")
_DUCKLAKE = re.compile(r"(.*)/ducklake-[0-9a-f-]{36}(?:-delete)?\.parquet")


def find_sources(address: str) -> list[Source]:
    """The files that an address stands for, by name. Those that start with . or _ are no data."""
    if not address or not address.isprintable():
        raise InputError(f"{address[:200]!r} is not a path. Check its spelling.")
    if location := find_table(address, readable.get()):
        return [DatabaseTable(str(location), "", location=location)]
    if "://" in address and not address.startswith(S3):
        raise InputError(
            f"Can't read from {address.split('://')[0]}://. Give a path, s3://, postgresql://, or "
            "FILE#TABLE for SQLite and DuckDB."
        )
    root, paths = (_list_s3 if address.startswith(S3) else _list_local)(address)
    tables = [] if paths == [root] else _delta_tables(root, paths, _lister(root, paths))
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
    if address.startswith(S3):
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


def _delta_tables(root: str, paths: list[str], names_in: Callable[[str], list[str]]) -> list[str]:
    """The Delta tables that `paths` lie in. Tables of the other formats are refused.

    `names_in` lists a folder, and gives nothing for one that is absent.
    """
    folders, found = _folders(root.rstrip("/"), paths), []
    for folder in folders:
        if acid := _ACID.fullmatch(folder):
            raise _unreadable(acid[1], "a transactional Hive table")
        if names_in(f"{folder}/{_DELTA_LOG}"):
            found.append(folder)
            continue
        for subfolder, pattern, kind in _REFUSED:
            if any(re.fullmatch(pattern, name) for name in names_in(f"{folder}/{subfolder}")):
                raise _unreadable(folder, kind)
    if lake := next(filter(None, map(_DUCKLAKE.fullmatch, paths)), None):
        raise _unreadable(lake[1], "a DuckLake table")
    return found


def _folders(root: str, paths: Iterable[str]) -> list[str]:
    """`root`, those between it and the files, and those of which it is a partition or the data."""
    folders = {root or "."}
    for path in paths:
        while (path := path.rpartition("/")[0]).startswith(root) and path and path not in folders:
            folders.add(path)
    while "=" in (name := root.rpartition("/")[2]) or name == "data":
        root = root.rpartition("/")[0]
        folders.add(root or ".")
    return sorted(folders)


def _unreadable(folder: str, kind: str) -> InputError:
    return InputError(
        f"{folder} is {kind}, whose files may hold rows that were since changed or deleted. "
        "Export its current rows as Parquet."
    )


def _current_files(table: str, paths: list[str]) -> list[Source]:
    """All of a Delta table, or what a glob or a partition's folder holds of its current files."""
    log = f"{table}/{_DELTA_LOG}"
    for path in (_list_s3 if table.startswith(S3) else _list_local)(log)[1]:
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
            if not folder.startswith(S3):
                return os.listdir(folder)  # noqa: PTH208
            if folder not in known and len(folder.rpartition("/")[0]) <= len(root):
                return [path.rpartition("/")[2] for path in s3_sources.list_objects(folder)]
        return known.get(folder, [])

    return names_in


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
