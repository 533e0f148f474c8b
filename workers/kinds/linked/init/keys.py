"""Ids that no one column holds: keys of several columns, and those that a predicted table lacks."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline.workers.kinds.linked.init.samples import SampledTable, in_sql
from hopline.workers.kinds.linked.init.words import PLAINLY, naming, singular, words_of
from hopline.workers.tables.arrow import from_texts, holds
from hopline.workers.tables.as_text import as_text
from hopline.workers.tables.encoders.counting import hash_text
from hopline.workers.tables.formats.names import list_names
from hopline.workers.tables.times import looks_like_times

_FIRST_COLUMNS = 4
_HASHED_ROWS = 1 << 24
_MOST_PARTS = 64


def take_joined_id(table: SampledTable, parts: Sequence[str]) -> None:
    table.take_id(table.derive("id", _joined(parts)))
    table.parts |= dict.fromkeys(parts, table.name)


def take_joined_link(table: SampledTable, parts: Sequence[str], target: str) -> None:
    """`parts` are in the order of the target's own."""
    table.declared_links[table.derive(f"{singular(target)}_key", _joined(parts))] = target
    table.parts |= dict.fromkeys(parts, target)


def guess_joined_keys(tables: dict[str, SampledTable]) -> None:
    """Two columns that tell a table's rows apart, and whose pairs another table repeats."""
    for table in sorted(tables.values(), key=lambda one: one.table.rows):
        for parts in () if table.id or table.parts else _unique_pairs(table, tables):
            others = [other for other in tables.values() if other is not table]
            linking = [(one, own) for one in others if (own := _same_parts(one, table, parts))]
            if not linking:
                continue
            take_joined_id(table, parts)
            table.doubts.append(("id_column", f"Do {list_names(parts)} together name a row?"))
            for other, own in linking:
                take_joined_link(other, own, table.name)
            break


def derive_missing_id(table: SampledTable) -> None:
    """Of its links and its time if those tell the rows apart, and else of all but the label."""
    derived, label = table.options.get("derive", {}), table.options.get("label_column")
    keys = [*table.links, *filter(None, [table.options.get("time_column")])]
    every = [name for name in flat_columns(table) if name not in (label, *derived)][:_MOST_PARTS]
    for parts, sql in ((keys, "concat_ws('|', {})"), (every, "md5(concat_ws('|', {}))")):
        if parts and _tell_rows_apart(table, parts):
            table.take_id(table.derive("id", sql.format(", ".join(map(in_sql, parts)))))
            doubt = (
                f"It has no id, so one is made of {list_names(parts)}. New rows must differ too."
            )
            table.doubts.append(("id_column", doubt))
            return
    doubt = "Some of its rows are the same in every column. Add an id, and name it as id_column."
    table.doubts.append(("id_column", doubt))


def flat_columns(table: SampledTable) -> list[str]:
    return [name for name, one in table.columns.items() if not pa.types.is_nested(one.values.type)]


def row_texts(columns: Sequence[pa.Array]) -> pa.Array:
    """One text for each row of these columns."""
    texts = (as_text(values) for values in columns)
    return pc.binary_join_element_wise(*texts, from_texts(["|"])[0], null_handling="replace")


def _joined(parts: Sequence[str]) -> str:
    return " || '|' || ".join(map(in_sql, parts))


def _sampled(table: SampledTable, parts: Sequence[str]) -> pa.Array:
    return row_texts([table.columns[name].values for name in parts]).unique()


def _unique_pairs(table: SampledTable, tables: dict[str, SampledTable]) -> Iterator[Sequence[str]]:
    """A pair of links, or a link and a year, says what a row is about, and is no key of its own."""

    def is_link(name: str) -> bool:
        others = (one for one in tables.values() if one is not table and one.id)
        return any(name == one.id or naming(name, one.name) == PLAINLY for one in others)

    first = [
        one for one in table.unused()[:_FIRST_COLUMNS] if len(one.distinct) and not one.missing
    ]
    names = [one.name for one in first if not looks_like_times(one.name, one.values)]
    for parts in combinations(names, 2):
        if not all(map(is_link, parts)) and len(_sampled(table, parts)) == len(first[0].values):
            yield parts


def _same_parts(other: SampledTable, table: SampledTable, parts: Sequence[str]) -> list[str]:
    """Its columns for the table's key, such as `region` and `customer_number`, if they match."""

    def own_words(name: str) -> list[str]:
        return [word for word in words_of(name) if singular(word) != singular(table.name.lower())]

    usable = [one.name for one in other.unused() if len(one.distinct)]
    named = {tuple(own_words(name)): name for name in usable}
    own = [named.get(tuple(own_words(part)), "") for part in parts]
    if not all(own) or len({*own}) < len(own):
        return []
    wanted = _sampled(other, own)
    return own if share_among(wanted, table, parts) >= 0.9 else []


def share_among(texts: pa.Array, table: SampledTable, parts: Sequence[str]) -> float:
    """Of some `row_texts`, the share that these columns of a table have."""
    seen = np.zeros(len(texts), np.bool_)
    for own in _all_texts(table, parts):
        seen |= holds(pc.is_in(texts, value_set=own))
    return float(seen.mean()) if len(seen) else 0.0


def _tell_rows_apart(table: SampledTable, parts: Sequence[str]) -> bool:
    if len(_sampled(table, parts)) < len(table.columns[parts[0]].values):
        return False
    hashes = np.concatenate([np.empty(0, np.uint64), *map(hash_text, _all_texts(table, parts))])
    hashes.sort()
    return bool((hashes[1:] != hashes[:-1]).all())


def _all_texts(table: SampledTable, parts: Sequence[str]) -> Iterator[pa.Array]:
    for start, batch in table.table.batches([*parts]):
        if start >= _HASHED_ROWS:
            return
        yield row_texts([*batch.values()])
