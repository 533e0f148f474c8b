"""Carrying out a request. The command line, `hopline.open` and a job all end up here."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from hopline.specs.graph import GraphSpec
from hopline.specs.request import BaseRequest
from hopline.specs.requests import (
    EstimateRequest,
    IngestRequest,
    PropagateRequest,
    RunRequest,
    TrainRequest,
)
from hopline.storage.graphs import Graph
from hopline.storage.summaries import graph_summary, model_summary
from hopline.workers.graphs.edge_list.ingest import ingest, preview
from hopline.workers.graphs.outline import BudgetCheck, Outline
from hopline.workers.models.examples import divide
from hopline.workers.models.kind import Shape
from hopline.workers.models.kinds import TrainingConfig, with_defaults
from hopline.workers.models.stage import least_training_bytes, train
from hopline.workers.propagate.plan import Sizes, least_bytes
from hopline.workers.propagate.stage import estimate, propagate
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.devices import check_device
from hopline.workers.runtime.disk import require_disk
from hopline.workers.sparse.formulas import result_parts

Result = dict[str, Any]


def _documents() -> Any:
    return import_module("hopline.workers.graphs.documents.ingest")


def _read(
    context: Context, name: str, spec: GraphSpec, check_budget: BudgetCheck | None = None
) -> Graph:
    read = _documents().ingest_documents if spec.documents else ingest
    return read(context, name, spec, check_budget=check_budget)


def _ingest(request: IngestRequest, context: Context) -> Result:
    if request.dry_run:
        look = _documents().preview_documents if request.graph.documents else preview
        return {"preview": {"name": request.name} | look(context, request.graph)}
    return {"graph": graph_summary(_read(context, request.name, request.graph).manifest)}


def _propagate(request: PropagateRequest, context: Context) -> Result:
    graph = context.store.graph(request.name)
    features = propagate(context, graph, request.propagation)
    return {"graph": graph_summary(graph.manifest), "features": features.summary()}


def _estimate(request: EstimateRequest, context: Context) -> Result:
    return estimate(context, context.store.graph(request.name), request.propagation)


def _train(request: TrainRequest, context: Context) -> Result:
    return _train_on(context.store.graph(request.name), request, context)


def _run(request: RunRequest, context: Context) -> Result:
    spec = request.graph
    graph_kind = "documents" if spec.documents else "tables"
    config = with_defaults(request.propagation, request.model, graph_kind, bool(spec.group_column))
    check_budget = partial(_check_run_budget, config, not spec.documents, context)
    return _train_on(_read(context, request.name, spec, check_budget), request, context)


def _check_run_budget(
    config: TrainingConfig, stores_features: bool, context: Context, outline: Outline
) -> None:
    """Refuse, before the graph is stored, what a later stage would."""
    sizes, work = Sizes(outline.nodes, 1 << 30, outline.features, True), "run on this graph"

    def require(outputs: int) -> None:
        shape = Shape(outline.nodes, 0, outline.features, outputs)
        training = least_training_bytes(config, shape, outline.groups)
        hop = (
            least_bytes(sizes, config.propagation if config.propagates else None) * stores_features
        )
        context.budget.require(max(training, hop, outline.least_bytes), work)

    def outputs() -> int:
        # Any order will do here: how the examples are shuffled hardly changes what is learnable.
        order = np.arange(len((outline.groups or outline).labels), dtype=np.uint64)
        return len(divide(outline, lambda seed: order, config.spec).task.outputs)

    # Where ingest itself doesn't fit, the labels may be those of the first rows alone.
    if outline.least_bytes > context.budget.available_bytes:
        require(min(max(len(outline.classes), 2), 256))
    require(outputs())
    parts = result_parts(config.propagation) * config.propagates
    require_disk(context.store.files, sizes.stored_bytes * (1 + parts) * stores_features, work)


def _train_on(graph: Graph, request: TrainRequest | RunRequest, context: Context) -> Result:
    trained = train(context, graph, request.propagation, request.model, request.live)
    return {
        "graph": graph_summary(graph.manifest),
        "features": trained.features.summary() if trained.features else None,
        "model": model_summary(trained.manifest),
    }


def _stage(request: BaseRequest, context: Context) -> Result:
    """A command that has a package of its own, loaded only when it is run."""
    stage = getattr(import_module(f"hopline.workers.commands.{request.kind}"), request.kind)
    return dict(stage(request, context))


_COMMANDS: dict[str, Callable[[Any, Context], Result]] = {
    "run": _run,
    "ingest": _ingest,
    "propagate": _propagate,
    "train": _train,
    "estimate": _estimate,
}


def execute(request: BaseRequest, context: Context) -> Result:
    """Do what `request` asks, and give what `--json` prints."""
    check_device(context.device)
    return _COMMANDS.get(request.kind, _stage)(request, context)
