"""What makes a version of a model: its kind's own trainer, or else the one that learns labels."""

from dataclasses import dataclass, replace
from functools import partial

from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.specs.requests import RunRequest, TrainRequest
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model
from hopline.workers.commands.budget import check_apply, check_run, check_train
from hopline.workers.commands.default_model import planned_config, with_default_model
from hopline.workers.inference.applying import apply_model, as_labelled, at_present_cutoff
from hopline.workers.inference.recomputing import recompute
from hopline.workers.ingest.changes import Updated
from hopline.workers.ingest.outline import BudgetCheck, Outline
from hopline.workers.kinds.kind import Kind, Trainer, Training
from hopline.workers.models import stage
from hopline.workers.models.config import with_defaults
from hopline.workers.models.stage import Trained
from hopline.workers.runtime.context import Context


def trainer_of(context: Context, kind: Kind) -> Trainer:
    return kind.trainer(context) or _LabelTrainer(context, kind)


@dataclass(frozen=True)
class _LabelTrainer:
    context: Context
    kind: Kind

    def run_check(self, request: RunRequest) -> BudgetCheck:
        return partial(check_run, self.context, self.kind, planned_config(self.kind, request))

    def with_default_model(self, request: Training, graph: Graph) -> tuple[Training, list[str]]:
        return with_default_model(self.context, self.kind, request, graph)

    def check_train(self, request: TrainRequest, graph: Graph) -> None:
        context, kind = self.context, self.kind
        config = with_defaults(kind, request.propagation, request.model, graph.manifest.grouped)
        check_train(context, kind, config, as_labelled(context, graph))

    def fit(self, graph: Graph, propagation: PropagationSpec, spec: ModelSpec) -> Trained:
        context, kind = self.context, self.kind
        trained = stage.train(context, kind, as_labelled(context, graph), propagation, spec)
        measured = replace(trained, manifest=kind.with_baselines(graph, trained.manifest))
        return at_present_cutoff(context, kind, measured, graph)

    def check_apply(self, model: ModelManifest, outline: Outline, work: str) -> None:
        check_apply(self.context, self.kind, model, outline, work)

    def apply(self, model: Model, graph: Graph) -> Trained:
        return apply_model(self.context, self.kind, model, graph)

    def update(self, base: Model, updated: Updated) -> tuple[Trained, int]:
        if few := recompute(self.context, self.kind, base, updated):
            return few
        scored = self.apply(base, updated.graph)
        return scored, scored.manifest.nodes
