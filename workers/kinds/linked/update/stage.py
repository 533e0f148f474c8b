"""The update of linked tables from end to end."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import numpy as np

from hopline._arrays import AnyArray, Int32s
from hopline.errors import InputError
from hopline.storage.arrays.patches import places_in
from hopline.storage.graphs.graph import UNLABELLED, Graph
from hopline.workers.ingest.changes import Update, Updated
from hopline.workers.ingest.labels.merging import day_labels, merged_labels
from hopline.workers.ingest.nodes import Nodes
from hopline.workers.ingest.reach import GivenRows, Reach, Scope
from hopline.workers.ingest.splits import split_by_date
from hopline.workers.kinds.linked.ingest.assembly import assemble, reversing_bytes
from hopline.workers.kinds.linked.ingest.entities import with_entities
from hopline.workers.kinds.linked.ingest.examples import set_undated_aside, with_undated
from hopline.workers.kinds.linked.ingest.label_cutoffs import keep_label_cutoffs
from hopline.workers.kinds.linked.ingest.roles import naming_table
from hopline.workers.kinds.linked.schema import Schema
from hopline.workers.kinds.linked.stored import TableFiles
from hopline.workers.kinds.linked.update.day import read_day
from hopline.workers.kinds.linked.update.matching import match_table
from hopline.workers.kinds.linked.update.merging import LinkChange, Merger
from hopline.workers.kinds.linked.update.report import day_warnings, describe_merged
from hopline.workers.kinds.linked.update.versions import keep_versions
from hopline.workers.runtime.disk import require_disk
from hopline.workers.runtime.memory import KEY_BYTES, READING
from hopline.workers.tables.times import DAY, NEVER

MOST_ROWS = 1 / 2
"""The share of the predicted rows past which all are scored."""


def update_linked(
    update: Update, predicted: Callable[[Merger], tuple[Int32s, Nodes]] | None = None
) -> Updated:
    """`predicted` gives the graph's nodes, where those are not the rows that the files listed."""
    context, before, files = update.context, update.graph.manifest, update.graph.files
    schema, work = Schema.load(files, before.data), "update these tables"
    old, new = TableFiles(files, before.data, schema), TableFiles(files, update.data, schema)
    longest = max((len(old.ids(link.target)) for link in schema.links), default=0)
    context.budget.require(2 * KEY_BYTES * before.nodes + reversing_bytes(longest), work)
    require_disk(files, sum(file.size for file in files.walk(before.data)), work)
    day = read_day(update, old)
    matches = {name: match_table(update, old, day, one) for name, one in schema.tables.items()}
    merger = Merger(update, old, new, day, matches)

    schema.save(files, update.data)
    context.progress.start("Merging rows", len(schema.tables))
    for table in schema.tables.values():
        merger.store_table(table)
        context.progress.advance()
    tasks = [partial(merger.store_targets, number) for number in range(len(schema.links))]
    links = context.run("Merging links", tasks, READING)
    for table in schema.in_time_order():
        if table.time_link:
            merger.store_times_of_links(table)

    rows, nodes = (predicted or _predicted_rows)(merger)
    latest, shared = keep_versions(merger), merger.share_sorted_links()
    digest, timing = assemble(context, new, rows, nodes, latest, shared)
    labelled = keep_label_cutoffs(update.graph, new, nodes.ids, update.spec, digest)
    description = describe_merged(merger, nodes, timing, links)
    described = dict(description) | {
        "created": datetime.now(UTC),
        "data": update.data,
        "edges": sum(link.matched for link in description.links),
        "digest": digest,
        "labelled_digest": labelled,
    }
    counts = {
        name: {"added": edit.added, "replaced": len(edit.taken) - edit.added}
        | {"removed": len(edit.removed)}
        for name, match in matches.items()
        if not (edit := match.edit).changes_nothing
    }
    given = {
        name: GivenRows(np.sort(matches[name].edit.day_rows[: day.listed(name)]))
        for name in day.tables
    }
    graph = Graph(files, before.model_copy(update=described))
    return Updated(
        graph,
        {"tables": counts},
        [*day_warnings(merger, links)],
        given,
        partial(reach_of, merger, links),
    )


