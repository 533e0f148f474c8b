"""The arithmetic of the propagation spec: normalisations as factors, and filters as steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hopline._arrays import Float32s, Float64s, Int32s, Mask
from hopline._native import frozen
from hopline.specs.propagation import Direction, Normalization, PropagationSpec, SelfLoops

HALF_HOPS = 3
"""Under --precision half, so many of the last hops gather float16. Each may be off by 2**-11 of a
value, and so may storing the result, which comes to just under 2e-3."""


@dataclass(frozen=True)
class Scaling:
    """S = diag(left) (A + diag(loops)) diag(right), so an unweighted A needs no edge values."""

    left: Float32s
    loops: Float32s
    right: Float32s

    @classmethod
    def of(
        cls, degrees: Float64s, looped: Mask, normalization: Normalization, self_loops: SelfLoops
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

    def renumbered(self, rank: Int32s) -> Self:
        def moved(values: Float32s) -> Float32s:
            result = np.empty_like(values)
            result[rank] = values
            return frozen(result)

        return type(self)(moved(self.left), moved(self.loops), moved(self.right))


class Step(NamedTuple):
    """H becomes smoothed * S H + original * X, from H = X. `kept` puts it in the result."""

    smoothed: float = 1.0
    original: float = 0.0
    kept: bool = False
    half: bool = False
    """Whether H may be rounded to float16 before it is gathered."""


class Polynomial(NamedTuple):
    """A linear filter: a polynomial in S, as the steps that work it out."""

    name: str
    """That of the function in a feature's name."""
    early: Callable[[PropagationSpec], Step]
    """The step of every hop but the last."""
    last: Callable[[PropagationSpec], Step]
    stacks: bool = False
    """Whether X and every hop are kept, side by side."""
    uses_alpha: bool = False


def _plain(spec: PropagationSpec) -> Step:
    return Step()


def _restarting(spec: PropagationSpec) -> Step:
    return Step(1 - spec.alpha, spec.alpha)


POLYNOMIALS = {
    "power": Polynomial("smoothed", _plain, _plain),
    "stack": Polynomial("smoothed", _plain, _plain, stacks=True),
    "ppr": Polynomial("ppr", _restarting, _restarting, uses_alpha=True),
    # The mean of hops 1 to K is taken by Horner's rule.
    "average": Polynomial(
        "average",
        lambda _: Step(1, 1),
        lambda spec: Step((1 - spec.alpha) / spec.hops, spec.alpha),
        uses_alpha=True,
    ),
}


def is_linear(spec: PropagationSpec) -> bool:
    """Whether the filter is a polynomial in S. If not, its result may hold missing values."""
    return spec.filter in POLYNOMIALS


def filter_steps(spec: PropagationSpec) -> list[Step]:
    """A step for each hop."""
    if spec.hops == 0:
        return []
    polynomial = POLYNOMIALS[spec.filter]
    early = polynomial.early(spec)._replace(kept=polynomial.stacks)
    steps = [early] * (spec.hops - 1) + [polynomial.last(spec)._replace(kept=True)]
    if spec.precision == "half":
        steps[-HALF_HOPS:] = [step._replace(half=True) for step in steps[-HALF_HOPS:]]
    return steps


def mostly_half(spec: PropagationSpec) -> bool:
    """Whether most hops gather float16."""
    return spec.precision == "half" and spec.hops < 2 * HALF_HOPS


def kept_hops(spec: PropagationSpec) -> range:
    """The hops that the result holds for each direction. Hop 0 is X itself."""
    return range(0 if POLYNOMIALS[spec.filter].stacks else spec.hops, spec.hops + 1)


def keeps_original(spec: PropagationSpec) -> bool:
    """Whether the result starts with X itself."""
    return 0 in kept_hops(spec)


def directions(spec: PropagationSpec) -> list[Direction]:
    return ["in", "out"] if spec.direction == "both" else [spec.direction]


def sections(spec: PropagationSpec) -> int:
    """The result has a section as wide as X for each kept hop of each direction.

    Of `statistics`, only X and its means are counted. The other columns depend on the encoders.
    """
    if not is_linear(spec):
        return 1 + spec.hops * len(directions(spec))
    return len(kept_hops(spec)) * len(directions(spec))
