"""Which columns hold the ids of other rows: by their names, and by looking the values up."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline.specs.tables import MAX_LINKS, TableSpec, check_tables
from hopline.workers.ingest.id_index import without_point
from hopline.workers.kinds.linked.init.samples import SampledColumn, SampledTable
from hopline.workers.kinds.linked.init.words import (
    PLAINLY,
    is_code_name,
    is_key_name,
    names_kind,
    names_own_table,
    names_role,
    naming,
    plural,
    subject_of,
    thing_of,
)
from hopline.workers.tables.arrow import from_numpy, holds
from hopline.workers.tables.as_text import as_text
from hopline.workers.tables.encoders.numbers import parse_numbers
from hopline.workers.tables.formats.names import fold
from hopline.workers.tables.times import looks_like_times

_TRIED_VALUES = 1 << 11
_LEAST_SHARE = 0.5
_SCANNED_ROWS = 1 << 25
_CATEGORIES = 256
"""A column with no more distinct values does as well as a category."""
_CODE = r"^([a-z]{1,12}[-_:]?\d+|[0-9a-f-]{8,}|\S+@\S+|\d+(\.\d+){3})$"


@dataclass(frozen=True)
class _Ids:
    """What one pass over a table's ids has found."""

    found: pa.Array
    """Those of the wanted values that are among them."""
    count: int
    span: tuple[float, float]
    """The least and the greatest, if they are numbers."""
    is_whole: bool


@dataclass(frozen=True)
class _Match:
    target: SampledTable
    share: float
    """Of the column's distinct values, those that are ids there."""
    is_named: bool
    is_whole: bool
    strength: float


def guess_links(tables: dict[str, SampledTable]) -> None:
    candidates = [(table, one) for table in tables.values() for one in _candidates(table, tables)]
    wanted = pa.concat_arrays(
        [pa.nulls(0, pa.large_string()), *(_tried(column) for _, column in candidates)]
    ).unique()
    scanned = [(table, _scan(table, wanted)) for table in tables.values() if table.id]
    for table, column in candidates:
        found = (_match(table, column, target, ids) for target, ids in scanned)
        ranked = sorted(filter(None, found), key=lambda match: -match.strength)
        if ranked and len(table.links) < MAX_LINKS:
            _link(table, column, ranked)
    _link_to_tables_without_files(tables)


def _candidates(table: SampledTable, tables: dict[str, SampledTable]) -> Iterator[SampledColumn]:
    for column in _free_columns(table, tables):
        if len(column.distinct) and fold(column.name) != "split":
            named = any(naming(column.name, other) for other in tables)
            named |= column.name in table.declared_links
            if named or not column.is_numbered or _may_be_key(column.name, tables):
                yield column
    # An id that is named after another table is a link too.
    if table.id and (
        table.id in table.declared_links
        or any(naming(table.id, one) > naming(table.id, table.name) for one in tables)
    ):
        yield table.columns[table.id]


def _free_columns(table: SampledTable, tables: dict[str, SampledTable]) -> Iterator[SampledColumn]:
    """A year, or a part of a key, is a link only if it is named after a table."""
    for column in table.unused():
        name, owner = column.name, table.parts.get(column.name)
        named = name in table.declared_links or any(
            naming(name, one) for one in tables if one != owner
        )
        if named or not (owner or (column.is_numbered and looks_like_times(name, column.values))):
            yield column


def _may_be_key(name: str, tables: dict[str, SampledTable]) -> bool:
    is_an_id = any(fold(name) == fold(table.id or "") for table in tables.values())
    return is_an_id or is_key_name(name) or names_role(name) or names_own_table(name)


