"""The report of an updated graph: that of the old one, with the day's changes counted in."""

from collections.abc import Iterator

import numpy as np

from hopline._arrays import Float32s, Int32s, Mask
from hopline.storage.graphs.description import GraphDescription
from hopline.storage.graphs.graph import Graph
from hopline.workers.ingest.column_warnings import total_warnings
from hopline.workers.ingest.nodes import Nodes
from hopline.workers.ingest.reach import GivenRows
from hopline.workers.ingest.report import (
    describe_graph,
    reading_warnings,
    recounted,
)
from hopline.workers.kinds.edge_list.update.day import DayChanges
from hopline.workers.kinds.edge_list.update.edges import EdgeChanges
from hopline.workers.kinds.edge_list.update.nodes import Numbering
from hopline.workers.tables.encoders.base import BATCH_VALUES, Encoder
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.formats.names import fold


def describe_patched(
    old: Graph,
    encoders: Encoders,
    day: DayChanges,
    nodes: Nodes,
    edges: EdgeChanges,
    **notes: object,
) -> GraphDescription:
    before = old.manifest
    gone = np.union1d(day.removed, day.nodes.old_rows[day.nodes.old_rows >= 0])
    any_missing = any(column.missing for column in before.columns)
    counts = _count_missing(old, encoders, gone if any_missing else gone[:0])
    keys = [("nodes", fold(encoder.column)) for encoder in encoders.columns]
    columns = recounted(before.columns, dict(zip(keys, counts, strict=True)), day.nodes.columns)
    more = {
        "edge_rows": len(day.kept) - day.waited.completed,
        "merged_edges": edges.merged,
        "dropped_edges": int((~day.kept).sum()) - day.waited.completed - day.waited.removed,
        "added_nodes": len(day.nodes.old_rows) - day.nodes.listed,
    }
    notes |= {key: before.report.get(key, 0) + count for key, count in more.items()}
    notes["filled_values"] = sum(column.missing or 0 for column in columns)
    return describe_graph(nodes, before.features, columns, before.report | notes)


def day_warnings(old: Graph, day: DayChanges, edges: EdgeChanges) -> Iterator[str]:
    """What the day's files asked for and didn't get, or may not have meant."""
    tables, new = day.nodes.tables, (day.nodes.old_rows[: day.nodes.listed] < 0).any()
    if day.unknown_removed:
        yield f"{day.unknown_removed:,} of the nodes to remove are not in the graph."
    if edges.unknown_removed:
        yield f"{edges.unknown_removed:,} of the edges to remove are not in the graph."
    if dropped := int((~day.kept).sum()):
        yield f"{dropped:,} of the day's edges lead to no node, and are left out until it comes."
    if old.manifest.has_split and new and not any("split" in table.keys for table in tables):
        yield "The day's nodes have no split column, so the new ones are in no split."
    if tables:
        yield from total_warnings(day.nodes.nodes.ids, tables[0].table.rows)
    yield from reading_warnings(tables, [one.table for one in day.edges.tables])
    if old.manifest.column_with("weight") and not all(table.weight for table in day.edges.tables):
        yield "The graph's edges have weights and the day's have none, so each of those weighs 1."


def given_rows(day: DayChanges, numbering: Numbering) -> GivenRows:
    """Without the nodes that only edges name, which have no values."""
    nodes, unlisted = day.nodes, len(day.nodes.old_rows) - day.nodes.listed
    columns = [
        column.model_copy(update={"missing": max((column.missing or 0) - unlisted, 0)})
        for column in nodes.columns
    ]
    return GivenRows(np.sort(numbering.day_rows[: nodes.listed]), columns)


def _count_missing(graph: Graph, encoders: Encoders, rows: Int32s) -> list[int]:
    """For each column, how many of the sorted `rows` have no value."""
    counts, step = np.zeros(len(encoders.columns), np.int64), max(BATCH_VALUES // encoders.width, 1)
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        numbers = graph.numbers().read_rows(some) if encoders.numbers else None
        features, kept = graph.features().read_rows(some), encoders.numbers
        for place, (encoder, span) in enumerate(encoders.spans()):
            if numbers is not None and place in kept:
                counts[place] += np.isnan(numbers[:, kept.index(place)]).sum()
            else:
                counts[place] += _look_missing(encoder, features[:, span]).sum()
    return list(counts.tolist())


def _look_missing(encoder: Encoder, features: Float32s) -> Mask:
    """Exact where the column has a flag. Without one, a missing value is like a value of zeros."""
    blank = np.zeros((1, encoder.width), np.float32)
    encoder.standardise(blank)
    if encoder.missing:
        return np.asarray(features[:, -1] != blank[0, -1])
    return np.asarray((features == blank).all(1))
