"""The least memory for a whole ingest, so that a refusal names a budget that every step accepts."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.workers.ingest.columns import fitting_bytes, random_encoder
from hopline.workers.ingest.labels.memory import SAMPLE_MARGIN
from hopline.workers.ingest.labels.stored import label_text
from hopline.workers.ingest.node_keys import NodeKeys
from hopline.workers.ingest.nodes import decoding_bytes
from hopline.workers.ingest.outline import Outline
from hopline.workers.ingest.roles import NodeTable
from hopline.workers.kinds.edge_list.ingest.adjacency import SORTING_BYTES_PER_NODE, sorting_bytes
from hopline.workers.kinds.edge_list.ingest.edges import MAP_BYTES
from hopline.workers.kinds.edge_list.ingest.features import encoding_bytes
from hopline.workers.runtime.memory import MIB, Budget
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.as_text import marked_null
from hopline.workers.tables.coding import merge_values
from hopline.workers.tables.encoders.base import Column
from hopline.workers.tables.encoders.categories import CategoryEncoder, TagsEncoder
from hopline.workers.tables.encoders.fitted import fit_encoder
from hopline.workers.tables.table import TASK_BYTES

SURVEY_BYTES = 224 * MIB
_SAMPLE_ROWS = 1 << 13


class ShortOfMemoryError(InputError):
    """A step of the survey doesn't fit."""


@dataclass(frozen=True)
class SurveyBudget(Budget):
    """Notes what each step asks for, and lets a step of up to SURVEY_BYTES run on any budget.

    A budget that is too small is then refused once, with the needs of every step known.
    """

    asked: list[int] = field(default_factory=lambda: [0])

    @classmethod
    def raised(cls, budget: Budget) -> Self:
        return cls(budget.total, budget.reserved)

    def require(self, needed: int, work: str) -> None:
        self.asked.append(needed)
        try:
            if needed > SURVEY_BYTES:
                super().require(needed, work)
        except InputError as error:
            raise ShortOfMemoryError(str(error)) from None


def building_bytes(nodes: int, width: int, numbers: int, entries: int, weighted: bool) -> int:
    """What the steps after the survey need. `numbers` counts the columns that are scaled."""
    return max(
        8 * nodes + max(MAP_BYTES, encoding_bytes(nodes, width, numbers)),
        SORTING_BYTES_PER_NODE * nodes + sorting_bytes(entries, weighted),
    )


def guess_outline(
    tables: list[NodeTable],
    keys: NodeKeys,
    spec: GraphSpec,
    asked: int,
    entries: int = 0,
    weighted: bool = False,
) -> Outline:
    """For nodes that are too many to survey. Their number and the bytes of their labels are
    measured. The columns' widths err upwards, from the first rows."""
    nodes, width, numbers = len(keys.ids), 0, 0
    for node in tables:
        for name in node.features:
            features, scaled = _guess_width(node, name, nodes, spec)
            width, numbers = width + features, numbers + scaled
    width = width or random_encoder(nodes, spec).width
    least = max(
        asked,
        decoding_bytes(keys, spec),
        8 * nodes + fitting_bytes(nodes),
        keys.merging_bytes + building_bytes(nodes, width, numbers, entries, weighted),
    )
    classes, scale = _guess_classes(keys, spec)
    counted = sum(run.given for run in keys.columns["label"].runs) if len(classes) else 0
    unread = np.empty(0, np.int32)
    outline = Outline(nodes, width, unread, classes, None, None, None, least, entries, counted)
    return replace(outline, label_scale=scale).by_distinct_labels()


def _guess_classes(keys: NodeKeys, spec: GraphSpec) -> tuple[pa.Array, float]:
    """All the distinct labels if they are few, and else those of the first rows. Also gives the
    outline's `label_scale`."""
    if not (column := keys.columns.get("label")):
        return from_texts([]), 1
    if sum(run.merging_bytes for run in column.runs) <= TASK_BYTES:
        return merge_values(column.runs, sort=True).values, 1
    name, pieces = column.node.keys["label"], [one for run in column.runs for one in run.pieces]
    first = label_text(_head(column.node, name, spec)).drop_null().unique()
    if not len(first):
        first = pieces[0].load()["value"].chunks[0]
    return first, SAMPLE_MARGIN * sum(piece.rows for piece in pieces) / len(first)


def _head(node: NodeTable, name: str, spec: GraphSpec) -> pa.Array:
    return marked_null(next(node.table.batches([name], _SAMPLE_ROWS))[1][name], spec.null)


def _guess_width(node: NodeTable, name: str, nodes: int, spec: GraphSpec) -> tuple[int, bool]:
    head = _head(node, name, spec)
    column = Column(name, lambda: iter([head]), len(head), nodes, max_width=spec.max_width)
    # First rows may be ambiguous where the whole column is not. That befalls numbers and dates.
    with suppress(InputError):
        encoder = fit_encoder(column, node.features[name])
        if isinstance(encoder, CategoryEncoder | TagsEncoder) and encoder.pooled:
            return column.width_limit(256, encoder.MOST) + 2, False
        return encoder.width, encoder.type in ("number", "date")
    return 2, True
