"""A kind of graph: all that the layers below need from it, and what the commands add.

Each layer's `kind.py` adds its part, with defaults for what a kind may do without. The API process
and quick commands load a kind, so it imports a stage's code only in the member that needs it.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from hopline.specs.graph import GraphSpec
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.specs.requests import RunRequest, TrainRequest
from hopline.storage.graphs.graph import Graph
from hopline.storage.graphs.question import Outcome
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model
from hopline.storage.store import Store
from hopline.workers.inference.kind import InferenceKind
from hopline.workers.inference.lookups import Lookup
from hopline.workers.runtime.context import Context

if TYPE_CHECKING:
    from hopline.workers.inference.answers import Answers
    from hopline.workers.inference.lists.answers import ListAnswers
    from hopline.workers.ingest.changes import Updated
    from hopline.workers.ingest.outline import BudgetCheck, Outline
    from hopline.workers.models.stage import Trained

Training = TypeVar("Training", RunRequest, TrainRequest)
Homophily = Callable[[Context, Graph, str | None], dict[str, Any]]
"""Measures how alike the labels of neighbours are, given the task if the nodes have labels."""


class Trainer(Protocol):
    """How `run`, `train`, `apply` and `update` make a version of a model. They publish it."""

    def run_check(self, request: RunRequest) -> "BudgetCheck":
        """Refuses options at once, and gives what refuses a graph that is too large."""

    def with_default_model(self, request: Training, graph: Graph) -> tuple[Training, list[str]]:
        """Also gives any warnings."""

    def check_train(self, request: TrainRequest, graph: Graph) -> None: ...

    def fit(self, graph: Graph, propagation: PropagationSpec, spec: ModelSpec) -> "Trained": ...

    def check_apply(self, model: ModelManifest, outline: "Outline", work: str) -> None: ...

    def apply(self, model: Model, graph: Graph) -> "Trained":
        """With what `model` learnt, on a newer graph."""

    def update(self, base: Model, updated: "Updated") -> "tuple[Trained, int]":
        """As `apply`. Also gives the number of nodes whose answers were computed."""


class Kind(InferenceKind):
    def narrowed(self, spec: GraphSpec) -> str:
        """The name of the kind to take, where the value of an option that selects this decides."""
        return self.name

    def trainer(self, context: Context) -> Trainer | None:
        """Without one, its models learn the labels of its nodes, by a `ModelType` and a `Task`."""
        return None

    def answers(self, lookup: Lookup, model: Model) -> "Answers | ListAnswers":
        """What scores and explains. `model` is the version of `lookup`, perhaps by other files."""
        from hopline.workers.inference.answers import Answers

        return Answers(self, lookup, model)

    @property
    def homophily(self) -> Homophily | None:
        """`analyze` needs this, and a stored adjacency."""
        return None

    def with_task(self, options: Mapping[str, Any], spec: ModelSpec) -> ModelSpec:
        """With what a graph's `options` already say of the task."""
        return spec

    def with_baselines(self, graph: Graph, model: ModelManifest) -> ModelManifest:
        """For a model that was just fitted: with the figures of this kind's own simple rules."""
        return model

    def outcomes(self, store: Store, manifest: ModelManifest) -> list[Outcome]:
        """How the answers of earlier versions fared, as far as the graph of a new one tells."""
        return []

    def applying(self, model: Model, spec: GraphSpec) -> AbstractContextManager[None]:
        """Surrounds the ingest of `apply`, to refuse files that lack what `model` needs."""
        return nullcontext()
