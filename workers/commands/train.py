"""`hopline train`: fit a model to a stored graph, propagating first where needed."""

from typing import Any

from hopline.specs.propagation import PropagationSpec
from hopline.specs.requests import RunRequest, TrainRequest
from hopline.storage.graphs.choice import choose_graph
from hopline.storage.graphs.graph import Graph
from hopline.workers.commands.budget import check_train
from hopline.workers.commands.publishing import judge, publish, result_of
from hopline.workers.commands.reused_options import options_like
from hopline.workers.kinds.kind import Kind
from hopline.workers.kinds.registry import kind_of
from hopline.workers.models import stage
from hopline.workers.models.config import with_defaults
from hopline.workers.models.evaluation.leaks import find_leaks
from hopline.workers.propagate.stage import feature_warnings
from hopline.workers.runtime.context import Context


def train(request: TrainRequest, context: Context) -> dict[str, Any]:
    if request.like:
        request = options_like(request, context.store.model(request.like).manifest)
    chosen = choose_graph(context.store, request.name, request.graph_version)
    manifest, kind = chosen.graph.manifest, kind_of(chosen.graph.manifest)
    config = with_defaults(kind, request.propagation, request.model, manifest.grouped)
    check_train(context, kind, config, chosen.graph)
    return train_on(kind, chosen.graph, request, context, chosen.warnings)


def train_on(
    kind: Kind,
    graph: Graph,
    request: TrainRequest | RunRequest,
    context: Context,
    notes: list[str] | None = None,
) -> dict[str, Any]:
    trained = stage.train(context, kind, graph, request.propagation, request.model)
    requested = {
        "propagation": request.propagation.model_dump(mode="json", exclude_unset=True),
        "model": request.model.model_dump(mode="json", exclude_unset=True),
    }
    manifest = trained.manifest.model_copy(update={"requested": requested})
    propagation = PropagationSpec(**manifest.propagation)
    notes = [*(notes or []), *feature_warnings(kind, graph, propagation)]
    notes += find_leaks(kind, graph, manifest, trained.features)
    published = publish(context, judge(context, request, manifest, warn=False))
    return result_of(context.store, graph.manifest, trained.features, published, notes)
