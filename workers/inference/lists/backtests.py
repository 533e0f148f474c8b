"""A question that ranks: its edges, its past periods, and the true and the measured lists."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from hopline._arrays import Int32s, Int64s, slices
from hopline.specs.times import duration_microseconds
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.parquet import load_batches, save_batches
from hopline.storage.graphs.graph import Graph, Split
from hopline.storage.models.model import ITEMS, Model
from hopline.storage.records import RecordFile
from hopline.workers.inference.exports import as_timestamps
from hopline.workers.models.ranking.edges import TRAIN, VAL, Selection, StoredEdges
from hopline.workers.models.ranking.metrics import truth_of
from hopline.workers.models.ranking.schedule import Period
from hopline.workers.tables.arrow import from_numpy, from_texts, to_numpy

EDGES, SOURCES, BACKTEST_FILE = "edges", "sources", "backtest.parquet"
TODAY, AT_THE_TIME = TRAIN, VAL
"""The splits of the edges. Only tables whose rows have changed need the second."""
SECOND = 1e6
_ROWS_AT_ONCE = 1 << 12


class EdgeCounts(RecordFile):
    FILE = "edges.json"

    sources: int
    items: int
    entries: int
    past: int
    """The split that the backtest reads."""


@dataclass(frozen=True)
class Asked:
    """The examples of one cutoff."""

    cutoff: int
    split: Split
    period: Period


@dataclass(frozen=True)
class AskedEdges:
    """An edge from an entity to an item for each way along the target's path.

    Both ends are numbered in the order of their first edges, so that no later row changes the
    number, and with it a tie or a random draw, of anything that a cutoff knows.
    """

    graph: Graph
    counts: EdgeCounts
    horizon: int

    @classmethod
    def of(cls, graph: Graph) -> Self:
        question = graph.manifest.question
        assert question
        counts = EdgeCounts.load(graph.files, graph.manifest.data)
        return cls(graph, counts, duration_microseconds(question.horizon))

    @property
    def edges(self) -> StoredEdges:
        sizes = self.counts.sources, self.counts.items, self.counts.entries
        prefix = f"{self.graph.manifest.data}/{EDGES}"
        return StoredEdges(self.graph.files, prefix, *sizes, timed=True)

    @property
    def sources(self) -> Graph:
        """For the ids alone, as is `items`."""
        return self._under(SOURCES)

    @property
    def items(self) -> Graph:
        return self._under(ITEMS)

    def entities(self) -> Int32s:
        """The row of the predicted table that each source is."""
        return arrays.load(self.graph.files, f"{self.sources.manifest.data}/rows")

    def served(self, cutoff: int) -> Period:
        return Period(Selection((TODAY,), until=cutoff / SECOND), now=cutoff / SECOND)

    def period(self, cutoff: int, sources: Int32s) -> Period:
        now, end, splits = cutoff / SECOND, (cutoff + self.horizon) / SECOND, (self.counts.past,)
        return Period(Selection(splits, until=now), Selection(splits, now, end), now, sources)

    def backtest(self) -> Iterator[Asked]:
        """The earliest cutoff first."""
        examples, entities = self.graph.as_labelled(), self.entities()
        rows = arrays.load(examples.files, f"{examples.manifest.data}/examples")
        times, split = examples.times(), examples.split()
        assert times is not None
        assert split is not None
        numbers = np.zeros(entities.max() + 1, np.int32)
        numbers[entities] = np.arange(len(entities))
        order = np.argsort(times, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(times[order])) + 1):
            cutoff, sources = int(times[own[0]]), np.sort(numbers[rows[own]])
            yield Asked(cutoff, Split(split[own[0]]), self.period(cutoff, sources))

    def columns(self, asked: Asked, sources: Int32s, repeats: bool) -> dict[str, pa.Array]:
        """`label` has the true items."""
        truth = truth_of(self.edges.open(), sources, asked.period, repeats)
        split = from_texts([asked.split.name.lower()] * len(sources))
        return {
            "id": self.sources.ids().take(sources).cast(pa.string()),
            "cutoff": as_timestamps(np.full(len(sources), asked.cutoff)),
            "label": self.as_lists(truth.keys.astype(np.int32), truth.counts),
            "split": split.cast(pa.string()),
        }

    def as_lists(self, items: Int32s, lengths: Int64s) -> pa.Array:
        starts = from_numpy(np.append(0, lengths.cumsum()).astype(np.int32))
        return pa.ListArray.from_arrays(starts, self.items.ids().take(items).cast(pa.string()))

    def _under(self, folder: str) -> Graph:
        data = f"{self.graph.manifest.data}/{folder}"
        return replace(self.graph, manifest=self.graph.manifest.model_copy(update={"data": data}))


def label_tables(graph: Graph) -> Iterator[pa.Table]:
    stored = AskedEdges.of(graph)
    for asked in stored.backtest():
        sources = asked.period.sources
        assert sources is not None
        for span in slices(len(sources), _ROWS_AT_ONCE):
            yield pa.table(stored.columns(asked, sources[span], repeats=True))


def save_backtest(stored: AskedEdges, tested: list[Asked], repeats: bool, data: str) -> None:
    """From the lists that were kept as each period was measured."""
    files = stored.graph.files

    def batches() -> Iterator[dict[str, pa.Array]]:
        for asked in tested:
            for name in sorted(files.children(prefix := str(asked.period.kept_at)), key=int):
                kept = arrays.load(files, f"{prefix}/{name}")
                for span in slices(len(kept), _ROWS_AT_ONCE):
                    sources, items = kept[span, 0], kept[span, 1:]
                    predicted = stored.as_lists(items[items >= 0], (items >= 0).sum(1))
                    yield stored.columns(asked, sources, repeats) | {"predicted": predicted}

    save_batches(files, f"{data}/{BACKTEST_FILE}", batches())


def backtest_tables(model: Model) -> Iterator[pa.Table]:
    for batch in load_batches(model.files, f"{model.manifest.data}/{BACKTEST_FILE}"):
        # Parquet has no unit of whole seconds.
        cutoffs = to_numpy(batch["cutoff"].cast(pa.timestamp("us")).cast(pa.int64()))
        yield pa.Table.from_batches([batch]).set_column(1, "cutoff", as_timestamps(cutoffs))
