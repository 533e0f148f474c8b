"""The rows that an update gave, and the predictions that its changes can reach."""

from dataclasses import dataclass, field

from hopline._arrays import Float64s, Int32s
from hopline.storage.graphs.description import ColumnRecord


@dataclass(frozen=True)
class GivenRows:
    """Those that the day's files gave for one table."""

    rows: Int32s
    """Where they are in the new graph, sorted."""
    columns: list[ColumnRecord] = field(default_factory=list)
    """For what the stored values don't show."""


@dataclass(frozen=True)
class Scope:
    """What one node's prediction is made of."""

    hops: int
    """It depends on nothing that is further away."""
    direction: str
    features: int


@dataclass(frozen=True)
class Reach:
    """The nodes whose predictions may have changed. Every other node has its row as before."""

    rows: Int32s
    """Sorted."""
    edges: Float64s
    """For each, an estimate of the edges that scoring it touches."""
