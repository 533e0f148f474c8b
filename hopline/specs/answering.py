"""What may be asked of a model on request: scores for new nodes, and explanations."""

from typing import Any

from pydantic import Field

from hopline.specs.base import Spec

MAX_EDGES = 20_000_000


class NewNodes(Spec):
    """Nodes that aren't in the graph, as the rows that its tables would gain."""

    nodes: list[dict[str, Any]] = Field(min_length=1, fail_fast=True)
    """Each has an `id` and raw columns. A column that is left out is missing."""
    edges: list[dict[str, Any]] = Field(default=[], fail_fast=True)
    """Each has a `source`, a `target`, and a `weight` unless that is 1."""
    tables: dict[str, list[dict[str, Any]]] = {}
    """For a model of linked tables: new rows of its other tables, by table."""


class ExplainSpec(Spec):
    """What to explain."""

    top: int = Field(default=10, ge=0)
    """How many nodes and features to list, or 0 for all."""
    label: str | None = None
    """The class whose logit is explained. Default: the most probable."""
    max_edges: int = Field(default=MAX_EDGES, ge=1)
    """The most edges to touch. An edge counts once for each hop that uses it."""
