"""What may be asked of a model on request: scores for new nodes, explanations and rankings."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from hopline.specs.base import Spec
from hopline.specs.times import Cutoff

MAX_EDGES = 20_000_000

FileFormat = Literal["parquet", "csv"]


class NewNodes(Spec):
    """Nodes that aren't in the graph, as the rows that its tables would gain."""

    nodes: list[dict[str, Any]] = Field(default=[], fail_fast=True)
    """Each has an `id` and raw columns. A column that is left out is missing."""
    edges: list[dict[str, Any]] = Field(default=[], fail_fast=True)
    """Each has a `source`, a `target`, and a `weight` unless that is 1."""
    tables: dict[str, list[dict[str, Any]]] = {}
    """For a model of linked tables: new rows of its other tables, by table."""
    known: list[dict[str, Any]] = Field(default=[], fail_fast=True)
    """Nodes that the graph has, to score again. Each has its `id`, and any columns that change."""

    @model_validator(mode="after")
    def _some_node(self) -> Self:
        if not self.nodes and not self.known:
            raise ValueError("Give at least 1 node, under nodes or under known.")
        return self


class ExplainSpec(Spec):
    """What to explain."""

    top: int = Field(default=10, ge=0)
    """How many nodes and features to list, or 0 for all."""
    label: str | None = None
    """The class whose logit is explained. Default: the predicted one."""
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
