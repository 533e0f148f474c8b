"""Which files of a folder are tables, and what each table is called."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable

from hopline.errors import InputError
from hopline.specs.tables import MAX_TABLES
from hopline.workers.tables.formats.names import list_names
from hopline.workers.tables.listing import find_sources, list_folder

_SUFFIX = re.compile(r"(?i)(\.snappy|\.zstd)?\.(parquet|pq|csv|tsv|txt|json|jsonl|ndjson)(\.gz)?$")
_PART = re.compile(r"_\d+_part_\d+(\.gz)?$")
"""As Redshift names the files of an export."""
_DATED = re.compile(r"(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d")
_NO_TABLE = re.compile(r"(?i)(readme|licen[cs]e|requirements|notes|changelog)\.txt|hopline-store")
_NUMBERED = re.compile(r"(.*?[^\W\d_])([-_. ]+(?:part[-_]?)?|(?=\d{4}))\d(?:[\d_.-]|part)*")


def tables_in(folder: str, address: str) -> tuple[dict[str, str], list[str]]:
    """Each table's path below `folder`, whose full address is `address`, and the other files.

    A subfolder is one table, and so are files such as `sales-01.csv` and `sales-02.csv`.
    """
    every, folders = list_folder(address)
    files = [name for name in every if _SUFFIX.search(name) or _PART.search(name)]
    files = [name for name in files if not _NO_TABLE.fullmatch(name)]
    series = defaultdict[tuple[str, ...], list[str]](list)
    for name in files:
        stem = _SUFFIX.sub("", name).removesuffix(".gz")
        numbered = _NUMBERED.fullmatch(stem)
        series[(numbered[1], numbered[2], name[len(stem) :]) if numbered else (name,)].append(name)
    found, top = [], folder.rstrip("/")
    for key, names in series.items():
        if len(names) == 1:
            found.append((table_name(names[0]), f"{top}/{names[0]}"))
        else:
            found.append((key[0], f"{glob.escape(f'{top}/{key[0]}{key[1]}')}[0-9]*{key[2]}"))
    found += [(table_name(one), f"{top}/{one}") for one in folders if not _NO_TABLE.fullmatch(one)]
    if not found:
        raise InputError(
            f"{folder} holds no table. Put CSV, JSON Lines or Parquet files there, unpacked or "
            f"gzipped. It has: {list_names(every) or 'no file'}."
        )
    # Of a table that was saved twice, the Parquet file has the types.
    tables = dict(sorted(found, key=lambda pair: pair[1].endswith(".parquet")))
    unread = {name for name in every if not name.endswith(".toml")} - {*files}
    twice = [path.rpartition("/")[2] for name, path in found if tables[name] != path]
    return _within_limit(tables), sorted([*unread, *twice])


def last_two_dated(path: str, address: str) -> list[tuple[str, str]]:
    """The path and the address of a table's two newest files, if all have a date in their name."""
    sources = find_sources(address)
    if len(sources) < 2 or not all(
        _DATED.search(one.name) and "/" not in one.name for one in sources
    ):
        return []
    is_glob = not sources[0].address.startswith(f"{address.rstrip('/')}/")
    folder = re.sub(r"\[([*?[])\]", r"\1", path.rpartition("/")[0]) if is_glob else path.rstrip("/")
    return [(f"{folder}/{one.name}", one.address) for one in sources[-2:]]


def tables_of(addresses: Iterable[str]) -> dict[str, str]:
    """Each file is a table, by its name."""
    found: dict[str, str] = {}
    for address in addresses:
        if (name := table_name(address.rstrip("/").rpartition("/")[2])) in found:
            raise InputError(f"Two files would both be the table {name!r}. Rename one.")
        found[name] = address
    return _within_limit(found)


def table_name(file: str) -> str:
    return _SUFFIX.sub("", file) or file


def _within_limit(tables: dict[str, str]) -> dict[str, str]:
    if len(tables) > MAX_TABLES:
        raise InputError(
            f"{len(tables):,} tables are past the limit of {MAX_TABLES}. Put the files of one "
            "table in a folder of its own."
        )
    return dict(sorted(tables.items()))