def _tried(column: SampledColumn) -> pa.Array:
    count = len(column.distinct)
    some = column.distinct.take(from_numpy(np.arange(0, count, -(-count // _TRIED_VALUES))))
    return without_point(some)


def _scan(table: SampledTable, wanted: pa.Array) -> _Ids:
    name, seen, count = str(table.id), np.zeros(len(wanted), np.bool_), 0
    least, greatest = np.inf, -np.inf
    for _, batch in table.table.batches([name], 1 << 18):
        seen |= holds(pc.is_in(wanted, value_set=without_point(as_text(batch[name]))))
        if table.columns[name].is_numbered:
            numbers = parse_numbers(batch[name], "point")[0]
            least = np.fmin.reduce(numbers, initial=least)
            greatest = np.fmax.reduce(numbers, initial=greatest)
        if (count := count + len(batch[name])) >= _SCANNED_ROWS:
            break
    is_whole = table.is_whole and count == table.table.rows
    return _Ids(wanted.filter(from_numpy(seen)), count, (least, greatest), is_whole)


def _match(
    table: SampledTable, column: SampledColumn, target: SampledTable, ids: _Ids
) -> _Match | None:
    name, tried, is_own = column.name, _tried(column), target is table
    if is_own and name == table.id:
        return None
    share = float(holds(pc.is_in(tried, value_set=ids.found)).mean())
    if declared := table.declared_links.get(name):
        return _Match(target, share, True, ids.is_whole, 1) if declared == target.name else None
    same_name = fold(name) == fold(str(target.id)) and bool(subject_of(name))
    named = PLAINLY if same_name else naming(name, target.name)
    if is_own and named != PLAINLY - 1:
        # `driverRef` beside `driverId` is another key of the same row.
        named = 1 if names_own_table(name) else 0
    is_key = is_key_name(name) or fold(name).endswith(("id", "key"))
    # `position_order` may well be a number like any other, whatever `orders` holds.
    if column.is_numbered and named == PLAINLY - 1 and not (is_key or names_role(name)):
        named = 0
    if named and (share >= _LEAST_SHARE or not ids.is_whole):
        return _Match(target, share, True, ids.is_whole, 2 + share + named / 4)
    if named and (share > 0 or is_key):
        return _Match(target, share, True, ids.is_whole, share / 2)
    if share < 0.9 or name == table.id or (is_own and column.is_unique):
        return None
    closeness = _closeness(tried, ids) if column.is_numbered else 1.0
    if not closeness or (len(tried) < 3 and not is_key_name(name)):
        return None
    return _Match(target, share, False, ids.is_whole, share * closeness)


def _closeness(values: pa.Array, ids: _Ids) -> float:
    """Any small numbers are among the ids 1 to n. Links to them would reach about as far as n."""
    least, greatest = ids.span
    if len(values) < 5 or not least < greatest:
        return 0
    numbers = parse_numbers(values, "point")[0]
    covered = float(np.nanmax(numbers) - np.nanmin(numbers)) / (greatest - least)
    is_sparse = ids.count < (greatest - least) / 100
    enough = 0.25 if is_sparse else 1 - max(2 / len(values), 0.1)
    return min(covered, 1) if covered >= enough else 0


def _link(table: SampledTable, column: SampledColumn, ranked: list[_Match]) -> None:
    best, name = ranked[0], column.name
    target = best.target.name
    if best.share < _LEAST_SHARE and best.is_whole:
        table.ignored.extend([] if name == table.id else [name])
        doubt = f"{name!r} is left out: {best.share:.0%} of its values are ids of {target!r}."
        table.doubts.append(("links", doubt))
        return
    table.links[name] = target
    rivals = [match.target.name for match in ranked[1:] if match.share >= _LEAST_SHARE]
    if not best.is_named and (column.is_numbered or rivals):
        also = f", and of {rivals[0]!r}" if rivals else ""
        table.doubts.append(
            ("links", f"Only its values say that {name!r} holds ids of {target!r}{also}.")
        )
    if best.share < 1 and best.is_whole:
        table.options["unknown_nodes"] = "drop"
        doubt = f"{1 - best.share:.1%} of the values of {name!r} are no ids of {target!r}."
        table.doubts.append(("unknown_nodes", f"{doubt} They are taken as empty."))
    elif best.share < 1:
        table.doubts.append(("links", f"{name!r} was checked against only a part of {target!r}."))


def _link_to_tables_without_files(tables: dict[str, SampledTable]) -> None:
    """Such as devices: rows that share a value are neighbours, though no file lists the values."""
    by_subject = defaultdict(list)
    for table in tables.values():
        for column in _free_columns(table, tables):
            if len(column.distinct) and (thing := thing_of(column.name)):
                by_subject[thing].append((table, column))
    for subject, columns in by_subject.items():
        keys = [pair for pair in columns if _looks_like_key(*pair)]
        if all(column.is_unique for _, column in keys):
            continue
        if not _shared(keys) and max(len(column.distinct) for _, column in keys) <= _CATEGORIES:
            for table, column in keys:
                if column.is_numbered:
                    table.options.setdefault("column", {})[column.name] = "category"
                    doubt = f"{column.name!r} seems to hold codes, and not amounts."
                    table.doubts.append(("column", doubt))
            continue
        if not (target := _free_name(subject, tables)):
            continue
        for table, column in keys:
            if len(table.links) < MAX_LINKS:
                table.links[column.name] = target
                doubt = f"No file holds {target!r}. Rows with the same {column.name!r} are joined."
                table.doubts.append(("links", doubt))


def _looks_like_key(table: SampledTable, column: SampledColumn) -> bool:
    is_half_of_a_pair = len(table.links) == 1 and len(table.columns) == 2 and not table.id
    coded = not column.is_numbered and column.share(_CODE) > 0.9 and len(column.distinct) > 10
    many = _CATEGORIES < len(column.distinct) <= column.present / 2
    is_amount = column.is_numbered and not _fills_its_range(column)
    named = is_key_name(column.name) or (column.is_numbered and names_kind(column.name))
    named |= many and is_code_name(column.name) and bool(subject_of(column.name))
    return named or coded or (is_half_of_a_pair and many and not is_amount)


def _fills_its_range(column: SampledColumn) -> bool:
    numbers = parse_numbers(column.distinct, "point")[0]
    return bool(np.nanmax(numbers) - np.nanmin(numbers) < 2 * len(numbers))


def _shared(keys: list[tuple[SampledTable, SampledColumn]]) -> bool:
    first, *others = (column.distinct for _, column in keys)
    return any(holds(pc.is_in(other, value_set=first)).any() for other in others)


def _free_name(subject: str, tables: dict[str, SampledTable]) -> str | None:
    """One that a config wouldn't take for a slip in the name of another table."""
    others = {name: TableSpec(path=name) for name in tables}
    for name in (plural(subject), f"values_of_{subject}"):
        try:
            check_tables(others | {"": TableSpec(path=name, links={name: name})}, "")
        except ValueError:
            continue
        if name not in tables:
            return name
    return None
