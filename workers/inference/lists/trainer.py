"""What the trainers of all kinds that rank share: the options that they take, and their checks."""

from abc import ABC, abstractmethod
from functools import partial
from typing import TypeVar

from hopline.specs.model import ModelSpec
from hopline.specs.requests import RunRequest, TrainRequest
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model
from hopline.workers.inference.lists.versions import with_ranking_defaults
from hopline.workers.ingest.changes import Updated
from hopline.workers.ingest.outline import BudgetCheck, Outline, outline_of
from hopline.workers.models.stage import Trained
from hopline.workers.runtime.context import Context

R = TypeVar("R", RunRequest, TrainRequest)


class ListTrainer(ABC):
    def __init__(self, context: Context) -> None:
        self._context = context

    @abstractmethod
    def apply(self, model: Model, graph: Graph) -> Trained: ...

    @abstractmethod
    def minimum_bytes(self, spec: ModelSpec, outline: Outline) -> int: ...

    def run_check(self, request: RunRequest) -> BudgetCheck:
        spec = with_ranking_defaults(request.propagation, request.model)
        return partial(self._require, spec, "run on this graph")

    def with_default_model(self, request: R, graph: Graph) -> tuple[R, list[str]]:
        spec = with_ranking_defaults(request.propagation, request.model)
        return request.model_copy(update={"model": spec}), []

    def check_train(self, request: TrainRequest, graph: Graph) -> None:
        work = f"train {request.model.type} on this graph"
        self._require(request.model, work, outline_of(graph.as_labelled()))

    def check_apply(self, model: ModelManifest, outline: Outline, work: str) -> None:
        self._require(ModelSpec.parse(model.options), work, outline)

    def update(self, base: Model, updated: Updated) -> tuple[Trained, int]:
        return self.apply(base, updated.graph), updated.graph.manifest.nodes

    def _require(self, spec: ModelSpec, work: str, outline: Outline) -> None:
        needed = max(self.minimum_bytes(spec, outline), outline.ingest_bytes)
        self._context.budget.require(needed, work)
