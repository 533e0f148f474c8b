"""How far a prediction looks, and so which predictions a change can reach."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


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

    rows: NDArray[np.int32]
    """Sorted."""
    edges: NDArray[np.float64]
    """For each, an estimate of the edges that scoring it touches."""
