"""The list of a model's most important features, as `training.importance` has it."""

from collections.abc import Mapping
from heapq import nlargest

from hopline.storage.models.training import Importance

LISTED = 20


def ranked(shares: Mapping[str, float]) -> list[Importance]:
    """The greatest first. A feature that counts for nothing is left out."""
    names = nlargest(LISTED, shares, key=shares.__getitem__)
    return [Importance(feature=name, importance=shares[name]) for name in names if shares[name] > 0]
