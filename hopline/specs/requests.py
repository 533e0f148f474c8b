"""One model for each command that computes. It is also the body of `POST /v1/jobs`."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from hopline.specs.base import Name
from hopline.specs.gates import PublishingRequest
from hopline.specs.graph import GraphSpec
from hopline.specs.model import ModelSpec, TaskSpec
from hopline.specs.propagation import PropagationSpec
from hopline.specs.question import QuestionSpec
from hopline.specs.request import BaseRequest, GraphRequest
from hopline.specs.studies import AnalyzeRequest, CompareRequest
from hopline.specs.updating import UpdateRequest


class _AskingRequest(BaseRequest):
    graph: GraphSpec
    question: QuestionSpec = QuestionSpec()

    def asked_graph(self, task: str) -> GraphSpec:
        """With the question, which says what its labels are, or with a task that ranks edges."""
        if not self.question.target:
            return self.graph.for_task(task)
        return GraphSpec.parse(
            self.graph.model_dump(exclude_unset=True) | {"question": self.question}
        )


class IngestRequest(_AskingRequest):
    """Read an edge table and a node table into a new version of a graph."""

    withheld = frozenset(ModelSpec.model_fields.keys() - TaskSpec.model_fields.keys())

    kind: Literal["ingest"] = "ingest"
    model: TaskSpec = TaskSpec()
    dry_run: bool = False
    """Say how the columns would be read, and store nothing."""


class PropagateRequest(GraphRequest):
    """Compute S^K X for a stored graph."""

    kind: Literal["propagate"] = "propagate"
    propagation: PropagationSpec = PropagationSpec()


class EstimateRequest(GraphRequest):
    """Project the memory, disk and tasks of a propagation."""

    kind: Literal["estimate"] = "estimate"
    propagation: PropagationSpec = PropagationSpec()


class TrainRequest(GraphRequest, PublishingRequest):
    """Fit a model to a stored graph, and score every node."""

    kind: Literal["train"] = "train"
    propagation: PropagationSpec = PropagationSpec()
    model: ModelSpec = ModelSpec()
    like: Name | None = None
    """Take the options of this model's live version, but for those that are given."""


class RunRequest(_AskingRequest, PublishingRequest):
    """Ingest, propagate and train. The graph and the model share the name."""

    withheld = frozenset({"name"})

    kind: Literal["run"] = "run"
    propagation: PropagationSpec = PropagationSpec()
    model: ModelSpec = ModelSpec()


class ApplyRequest(PublishingRequest):
    """Score a newer graph with a model's encoders and weights, as a new version."""

    kind: Literal["apply"] = "apply"
    name: Name
    """The model's name."""
    graph: GraphSpec
    version: int | None = Field(default=None, ge=1)
    """The version whose weights are used. Default: the live one."""
    correct: bool = False
    """Take linked tables as always having been so. Default: earlier cutoffs see the old rows."""


Request = Annotated[
    RunRequest
    | IngestRequest
    | PropagateRequest
    | TrainRequest
    | EstimateRequest
    | CompareRequest
    | AnalyzeRequest
    | ApplyRequest
    | UpdateRequest,
    Field(discriminator="kind"),
]
REQUESTS: dict[str, type[BaseRequest]] = {
    request.model_fields["kind"].default: request for request in get_args(get_args(Request)[0])
}
