"""What training needs from a kind of graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from hopline._arrays import Integers
from hopline.errors import InputError
from hopline.specs.model import ModelName
from hopline.specs.propagation import PropagationSpec
from hopline.storage.graphs.graph import Graph
from hopline.workers.models.auto.candidates import Candidate
from hopline.workers.models.examples import Examples
from hopline.workers.models.model_type import ModelType, TrainingConfig
from hopline.workers.propagate.kind import PropagateKind
from hopline.workers.runtime.context import Context

Derive = Callable[[Context, Graph, Integers, str], Graph]
"""Makes a graph under a prefix, from a stored one and some of its rows, which are sorted."""


class Subgraphs(NamedTuple):
    """How --inductive keeps training from some nodes."""

    subgraph: Derive
    """Those rows alone."""
    rescaled: Derive
    """The whole graph, with its scaling fitted to those rows."""
    minimum_bytes: Callable[[int, int, int], int]
    """For either, given the nodes, the features and the entries of the adjacency."""


class TrainKind(PropagateKind):
    model_types: Mapping[str, ModelType]
    """Those that it can train, by the name that --model takes."""
    compared: Sequence[ModelName]
    """Those that `compare` trains unless it is given --models."""
    stores_edges = False
    """Whether it stores an adjacency, which --correct-and-smooth reads."""

    @property
    def subgraphs(self) -> Subgraphs | None:
        return None

    def auto_candidates(self, graph: Graph) -> list[Candidate]:
        """What `auto` tries, in order. The first is a linear head, which any budget must allow."""
        return [Candidate("sgc").always()]

    def choose_features(
        self, context: Context, graph: Graph, config: TrainingConfig, examples: Examples
    ) -> PropagationSpec:
        """For a type of model that `chooses_features`: its options, with the choice among them."""
        return config.propagation

    def defaults_to_auto(self, graph: Graph) -> bool:
        """Whether it has table columns, on which trees usually beat sgc."""
        return False

    def has_random_features(self, graph: Graph) -> bool:
        """Whether it has no others, so that --unit-rows is the default."""
        return False

    def model_type(self, name: str) -> ModelType:
        if name not in self.model_types:
            others = " or ".join(self.model_types)
            raise InputError(f"{name} can't be trained on {self.noun}. Use --model {others}.")
        return self.model_types[name]
