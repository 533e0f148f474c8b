"""Listing what a store holds, deleting from it, and choosing what is served."""

from contextlib import suppress
from typing import Any

from hopline.errors import DamagedStoreError, InputError, NotFoundError
from hopline.storage.damage import Damage
from hopline.storage.maintenance.garbage import DATA, FEATURES, Collector
from hopline.storage.manifests import ModelManifest
from hopline.storage.store import Store
from hopline.storage.summaries import feature_set_summary, graph_summary, model_summary
from hopline.storage.versions import V, Versions

Result = dict[str, Any]
KINDS = ("graph", "model")


def list_graphs(store: Store, damage: Damage) -> list[Result]:
    """The newest version of each graph that can be read, with the numbers of all."""
    found = []
    for name in store.graphs.names():
        with suppress(NotFoundError), damage.noting(f"graph {name}"):  # deleted meanwhile
            summary = graph_summary(_newest_readable(store.graphs, name, damage))
            found.append(summary | {"versions": store.graphs.numbers(name)})
    return found


def list_models(store: Store, damage: Damage) -> list[Result]:
    """The live version of each model, with the numbers of all."""
    found = []
    for name in store.models.names():
        with suppress(NotFoundError), damage.noting(f"model {name}"):
            shown, live = shown_model(store, name, damage)
            versions = store.models.numbers(name)
            found.append(model_summary(shown) | {"live": live, "versions": versions})
    return found


def shown_model(
    store: Store, name: str, damage: Damage, version: int | None = None
) -> tuple[ModelManifest, int | None]:
    """A version to describe, by default the live one, and the number of the live one.

    Where there is none or damage hides it, that is None, and the default is the newest readable.
    """
    live = None
    with damage.noting(f"model {name}"):
        if store.models.state(name).known_live():
            live = store.models.live(name)
    shown = live if version is None else store.models.get(name, version)
    return shown or _newest_readable(store.models, name, damage), live.version if live else None


def list_all(store: Store) -> Result:
    """`damage` names every manifest that can't be read."""
    damage = Damage()
    for versions in (store.graphs, store.models):
        for name in versions.names():
            versions.history(name, damage)
    return {
        "graphs": list_graphs(store, damage),
        "feature_sets": [*map(feature_set_summary, store.feature_sets.published(damage))],
        "models": list_models(store, damage),
        "damage": damage.found,
    }


def _newest_readable(versions: Versions[V], name: str, damage: Damage) -> V:
    for number in reversed(versions.numbers(name)):
        with damage.noting(f"{versions.noun} {name}, version {number}"):
            return versions.get(name, number)
    return versions.get(name)  # raises what is wrong


def choose_live(store: Store, name: str, version: int) -> Result:
    store.require_writable()
    store.models.choose(name, version)
    return {"model": name, "version": version}


def delete(store: Store, kind: str, name: str, version: int | None = None) -> Result:
    """Delete one version, or all. Files go too, unless another version or a run needs them."""
    if kind not in KINDS:
        raise InputError(f"Can't delete a {kind!r}. Say {' or '.join(KINDS)}.")
    store.require_writable()
    versions = store.graphs if kind == "graph" else store.models
    numbers = [number for number in versions.numbers(name) if version in (None, number)]
    if not numbers:
        versions.get(name, version)
    # A damaged version must be deletable. Its files then wait for gc.
    prefixes: list[str] = []
    for number in numbers:
        with suppress(DamagedStoreError):
            manifest = versions.get(name, number)
            prefixes += manifest.prefixes()
    if kind == "model" and (version is None or numbers == versions.numbers(name)):
        store.models.delete_all(name)
    else:
        for number in numbers:
            versions.delete(name, number)
    collector = Collector(store)
    with suppress(DamagedStoreError):
        whole = [f"{FEATURES}/{found.manifest.key}" for found in store.feature_sets.published()]
        collector.sweep([prefix for prefix in prefixes if prefix.startswith(DATA)] + whole)
    return {"kind": kind, "name": name, "versions": numbers, "freed_bytes": collector.freed}
