"""What is known of a type of model before torch is loaded, so that a run is checked early."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.storage.panels import block_rows


@dataclass(frozen=True)
class Shape:
    nodes: int
    edges: int
    """Entries of the adjacency: an undirected edge is two. 0 until the edges have been read."""
    columns: int
    outputs: int
    hops: int = 2
    """Filled in from the recipe, for a network that has a layer for each."""


@dataclass(frozen=True)
class ModelType:
    module: str
    """Under `hopline.workers`. It has `fit(problem) -> Fit` and `predict(scene, weights)`."""
    precomputed: bool
    """Whether it is fitted to a feature set, or to X."""
    defaults: Mapping[str, Any]
    """Each optional field of ModelSpec that it uses, with its default. Others are refused."""
    propagation_defaults: Mapping[str, Any]
    working_bytes: Callable[[Shape, ModelSpec], int]
    """What it holds besides the training rows, which can lie in a file."""
    check: Callable[[PropagationSpec, ModelSpec], None]
    """Refuses what it can't do. The defaults are filled in, and count as unset."""
    library_bytes: int = 0
    """The part of `working_bytes` that stays once the model is done."""


def scoring_bytes(nodes: int, columns: int, outputs: int) -> int:
    """One task: a block of inputs, and one of outputs with its padded copy."""
    return 4 * (block_rows(nodes, columns) * columns + 2 * block_rows(nodes, outputs) * outputs)
