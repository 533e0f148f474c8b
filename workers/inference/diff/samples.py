"""What each input column holds. Each kind of graph works it out from a sample of its rows."""

from dataclasses import dataclass, field, replace

import numpy as np

from hopline._arrays import Floats

VECTOR_PLACES = 8
_WORD_BINS = 64


@dataclass(frozen=True)
class ColumnSample:
    name: str
    type: str
    missing: float
    """The share of all the rows that have no value."""
    numbers: list[Floats] = field(default_factory=list)
    """The values that are present. For a vector, its length and then its first few places."""
    counts: dict[str, float] = field(default_factory=dict)
    """How often each category, tag or bucket of words occurs."""
    others: float = 0
    """How often a category occurs that the encoder has no feature of its own for."""
    unseen_values: list[str] = field(default_factory=list)
    """A few of those, as ingest met them."""


def with_words(sample: ColumnSample, hits: list[int]) -> ColumnSample:
    """Folded into a fixed number of bins, since the number of buckets follows the rows."""
    bins = np.bincount(np.arange(len(hits)) % _WORD_BINS, hits)
    return replace(sample, counts={str(place): count for place, count in enumerate(bins.tolist())})


def with_numbers(sample: ColumnSample, places: Floats) -> ColumnSample:
    """`places` has the values that are present, with a row for each place of a vector."""
    lengths = [np.linalg.norm(places, axis=0)] if sample.type == "vector" else []
    return replace(sample, numbers=[*lengths, *places])
