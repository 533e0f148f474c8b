"""What a model's manifest records of its training, and of how good it is."""

from datetime import date
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, model_serializer

Table = list[dict[str, Any]]
"""Rows for a person to read. No code decides anything from them."""
DatePair = tuple[date | None, date | None]
"""The first days of validation and of the test."""


class _Record(BaseModel):
    """Its JSON has only the fields that were given. A type of model, or a task, may add its own."""

    model_config = ConfigDict(frozen=True, extra="allow")

    @model_serializer(mode="wrap")
    def _given_fields(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        given = self.model_fields_set
        return {name: value for name, value in dump(self).items() if name in given}

    def __or__(self, other: Self) -> Self:
        """With the fields that `other` was given."""
        given = other.model_fields_set
        return self.model_copy(update={name: value for name, value in other if name in given})


class Importance(BaseModel, frozen=True):
    feature: str
    importance: float
    """Its share of the total."""


class Smoothing(BaseModel, frozen=True):
    """The validation score, on each side of Correct and Smooth."""

    before: float
    after: float


class SplitDates(BaseModel, frozen=True):
    given: DatePair
    last_labelled_day: int
    """In days since 1970, when those were given."""
    used: DatePair


class Training(_Record):
    """What a fit chose and did."""

    optimizer: str | None = None
    l2: float | None = None
    learning_rate: float | None = None
    passes: int = 0
    kept_epoch: int | None = None
    rounds: list[int] = []
    """The trees that were kept, for each forest."""
    stopped: str = ""
    sampled_rows: int | None = None
    l2_search: Table = []
    importance: list[Importance] = []
    members: list["StoredMember"] = []
    """Those of an ensemble. The other fields are then its first member's."""
    chosen: dict[str, Any] = {}
    tried: Table = []
    first_temperature: float = 1.0
    """What the logits were divided by before Correct and Smooth."""
    smoothing: Smoothing | None = None
    refit_nodes: int | None = None
    split_dates: SplitDates | None = None
    usual_flips: float = 0.0
    """For a question's lists, the share that time alone flipped before this version's cutoff."""
    weights_of: int | None = None
    """The version that was trained, if this one only has its weights."""

    def inherited_from(self, version: int) -> "Training":
        return self | Training(weights_of=self.weights_of or version)


class StoredMember(BaseModel, frozen=True):
    share: float
    temperature: float
    weights: str
    """What the names of its arrays begin with."""
    propagation: dict[str, Any]
    options: dict[str, Any]
    training: Training


class ClassMetrics(BaseModel, frozen=True):
    nodes: int
    precision: float
    recall: float
    f1: float


class SplitMetrics(_Record):
    """A model's quality on one split. Its task adds the figures, such as `accuracy`."""

    nodes: int
    intervals: dict[str, list[Any]] = {}
    """The ends of a figure's 95% interval. One that overflowed is stored as null."""
    per_class: dict[str, ClassMetrics] = {}
    periods: Table = []
    entities: dict[str, dict[str, Any]] = {}
    """The figures of the examples whose entity was `seen` in training, and of the `unseen`."""
    left_out: dict[str, int] = {}
    """The nodes that the graph has in this split and that aren't counted here, by the reason."""
    baselines: dict[str, dict[str, float | int | None]] = {}
    """On the test split, the figures of simple rules. A result has them beside the splits."""
    first_fit: bool | None = None
    """Whether the weights were then fitted again, to all labels."""

    @property
    def figures(self) -> dict[str, float]:
        """Each single number, with `nodes` and `score`."""
        return {name: value for name, value in self if isinstance(value, int | float)}


class ListsRecord(BaseModel, frozen=True):
    """Of a model that gives each node a ranked list."""

    items: int
    files: list[str]
    """The arrays, tables and JSON files under its `data`."""
