"""What a kind of model works out, before it is put in the form of an answer."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]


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


class Link(NamedTuple):
    source: str
    target: str
    weight: float
