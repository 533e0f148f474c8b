"""The least memory for a whole ingest, so that a refusal names a budget that every step accepts."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.workers.graphs.adjacency import SORTING_BYTES_PER_NODE, sorting_bytes
from hopline.workers.graphs.columns import fitting_bytes, random_encoder
from hopline.workers.graphs.edge_list.edges import BYTES_PER_NEW_NODE, MAP_BYTES
from hopline.workers.graphs.features import encoding_bytes
from hopline.workers.graphs.labels import label_text
from hopline.workers.graphs.nodes import bytes_per_node
from hopline.workers.graphs.outline import Outline
from hopline.workers.graphs.roles import NodeTable
from hopline.workers.runtime.memory import Budget
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.as_text import as_ids, marked_null
from hopline.workers.tables.coding import merging_bytes
from hopline.workers.tables.encoders.base import Column
from hopline.workers.tables.encoders.categories import CategoryEncoder, TagsEncoder
from hopline.workers.tables.encoders.fitted import fit_encoder
from hopline.workers.tables.table import TASK_BYTES

_SAMPLE_ROWS = 1 << 13
_MARGIN = 1.25
"""On sizes that are judged from the first rows."""
_LONGER_IDS = 8
"""Ids that count upwards are shortest in the first rows."""


class ShortOfMemoryError(InputError):
    """A step of the survey doesn't fit."""


@dataclass(frozen=True)
class SurveyBudget(Budget):
    """Notes what each step asks for. It allows what even the smallest graph needs."""

    asked: list[int] = field(default_factory=lambda: [0])

    @classmethod
    def raised(cls, budget: Budget) -> Self:
        return cls(max(budget.total, budget.reserved + MAP_BYTES), budget.reserved)

    def require(self, needed: int, work: str) -> None:
        self.asked.append(needed)
        try:
            super().require(needed, work)
        except InputError as error:
            raise ShortOfMemoryError(str(error)) from None


def building_bytes(nodes: int, width: int, numbers: int, entries: int, weighted: bool) -> int:
    """What the steps after the survey need. `numbers` counts the columns that are scaled."""
    return max(
        8 * nodes + max(MAP_BYTES, encoding_bytes(nodes, width, numbers)),
        SORTING_BYTES_PER_NODE * nodes + sorting_bytes(entries, weighted),
    )


def guess_outline(tables: list[NodeTable], spec: GraphSpec, asked: int) -> Outline:
    """For nodes that are too many to survey: sizes that err upwards, from their first rows."""
    nodes = max(node.table.rows for node in tables)
    text = merging = width = numbers = 0
    classes = from_texts([])
    for node in tables:
        text += round(_MARGIN * _scaled(as_ids(_head(node, node.id, spec)), node))
        text += _LONGER_IDS * node.table.rows
        for role, name in node.keys.items():
            head = label_text(_head(node, name, spec))
            distinct = head.drop_null().unique()
            classes = distinct if role == "label" else classes
            share = node.table.rows / len(head)
            merging += round(_MARGIN * share * merging_bytes(len(distinct), distinct.nbytes))
        for name in node.features:
            features, scaled = _guess_width(node, name, nodes, spec)
            width, numbers = width + features, numbers + scaled
    width = width or random_encoder(nodes, spec).width
    # Later tables are indexed beside the nodes that came before them.
    indexed = nodes * min(len(tables), 2)
    least = max(
        asked,
        bytes_per_node(spec) * indexed + max(text + merging, TASK_BYTES),
        BYTES_PER_NEW_NODE * nodes + TASK_BYTES if spec.unknown_nodes == "add" else 0,
        8 * nodes + fitting_bytes(nodes),
        merging // 3 + building_bytes(nodes, width, numbers, 1 << 30, True),
    )
    labels = np.arange(len(classes), dtype=np.int32)
    return Outline(nodes, width, labels, classes, None, least_bytes=least)


def _head(node: NodeTable, name: str, spec: GraphSpec) -> pa.Array:
    return marked_null(next(node.table.batches([name], _SAMPLE_ROWS))[1][name], spec.null)


def _scaled(head: pa.Array, node: NodeTable) -> float:
    return float(head.cast(pa.large_string()).nbytes * node.table.rows / len(head))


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
