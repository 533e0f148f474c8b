"""What only the user can say. `init` writes it commented out, and `run` refuses until it is set."""

from collections.abc import Iterator
from typing import Any

from hopline.specs.tables import TableSpec
from hopline.workers.kinds.linked.ingest.required import needs_as_of, undated_tables
from hopline.workers.kinds.linked.init.samples import SampledTable
from hopline.workers.tables.formats.names import find_name
from hopline.workers.tables.times import looks_like_times

SUGGESTED = {"static": "true", "as_of": '"latest"', "label_horizon": '"30d"'}
"""As TOML."""

_STATIC = (
    "It has no times. If rows are added as things happen, give it a time_column or a time_link, or "
    "leave it out. If they have always been there, say that it is static."
)
_AS_OF = (
    "The predicted rows have no times. Give the date from which their labels look ahead, so that "
    "no later row is seen. Keep latest only if the labels don't look ahead."
)
_HORIZON = 'Give how far ahead a label looks, or "0" if it is settled at the time of its row.'


def open_choices(
    sections: dict[str, dict[str, Any]], predict: str, predicted: SampledTable | None
) -> Iterator[tuple[str | None, str, str]]:
    """The table, the option and the question of each. The entities of a question need no more
    than their tables' times, and `predicted` is None for those."""
    tables = {name: TableSpec.model_construct(**section) for name, section in sections.items()}
    for name in undated_tables(tables, predict, has_as_of=False):
        yield name, "static", _STATIC
    if not predicted:
        return
    if needs_as_of(tables, predict):
        yield None, "as_of", _AS_OF
    own = tables[predict]
    if (own.time_column or own.time_link) and own.links and not _names_splits(predicted):
        yield None, "label_horizon", _HORIZON


def _names_splits(table: SampledTable) -> bool:
    name = find_name([*table.columns], "split")
    return bool(name and not looks_like_times(name, table.columns[name].values))
