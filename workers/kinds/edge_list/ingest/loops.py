"""Which rows of edges are no edges."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def are_empty_loops(
    sources: NDArray[Any], targets: NDArray[Any], weights: NDArray[Any]
) -> NDArray[np.bool_]:
    """A loop of weight 0 is left out. Stored, it would keep `--self-loops fill` from its node."""
    return np.asarray((sources == targets) & (weights == 0))
