"""Which version of a graph a command takes, when it isn't told."""

from contextlib import suppress
from dataclasses import dataclass

from hopline.errors import DamagedStoreError, InputError, NotFoundError
from hopline.storage.damage import Damage
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import GraphManifest
from hopline.storage.models.model import Model
from hopline.storage.store import Store


@dataclass(frozen=True)
class ChosenGraph:
    graph: Graph
    warnings: list[str]
    """A sentence about the newer versions that were passed over, if there are any."""


def choose_graph(store: Store, name: str, version: int | None, *models: str | None) -> ChosenGraph:
    """That of a model's live version, or a later one that a plain `ingest` made.

    The model is the first of `models` that serves this graph, or else the one of its name, or else
    the one that serves its newest version.
    """
    if version is not None:
        return ChosenGraph(store.graph(name, version), [])
    numbers = store.graphs.numbers(name) or [store.graphs.get(name).version]
    live = _live_model(store, name, [*filter(None, models), name])
    served = live.manifest.graph_version if live else _last_accepted(store, name)
    skipped: list[int] = []
    for number in (one for one in reversed(numbers) if one >= served):
        with suppress(NotFoundError):  # deleted meanwhile
            if number == served or _is_plain(store, store.graphs.get(name, number)):
                return ChosenGraph(store.graph(name, number), _passed_over(name, skipped))
            skipped.append(number)
    if live:
        return ChosenGraph(live.graph(), _passed_over(name, skipped))
    raise InputError(" ".join(["No version is left to take.", *_passed_over(name, skipped)]))


def _live_model(store: Store, graph: str, preferred: list[str]) -> Model | None:
    def serving(name: str) -> Model | None:
        with suppress(DamagedStoreError, NotFoundError):
            if store.models.live(name).graph == graph:
                return store.model(name)
        return None

    if model := next(filter(None, map(serving, preferred)), None):
        return model
    others = filter(None, map(serving, store.models.names()))
    return max(others, key=lambda model: model.manifest.graph_version, default=None)


def _last_accepted(store: Store, graph: str) -> int:
    """Where none is served: that of a model that was deleted, or that passed under --no-live."""
    found = []
    for name in store.files.children("models"):
        with suppress(InputError):  # a stray file
            models = (one for one in store.models.history(name, Damage()) if not one.held_back)
            found += [(one.graph, one.graph_version) for one in models]
            found += filter(None, [store.models.state(name).last_graph])
    return max((version for name, version in found if name == graph), default=0)


def _is_plain(store: Store, graph: GraphManifest) -> bool:
    if graph.plain or graph.made_for:
        return graph.plain
    # One of format 1 or 2 may not say what made it. It counts as plain unless a model has it.
    models = (one for name in store.models.names() for one in store.models.history(name, Damage()))
    return all((one.graph, one.graph_version) != (graph.name, graph.version) for one in models)


def _passed_over(name: str, skipped: list[int]) -> list[str]:
    if not skipped:
        return []
    earlier = f", with {len(skipped) - 1} before it" if len(skipped) > 1 else ""
    return [
        f"Version {skipped[0]} of the graph {name!r} was skipped{earlier}, as it was made for a "
        "version that failed, is held back, was rolled back or is another model's. To take it, "
        f"give --graph-version {skipped[0]}."
    ]
