"""Columns of names: one for each row (a category), or any number (tags)."""

from abc import abstractmethod
from functools import cached_property
from operator import not_
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field

from hopline._arrays import Float32s, Int64s, Mask
from hopline.workers.tables.arrow import from_numpy, is_list, nulls
from hopline.workers.tables.as_text import as_names, matches
from hopline.workers.tables.encoders.base import Column, Encoder
from hopline.workers.tables.encoders.counting import count_values
from hopline.workers.tables.encoders.lists import BARS, COMMAS, Lists, as_lists, find_separators
from hopline.workers.tables.spellings import KnownNames, commoner_spellings

FEW = 32
"""A column with more distinct values than this pools those that occur only once."""


class _NamesEncoder(Encoder):
    """A 0/1 feature for each frequent value, and one that the others share."""

    MOST: ClassVar[int]

    type: str = ""
    values: list[str]
    pooled: int = 0
    """The distinct values that share the last feature. If none does, a new value is all zeros."""
    any_case: bool = Field(default=False, exclude_if=not_)
    """Whether a value in another letter case is the same."""
    respelled: int = Field(default=0, exclude_if=not_)
    """The values that were taken for a commoner spelling when it was fitted."""

    @abstractmethod
    def names_in(self, values: pa.Array) -> Lists: ...

    @classmethod
    def fit(cls, column: Column, **reading: Any) -> Self:
        """`reading` has the fields that `names_in` needs."""
        names_in = cls(column=column.name, values=[], **reading).names_in
        counted = count_values(
            lambda: column.map(lambda values: names_in(values).items.drop_null()),
            column.width_limit(256, cls.MOST),
        )
        commoner = commoner_spellings(counted.values, counted.counts, column.any_case)
        totals = np.bincount(commoner, counted.counts, len(commoner))
        frequent = totals > (counted.distinct > FEW)
        kept = counted.values.filter(from_numpy(frequent))
        absent = sum(column.map(lambda values: int(names_in(values).missing.sum())))
        return cls(
            column=column.name,
            values=sorted(kept.to_pylist()),
            pooled=counted.distinct - int(frequent[commoner].sum()),
            any_case=column.any_case,
            respelled=int(counted.counts[totals == 0].sum()),
            missing=column.examples - column.rows + absent,
            **reading,
        )

    def value_names(self) -> list[str]:
        names = [f"{self.column}={value}" for value in self.values]
        return [*names, f"{self.column} is rare"] if self.pooled else names

    def fill(self, values: pa.Array, out: Float32s) -> Mask:
        lists = self.names_in(values)
        places = self.places(lists.items)
        places[places < 0] = len(self.values)
        counted = ~nulls(lists.items) & (places < out.shape[1])
        out[:] = 0
        out[lists.rows()[counted], places[counted]] = 1
        return lists.missing

    def places(self, names: pa.Array) -> Int64s:
        """The place of each name among `values`, or -1."""
        return self._known.places(names)

    @cached_property
    def _known(self) -> KnownNames:
        return KnownNames(self.values, self.any_case)


class CategoryEncoder(_NamesEncoder):
    MOST: ClassVar[int] = 1024
    type: Literal["category"] = "category"

    def names_in(self, values: pa.Array) -> Lists:
        text = as_names(values)
        return Lists(text, np.ones(len(text), np.int64), nulls(text))


class TagsEncoder(_NamesEncoder):
    MOST: ClassVar[int] = 8192
    type: Literal["tags"] = "tags"
    separators: str | None = None
    """As `as_lists` takes them."""

    @classmethod
    def fit(cls, column: Column, **reading: Any) -> Self:
        if any(is_list(values.type) for values in column.read()):
            # Its tags may come as text later, and one that holds a comma must then stay whole.
            items = column.map(lambda values: as_names(as_lists(values).items))
            commas = any(matches(text, "[,;]").any() for text in items)
            return super().fit(column, separators=BARS if commas else COMMAS)
        return super().fit(column, separators=find_separators(column.read()))

    def names_in(self, values: pa.Array) -> Lists:
        # A text file can't tell an empty list from a missing one, so both count as missing.
        lists = as_lists(values, self.separators)
        items = as_names(lists.items)
        named = np.bincount(lists.rows()[~nulls(items)], minlength=len(values))
        return Lists(items, lists.lengths, named == 0)
