"""What scoring, explaining and comparing versions need from a kind of graph."""

from collections.abc import Iterator
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from hopline._arrays import Floats
from hopline.specs.answering import NewNodes
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.model import Model
from hopline.workers.inference.diff.samples import ColumnSample, Given
from hopline.workers.inference.results import Contributions, Edge, EdgeAllowance, Scored
from hopline.workers.ingest.reach import Scope
from hopline.workers.models.auto.ensemble import Ensemble
from hopline.workers.models.kind import TrainKind
from hopline.workers.models.model_type import TrainingConfig
from hopline.workers.models.registry import stored_config
from hopline.workers.runtime.context import Context


class Answerer(Protocol):
    """One version of a model, with what it needs of its graph."""

    why_not_explainable: str | None
    """Why its logits can't be explained, if they can't."""

    def score(self, request: NewNodes, allowance: EdgeAllowance) -> Scored: ...

    def contributions(self, row: int, output: int, allowance: EdgeAllowance) -> Contributions: ...

    def links(self, ids: list[str]) -> list[Edge]: ...


@runtime_checkable
class Recomputer(Protocol):
    """An answerer that can also score some of its graph's own nodes. `update` uses it."""

    scope: Scope

    def stored_logits(self, rows: NDArray[np.int32], allowance: EdgeAllowance) -> Floats:
        """`rows` are sorted."""


class InferenceKind(TrainKind):
    scores_tables = False
    """Whether a request to score may bring new rows of other tables."""

    def answerer(self, model: Model, config: TrainingConfig) -> Answerer | str:
        """What scores and explains for a model of one feature set, or else why nothing can."""
        return f"was trained on {self.noun}"

    def direct_outputs(
        self, context: Context, model: Model, graph: Graph, scratch: str
    ) -> Array | None:
        """What the weights give on a newer graph, where that is faster without a feature set."""
        return None

    def column_samples(self, graph: Graph, given: Given | None = None) -> Iterator[ColumnSample]:
        """Its input columns, for `diff` and the gates. With `given`, of those rows alone."""
        return iter(())

    def shared_edges(self, old: Graph, new: Graph) -> int | None:
        """How many edges two graphs of this kind both have, if they can be matched."""
        return None


def member_answerers(kind: InferenceKind, model: Model) -> list[Answerer | str]:
    """One for each feature set that the model reads. Their logits add up to the model's."""
    model_type = stored_config(kind, model.manifest).model_type
    members = model_type.by_features(model) if isinstance(model_type, Ensemble) else [model]
    return [kind.answerer(member, stored_config(kind, member.manifest)) for member in members]
