"""What a kind of model may spend on a request, and what it works out."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hopline._arrays import Floats
from hopline.errors import InputError
from hopline.workers.runtime.cancellation import checkpoint


class EdgeAllowance:
    """The edges that one request may touch. An edge counts once for each hop that uses it."""

    def __init__(self, limit: int, remedy: str) -> None:
        self._limit, self._left, self._remedy = limit, limit, remedy

    def spend(self, edges: int) -> None:
        checkpoint()
        self._left -= edges
        if self._left < 0:
            raise InputError(
                f"That would touch more than {self._limit:,} edges, the limit that --max-edges "
                f"sets. {self._remedy}"
            )


class Scored(NamedTuple):
    ids: list[str]
    logits: Floats
    unknown: list[str]


class Contributions(NamedTuple):
    """Either `by_node` or `by_feature` adds up, with the bias, to the logit."""

    nodes: pa.Array
    by_node: Floats
    hops: NDArray[np.int64] | None
    """Each node's distance, where that is known."""
    features: list[str]
    by_feature: Floats
    bias: float


class Edge(NamedTuple):
    source: str
    target: str
    weight: float
