"""Which column holds each table's ids."""

from hopline.workers.kinds.linked.init.samples import SampledColumn, SampledTable
from hopline.workers.kinds.linked.init.words import is_key_name, naming, subject_of
from hopline.workers.tables.formats.names import find_name, fold

_SURE = 4


def guess_ids(tables: dict[str, SampledTable], predict: str) -> None:
    for table in tables.values():
        others = [other for other in tables.values() if other is not table]
        unique = [column for column in table.unused() if column.is_unique]
        ranked = [(rank, one) for one in unique if (rank := _rank(one, table, others, predict))]
        rank, best = max(ranked, key=lambda pair: pair[0], default=(0, None))
        if best and not table.id:
            table.take_id(best.name)
            if rank < _SURE:
                table.doubts.append(("id_column", "Its values are distinct, so it may be the id."))


def _rank(
    column: SampledColumn, table: SampledTable, others: list[SampledTable], predict: str
) -> int:
    """The higher, the likelier that the column is the id. 0 if nothing but its values says so."""
    name, is_first = column.name, column.name == next(iter(table.columns))
    if is_key_name(name) and not subject_of(name):
        return _SURE + 3 if fold(name) == "id" else _SURE + 2
    if any(naming(name, other.name) > naming(name, table.name) for other in others):
        # One row for each row of another table. It needs ids of its own only to be predicted.
        return 1 if table.name == predict else 0
    if naming(name, table.name):
        return _SURE + 1 if is_key_name(name) else _SURE if is_first else 2
    shared = (other.columns.get(find_name([*other.columns], name) or "") for other in others)
    if is_first and any(theirs and not theirs.is_unique for theirs in shared):
        return _SURE
    if is_key_name(name):
        return 3 if is_first else 2
    spaceless = column.share(r"\s") == 0 and not column.is_numbered
    return 1 if is_first and (spaceless or table.name == predict) else 0
