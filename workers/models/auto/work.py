"""Roughly what a candidate costs, in seconds of one core, from the sizes alone.

Unlike a clock, it gives the same choice on every machine and under any load.
"""

from hopline.workers.models.model_type import Shape, TrainingConfig
from hopline.workers.models.trees.memory import bins, share_of_columns
from hopline.workers.sparse.formulas import directions

_GATHER, _WRITE = 1.5e-10, 3e-9
"""For one value: to add it along one edge, and to store it and read it back."""
_LINEAR, _LINEAR_OUTPUT = 1.2e-7, 2e-9
_HIDDEN = 6e-7
_TREE_ROW, _TREE_BIN = 1.5e-6, 2e-5
"""For one value of the training rows, or one bin of the histograms, over a whole fit."""


def feature_seconds(config: TrainingConfig, source: Shape, columns: int) -> float:
    hops = config.propagation.hops * len(directions(config.propagation))
    return _GATHER * hops * source.edges * source.columns + _WRITE * source.nodes * columns


def fit_seconds(config: TrainingConfig, rows: int, columns: int, outputs: int) -> float:
    if "leaves" in config.model_type.defaults:
        seen = columns * share_of_columns(columns) * (1 if outputs == 2 else outputs)
        return seen * (_TREE_ROW * rows + _TREE_BIN * bins(columns))
    if "hidden" in config.model_type.defaults:
        return _HIDDEN * rows * columns
    return (_LINEAR + _LINEAR_OUTPUT * outputs) * rows * columns
