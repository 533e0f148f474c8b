"""`hopline verify`: read all that is published, and name what is missing or altered."""

from typing import Any

from hopline.storage.maintenance.verification import find_damage
from hopline.storage.store import Store
from hopline.workers.kinds.registry import kind_of


def verify(store: Store) -> dict[str, Any]:
    return find_damage(store, lambda graph: kind_of(graph.manifest).stored_files(graph))
