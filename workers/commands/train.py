"""`hopline train`: fit a model to a stored graph, propagating first where needed."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from hopline.errors import DamagedStoreError, NotFoundError
from hopline.specs.propagation import PropagationSpec
from hopline.specs.requests import RunRequest, TrainRequest
from hopline.storage.arrays.chunked import loading_once
from hopline.storage.graphs.choice import ChosenGraph, choose_graph
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.history import History, OvertakenError
from hopline.storage.models.model import Model
from hopline.storage.models.training import Training
from hopline.storage.store import Store
from hopline.workers.commands.judging import judge
from hopline.workers.commands.publishing import publish, result_of
from hopline.workers.commands.reused_options import options_like
from hopline.workers.commands.split_dates import moved_on, split_dates_of, with_split_dates
from hopline.workers.commands.trainers import trainer_of
from hopline.workers.kinds.kind import Kind
from hopline.workers.kinds.registry import kind_of
from hopline.workers.models.stage import Trained
from hopline.workers.propagate.stage import feature_warnings, precision_warnings
from hopline.workers.runtime.context import Context


def train(request: TrainRequest, context: Context) -> dict[str, Any]:
    like = context.store.model(request.like) if request.like else None
    if like:
        request = options_like(request, like.manifest)
    began, chosen = _start(context.store, request)
    manifest, kind = chosen.graph.manifest, kind_of(chosen.graph.manifest)
    request = request.model_copy(update={"model": kind.with_task(manifest.options, request.model)})
    trainer = trainer_of(context, kind)
    request, notes = trainer.with_default_model(request, chosen.graph)
    trainer.check_train(request, chosen.graph)
    graph = moved_on(context.store, chosen.graph, like) if like else chosen.graph
    return train_on(kind, graph, request, context, began, [*chosen.warnings, *notes])


def _start(store: Store, request: TrainRequest) -> tuple[History, ChosenGraph]:
    """The model's history and the graph to take, as of one moment."""
    name = request.model.name or request.name
    while True:
        began = store.models.state(name)
        models = request.model.name, request.like
        chosen = choose_graph(store, request.name, request.graph_version, *models)
        if store.models.state(name).step == began.step:
            return began, chosen


def train_on(
    kind: Kind,
    graph: Graph,
    request: TrainRequest | RunRequest,
    context: Context,
    began: History,
    notes: list[str] | None = None,
) -> dict[str, Any]:
    """`began` is the model's history as the command found it.

    Where `graph` was the live version's, and updates went live meanwhile, the new weights score the
    graph that those made.
    """
    store, name = context.store, request.model.name or request.name
    followed = _live_on(store, name, began, graph) if isinstance(request, TrainRequest) else None
    with loading_once(store.files, graph.manifest.prefixes()):
        trained, own_notes = _fit(kind, graph, request, context)

    def updated(now: History) -> bool:
        return now.live != began.live and bool(followed and _update_of(store, followed))

    while True:
        judged = judge(context, request, trained.manifest)
        try:
            published = publish(context, judged, began, updated)
        except OvertakenError as overtaken:
            assert followed
            if not (newer := _update_of(store, followed)):
                continue
            began = overtaken.now.model_copy(update={"live": newer.manifest.version})
            graph, earlier = with_split_dates(newer.graph(), graph.manifest.moved_split), trained
            if trained.manifest.input.data == followed.input.data:
                trained = _rescored(context, kind, trained, graph)
            else:  # an inductive model scales the graph in its own way
                trained, own_notes = _fit(kind, graph, request, context)
            store.files.remove(earlier.manifest.data)
            followed = newer.manifest
        else:
            notes = [*(notes or []), *own_notes]
            return result_of(store, graph.manifest, trained.features, published, notes)


def _fit(
    kind: Kind, graph: Graph, request: TrainRequest | RunRequest, context: Context
) -> tuple[Trained, list[str]]:
    """Also gives the warnings."""
    trained = trainer_of(context, kind).fit(graph, request.propagation, request.model)
    requested = {
        "propagation": request.propagation.model_dump(mode="json", exclude_unset=True),
        "model": request.model.model_dump(mode="json", exclude_unset=True),
    }
    manifest = trained.manifest.model_copy(update={"requested": requested})
    if dates := split_dates_of(graph):
        training = manifest.training | Training(split_dates=dates)
        manifest = manifest.model_copy(update={"training": training})
    notes = feature_warnings(kind, graph, PropagationSpec(**manifest.propagation))
    notes = [*notes, *precision_warnings(request.propagation, manifest.propagation)]
    return replace(trained, manifest=manifest), notes


def _live_on(store: Store, name: str, began: History, graph: Graph) -> ModelManifest | None:
    """The version that was live at the start, if `graph` is its graph."""
    if began.live is None:
        return None
    key = graph.manifest.name, graph.manifest.version
    with suppress(NotFoundError, DamagedStoreError):
        live = store.models.get(name, began.live)
        return live if (live.graph, live.graph_version) == key else None
    return None


def _update_of(store: Store, old: ModelManifest) -> Model | None:
    """The live version, if it has the weights of `old` and a later graph."""
    with suppress(NotFoundError):
        live = store.model(old.name)
        same_weights = live.manifest.training.weights_of == (old.training.weights_of or old.version)
        return live if same_weights and live.manifest.version > old.version else None
    return None


def _rescored(context: Context, kind: Kind, trained: Trained, graph: Graph) -> Trained:
    model = Model(graph.files, trained.manifest)
    scored = trainer_of(context, kind).apply(model, graph)
    own = {"training": trained.manifest.training}
    return replace(scored, manifest=scored.manifest.model_copy(update=own))
