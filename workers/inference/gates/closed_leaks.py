"""What the live version saw and a new fit doesn't, so that its score is no fair bar."""

from collections.abc import Iterator

from hopline.specs.times import duration_microseconds
from hopline.storage.manifests import GraphManifest, ModelManifest
from hopline.storage.models.model import Model
from hopline.workers.inference.kind import InferenceKind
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
