"""A kind of graph: all that the layers below need from it, and what the commands add.

Each layer's `kind.py` adds its part, with defaults for what a kind may do without. The API process
and quick commands load a kind, so it imports a stage's code only in the member that needs it.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from hopline.specs.graph import GraphSpec
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.model import Model
from hopline.workers.inference.kind import InferenceKind
from hopline.workers.runtime.context import Context

Homophily = Callable[[Context, Graph, str | None], dict[str, Any]]
"""Measures how alike the labels of neighbours are, given the task if the nodes have labels."""


class Kind(InferenceKind):
    @property
    def homophily(self) -> Homophily | None:
        """`analyze` needs this, and a stored adjacency."""
        return None

    def applying(self, model: Model, spec: GraphSpec) -> AbstractContextManager[None]:
        """Surrounds the ingest of `apply`, to refuse files that lack what `model` needs."""
        return nullcontext()
