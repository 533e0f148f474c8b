"""What each input column holds. Each kind of graph works it out from a sample of its rows."""

from dataclasses import dataclass, field

from hopline._arrays import Floats
from hopline.workers.ingest.reach import GivenRows

VECTOR_PLACES = 8
WORD_BINS = 64

Given = dict[str, GivenRows]
"""The rows that an update gave, by table."""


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
