"""Two versions of a model, side by side. Nothing is written to the store."""

from functools import partial
from typing import Any, NamedTuple

from hopline.errors import InputError
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model
from hopline.storage.store import Store
from hopline.workers.inference.diff.columns import compare_columns
from hopline.workers.inference.diff.predictions import (
    Version,
    common_and_flipped,
    compare_labels,
    compare_scores,
)
from hopline.workers.inference.diff.warnings import label_warnings, warnings_of
from hopline.workers.inference.kind import InferenceKind


class ModelOfKind(NamedTuple):
    """A model may be trained anew on another kind of graph, so each version has its own."""

    kind: InferenceKind
    model: Model


def compare_with_edges(old: ModelOfKind, new: ModelOfKind) -> dict[str, Any]:
    found, before, after = _compare_versions(old, new), old.model.graph(), new.model.graph()
    edges, shared = found["edges"], None
    if before.manifest.digest == after.manifest.digest:
        shared = edges["old"]
    elif old.kind is new.kind:
        shared = new.kind.shared_edges(before, after)
    if shared is not None:
        edges |= {"added": edges["new"] - shared, "removed": edges["old"] - shared}
    return found


def column_changes(old: ModelOfKind, new: ModelOfKind) -> list[dict[str, Any]]:
    earlier, later = (partial(kind.column_samples, model.graph()) for kind, model in (old, new))
    same = old.model.manifest.input.data == new.model.manifest.input.data
    return compare_columns(earlier, earlier if same else later)


def _compare_versions(old: ModelOfKind, new: ModelOfKind) -> dict[str, Any]:
    """All but the edges that came and went, which take a pass over both graphs to count."""
    before, after = Version(old.model), Version(new.model)
    common, flipped = common_and_flipped(before, after)
    first, second = old.model.manifest, new.model.manifest
    found = {
        "model": second.name,
        "old": first.version,
        "new": second.version,
        "nodes": {
            "old": first.nodes,
            "new": second.nodes,
            "added": second.nodes - common,
            "removed": first.nodes - common,
        },
        "edges": {
            "old": first.input.edges,
            "new": second.input.edges,
            "added": None,
            "removed": None,
        },
        "flips": flipped / common if common else 0.0,
        "columns": column_changes(old, new),
        "new_rows": [column.model_dump() for column in second.new_rows],
        "outcomes": [outcome.model_dump() for outcome in second.outcomes],
        "scores": compare_scores(before, after),
        "labels": compare_labels(before, after),
    }
    return found | {"warnings": warnings_of(found) + label_warnings(first, second)}


def live_before(store: Store, new: ModelManifest) -> int:
    """Where that isn't recorded, or has been deleted, the last one that was published as live."""
    earlier = [number for number in store.models.numbers(new.name) if number < new.version]
    if not earlier:
        raise InputError(
            f"The model {new.name!r} has no version before {new.version} to compare it with. "
            "Make another with hopline update, apply or train."
        )
    if new.previous in earlier:
        return new.previous
    live = (number for number in reversed(earlier) if store.models.get(new.name, number).live)
    return next(live, earlier[0])
