"""Predictions that are a ranked list of items for each node."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from hopline._arrays import AnyArray, Float32s, Int32s, Mask
from hopline.errors import InputError
from hopline.specs.answering import FileFormat, ListSpec
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.models.model import ITEMS, Model
from hopline.workers.models.predictions.base import FlipTest, Predictions
from hopline.workers.models.ranking.lists import LENGTH, open_lists
from hopline.workers.models.ranking.records import Ranked
from hopline.workers.tables.arrow import from_numpy

RANKING, POPULAR = "ranking", "popular"
"""The folders of what the engine stores, and of the list for a node that is unknown."""
MAX_LISTED = 1_000_000
"""The most items in one answer, over all its nodes."""
_JUDGED = 10
"""A list flips when under half of so many of its first items stay among them."""
_EXPORTED_ROWS = 1 << 16


class Choice(NamedTuple):
    """Which items to list, as sorted rows."""

    length: int
    exclude: Int32s | None = None
    only: Int32s | None = None


class ListPredictions(Predictions):
    """Its rows are the items' numbers, the best first, with -1 after the end of a short list."""

    def __init__(self, model: Model) -> None:
        files, data = model.files, model.manifest.data
        self._lists = lists = open_lists(files, f"{data}/{RANKING}")
        super().__init__(model, lists.items)
        self.items = IdIndex.load(files, f"{data}/{ITEMS}")
        self.head: dict[str, Any] = {"model": self.manifest.name, "version": self.manifest.version}
        """What every answer starts with."""
        if question := self.manifest.input.question:
            self.head["as_of"] = question.as_of
        self._text, self._offsets = self.items.text.data, self.items.offsets.data
        self._scores = cache(lambda block: lists.scores.read_chunk((block, 0), mapped=True))
        self._popular = Ranked(
            *(arrays.load(files, f"{data}/{POPULAR}/{x}") for x in Ranked._fields)
        )

    def load(self, block: int) -> None:
        super().load(block)
        self._scores(block)

    def choice(self, spec: ListSpec) -> Choice:
        """An id that is no item's is in no list anyway."""
        exclude = self._rows(spec.exclude) if spec.exclude else None
        return Choice(spec.count, exclude, None if spec.only is None else self._rows(spec.only))

    def stored(self, row: int, choice: Choice) -> Ranked | None:
        """From a node's list, or for -1 the popular one. None if that has too few of the items."""
        items, scores = self._popular
        if row >= 0:
            block, place = divmod(row, self.array.chunks[0])
            items, scores = self.chunk(block)[place], self._scores(block)[place]
        length, exclude, only = choice
        if exclude is None and only is None and length <= len(items) and items[length - 1] >= 0:
            return Ranked(items[:length], scores[:length])
        kept = items >= 0
        has_all = only is None and kept.sum() < LENGTH
        if exclude is not None:
            kept &= ~np.isin(items, exclude)
        if only is not None:
            kept &= np.isin(items, only)
        places = np.flatnonzero(kept)[:length]
        wanted = length if only is None else min(length, len(only))
        return Ranked(items[places], scores[places]) if has_all or len(places) == wanted else None

    def records(self, ranked: Ranked) -> list[dict[str, Any]]:
        text, starts = self._text, self._offsets
        return [
            {"id": str(text[starts[item] : starts[item + 1]], "utf-8"), "score": score}
            for item, score in zip(ranked.items.tolist(), ranked.scores.tolist(), strict=True)
        ]

    def lists_as_json(
        self, nodes: list[str], lists: list[Ranked], fallbacks: Iterable[bool], **more: Any
    ) -> bytes:
        found: list[dict[str, Any]] = []
        for node, ranked, fallback in zip(nodes, lists, fallbacks, strict=True):
            own = {"node": node, "items": self.records(ranked)}
            found.append(own | {"fallback": True} if fallback else own)
        return to_json(self.head | {"recommendations": found} | more)

    def tables(
        self, ids: pa.Array, rows: list[int] | None, length: int = LENGTH
    ) -> Iterator[pa.Table]:
        """A row for each node and item."""
        every = np.arange(self.array.shape[0]) if rows is None else np.array(rows, np.int64)
        step = _EXPORTED_ROWS // length
        for start in range(0, max(len(every), 1), step):
            some = every[start : start + step]
            items, scores = (one.read_rows(some)[:, :length] for one in self._lists)
            yield self.table(ids.take(from_numpy(some)), items, scores)

    def table(self, ids: pa.Array, items: Int32s, scores: Float32s) -> pa.Table:
        """Of a row of items for each of the `ids`."""
        nodes, places = np.nonzero(items >= 0)
        columns = {
            "id": ids.take(from_numpy(nodes)).cast(pa.string()),
            "rank": from_numpy((places + 1).astype(np.int32)),
            "item": self.items.take(items[nodes, places]).cast(pa.string()),
            "score": from_numpy(scores[nodes, places]),
        }
        return pa.table(columns)

    def export_bytes(self, format: FileFormat) -> int:
        return 64 << 20

    def flip_test(self, new: Self, sample: AnyArray) -> FlipTest:
        rows = range(len(self.items))
        renumbered = np.concatenate([*map(new.items.find, self.items.batches(rows)), [-1]])

        def flipped(before: AnyArray, after: AnyArray) -> Mask:
            was, now = renumbered[before[:, :_JUDGED]], after[:, :_JUDGED]
            stay = ((was[:, :, None] == now[:, None, :]).any(2) & (was >= 0)).sum(1)
            return np.asarray(2 * stay < (before[:, :_JUDGED] >= 0).sum(1))

        return flipped

    def scores(self, sample: AnyArray, positive: str | None) -> tuple[str, AnyArray]:
        """Scores have no scale of their own, but lists that collapse into one show here."""
        first = sample[:, :_JUDGED]
        _, places, counts = np.unique(first, return_inverse=True, return_counts=True)
        shares = counts[places].reshape(first.shape) * (first >= 0) / len(first)
        return "overlap with other lists", shares.mean(1)

    def shares(self, sample: AnyArray) -> dict[str, float]:
        return {}

    def check_size(self, nodes: int) -> NoReturn:
        name = self.manifest.name
        raise InputError(
            f"The model {name!r} gives each node a list. Ask for it with hopline recommend, or at "
            f"/v1/models/{name}/recommendations."
        )

    def as_json(self, nodes: list[str], stored: AnyArray, **more: Any) -> NoReturn:
        self.check_size(len(nodes))

    def as_table(self, ids: pa.Array, stored: AnyArray) -> NoReturn:
        self.check_size(len(ids))

    def _rows(self, ids: list[str]) -> Int32s:
        rows = self.items.find_text(ids)
        return np.unique(rows[rows >= 0])


def padded(lists: list[Ranked]) -> tuple[Int32s, Float32s]:
    """As rows of one length, like the stored ones."""
    shape = len(lists), max((len(one.items) for one in lists), default=0)
    items, scores = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
    for row, one in enumerate(lists):
        items[row, : len(one.items)], scores[row, : len(one.items)] = one
    return items, scores
