"""Columns, ids and classes that the user should look at. They are only reported."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hopline.storage.graphs import UNLABELLED
from hopline.storage.ids import IdIndex
from hopline.workers.tables.arrow import from_numpy, holds, integers, nulls
from hopline.workers.tables.as_text import as_text
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.encoders.base import Column, Encoder
from hopline.workers.tables.encoders.numbers import MISSING_WORDS, NumberEncoder, as_numbers

SAMPLE_ROWS = 1 << 15
_LEAST_ROWS = 20
_TWINS_TRIED = 100
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|uuid|guid|no|nr)$)|[a-z](Id|ID)$")


def find_suspicions(column: Column, encoder: Encoder, labels: NDArray[np.int32]) -> list[str]:
    """Judged on the first rows, whose labels are `labels`."""
    if encoder.type not in ("number", "category", "date"):
        return []
    values = next(column.read())[:SAMPLE_ROWS]
    if isinstance(encoder, NumberEncoder):
        numbers = as_numbers(values, encoder.decimal)
        values = from_numpy(numbers, np.isnan(numbers))
        present = numbers[~np.isnan(numbers)]
        counter = len(present) and np.ptp(present) < 2 * column.rows
        keylike = (present % 1 == 0).all() and (counter or _ID_NAME.search(column.name))
    else:
        values, keylike = as_text(values), encoder.type == "category"
    given = len(values) - values.null_count
    suspicions = []
    if keylike and given >= _LEAST_ROWS and len(values.drop_null().unique()) >= 0.99 * given:
        suspicions.append("looks like an id")
    if _predicts(values[: len(labels)], labels[: len(values)]):
        suspicions.append("gives the label away")
    return suspicions


def class_warnings(classes: list[str]) -> Iterator[str]:
    seen: dict[str, str] = {}
    for name in classes:
        key = unicodedata.normalize("NFKC", name).casefold().strip().removesuffix(".")
        if key in MISSING_WORDS:
            yield f"{quote(name)} is read as a class. If it means no label, name it with --null."
        elif seen.setdefault(key, name) != name:
            yield f"{seen[key][:80]!a} and {name[:80]!a} are two classes. Spell them alike if one."


def float_twin(node: str, ids: IdIndex) -> str | None:
    """The id that differs from `node` only by a final `.0`, which pandas adds beside a gap."""
    twin = node.removesuffix(".0") if node.endswith(".0") else f"{node}.0"
    return twin if ids.find_text([twin])[0] >= 0 else None


def id_warnings(ids: IdIndex) -> Iterator[str]:
    text = ids.to_arrow()
    rows = np.flatnonzero(holds(pc.ends_with(text, ".0")))[:_TWINS_TRIED]
    for node in text.take(from_numpy(rows)).to_pylist():
        if twin := float_twin(node, ids):
            yield f"{quote(twin)} and {quote(node)} are two nodes. If one, save ids as integers."
            return


def _predicts(values: pa.Array, labels: NDArray[np.int32]) -> bool:
    """Whether neighbours in the order of the values nearly always share a label."""
    rows = np.flatnonzero((labels != UNLABELLED) & ~nulls(values))
    if len(rows) < _LEAST_ROWS:
        return False
    # Shuffled first, or a file that is sorted by label would put equal labels side by side.
    rows = np.random.default_rng(0).permutation(rows)
    ordered = labels[rows[integers(pc.sort_indices(values.take(from_numpy(rows))), 0)]]
    shares = np.unique(ordered, return_counts=True)[1] / len(ordered)
    by_chance = (1 - (shares**2).sum()) * (len(ordered) - 1)
    changes = np.count_nonzero(np.diff(ordered)) - (len(shares) - 1)
    # Where most labels occur once, no order can have many changes more than it must.
    spare = by_chance - (len(shares) - 1)
    return bool(spare > _LEAST_ROWS / 4 + 1 and changes <= 0.05 * spare)
