"""`hopline train`: fit a model to a stored graph, propagating first where needed."""

from typing import Any

from hopline.specs.requests import RunRequest, TrainRequest
from hopline.storage.graphs import Graph
from hopline.storage.summaries import graph_summary, model_summary
from hopline.workers.models import stage
from hopline.workers.runtime.context import Context


def train(request: TrainRequest, context: Context) -> dict[str, Any]:
    return train_on(context.store.graph(request.name), request, context)


def train_on(graph: Graph, request: TrainRequest | RunRequest, context: Context) -> dict[str, Any]:
    trained = stage.train(context, graph, request.propagation, request.model, request.live)
    return {
        "graph": graph_summary(graph.manifest),
        "features": trained.features.summary() if trained.features else None,
        "model": model_summary(trained.manifest),
    }
