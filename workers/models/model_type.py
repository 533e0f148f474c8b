"""What every type of model provides. A type is a class in `types/` and a line in `registry.py`.

The API process imports every type, to learn whether a model can score. So a type imports torch,
Dask and the code that fits it only inside the methods that need them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import block_values
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.model import Model
from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.linear.stored_head import RowModel
from hopline.workers.runtime.libraries import Library
from hopline.workers.sparse.formulas import is_linear


@dataclass(frozen=True)
class Shape:
    nodes: int
    edges: int
    """Entries of the adjacency: an undirected edge is two. 0 until the edges have been read."""
    columns: int
    outputs: int


@dataclass(frozen=True)
class TrainingConfig:
    """A type of model, with every default filled in."""

    model_type: ModelType
    propagation: PropagationSpec
    spec: ModelSpec
    loaded: frozenset[Library] = frozenset()
    """What models that were tried before it have left in the process."""

    @property
    def propagates(self) -> bool:
        """Whether it needs a feature set."""
        default_hops = self.model_type.propagation_defaults.get("hops")
        no_hops = self.propagation.hops == default_hops == 0 and is_linear(self.propagation)
        ignores_graph = self.model_type.has_raw_input and no_hops and not self.spec.label_features
        return self.model_type.precomputed and not ignores_graph

    def without_idle_direction(self) -> TrainingConfig:
        """A head that reads X as it is stored has it once, even under `--direction both`."""
        if self.propagates or not self.model_type.precomputed:
            return self
        return replace(self, propagation=self.propagation.model_copy(update={"direction": "in"}))

    def without_idle_precision(self) -> TrainingConfig:
        if self.propagates and self.model_type.bears_rounding:
            return self
        return replace(self, propagation=self.propagation.model_copy(update={"precision": None}))

    @property
    def libraries(self) -> frozenset[Library]:
        return self.loaded.union(self.model_type.libraries(self.spec))

    @property
    def library_bytes(self) -> int:
        return sum(library.loaded_bytes for library in self.libraries)

    @property
    def features_key(self) -> Hashable:
        """The same for two configs that read the same features."""
        return self.propagates, self.propagation.model_dump_json(), self.spec.label_features

    def working_bytes(self, shape: Shape) -> int:
        return self.model_type.working_bytes(shape, self)


class ModelType(ABC):
    defaults: Mapping[str, Any] = {}
    """Each optional field of ModelSpec that it uses, with its default. Others are refused."""
    propagation_defaults: Mapping[str, Any] = {}
    precomputed = True
    """Whether it is fitted to a feature set. If not, it is given X and reads the graph itself."""
    bears_rounding = True
    """Whether its answers move little when its features do. Only then may those be float16, since
    `score` works them out again in full."""
    has_raw_input = True
    """Whether its graph stores an X, which a model of no hops reads in place of a feature set."""
    searches = False
    """Whether it stands for the best of its kind's candidates, which `auto/search.py` finds. That
    propagates with the examples and the libraries in memory."""
    chooses_features = False
    """Whether its kind of graph first chooses its features on a sample, with its libraries."""
    member_configs: Sequence[TrainingConfig] = ()
    """Those of an ensemble."""
    needs_subgraphs = True
    """Whether, under --inductive, it must be given the subgraph of the training nodes."""

    def __init__(self, **propagation_defaults: Any) -> None:
        """One class can serve several names, which differ in how they propagate by default."""
        self.propagation_defaults = {**self.propagation_defaults, **propagation_defaults}

    def check(self, config: TrainingConfig) -> None:  # noqa: B027 - most types refuse nothing
        """Raise InputError for options that it can't honour. Defaults count as unset."""

    def libraries(self, spec: ModelSpec) -> list[Library]:
        """Those that `fit` and `predict` load. The budget that they are given has them off."""
        return []

    @abstractmethod
    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        """The most that `fit` or `predict` holds, besides rows that can lie in a file.

        It never falls as the shape grows, so a bound on the shape gives a bound on the memory.
        """

    def raw_input(self, graph: Graph) -> Array:
        """What it reads where it has no feature set."""
        return graph.features()

    def input_shape(self, graph: Graph, features: Array, outputs: int) -> Shape:
        return Shape(features.shape[0], graph.manifest.entries, features.shape[1], outputs)

    @abstractmethod
    def fit(self, problem: Problem) -> Fit: ...

    @abstractmethod
    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        """The logits of every node, before calibration."""

    def head(self, model: Model) -> RowModel | None:
        """What maps one row of features to its logits. `score` and `explain` need that."""
        return None


def scoring_bytes(nodes: int, columns: int, outputs: int) -> int:
    """One task: a block of inputs, and one of outputs with its padded copy."""
    return 4 * (block_values(nodes, columns) + 2 * block_values(nodes, outputs))
