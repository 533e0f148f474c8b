"""Which edges are for training, validation and the test: by a column, by time, or by chance."""

from dataclasses import dataclass
from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Float64s, Int8s, Int32s, Mask, UInt8s, UInt64s
from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.graphs.graph import Split
from hopline.workers.ingest.splits import named_splits
from hopline.workers.models.ranking.edges import TEST, TRAIN, VAL
from hopline.workers.tables.arrow import integers
from hopline.workers.tables.as_text import as_text, marked_null
from hopline.workers.tables.bad_values import refuse

VAL_FROM, TEST_FROM = 0.8, 0.9
_SAMPLED_TIMES = 1 << 20
_MIX = np.uint64(0x9E3779B97F4A7C15)


def read_splits(values: pa.Array, null: list[str]) -> UInt8s:
    """An edge with an empty value is for training."""
    named = _named(values, null)
    reason = "is not train, val, test or empty. For times, name the column with --time-column."
    refuse(values, named < 0, reason)
    return _coded(named == Split.VAL, named == Split.TEST)


def are_tested(values: pa.Array, null: list[str]) -> Mask:
    return np.asarray(_named(values, null) == Split.TEST)


def _named(values: pa.Array, null: list[str]) -> Int8s:
    coded = pc.dictionary_encode(as_text(marked_null(values, null)))
    return named_splits(coded.dictionary)[integers(coded.indices, -1)]


def split_by_chance(sources: Int32s, own: UInt64s, targets: UInt64s, mirrored: bool) -> UInt8s:
    """Of distinct pairs, sorted by source. `own` and `targets` are hashes of their ends' ids.

    Each source gets the shares as nearly as can be, and keeps an edge for training. An edge that is
    `mirrored` belongs to two sources, so it is drawn on its own.
    """
    drawn = _mixed(own + targets if mirrored else _mixed(own) + targets)
    if mirrored:
        shares = drawn / 2.0**64
        return _coded(shares >= VAL_FROM, shares >= TEST_FROM)
    firsts = np.flatnonzero(np.diff(sources, prepend=-1))
    counts = np.diff(firsts, append=len(sources))
    order = np.argsort(sources.astype(np.uint64) << 32 | drawn >> 32, kind="stable")
    places = np.empty(len(sources), np.int64)
    places[order] = np.arange(len(sources)) - np.repeat(firsts, counts)
    shares = (places + own / 2.0**64) / np.repeat(counts, counts) * (places > 0)
    return _coded(shares >= VAL_FROM, shares >= TEST_FROM)


def _mixed(hashes: UInt64s) -> UInt64s:
    return np.asarray((hashes ^ hashes >> 31) * _MIX)


@dataclass(frozen=True)
class TimeSplit:
    """The first times of validation and of the test, in seconds since 1970."""

    val: float
    test: float

    @classmethod
    def of(cls, times: Float64s, spec: GraphSpec) -> "TimeSplit":
        """The edges of one time stay together."""
        sample = np.sort(times[:: len(times) // _SAMPLED_TIMES + 1])
        test = _seconds(spec.test_from) if spec.test_from else _start(sample, TEST_FROM)
        if spec.val_from:
            val = _seconds(spec.val_from)
            test = test if spec.test_from else _start(sample[sample >= val], 1 / 2)
        else:
            val = min(_start(sample[sample < test], VAL_FROM / TEST_FROM), test)
        if min(val, test) <= sample[0]:
            raise InputError(
                "No edge is left for training. Give a later --val-from or --test-from."
            )
        return cls(val, test)

    def splits(self, times: Float64s) -> UInt8s:
        return _coded(times >= self.val, times >= self.test)


def _start(times: Float64s, share: float) -> float:
    """The first time after this share of the sorted `times`, or their last. Some lie before."""
    if not len(times) or times[0] == times[-1]:
        return np.inf
    after = times.searchsorted(times[max(round(share * len(times)) - 1, 0)], "right")
    return float(times[min(int(after), len(times) - 1)])


def _seconds(day: date) -> float:
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()


def _coded(from_val: Mask, tested: Mask) -> UInt8s:
    return np.select([tested, from_val], [TEST, VAL], TRAIN).astype(np.uint8)
