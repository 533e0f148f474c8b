"""What is known of a table before its files are opened."""

from dataclasses import dataclass

from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.ids import IdIndex


@dataclass(frozen=True)
class Expected:
    """What a table is for, which helps to find its header."""

    spec: GraphSpec
    pairs: bool
    """Whether each row pairs a source id with a target id. If not, it has one id of its own."""
    ids: IdIndex | None = None
    """The ids that pairs are known to use."""
    more_ids: bool = False
    """Whether pairs may also use others."""
    title: str = "a table"
    """What a progress bar calls it."""
