"""What a ranking is asked for, what it learns, and what it answers."""

from dataclasses import dataclass
from typing import NamedTuple

from pydantic import BaseModel

from hopline._arrays import Float32s, Int32s


@dataclass(frozen=True)
class Options:
    trees: bool = True
    """Whether trees are tried. They are kept only where validation gains."""
    repeats: bool = False
    """Whether a source may be offered a target that it already has."""
    serve_test: bool = True
    """Whether the served lists know the test edges. If not, they are the measured lists."""
    seed: int = 0


class Figures(BaseModel, frozen=True):
    """Means over the measured `sources`."""

    recall_at_20: float
    ndcg_at_20: float
    map_at_10: float
    precision_at_10: float
    coverage: float
    """The share of all targets that are in some source's first ten."""
    sources: int
    recall_interval: tuple[float, float]
    """The ends of the 95% interval of `recall_at_20`."""


class Report(BaseModel, frozen=True):
    metrics: dict[str, Figures]
    """By split. A split with nothing to measure is absent."""
    baselines: dict[str, dict[str, Figures]]
    """By split, and then by name."""
    filters_alone: Figures | None
    """On the validation split."""
    mix: dict[str, float]
    """Each signal's weight, in units of its own spread."""
    trees: int


class Mix(BaseModel, frozen=True):
    """The filters' score: a weighted sum of signals, times the target's size to a power."""

    weights: dict[str, float] = {}
    spreads: dict[str, float] = {}
    """What each signal is divided by."""
    tilt: float = 0.0


class Split(NamedTuple):
    """A value above the threshold goes right. The leaves from `first` to `stop` are to its left."""

    column: int
    threshold: float
    missing_left: bool
    first: int
    stop: int


class Tree(NamedTuple):
    splits: list[Split]
    leaves: list[float]


class Trees(BaseModel, frozen=True):
    columns: list[str]
    """The signals that they read."""
    trees: list[Tree]
    text: str
    """The same as LightGBM saves them, which gives the Shapley values."""


class Recipe(BaseModel, frozen=True):
    """All that is learnt. It names no row, so it holds for other edges too."""

    options: Options
    horizon: float | None = None
    """With times, the seconds that a list looks ahead. Ages are in this unit."""
    mix: Mix = Mix()
    trees: Trees | None = None


class Ranked(NamedTuple):
    """Targets, best first."""

    items: Int32s
    scores: Float32s


@dataclass(frozen=True)
class Explanation:
    score: float
    edges: Ranked
    """The source's own targets that led to this one, with their parts of the filters' score."""
    signals: dict[str, float]
    """With `bias`, these add up to `score`."""
    bias: float
