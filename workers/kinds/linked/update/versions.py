"""The past of updated tables, from what matching the day's rows has found."""

from dataclasses import replace

import numpy as np

from hopline._arrays import Int32s
from hopline.workers.kinds.linked.stored import StoredTables, latest_cutoff, take
from hopline.workers.kinds.linked.update.matching import Edit
from hopline.workers.kinds.linked.update.merging import Merger
from hopline.workers.kinds.linked.versions.changes import Changes
from hopline.workers.kinds.linked.versions.keeping import GivenVersions, keep_past, looks_back
from hopline.workers.kinds.linked.versions.successors import Successors


def keep_versions(merger: Merger) -> int:
    """As `keep_past`, once the merged tables are stored."""
    update = merger.update
    if not looks_back(update.graph.manifest):
        return latest_cutoff(update.spec)
    successors = {name: _successors(match.edit) for name, match in merger.matches.items()}
    changes = Changes(StoredTables(merger.old), merger.new, successors, update.correct)
    given = {name: _renumbered(merger, name) for name in merger.day.versions}
    return keep_past(update.context, merger.new, update.spec, given, changes)


def _successors(edit: Edit) -> Successors:
    added = np.arange(edit.after - edit.added, edit.after, dtype=np.int32)
    return Successors(
        edit.new_rows, edit.removed, added, np.sort(edit.replaced[edit.replaced >= 0])
    )


def _renumbered(merger: Merger, name: str) -> GivenVersions:
    """With the merged tables' rows and links in place of the day's."""
    given, links = merger.day.versions[name], merger.day.stored.schema.links

    def targets(number: int, rows: Int32s) -> Int32s:
        link = merger.new.schema.links[number]
        found = given.source.targets(links.index(link), rows)
        return take(merger.matches[link.target].new_rows, found, -1)

    ids = merger.matches[name].new_rows[given.ids]
    return replace(given, ids=ids, source=replace(given.source, targets=targets))
