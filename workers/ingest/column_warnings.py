"""Ids that the user should look at, and labels that look like amounts."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline.storage.arrays.ids import IdIndex
from hopline.workers.tables.arrow import from_numpy, holds
from hopline.workers.tables.as_text import matches
from hopline.workers.tables.bad_values import quote

_JUDGED_IDS = 1 << 15
_TWINS_TRIED = 100
_LEAST_AMOUNTS = 20
_TRIED_LABELS = 1 << 12
_AMOUNT = r"^\s*[+-]?\p{Sc}? ?-?[\d.][\d., ]*(e[+-]?\d+)?\pZ?(\p{Sc}|%)?\s*$"


def are_amounts(classes: pa.Array, labelled: int) -> bool:
    """Whether the labels are numbers that hardly repeat, above all if they are not whole."""
    if len(classes) < _LEAST_AMOUNTS or matches(classes[:_TRIED_LABELS], _AMOUNT).mean() < 0.9:
        return False
    fractions = matches(classes[:_TRIED_LABELS], r"[.,]\d*[1-9]").mean() > 0.5
    return bool(labelled < (4 if fractions else 2) * len(classes))


def float_twin(node: str, ids: IdIndex) -> str | None:
    """The id that differs from `node` only by a final `.0`, which pandas adds beside a gap."""
    twin = node.removesuffix(".0") if node.endswith(".0") else f"{node}.0"
    return twin if ids.find_text([twin])[0] >= 0 else None


def total_warnings(ids: IdIndex, rows: int) -> Iterator[str]:
    """Of a table whose rows are the first of `ids`."""
    last = ids.to_arrow()[rows - 1].as_py()
    if last.casefold() in ("total", "totals", "grand total", "sum"):
        yield f"The last row, {quote(last)}, is read as a node. Remove it if it is a sum."


def listing_warnings(ids: IdIndex, first_added: int) -> Iterator[str]:
    """Ids that only the edges name, and that look like several, as `b|c` does beside `b`."""
    added = ids.to_arrow()[first_added:][-_JUDGED_IDS:]
    joined = added.filter(from_numpy(matches(added, "[|,;]")))[:_TWINS_TRIED].to_pylist()
    items = [re.split(r"\s*[|,;]\s*", node[:1000]) for node in joined]
    known = [bool((ids.find_text(own) >= 0).any()) for own in items]
    if 2 * sum(known) > len(joined):
        yield (
            f"{quote(joined[known.index(True)])} is read as one id. If it lists neighbours, put "
            "the list in square brackets, or give each edge a row."
        )


def id_warnings(ids: IdIndex) -> Iterator[str]:
    text = ids.to_arrow()
    rows = np.flatnonzero(holds(pc.ends_with(text, ".0")))[:_TWINS_TRIED]
    for node in text.take(from_numpy(rows)).to_pylist():
        if twin := float_twin(node, ids):
            yield f"{quote(twin)} and {quote(node)} are two nodes. If one, save ids as integers."
            return
