"""The report of updated linked tables: that of the old ones, with the day's rows counted in."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from hopline._arrays import slices
from hopline.storage.arrays.patches import places_in
from hopline.storage.graphs.description import ColumnRecord, GraphDescription, LinkRecord
from hopline.workers.ingest.nodes import Nodes
from hopline.workers.ingest.report import (
    feature_record,
    reading_warnings,
    recounted,
)
from hopline.workers.kinds.linked.ingest.assembly import Timing
from hopline.workers.kinds.linked.ingest.keys import adds_unknown
from hopline.workers.kinds.linked.ingest.report import describe_tables
from hopline.workers.kinds.linked.update.matching import day_targets
from hopline.workers.kinds.linked.update.merging import LinkChange, Merger
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.names import fold


def describe_merged(
    merger: Merger, nodes: Nodes, timing: Timing, links: list[LinkChange]
) -> GraphDescription:
    schema, before = merger.old.schema, merger.update.graph.manifest
    rows = {name: match.edit.after for name, match in merger.matches.items()}
    counts = [_count_link(merger, at, one, links[at]) for at, one in enumerate(before.links)]
    columns = _columns(merger, before.columns)
    return describe_tables(schema, nodes, rows, timing, counts, columns, before.report)


def day_warnings(merger: Merger, links: list[LinkChange]) -> Iterator[str]:
    """What the day's files asked for and didn't get, or may not have meant."""
    schema, day = merger.old.schema, merger.day
    for name, match in merger.matches.items():
        if match.unknown_removed:
            yield f"{match.unknown_removed:,} of the rows to remove are not in {name!r}."
    for number, link in enumerate(schema.links):
        own = f"{link.table}.{link.column}"
        if emptied := links[number].emptied:
            yield f"{emptied:,} links of {quote(own)} led to removed rows, and are empty."
        unknown = _unknown_today(merger, number)
        if unknown and not adds_unknown(merger.old, link, day.tables[link.table]):
            yield (
                f"{unknown:,} of the day's links of {quote(own)} lead to no row, and are empty "
                "until it comes."
            )
    yield from reading_warnings(day.tables.values())


def _unknown_today(merger: Merger, number: int) -> int:
    link = merger.old.schema.links[number]
    targets = day_targets(merger.day, link.table, link.column)
    return int((places_in(merger.matches[link.target].unknown, targets) >= 0).sum())


def _count_link(
    merger: Merger, number: int, before: LinkRecord, change: LinkChange
) -> Counter[str]:
    """A link to a row that it added doesn't show that its id was unknown, so that is carried on."""
    link, spec = merger.old.schema.links[number], merger.update.spec
    targets, target = merger.new.targets(number), link.target
    linked = sum(int((targets[span] >= 0).sum()) for span in slices(len(targets)))
    unknown, table = before.unknown + change.more_waiting, merger.old.schema.tables[target]
    if table.from_links:
        unknown = 0
    elif spec.of_table(link.table).unknown_nodes == "add" and not table.timed:
        linked -= (unknown := min(unknown + _unknown_today(merger, number), linked))
    unknown = min(unknown, len(targets) - linked)
    return Counter(matched=linked, unknown=unknown, empty=len(targets) - linked - unknown)


def _columns(merger: Merger, before: list[ColumnRecord]) -> list[ColumnRecord]:
    old, lost, added = merger.old, {}, []
    for name, table in old.schema.tables.items():
        edit = merger.matches[name].edit
        if edit.changes_nothing:
            continue
        values = old.array(name, "values")
        given = merger.given(name, "values", values)[: merger.day.listed(name)]
        for encoder, span in table.column_spans():
            lost[name, fold(encoder.column)] = int(np.isnan(values[edit.gone, span.start]).sum())
            missing = int(np.isnan(given[:, span.start]).sum())
            added.append(feature_record(name, encoder.column, encoder, missing))
    return recounted(before, lost, added)
