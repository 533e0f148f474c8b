"""The stored past of one table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hopline._arrays import AnyArray, Float32s, Int32s, Integers
from hopline.storage.backends.files import Files
from hopline.workers.tables.times import NEVER, Times

PAST = "past"
ALWAYS = -NEVER
"""The start of a first version. Its row's own time says from when it is seen."""


class Versions(NamedTuple):
    """Of the ids that have any: a row that has always been as it is now has none."""

    ids: Int32s
    rows: Integers
    since: Times
    until: Times
    """A cutoff sees the version if it is from `since` on, and before this."""

    def take(self, chosen: AnyArray) -> "Versions":
        return Versions._make(values[chosen] for values in self)


@dataclass(frozen=True)
class Past:
    key: str
    present: int
    """How many rows the table has."""
    _load: Callable[[str], AnyArray]
    fixed: Int32s = field(default_factory=lambda: np.empty(0, np.int32))
    """Sorted rows that a request gives anew. They are so at every cutoff."""

    @classmethod
    def open(cls, files: Files, table_key: str, load: Callable[[str], AnyArray]) -> Self | None:
        if not files.children(key := f"{table_key}/{PAST}"):
            return None
        return cls(key, len(load(f"{table_key}/values")), load)

    def load(self, name: str) -> AnyArray:
        return self._load(f"{self.key}/{name}")

    @cached_property
    def versions(self) -> Versions:
        """Sorted by id, and then by time."""
        return Versions(*map(self.load, Versions._fields))

    @cached_property
    def first(self) -> int:
        """The number of its first earlier version."""
        return self.present + len(self.load("removed"))

    @property
    def end(self) -> int:
        return self.first + len(self.load("row_ids"))

    def laid_over(self, found: AnyArray, name: str, rows: Int32s) -> AnyArray:
        """`found` has a value for each of `rows`. Earlier versions get theirs from an array."""
        earlier = (rows >= self.first) & (rows < self.end)
        found[earlier] = self.load(name)[rows[earlier] - self.first]
        return found

    def values(self, present: Float32s, rows: Int32s) -> tuple[Float32s, Int32s]:
        """As `Tables.values` gives them."""
        if rows.max(initial=-1) < self.first:
            return present, rows
        distinct, places = np.unique(rows, return_inverse=True)
        stored = present[distinct[(distinct >= 0) & (distinct < self.first)]]
        earlier = self.load("values")[distinct[distinct >= self.first] - self.first]
        return np.concatenate([stored, earlier]), (places - int(distinct[0] < 0)).astype(np.int32)
