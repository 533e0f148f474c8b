"""What LightGBM holds while it boosts: the binned rows, their gradients, histograms and trees."""

import math

from hopline.storage.arrays.panels import block_values
from hopline.workers.models.model_type import Shape, scoring_bytes
from hopline.workers.runtime.memory import MIB

MINIMUM_ROWS = 20_000
"""The minimum memory holds so many examples. With more than fit, the trees are given a sample."""
MINIMUM_ROUNDS = 100
"""The minimum memory holds the trees of so many rounds, and MINIMUM_TREES in any case."""
MINIMUM_TREES = 2000
SAMPLE_VALUES = 1 << 21
TREE_BYTES = 20_000
"""One tree in LightGBM, as text, and once more for predicting."""
HISTOGRAM_BYTES = 32 * MIB
"""LightGBM keeps each leaf's histogram while they fit in this, and always two."""


def bins(columns: int) -> int:
    """With many columns, a tree's time goes into its histograms and not into its rows."""
    return 255 if columns <= 256 else 63 if columns <= 4096 else 31


def share_of_columns(columns: int) -> float:
    """Those that one tree sees. The more there are, the more they repeat each other."""
    return min(max(math.sqrt(50 / columns), 0.1), 0.5) if columns > 4 else 1.0


def sample_rows(columns: int) -> int:
    """So many rows are read to choose the edges of the bins."""
    return min(max(SAMPLE_VALUES // columns, 1000), 10_000)


def row_bytes(shape: Shape) -> int:
    """A byte for each binned value, and each output's score, gradient and Hessian."""
    return shape.columns * 5 // 4 + 32 * shape.outputs + 64


def minimum_rows(shape: Shape) -> int:
    return min(shape.nodes, max(MINIMUM_ROWS, 20 * shape.outputs))


def minimum_trees(shape: Shape) -> int:
    return max(MINIMUM_TREES, MINIMUM_ROUNDS * shape.outputs)


def minimum_bytes(shape: Shape) -> int:
    columns = shape.columns
    reading = 12 * block_values(shape.nodes, columns)
    # Upper bounds on what `sample_rows` and `bins` give, for these columns or fewer.
    sample = 32 * min(shape.nodes * columns, max(SAMPLE_VALUES, 1000 * columns))
    histograms = HISTOGRAM_BYTES + 4 * 16 * max(255 * min(columns, 256), 63 * columns)
    fitting = reading + max(sample, histograms) + minimum_rows(shape) * row_bytes(shape)
    scoring = 2 * scoring_bytes(shape.nodes, columns, shape.outputs)
    return TREE_BYTES * minimum_trees(shape) + max(fitting, scoring)
