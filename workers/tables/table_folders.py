"""Folders that aren't just their files: old and new rows lie side by side, and a log chooses."""

import re
from collections.abc import Callable, Iterable

from hopline.errors import InputError

DELTA_LOG = "_delta_log"
_REFUSED = [
    # A subfolder, a pattern for the name of a file in it, and what the folder then is.
    ("metadata", r".*\.metadata\.json(\.gz)?", "an Iceberg table"),
    (".hoodie", r".*", "a Hudi table"),
    ("snapshot", r"snapshot-\d+", "a Paimon table"),
    ("_versions", r".*\.manifest", "a Lance dataset"),
]
_ACID = re.compile(r"(.*)/(?:delete_)?delta_\d{7,}_\d{7,}(?:_\w+)?")
_DUCKLAKE = re.compile(r"(.*)/ducklake-[0-9a-f-]{36}(?:-delete)?\.parquet")


def delta_tables(root: str, paths: list[str], names_in: Callable[[str], list[str]]) -> list[str]:
    """The Delta tables that `paths` lie in. Tables of the other formats are refused.

    `names_in` lists a folder, and gives nothing for one that is absent.
    """
    folders, found = _folders(root.rstrip("/"), paths), []
    for folder in folders:
        if acid := _ACID.fullmatch(folder):
            raise _unreadable(acid[1], "a transactional Hive table")
        if names_in(f"{folder}/{DELTA_LOG}"):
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
