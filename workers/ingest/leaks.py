"""Signs that a column would leak, in a sample of its values, for any kind of graph.

No label of the validation or test split is looked at.
"""

import re
import shlex
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Float64s, Int32s, Int64s, Mask
from hopline.errors import InputError
from hopline.storage.graphs.graph import UNLABELLED, Split
from hopline.workers.ingest.labels.report import coarse_labels
from hopline.workers.ingest.nodes import Nodes
from hopline.workers.ingest.roles import InputTable
from hopline.workers.tables.arrow import (
    floats,
    from_numpy,
    integers,
    is_list,
    is_text,
    nulls,
    to_numpy,
)
from hopline.workers.tables.as_text import as_names, as_text, marked_null
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.encoders.base import Encoder
from hopline.workers.tables.encoders.numbers import ScalarEncoder, present_text

AN_ID = "It is an id or a row number."
A_COPY = "It is a copy of the label."
A_LATER_DATE = "It is a date that is mostly later than its row, so it was filled in afterwards."

SAMPLE_ROWS = 1 << 15
_EXAMPLES = 1 << 13
_LEAST_ROWS = 20
_LEAST_DATES = 5
_LEAST_REPEATS = 16
"""Numbers that never repeat are a counter, if chance would have given so many repeats."""
_LEAST_CHANGES = 40
"""With fewer changes of label in a random order, there are too few rows to be sure."""
_CHANGES_LEFT = 0.1
_MEASURED_CHANGES_LEFT = 0.03
"""An honest amount can tell classes apart well, but they still overlap where they meet."""
_FEW_VALUES = 32
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|uuid|guid|no|nr)$)|[a-z](Id|ID)$")


