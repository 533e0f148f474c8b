"""What the propagate stage needs from a kind of graph."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hopline._arrays import Int64s
from hopline.errors import InputError
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import GraphManifest
from hopline.storage.models.training_labels import TrainingLabels
from hopline.workers.ingest.kind import IngestKind
from hopline.workers.sparse.formulas import POLYNOMIALS, is_linear

if TYPE_CHECKING:
    from hopline.workers.ingest.outline import Outline
    from hopline.workers.propagate.joining import Section
    from hopline.workers.propagate.names import Blocks
    from hopline.workers.runtime.context import Context

CreateArray = Callable[[int, int], Array]
"""Makes the array of a feature set, given its rows and columns."""


class PropagateKind(IngestKind):
    @property
    def propagator(self) -> Propagator | None:
        """Without one it has no feature sets, and its models read the graph themselves."""
        return None

    def effective(self, spec: PropagationSpec, graph: GraphManifest) -> PropagationSpec:
        """`spec` with the options that change nothing at their defaults, to share results."""
        refuse_path_options(spec)
        idle = set() if graph.directed else {"direction"}
        if not is_linear(spec):
            idle |= {"alpha", "normalization", "self_loops"}
        elif not POLYNOMIALS[spec.filter].uses_alpha:
            idle.add("alpha")
        if spec.precision != "half" or not is_linear(spec):
            idle.add("precision")
        return PropagationSpec(**spec.model_dump(exclude=idle))


class Footprint(NamedTuple):
    memory_bytes: int
    disk_bytes: int
    columns: int = 0
    """The most that the feature set can have."""


class Propagator(ABC):
    """How one kind of graph gets its feature sets. With a graph, a `spec` is the effective one."""

    @abstractmethod
    def feature_names(self, graph: Graph, spec: PropagationSpec) -> list[str]:
        """A name for each column that a person can read."""

    def feature_count(self, graph: Graph, spec: PropagationSpec) -> int:
        return len(self.feature_names(graph, spec))

    def feature_blocks(self, graph: Graph, spec: PropagationSpec) -> Int64s:
        """A number for each column. A linear head scales the columns of one number together."""
        return np.arange(self.feature_count(graph, spec))

    def warnings(self, graph: Graph, spec: PropagationSpec) -> list[str]:
        """What the feature set leaves out."""
        return []

    @abstractmethod
    def footprint(
        self, outline: Outline, spec: PropagationSpec | None, labels: int = 0
    ) -> Footprint:
        """For a graph that may not be stored yet. `spec` is None if no feature set will be made.

        With label features, `labels` is the number of the model's outputs.
        """

    @abstractmethod
    def estimate(self, context: Context, graph: Graph, spec: PropagationSpec) -> dict[str, Any]:
        """At least the projected `memory_mib`, `disk_mib` and `tasks`."""

    @abstractmethod
    def fill(
        self,
        context: Context,
        graph: Graph,
        spec: PropagationSpec,
        prefix: str,
        create: CreateArray,
    ) -> Array:
        """Compute the values, which `create` puts under `prefix`. Work goes in `prefix/work`."""


class LabelPropagator(Propagator):
    """One that can also spread the training labels, for --label-features."""

    @abstractmethod
    def label_names(self, graph: Graph, spec: PropagationSpec, outputs: list[str]) -> Blocks: ...

    @abstractmethod
    def label_sections(
        self,
        context: Context,
        graph: Graph,
        spec: PropagationSpec,
        labels: TrainingLabels,
        work: str,
    ) -> list[Section]:
        """The label features. Their files go under the prefix `work`."""


def refuse_path_options(spec: PropagationSpec) -> None:
    for option in ("window", "time_step", "max_features", "chosen"):
        if getattr(spec, option):
            flag = option.replace("_", "-")
            raise InputError(
                f"--{flag} is for linked tables, and this graph is none. Leave it out."
            )
