"""Which smoothing of the features is computed."""

from operator import not_
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from hopline.specs.base import Spec, as_list
from hopline.specs.columns import MAX_FEATURES
from hopline.specs.times import Duration

MAX_HOPS = 64

Normalization = Literal["symmetric", "mean", "none"]
SelfLoops = Literal["fill", "add", "none"]
Filter = Literal["power", "ppr", "average", "stack", "statistics"]
Precision = Literal["single", "half"]
Direction = Literal["in", "out"]
Durations = Annotated[list[Duration], BeforeValidator(as_list)]


class PropagationSpec(Spec):
    """Propagation."""

    hops: int = Field(default=2, ge=0, le=MAX_HOPS)
    """How many steps to take along the edges or links: the K of S^K X."""
    normalization: Normalization = "symmetric"
    """How neighbours are weighed: S is D^-1/2 (A + I) D^-1/2, D^-1 (A + I) or A + I."""
    self_loops: SelfLoops = "fill"
    """fill gives a loop of weight 1 to each node that has none; add adds 1 to every node's loop."""
    filter: Filter = "power"
    """power is S^K X; ppr takes K steps of H = (1 - alpha) S H + alpha X; average is alpha X plus
    (1 - alpha) times the mean of hops 1 to K; stack is hops 0 to K side by side; statistics
    is X, the degree, the neighbours' means at hops 1 to K, and their deviation and extremes."""
    alpha: float = Field(default=0.1, ge=0, le=1)
    """The share of X in the ppr and average filters."""
    direction: Literal[Direction, "both"] = "in"
    """On a directed graph, a node gathers from the sources of its edges (in), from their targets
    (out), or from each in turn, side by side (both)."""
    precision: Precision | None = Field(default=None, exclude_if=not_)
    """half gathers and stores an edge list's smoothed features as float16, which is faster, halves
    the feature set and is within 2e-3 of a column's largest magnitude. Default: single."""
    window: Durations = Field(default=[], max_length=16, exclude_if=not_)
    """Also take the statistics of a linked table over just the rows of this long before the cutoff
    time, as in 30d, 12h or 2w. Default: 30d and 365d, or for auto and trees those that suit."""
    time_step: Duration | None = Field(default=None, exclude_if=not_)
    """On linked tables, round each row's cutoff time down to this, so that rows share the work."""
    max_features: int | None = Field(default=None, ge=1, le=MAX_FEATURES, exclude_if=not_)
    """The maximum number of features from linked tables. Default: fewer as the rows grow."""
    chosen: str | None = Field(
        default=None, max_length=1 << 20, exclude_if=not_, json_schema_extra={"flag": False}
    )
    """The features of linked tables that training chose, as a model's record has them."""
