"""Which version of a graph a command takes, when it isn't told."""

from contextlib import suppress
from dataclasses import dataclass

from hopline.errors import DamagedStoreError, InputError, NotFoundError
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import GraphManifest, ModelManifest
from hopline.storage.store import Store


@dataclass(frozen=True)
class ChosenGraph:
    graph: Graph
    warnings: list[str]
    """A sentence for each newer version that was passed over."""


def choose_graph(store: Store, name: str, version: int | None) -> ChosenGraph:
    """The newest, but for one that `apply` or `update` made and whose model isn't served."""
    if version is not None:
        return ChosenGraph(store.graph(name, version), [])
    warnings: list[str] = []
    for number in reversed(store.graphs.numbers(name) or [store.graphs.get(name).version]):
        with suppress(NotFoundError):  # deleted meanwhile
            if not (reason := _why_skipped(store, store.graphs.get(name, number))):
                return ChosenGraph(store.graph(name, number), warnings)
            warnings.append(
                f"Version {number} of the graph {name!r} was skipped, as {reason}. "
                f"To take it, give --graph-version {number}."
            )
    raise InputError(" ".join(["No version of the graph is left to take.", *warnings]))


def _why_skipped(store: Store, graph: GraphManifest) -> str | None:
    # A graph of Hopline 0.1.0 doesn't say which model it was made for.
    for name in [graph.made_for] if graph.made_for else store.models.names():
        with suppress(DamagedStoreError, NotFoundError):
            later = _versions_since(store, name, graph)
            own = [one for one in later if (one.graph, one.graph_version) == _key(graph)]
            if graph.made_for and not own and store.models.numbers(name):
                return f"no version of the model {name!r}, which it was made for, has it"
            if own and own[0].training.weights_of:
                served = {store.live_version(name), *(one.previous for one in later)}
                if not any(one.live or one.version in served for one in own):
                    return f"version {own[0].version} of the model {name!r} is held back"
    return None


def _versions_since(store: Store, name: str, graph: GraphManifest) -> list[ModelManifest]:
    """The versions of a model from the first that has `graph`, or a newer one of its name."""
    found = []
    for number in reversed(store.models.numbers(name)):
        model = store.models.get(name, number)
        if model.created < graph.created and (model.graph, model.graph_version) != _key(graph):
            break
        found.append(model)
    return found[::-1]


def _key(graph: GraphManifest) -> tuple[str, int]:
    return graph.name, graph.version
