"""The past of newer tables: that of the earlier ones, what has changed, and what files give."""

from dataclasses import dataclass

import numpy as np

from hopline._arrays import Int32s, Mask
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.patches import places_in
from hopline.storage.manifests import GraphManifest
from hopline.workers.kinds.linked.ingest.assembly import latest_time, time_spans
from hopline.workers.kinds.linked.stored import END_OF_TIME, StoredTables, TableFiles, latest_cutoff
from hopline.workers.kinds.linked.versions.changes import Changes
from hopline.workers.kinds.linked.versions.past import ALWAYS, Versions
from hopline.workers.kinds.linked.versions.storing import (
    VERSION_BYTES,
    RowSource,
    in_order,
    joined,
    save_past,
    versions_from,
)
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import TASK_BYTES
from hopline.workers.tables.times import NEVER, Times

_NONE = np.empty(0, np.int32)


@dataclass(frozen=True)
class GivenVersions:
    """The rows of a file that has `valid_from`."""

    ids: Int32s
    is_newest: Mask
    """Those are the table's own rows."""
    since: Times
    source: RowSource


@dataclass(frozen=True)
class _Moments:
    unseen: int
    """The first that no stored row's cutoff has reached."""
    change: int
    """When the changes become known."""


def looks_back(graph: GraphManifest) -> bool:
    """Whether tables that follow this graph need a past."""
    earlier_cutoffs = graph.timed or graph.labelled_as_of or graph.labelled_digest or graph.question
    return bool(earlier_cutoffs) or any(
        "valid_from" in one for one in graph.options["tables"].values()
    )


def keep_past(
    context: Context,
    stored: TableFiles,
    spec: GraphSpec,
    given: dict[str, GivenVersions],
    changes: Changes | None,
) -> int:
    """Store each table's past. Gives the latest cutoff, as `assemble` takes it.

    Where rows share one cutoff and `--as-of` names none, it is late enough to see every change.
    """
    schema, last = stored.schema, ALWAYS
    if not given and not changes:
        return latest_cutoff(spec)
    latest = latest_time(schema, time_spans(stored, END_OF_TIME)[0]) or 0
    moments = changes and _moments(changes.old, spec, latest)
    for name, table in schema.tables.items():
        own, present = given.get(name), stored.rows(name)
        parts, sources = [versions_from(_NONE, _NONE, 0)], []
        dated = _is_timed_by_versions(spec, name)
        if changes and moments:
            parts.append(_earlier_versions(context, changes, name, moments, own, dated))
            sources.append(changes.source(name))
        if own:
            first = present + sum(source.size for source in sources)
            rows = np.where(own.is_newest, own.ids, first + np.arange(len(own.ids)))
            parts.append(versions_from(own.ids, rows, own.since))
            sources.append(own.source)
        versions = in_order(joined(*parts))
        ends = np.append(versions.since, versions.until)
        last = int(ends[ends != NEVER].max(initial=last))
        if dated:  # a first version is seen as any row with its time is
            versions.since[np.diff(versions.ids, prepend=-1) != 0] = ALWAYS
        removed = changes.ids[name].removed if changes else np.empty(0, np.uint64)
        save_past(stored, table.name, versions, sources, removed)
    follows_changes = spec.cutoff is None and not schema.own_cutoffs
    return max(latest, last) if follows_changes else latest_cutoff(spec)


def _is_timed_by_versions(spec: GraphSpec, name: str) -> bool:
    table = spec.tables.get(name)
    return bool(table and table.valid_from and table.valid_from == table.time_column)


def _moments(old: StoredTables, spec: GraphSpec, latest: int) -> _Moments:
    """A change never comes before one that an earlier day made."""
    unseen = int(old.examples()[1].max()) + 1
    change = max(latest if spec.cutoff is None else spec.cutoff, unseen)
    for name in old.schema.tables:
        if (past := old.past(name)) and not (name in spec.tables and spec.tables[name].valid_from):
            change = int(past.versions.since.max(initial=change))
    return _Moments(unseen, change)


def _earlier_versions(
    context: Context,
    changes: Changes,
    name: str,
    moments: _Moments,
    given: GivenVersions | None,
    dated: bool,
) -> Versions:
    """Those that the earlier table had, and those that its changes start or end."""
    old, table, ids = changes.old, changes.new.schema.tables[name], changes.ids[name]
    present, successors = changes.new.rows(name), ids.successors
    past, rewritten = old.past(name), changes.rewritten(name)
    changed, given_ids = changes.changed(name), np.unique(given.ids) if given else _NONE
    touched = np.union1d(changed, ids.leaving)
    if given:
        again = np.arange(ids.old_rows) if successors.replaced is None else successors.replaced
        touched = np.union1d(touched, again).astype(np.int32)
    count = len(touched) + len(changed) + (len(past.versions.ids) if past else 0)
    context.budget.require(TASK_BYTES + VERSION_BYTES * count, "keep the earlier versions of rows")

    versions = past.versions if past else versions_from(_NONE, _NONE, 0)
    touched = touched[places_in(versions.ids, touched) < 0]
    versions = joined(versions, versions_from(touched, touched, ALWAYS))
    versions = versions.take(places_in(np.sort(rewritten), versions.ids) < 0)
    rows = versions.rows.astype(np.int32)
    if dated:
        firsts = versions.since == ALWAYS
        versions.since[firsts] = table.known(old.times(name, rows[firsts]))
    stays = (rows < ids.old_rows) & (places_in(changed, rows) < 0)
    after = successors.new_rows(np.where(stays, rows, -1))
    renumbered = ids.renumber(versions.ids)
    versions = versions._replace(
        ids=renumbered, rows=np.where(after < 0, present + versions.rows, after)
    )

    starting = np.append(successors.new_rows(np.setdiff1d(changed, rewritten)), ids.returned)
    starting = np.setdiff1d(starting, given_ids)
    parts, end = [versions_from(starting, starting, moments.change)], moments.change
    has_ids = (table.indexed or table.id_column) and len(ids.leaving) < ids.old_rows
    if len(ids.removed) and successors.replaced is None and not has_ids:
        # Without ids that last, a row that is changed or comes back looks like a new one.
        added, end = successors.added, moments.unseen
        if (times := changes.new.times(name)) is not None:
            added = added[table.known(times[added]) < end]
        parts.append(versions_from(added, added, end))
    np.minimum(versions.until, end, out=versions.until, where=renumbered >= present)
    return joined(versions.take(renumbered >= 0), *parts)
