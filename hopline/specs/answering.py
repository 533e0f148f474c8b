"""What may be asked of a model on request: scores for new nodes, explanations and rankings."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from hopline.specs.base import Spec
from hopline.specs.columns import number_as_name
from hopline.specs.times import Cutoff

MAX_EDGES = 20_000_000
MAX_COUNT = 10_000
NO_NODE = "Give at least 1 node, under nodes or under known."

FileFormat = Literal["parquet", "csv"]


def _as_many(given: Any) -> Any:
    return [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]


Id = Annotated[str, BeforeValidator(number_as_name)]


class ListSpec(Spec):
    """What to list."""

    count: int = Field(default=10, ge=1, le=MAX_COUNT)
    """How many items to list for each node."""
    exclude: list[Id] = Field(default=[], fail_fast=True)
    """The id of an item to leave out."""
    only: list[Id] | None = None
    """The id of an item that may be listed. Without one, any may be."""

    @field_validator("exclude", "only", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any, info: ValidationInfo) -> Any:
        return (
            _as_many(given) if given is not None else [] if info.field_name == "exclude" else None
        )


class SimilarSpec(Spec):
    """What to list."""

    count: int = Field(default=10, ge=1, le=MAX_COUNT)
    """How many to list."""


class NewNodes(ListSpec):
    """Nodes that aren't in the graph, as the rows that its tables would gain.

    A model that ranks needs only `edges` or `pairs`, and it alone takes the options of a list.
    """

    nodes: list[dict[str, Any]] = Field(default=[], fail_fast=True)
    """Each has an `id` and raw columns. A column that is left out is missing."""
    edges: list[dict[str, Any]] = Field(default=[], fail_fast=True)
    """Each has a `source`, a `target`, and a `weight` unless that is 1."""
    tables: dict[str, list[dict[str, Any]]] = {}
    """For a model of linked tables: new rows of its other tables, by table."""
    known: list[dict[str, Any]] = Field(default=[], fail_fast=True)
    """Nodes that the graph has, to score again. Each has its `id`, and any columns that change."""
    pairs: list[dict[str, Any]] = Field(default=[], fail_fast=True)
    """For a model that ranks: each has a `source` and a `target`, and gets a score."""

    @model_validator(mode="after")
    def _some_node(self) -> Self:
        if not (self.nodes or self.known or self.edges or self.pairs):
            raise ValueError(f"{NO_NODE} A model that ranks takes edges or pairs.")
        return self


class ExplainSpec(Spec):
    """What to explain."""

    top: int = Field(default=10, ge=0)
    """How many nodes and features to list, or 0 for all."""
    label: str | None = None
    """The class whose logit is explained. Default: the predicted one."""
    item: Id | None = None
    """For a model that ranks, the item to explain. Default: the first of the node's list."""
    max_edges: int = Field(default=MAX_EDGES, ge=1)
    """The most edges to touch. An edge counts once for each hop that uses it."""


class TopSpec(Spec):
    """What to rank by, and which nodes to list."""

    label: str | None = None
    """The class whose probability ranks the nodes. Default: the model's positive class."""
    count: int = Field(default=100, ge=1, le=1_000_000)
    """How many nodes to list."""
    unlabelled: bool = False
    """List only the nodes that have no label yet."""
    since: Cutoff | None = None
    """List only the rows whose time is this or later, as in 2024-01-31 or latest."""
