"""Columns of names: one for each row (a category), or any number (tags)."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline.workers.tables.arrow import Mask, from_texts, integers, nulls
from hopline.workers.tables.as_text import as_names
from hopline.workers.tables.encoders.base import Column, Encoder, Matrix
from hopline.workers.tables.encoders.counting import count_values
from hopline.workers.tables.encoders.lists import Lists, as_lists

FEW = 32
"""A column with more distinct values than this pools those that occur only once."""


class _NamesEncoder(Encoder):
    """A 0/1 feature for each frequent value, and one that the others share."""

    MOST: ClassVar[int]

    type: str = ""
    values: list[str]
    pooled: int = 0
    """The distinct values that share the last feature. If none does, a new value is all zeros."""

    @staticmethod
    @abstractmethod
    def names_in(values: pa.Array) -> Lists: ...

    @classmethod
    def fit(cls, column: Column) -> Self:
        counted = count_values(
            lambda: column.map(lambda values: cls.names_in(values).items.drop_null()),
            column.width_limit(256, cls.MOST),
        )
        kept = counted.values[: int((counted.counts > (counted.distinct > FEW)).sum())]
        absent = sum(column.map(lambda values: int(cls.names_in(values).missing.sum())))
        return cls(
            column=column.name,
            values=sorted(kept.to_pylist()),
            pooled=counted.distinct - len(kept),
            missing=column.examples - column.rows + absent,
        )

    def value_names(self) -> list[str]:
        names = [f"{self.column}={value}" for value in self.values]
        return [*names, f"{self.column} is rare"] if self.pooled else names

    def details(self) -> dict[str, int]:
        return {"pooled": self.pooled}

    def fill(self, values: pa.Array, out: Matrix) -> Mask:
        lists = self.names_in(values)
        places = integers(pc.index_in(lists.items, value_set=self._known), len(self.values))
        counted = ~nulls(lists.items) & (places < out.shape[1])
        out[:] = 0
        out[lists.rows()[counted], places[counted]] = 1
        return lists.missing

    @cached_property
    def _known(self) -> pa.Array:
        return from_texts(self.values)


class CategoryEncoder(_NamesEncoder):
    MOST: ClassVar[int] = 1024
    type: Literal["category"] = "category"

    @staticmethod
    def names_in(values: pa.Array) -> Lists:
        text = as_names(values)
        return Lists(text, np.ones(len(text), np.int64), nulls(text))


class TagsEncoder(_NamesEncoder):
    MOST: ClassVar[int] = 8192
    type: Literal["tags"] = "tags"

    @staticmethod
    def names_in(values: pa.Array) -> Lists:
        # A text file can't tell an empty list from a missing one, so both count as missing.
        lists = as_lists(values)
        items = as_names(lists.items)
        named = np.bincount(lists.rows()[~nulls(items)], minlength=len(values))
        return Lists(items, lists.lengths, named == 0)
