"""Ranking from the stored edges: the options that it takes, its memory, and its versions."""

from functools import partial

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.specs.requests import RunRequest, TrainRequest
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model
from hopline.workers.inference.lists.versions import (
    fit_lists,
    ranking_options,
    refresh_lists,
    with_ranking_defaults,
)
from hopline.workers.ingest.changes import Updated
from hopline.workers.ingest.outline import BudgetCheck, Outline, outline_of
from hopline.workers.kinds.interactions.stored import edges_of, items_of, record_of
from hopline.workers.kinds.kind import Training
from hopline.workers.models.ranking.memory import minimum_bytes
from hopline.workers.models.stage import Trained
from hopline.workers.runtime.context import Context


class ListTrainer:
    def __init__(self, context: Context) -> None:
        self._context = context

    def run_check(self, request: RunRequest) -> BudgetCheck:
        spec = with_ranking_defaults(request.propagation, request.model)
        return partial(self._require, spec, "run on this graph")

    def with_default_model(self, request: Training, graph: Graph) -> tuple[Training, list[str]]:
        spec = with_ranking_defaults(request.propagation, request.model)
        return request.model_copy(update={"model": spec}), []

    def check_train(self, request: TrainRequest, graph: Graph) -> None:
        self._require(request.model, f"train {request.model.type} on this graph", outline_of(graph))

    def fit(self, graph: Graph, propagation: PropagationSpec, spec: ModelSpec) -> Trained:
        if not graph.manifest.report["split"]["train"]:
            raise InputError("No edge is for training. Check the split column.")
        # Where the table gave the split, the lists that are served are those that were measured.
        options = ranking_options(spec, record_of(graph.manifest).split_by != "column")
        return fit_lists(self._context, graph, items_of(graph), edges_of(graph), spec, options)

    def check_apply(self, model: ModelManifest, outline: Outline, work: str) -> None:
        self._require(ModelSpec.parse(model.options), work, outline)

    def apply(self, model: Model, graph: Graph) -> Trained:
        return refresh_lists(self._context, model, graph, items_of(graph), edges_of(graph))

    def update(self, base: Model, updated: Updated) -> tuple[Trained, int]:
        return self.apply(base, updated.graph), updated.graph.manifest.nodes

    def _require(self, spec: ModelSpec, work: str, outline: Outline) -> None:
        sizes = outline.nodes, outline.items, outline.entries, outline.features
        needed = minimum_bytes(*sizes, ranking_options(spec, True))
        self._context.budget.require(max(needed, outline.ingest_bytes), work)
