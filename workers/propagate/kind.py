"""What the propagate stage needs from a kind of graph. The kinds are listed in `kinds.py`."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import GraphManifest
from hopline.storage.models.training_labels import TrainingLabels
from hopline.workers.ingest.outline import Outline
from hopline.workers.propagate.joining import Section
from hopline.workers.propagate.names import Blocks
from hopline.workers.runtime.context import Context


class Needs(NamedTuple):
    memory_bytes: int
    disk_bytes: int
    columns: int = 0
    """The most that the feature set can have."""


class Propagator(Protocol):
    """How one kind of graph gets its feature sets."""

    def effective(self, spec: PropagationSpec, graph: GraphManifest) -> PropagationSpec:
        """`spec` with the options that change nothing at their defaults, to share results."""

    def feature_count(self, graph: Graph, spec: PropagationSpec) -> int:
        """The columns of the feature set."""

    def feature_names(self, graph: Graph, spec: PropagationSpec) -> list[str]:
        """A name for each column that a person can read."""

    def feature_blocks(self, graph: Graph, spec: PropagationSpec) -> NDArray[np.int64]:
        """A number for each column. A linear head scales the columns of one number together."""

    def least_needs(self, outline: Outline, spec: PropagationSpec | None, labels: int = 0) -> Needs:
        """For a graph that may not be stored yet. `spec` is None if no feature set will be made.

        With label features, `labels` is the number of the model's outputs.
        """

    def estimate(self, context: Context, graph: Graph, spec: PropagationSpec) -> dict[str, Any]:
        """At least the projected `memory_mib`, `disk_mib` and `tasks`."""

    def write(self, context: Context, graph: Graph, spec: PropagationSpec, key: str) -> None:
        """Fill the values of the feature set `key`. Other files go under `features/KEY/work`."""

    def compute(self, context: Context, graph: Graph, spec: PropagationSpec, key: str) -> Array:
        """The same values under the prefix `key`, which the caller removes."""

    def warnings(self, graph: Graph, spec: PropagationSpec) -> list[str]:
        """What the feature set leaves out."""

    def label_names(self, graph: Graph, spec: PropagationSpec, outputs: list[str]) -> Blocks:
        """Those of the label features. A graph that can have none is refused."""

    def label_sections(
        self,
        context: Context,
        graph: Graph,
        spec: PropagationSpec,
        labels: TrainingLabels,
        work: str,
    ) -> list[Section]:
        """The label features. Their files go under the prefix `work`."""