def _predicted_rows(merger: Merger) -> tuple[Int32s, Nodes]:
    """Those that the table's files listed, and that have a time if it has times."""
    update, new, day, schema = merger.update, merger.new, merger.day, merger.old.schema
    name, graph = schema.predict, update.graph
    edit, listed = merger.matches[name].edit, day.listed(name)
    examples = merger.old.load(f"{merger.old.data}/examples")
    if every_row := with_undated(graph):
        update, examples = replace(update, graph=every_row), np.arange(edit.before)
    if (times := new.times(name)) is not None:
        rows = np.flatnonzero(times != NEVER).astype(np.int32)
        merged: Int32s = np.arange(edit.after, dtype=np.int32)
    else:
        rows = np.union1d(edit.new_rows(examples), edit.day_rows[:listed])
        merged = rows = rows[rows >= 0]
    if not len(rows):
        raise InputError(f"The update would leave {name!r} no row to predict. Check the removals.")

    def merge(old: AnyArray, given: AnyArray, absent: float) -> AnyArray:
        by_row = np.full(edit.before, absent, old.dtype)
        by_row[examples] = old
        return np.asarray(edit.merged(by_row, given)[merged])

    ids = new.ids(name)
    ids = ids if len(merged) == len(ids) else ids.subset(rows)
    with naming_table(name):
        spec = update.spec.of_table(name)
        replaced = np.full(len(day.keys.ids[name].ids), -1)
        replaced[edit.taken] = places_in(examples, edit.replaced)
        given = day_labels(update.context, day.keys.ids[name], replaced, spec)
        nodes = merged_labels(update, given, ids, merge, spec)
    nodes = set_undated_aside(new, nodes, rows)
    has_own_split = graph.manifest.column_with("split") or graph.manifest.column_with("mask")
    if times is not None and (nodes.split is None or not has_own_split):
        split = split_by_date(times[rows] / DAY, nodes.labels != UNLABELLED, spec)
        nodes = replace(nodes, split=split, split_days=None)
    by_time = times is not None and (nodes.split_by_date or not has_own_split)
    return rows, with_entities(new, rows, nodes, by_time)


def reach_of(merger: Merger, links: list[LinkChange], scope: Scope) -> Reach | None:
    """The predicted rows that the day's can reach: no row sees what is later than its cutoff.

    None unless the predicted rows have times, and the old ones have kept their places.
    """
    old, new, schema = merger.old, merger.new, merger.old.schema
    edit = merger.matches[schema.predict].edit
    before, after = (one.load(f"{one.data}/examples") for one in (old, new))
    kept = not len(edit.removed) and np.array_equal(before, after[: len(before)])
    if not (schema.own_cutoffs and kept) or (earliest := _earliest_change(merger)) is None:
        return None
    for link, change in zip(schema.links, links, strict=True):
        if change.completed and not schema.tables[link.target].timed:
            return None
    old_cutoffs, cutoffs = (one.load(f"{one.data}/nows") for one in (old, new))
    reached = (cutoffs >= earliest) | np.isin(after, edit.day_rows)
    reached[: len(before)] |= cutoffs[: len(before)] != old_cutoffs
    reached[len(before) :] = True
    rows = np.flatnonzero(reached).astype(np.int32)
    return Reach(rows, np.ones(len(rows))) if len(rows) <= MOST_ROWS * len(after) else None


def _earliest_change(merger: Merger) -> int | None:
    """None if what changed has always been there."""
    old, new, schema, earliest = merger.old, merger.new, merger.old.schema, NEVER
    for name, table in schema.tables.items():
        edit = merger.matches[name].edit
        if edit.changes_nothing or (name == schema.predict and not schema.links_to(name)):
            continue
        if table.timed:
            for stored, rows in ((old, edit.gone), (new, edit.day_rows)):
                times = stored.array(name, "times")[rows]
                earliest = int(times.min(initial=earliest))
        elif len(edit.gone) or _joins_old_rows(merger, name):
            return None
    return earliest


def _joins_old_rows(merger: Merger, table: str) -> bool:
    """A new row that links to no old one is seen only through the new rows that link to it."""
    new, rows = merger.new, merger.matches[table].edit.day_rows
    for number in new.schema.links_from(table):
        other = merger.matches[new.schema.links[number].target].edit
        targets = new.targets(number)[rows]
        if ((targets >= 0) & (targets < other.after - other.added)).any():
            return True
    return False
