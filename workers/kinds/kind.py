"""A kind of graph: all that the layers below need from it, and what the commands add.

Each layer's `kind.py` adds its part, with defaults for what a kind may do without. The API process
and quick commands load a kind, so it imports a stage's code only in the member that needs it.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from hopline.specs.graph import GraphSpec
from hopline.specs.model import ModelSpec
from hopline.storage.graphs.graph import Graph
from hopline.storage.graphs.question import Outcome
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model
from hopline.storage.store import Store
from hopline.workers.inference.kind import InferenceKind
from hopline.workers.runtime.context import Context

Homophily = Callable[[Context, Graph, str | None], dict[str, Any]]
"""Measures how alike the labels of neighbours are, given the task if the nodes have labels."""


class Kind(InferenceKind):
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
