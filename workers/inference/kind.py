"""What scoring, explaining and comparing versions need from a kind of graph, and get from it."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from hopline._arrays import Floats, Int32s, Int64s
from hopline.errors import InputError
from hopline.specs.answering import NewNodes
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import Check
from hopline.storage.models.model import Model
from hopline.workers.inference.diff.samples import ColumnSample
from hopline.workers.inference.exports import Beside
from hopline.workers.inference.gates.new_rows import Given, NewValues
from hopline.workers.ingest.reach import Scope
from hopline.workers.models.auto.ensemble import Ensemble
from hopline.workers.models.kind import TrainKind
from hopline.workers.models.model_type import TrainingConfig
from hopline.workers.models.predictions.decoders import OutputDecoder
from hopline.workers.models.registry import stored_config
from hopline.workers.runtime.cancellation import checkpoint
from hopline.workers.runtime.context import Context


class TooManyEdgesError(InputError):
    """An `EdgeAllowance` is spent."""


class EdgeAllowance:
    """The edges that one request may touch. An edge counts once for each hop that uses it."""

    def __init__(self, limit: int, remedy: str) -> None:
        self._limit, self._left, self._remedy = limit, limit, remedy

    def spend(self, edges: int) -> None:
        checkpoint()
        self._left -= edges
        if self._left < 0:
            raise TooManyEdgesError(
                f"That would touch more than {self._limit:,} edges, the limit that --max-edges "
                f"sets. {self._remedy}"
            )


class Scored(NamedTuple):
    ids: list[str]
    logits: Floats
    unknown: list[str]
    cutoff: int | None = None
    """That of the first, where nodes have one."""


class Contributions(NamedTuple):
    """Either `by_node` or `by_feature` adds up, with the bias, to the logit."""

    nodes: pa.Array
    by_node: Floats
    hops: Int64s | None
    """Each node's distance, where that is known."""
    features: list[str]
    by_feature: Floats
    bias: float


class Edge(NamedTuple):
    source: str
    target: str
    weight: float


def checked_values(decoder: OutputDecoder, logits: Floats, inputs: str) -> Floats:
    """What is served for these logits, in float32. `inputs` names what they came from."""
    logits = logits.astype(np.float32)
    values = decoder.activate(logits)
    if not (np.isfinite(logits).all() and np.isfinite(values).all()):
        raise InputError(f"The outputs pass the range of float32. Check {inputs}.")
    return values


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

    def stored_logits(self, rows: Int32s, allowance: EdgeAllowance) -> Floats:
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

    def column_samples(self, graph: Graph) -> Iterator[ColumnSample]:
        """Its input columns, for `diff` and `--max-drift`."""
        return iter(())

    def new_values(self, old: Graph, new: Graph, given: Given | None) -> Iterator[NewValues]:
        """The columns, links and times of the rows that are new, for the check `broken`.

        `given` are the rows of an update. Without them, `new` is from a whole export.
        """
        return iter(())

    def beside_ids(self, graph: Graph) -> Beside | None:
        """What `top` and exports give of each node, beside its id."""
        return None

    def usual_flips(self, old: Model, new: Model) -> float:
        """The share of the answers that the passing of time alone would flip between the two."""
        return 0.0

    def own_worse(self, old: Model, new: Model) -> Check | None:
        """The check `worse`, where the models are not measured on labelled nodes."""
        return None

    def answers_on_examples(self, old: Model, new: Model, rows: Int32s) -> Floats | None:
        """Where each training has examples of its own, what `old` gives for some of the new's."""
        return None

    def closed_in_time(self, old: Graph, new: Graph) -> Iterator[str]:
        """How the time of `old` let a prediction see what that of `new` hides."""
        return iter(())

    def shared_edges(self, old: Graph, new: Graph) -> int | None:
        """How many edges two graphs of this kind both have, if they can be matched."""
        return None


def member_answerers(kind: InferenceKind, model: Model) -> list[Answerer | str]:
    """One for each feature set that the model reads. Their logits add up to the model's."""
    model_type = stored_config(kind, model.manifest).model_type
    members = model_type.by_features(model) if isinstance(model_type, Ensemble) else [model]
    return [kind.answerer(member, stored_config(kind, member.manifest)) for member in members]
