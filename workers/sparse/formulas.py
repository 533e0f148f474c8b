"""The arithmetic of the propagation spec: normalisations as factors, and filters as steps."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hopline._native import frozen
from hopline.specs.propagation import Normalization, PropagationSpec, SelfLoops


@dataclass(frozen=True)
class Scaling:
    """S = diag(left) (A + diag(loops)) diag(right), so an unweighted A needs no edge values."""

    left: NDArray[np.float32]
    loops: NDArray[np.float32]
    right: NDArray[np.float32]

    @classmethod
    def of(
        cls,
        degrees: NDArray[np.float64],
        looped: NDArray[np.bool_],
        normalization: Normalization,
        self_loops: SelfLoops,
    ) -> Self:
        """From A's row sums, and which rows of A have a loop. A degree of 0 gives a factor of 0."""
        loops = np.full(len(degrees), self_loops != "none", np.float32)
        if self_loops == "fill":
            loops[looped] = 0
        inverse = degrees + loops
        np.divide(1, inverse, out=inverse, where=inverse > 0)
        if normalization == "symmetric":
            left = right = np.sqrt(inverse, out=inverse).astype(np.float32)
        else:
            right = np.ones(len(degrees), np.float32)
            left = inverse.astype(np.float32) if normalization == "mean" else right
        return cls(frozen(left), frozen(loops), frozen(right))

    def renumbered(self, rank: NDArray[np.int32]) -> Self:
        def moved(values: NDArray[np.float32]) -> NDArray[np.float32]:
            result = np.empty_like(values)
            result[rank] = values
            return frozen(result)

        return type(self)(moved(self.left), moved(self.loops), moved(self.right))


class Step(NamedTuple):
    """H becomes smoothed * S H + original * X, from H = X. `kept` makes it part of the result."""

    smoothed: float = 1.0
    original: float = 0.0
    kept: bool = False


def filter_steps(spec: PropagationSpec) -> list[Step]:
    """A step for each hop. The mean of hops 1 to K is taken by Horner's rule."""
    if spec.hops == 0:
        return []
    ppr = Step(1 - spec.alpha, spec.alpha)
    early, last = {
        "power": (Step(), Step()),
        "stack": (Step(kept=True), Step()),
        "ppr": (ppr, ppr),
        "average": (Step(1, 1), Step((1 - spec.alpha) / spec.hops, spec.alpha)),
    }[spec.filter]
    return [early] * (spec.hops - 1) + [last._replace(kept=True)]


def keeps_original(spec: PropagationSpec) -> bool:
    """Whether the result starts with X itself."""
    return spec.filter == "stack" or spec.hops == 0


def result_parts(spec: PropagationSpec) -> int:
    """The width of the result, in multiples of X's."""
    return (spec.hops + 1 if spec.filter == "stack" else 1) * (1 + (spec.direction == "both"))
