"""The differences between two versions that look like a broken feed, as sentences."""

from collections.abc import Iterator
from typing import Any

from hopline.storage.manifests import ModelManifest
from hopline.workers.models.tasks import ALL_TASKS
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.names import list_names
from hopline.workers.tables.spellings import KnownNames

DRIFT = 0.25
"""By the usual reading of the index, a shift from here up is a large one."""
SHRINK = 0.2
FLIPS = 0.2
JUMP = 0.1
"""The rise in a column's share of missing values, or of unseen ones."""
_MOST_COLUMNS = 10


def warnings_of(diff: dict[str, Any]) -> list[str]:
    since = f"version {diff['old']}"
    found = [
        f"{_shrinkage(diff[what]):.0%} of the {what} are missing: there are {diff[what]['new']:,}, "
        f"and {since} has {diff[what]['old']:,}."
        for what in ("nodes", "edges")
        if _shrinkage(diff[what]) >= SHRINK
    ]
    nodes = diff["nodes"]
    if not found and nodes["removed"] >= SHRINK * nodes["old"] > 0:
        found.append(
            f"{nodes['removed'] / nodes['old']:.0%} of the nodes of {since} are gone, and "
            f"{nodes['added']:,} are new. Check how the ids are spelled."
        )
    columns = sorted(diff["columns"], key=lambda column: -column["drift"])
    faults = [fault for column in columns for fault in _column_faults(column, since)]
    found += faults[:_MOST_COLUMNS]
    if more := faults[_MOST_COLUMNS:]:
        found.append(f"{len(more):,} more columns have changed as much. hopline diff lists them.")
    if diff["flips"] >= FLIPS:
        found.append(f"The predictions of {diff['flips']:.0%} of the nodes flipped since {since}.")
    return found


def label_warnings(old: ModelManifest, new: ModelManifest) -> list[str]:
    """Of classes that the labels have for the first time, and that the model can't give."""
    before, after = (one.input.labels.commonest for one in (old, new))
    if ALL_TASKS[new.task].numeric or len(before) < old.input.labels.classes:
        return []
    places = KnownNames([*{*before, *new.classes}]).places(from_texts([*after]))
    unseen = [name for name, place in zip(after, places, strict=True) if place < 0]
    if not unseen:
        return []
    return [
        f"The labels have classes that version {old.version} doesn't: {list_names(unseen)}. "
        "Correct their spelling, or train again so that the model can predict them."
    ]


def _shrinkage(counts: dict[str, int]) -> float:
    """The share by which the number of nodes, or of edges, fell."""
    return max(1 - counts["new"] / counts["old"], 0.0) if counts["old"] else 0.0


def _column_faults(column: dict[str, Any], since: str) -> Iterator[str]:
    """At most one: the cause, where it can be told."""
    subject = f"The column {quote(column['name'])}"
    missing, before = column["missing"], column["missing_before"]
    if missing - before >= JUMP or missing == 1 > before:
        state = "is empty: it is" if missing == 1 else "is"
        shares = f"{missing:.0%} of the rows, and in {before:.0%} in {since}"
        yield f"{subject} {state} missing in {shares}."
    elif column["unseen"] - column["unseen_before"] >= JUMP:
        examples = column["unseen_values"]
        such = f", such as {list_names(examples)}" if examples else ""
        yield f"{subject} has unseen values in {column['unseen']:.0%} of the rows{such}."
    elif column["drift"] >= DRIFT:
        medians = column.get("median_before"), column.get("median")
        moved = ""
        if None not in medians and medians[0] != medians[1]:
            moved = f", and its median went from {medians[0]:.4g} to {medians[1]:.4g}"
        yield f"{subject} has drifted since {since}: its index is {column['drift']:.2f}{moved}."
