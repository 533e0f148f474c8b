"""What the live version saw and a new fit doesn't, so that its score is no fair bar."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from hopline.specs.times import duration_microseconds
from hopline.storage.graphs.graph import UNLABELLED
from hopline.storage.manifests import GraphManifest, ModelManifest
from hopline.storage.models.model import Model
from hopline.workers.inference.diff.stability import sample_rows
from hopline.workers.inference.kind import InferenceKind
from hopline.workers.tables.arrow import from_numpy
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.names import find_name


def closed_leaks(kind: InferenceKind, old: Model, new: Model) -> Iterator[str]:
    """Each completes the words "It was fitted"."""
    first, second = old.manifest, new.manifest
    before, after = first.input, second.input
    for name in _columns_gone(first, after):
        yield f"with the column {quote(name)}, which is now left out"
    if before.split_by_date and after.timed and not before.tables:
        yield "on an edge list, whose nodes see edges from after their dates"
    if before.tables and after.tables:
        yield from kind.closed_in_time(old.graph(), new.graph())
    if _horizon(second) > _horizon(first):
        yield "with a shorter --label-horizon"
    if _splits_by_entity(after) and not _splits_by_entity(before):
        yield "on a split that spread an entity's rows"


def same_labels(old: Model, new: Model) -> bool:
    """Whether the rows that both have labelled agree, at least halfway from chance to always."""
    first, second = (one.as_labelled().graph() for one in (old, new))
    before = first.labels()
    rows = np.flatnonzero(before != UNLABELLED)
    if not len(rows := rows[sample_rows(len(rows))]):
        return False
    places = np.concatenate([*map(second.ids().find, first.ids().batches(rows))])
    after = np.where(places < 0, UNLABELLED, second.labels()[places])
    if not (both := after != UNLABELLED).any():
        return False
    was = first.class_array().take(from_numpy(before[rows[both]]))
    now = second.class_array().take(from_numpy(after[both]))
    shares = np.unique(after[both], return_counts=True)[1] / len(now)
    return bool(pc.equal(was, now).true_count / len(now) >= (1 + shares @ shares) / 2)


def _columns_gone(old: ModelManifest, new: GraphManifest) -> Iterator[str]:
    """One that the user took out counts only if Hopline hadn't found it to be honest."""
    now = {(one.table, one.name): one for one in new.columns}
    for one in (one for one in old.input.columns if one.role in ("feature", "link")):
        own, name = now.get((one.table, one.name)), f"{one.table}.{one.name}"
        if own and own.role != "ignored":
            continue
        kept = _kept(old.input, one.table)
        doubtful = old.predates_leak_checks or find_name(kept, name) or find_name(kept, one.name)
        if (own and own.left_out) or doubtful:
            yield name


def _kept(graph: GraphManifest, table: str) -> list[str]:
    own = graph.options.get("tables", {}).get(table, {}).get("keep_column") or []
    return [*graph.options.get("keep_column", []), *([own] if isinstance(own, str) else own)]


def _horizon(model: ModelManifest) -> int:
    return duration_microseconds(model.options.get("label_horizon") or "0")


def _splits_by_entity(graph: GraphManifest) -> bool:
    return bool(graph.entity and graph.entity.share_split and not graph.has_split)
