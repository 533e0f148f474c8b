"""`hopline diff`: two versions of a model, side by side. It writes nothing to the store."""

from typing import Any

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
from hopline.workers.inference.diff.samples import Given
from hopline.workers.inference.diff.warnings import label_warnings, warnings_of
from hopline.workers.kinds.edge_list.diff.edges import shared_edges


def diff(store: Store, name: str, old: int | None, new: int | None) -> dict[str, Any]:
    """By default the newest version, against the one that was live before it."""
    after = store.model(name, store.models.get(name, new).version)
    before = store.model(name, _live_before(store, after.manifest) if old is None else old)
    found = compare_versions(before, after)
    edges = found["edges"]
    if (shared := shared_edges(before.graph(), after.graph())) is not None:
        edges |= {"added": edges["new"] - shared, "removed": edges["old"] - shared}
    return found


def compare_versions(old: Model, new: Model, given: Given | None = None) -> dict[str, Any]:
    """All but the edges that came and went, which take a pass over both graphs to count."""
    before, after = Version(old), Version(new)
    common, flipped = common_and_flipped(before, after)
    first, second = old.manifest, new.manifest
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
        "columns": compare_columns(old.graph(), new.graph(), given),
        "scores": compare_scores(before, after),
        "labels": compare_labels(before, after),
    }
    return found | {"warnings": warnings_of(found) + label_warnings(first, second)}


def _live_before(store: Store, new: ModelManifest) -> int:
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