def training_sample(nodes: Nodes) -> tuple[Int64s, Int32s]:
    """Some labelled training nodes, in order, with their labels. Rare classes have more than their
    share. Where the tables give no split, any labelled node may be drawn."""
    chosen = nodes.labels != UNLABELLED
    if nodes.split is not None:
        chosen &= nodes.split == Split.TRAIN
    rng, rows = np.random.default_rng(0), np.flatnonzero(chosen)
    rows = rows[rng.choice(len(rows), min(len(rows), 32 * _EXAMPLES), replace=False)]
    order = np.argsort(nodes.labels[rows], kind="stable")
    ordered = nodes.labels[rows[order]]
    turns = np.arange(len(rows)) - ordered.searchsorted(ordered)
    first_of_each = rows[order[np.lexsort((order, turns))[: _EXAMPLES // 4]]]
    rows = np.union1d(rows[:_EXAMPLES], first_of_each)
    return rows, coarse_labels(nodes.labels[rows], nodes.classes)


def values_at(own: InputTable, name: str, rows: Int64s) -> Iterator[pa.Array]:
    """One column's values in some sorted rows."""
    batches = (marked_null(batch[name], own.spec.null) for _, batch in own.table.batches([name]))
    return picked(batches, rows)


def picked(batches: Iterable[pa.Array], rows: Int64s) -> Iterator[pa.Array]:
    start = 0
    for values in batches:
        low, high = np.searchsorted(rows, [start, start + len(values)])
        if high > low:
            yield values.take(from_numpy(rows[low:high] - start))
        if high == len(rows):
            return
        start += len(values)


def can_leak(own: InputTable, encoder: Encoder) -> bool:
    """Of a list or a text, only its absence is looked at."""
    judged = encoder.type in ("number", "category", "date") or encoder.missing
    return bool(judged) and not own.keeps(encoder.column)


def comparable(encoder: Encoder, batches: Iterable[pa.Array]) -> pa.Array:
    """Numbers, days or names, with nulls. Any other value is 1."""

    def read(values: pa.Array) -> pa.Array:
        if encoder.type == "category":
            return as_names(values)
        if isinstance(encoder, ScalarEncoder):
            numbers = encoder.read(values)
            return from_numpy(numbers, np.isnan(numbers))
        return from_numpy(np.ones(len(values)), _missing(values, encoder))

    return pa.concat_arrays([*map(read, batches)])


def why_left_out(encoder: Encoder, values: pa.Array, days: Float64s | None) -> str | None:
    """`values` are `comparable`, and `days` are the times of their rows, if they have any."""
    if encoder.type == "date":
        return A_LATER_DATE if days is not None and is_later(values, days) else None
    return AN_ID if _is_id(encoder, values.drop_null()) else None


def is_later(values: pa.Array, days: Float64s) -> bool:
    ahead = floats(values) - days
    known = np.isfinite(ahead).sum()
    return bool(known >= _LEAST_DATES and (ahead > 1).sum() > known / 2)


def gives_label_away(values: pa.Array, labels: Int32s) -> bool:
    """By the order of its values, or by being set or empty for one class only."""
    labelled = labels != UNLABELLED
    values, labels = values.filter(from_numpy(labelled)), labels[labelled]
    if len(labels) < 2 * _LEAST_CHANGES:
        return False
    missing, ranks = nulls(values), integers(pc.rank(values, tiebreaker="dense"), 0)
    if _marks_one_class(missing, labels, 0.1) or _marks_one_class(~missing, labels, 0.1):
        return True
    ranks, labels = ranks[~missing], labels[~missing]
    if (distinct := ranks.max(initial=0)) == 2:
        for flagged in (ranks == 1, ranks == 2):
            if _marks_one_class(flagged, labels, 0.5):
                return True
    changes = _changes_left(ranks, labels, _LEAST_CHANGES)
    if distinct <= _FEW_VALUES or is_text(values.type):
        return changes <= _CHANGES_LEFT
    # One entity's rows share its traits and its label, so they must count once as well.
    once = np.unique(ranks * (int(labels.max()) + 1) + labels, return_index=True)[1]
    among_distinct = _changes_left(ranks[once], labels[once], _LEAST_CHANGES // 4)
    return changes <= _MEASURED_CHANGES_LEFT and among_distinct <= _CHANGES_LEFT


def leak_refusal(own: InputTable, column: str) -> InputError:
    name = f"{quote(column)} of {own.name!r}" if own.rules.has_section else quote(column)
    return InputError(f"The column {name} gives the label away. {leak_remedies(own, column)}")


def leak_remedies(own: InputTable, column: str) -> str:
    flag = shlex.quote(f"{own.name}.{column[:80]}" if own.rules.has_section else column[:80])
    return (
        f"If it is known whenever a prediction is needed, give --keep-column {flag}. If not, give "
        f"--ignore-column {flag}."
    )


def _is_id(encoder: Encoder, values: pa.Array) -> bool:
    count = len(values)
    if count < _LEAST_ROWS or len(values.unique()) < 0.99 * count:
        return False
    if encoder.type == "category":
        return True
    numbers = to_numpy(values)
    if (numbers % 1).any():
        return False
    by_chance = count**2 / (2 * (np.ptp(numbers) + 1))
    counter = by_chance >= _LEAST_REPEATS and count - len(values.unique()) <= by_chance / 20
    return bool(counter or _ID_NAME.search(encoder.column))


def _changes_left(ranks: Int64s, labels: Int32s, least: int) -> float:
    """The changes of label from row to row in the order of the values, over those of chance."""
    # Ties are shuffled, or a file that is sorted by label would put equal labels side by side.
    ordered = labels[np.lexsort((np.random.default_rng(0).permutation(len(ranks)), ranks))]
    shares = np.unique(ordered, return_counts=True)[1] / max(len(ordered), 1)
    needed = len(shares) - 1
    by_chance = (1 - (shares**2).sum()) * (len(ordered) - 1) - needed
    if by_chance < least:
        return 1
    return float((np.count_nonzero(np.diff(ordered)) - needed) / by_chance)


def _marks_one_class(marked: Mask, labels: Int32s, share: float) -> bool:
    """Whether the marked rows are that share of one class, and chance can't explain it.

    Many honest columns rule a rare class out, so the marks of a common class don't count.
    """
    found = labels[marked]
    if len(found) < _LEAST_ROWS or (found != found[0]).any():
        return False
    drawn, members = np.arange(len(found)), np.count_nonzero(labels == found[0])
    log_chance = np.log((members - drawn) / (len(labels) - drawn)).sum()
    uncommon = members <= 2 / 3 * len(labels)
    return bool(uncommon and len(found) >= share * members and log_chance < np.log(1e-8))


def _missing(values: pa.Array, encoder: Encoder) -> Mask:
    if is_list(values.type):
        return np.asarray(integers(pc.list_value_length(values), 0) == 0)
    worded = is_text(values.type) and encoder.type == "vector"
    return nulls(present_text(values) if worded else as_text(values))
