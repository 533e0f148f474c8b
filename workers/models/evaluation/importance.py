"""The list of a model's most important features, as `training.importance` has it."""

from collections.abc import Mapping
from heapq import nlargest
from typing import Any

LISTED = 20


def ranked(shares: Mapping[str, float]) -> list[dict[str, Any]]:
    """The greatest first. A feature that counts for nothing is left out."""
    names = nlargest(LISTED, shares, key=shares.__getitem__)
    return [{"feature": name, "importance": shares[name]} for name in names if shares[name] > 0]
