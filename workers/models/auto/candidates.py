"""The models that `auto` may try. Each kind of graph puts its own in order."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self


@dataclass(frozen=True)
class Candidate:
    type: str
    propagation: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    follows: tuple["Candidate", ...] = field(default=(), compare=False)
    """It is dropped where each of these, which are like it, has fallen clearly behind."""
    essential: bool = field(default=False, compare=False)
    """Whether it is tried however much more work it is than the others."""
    least_rows: int = field(default=0, compare=False)
    """The training examples that it needs."""

    def having(self, **options: Any) -> Self:
        """A variant that follows this one."""
        return replace(self, options={**self.options, **options}, follows=(self,), essential=False)

    def after(self, *others: "Candidate") -> Self:
        return replace(self, follows=others)

    def always(self) -> Self:
        return replace(self, follows=(), essential=True)


STATISTICS = {"filter": "statistics", "hops": 2}

TREES = Candidate("trees", STATISTICS)
LINEAR_ON_STATISTICS = Candidate("sgc", STATISTICS)


def labelled(candidate: Candidate) -> Candidate:
    return candidate.having(label_features=True)


def all_labelled(candidates: list[Candidate]) -> list[Candidate]:
    """Under --label-features every candidate has them, and those that then coincide are one."""
    found: list[Candidate] = []
    for candidate in candidates:
        follows = tuple(map(labelled, candidate.follows))
        own = replace(candidate, options=labelled(candidate).options, follows=follows)
        if own not in found:
            found.append(own)
    return found


def other_trees(trees: Candidate) -> list[Candidate]:
    """They err in other ways, so their mean is better than any one of them."""
    return [trees.having(splits="random", leaves=32), trees.having(leaves=6)]


def with_losses(candidates: list[Candidate], loss: str) -> list[Candidate]:
    """Each of the trees is followed by its twin under `loss`.

    Where tweedie suits, squared error seldom wins, so only the essential trees keep that too.
    """

    def twin(one: Candidate) -> Candidate:
        if one.type != "trees":
            return one
        options = {**one.options, "loss": loss}
        return replace(one, options=options, follows=tuple(map(twin, one.follows)))

    found = []
    for one in candidates:
        stays = one.type == "trees" and (one.essential or loss != "tweedie")
        found += [one, twin(one)] if stays else [twin(one)]
    return found
