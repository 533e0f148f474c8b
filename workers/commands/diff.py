"""`hopline diff`: two versions of a model, side by side."""

from typing import Any

from hopline.storage.store import Store
from hopline.workers.inference.diff.versions import ModelOfKind, compare_with_edges, live_before
from hopline.workers.kinds.registry import kind_of


def diff(store: Store, name: str, old: int | None, new: int | None) -> dict[str, Any]:
    """By default the newest version, against the one that was live before it."""
    after = store.model(name, store.models.get(name, new).version)
    before = store.model(name, live_before(store, after.manifest) if old is None else old)
    versions = (ModelOfKind(kind_of(one.manifest.input), one) for one in (before, after))
    return compare_with_edges(*versions)
