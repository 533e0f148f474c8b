"""A question's examples: an entity at a past cutoff, with what then happened as its label."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Float64s, Int32s, Integers, UInt64s
from hopline.specs.times import format_moment
from hopline.storage.arrays.ids import BATCH_IDS
from hopline.storage.graphs.graph import Split
from hopline.workers.ingest.id_index import index_batches
from hopline.workers.ingest.labels.distinct import DistinctLabels
from hopline.workers.ingest.nodes import Nodes
from hopline.workers.kinds.linked.ingest.examples import PredictedRows
from hopline.workers.kinds.linked.question.asking import Asking
from hopline.workers.kinds.linked.question.cutoffs import (
    Cutoffs,
    UnanswerableError,
)
from hopline.workers.kinds.linked.question.formulas import Asker
from hopline.workers.kinds.linked.question.plan import Plan
from hopline.workers.kinds.linked.stored import StoredTables, TableFiles
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import TASK_BYTES, Need
from hopline.workers.tables.arrow import from_numpy, from_texts, nulls, to_numpy
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.coding import Coded
from hopline.workers.tables.expressions.engine import ENGINE_BYTES
from hopline.workers.tables.times import Times

MOST_EXAMPLES = {Split.TRAIN: 1_000_000, Split.VAL: 250_000, Split.TEST: 8_000_000}
"""A split that would have more is sampled."""
_MOST_PAIRS = 1 << 33
_TRIAL_PAIRS = 1 << 16
_PAIRS_AT_ONCE = 1 << 17
_TASKS_A_THREAD = 4
_EXAMPLE_BYTES = 48
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Examples:
    nodes: Nodes
    """In the order of their entities, as features are then computed fastest."""
    entities: Int32s
    places: Int32s
    """Among the cutoffs."""
    cutoffs: Cutoffs
    shares: dict[Split, float]
    """Of each split that was sampled, the share that is kept."""


@dataclass(frozen=True)
class _Found:
    entities: Int32s
    places: Int32s
    """Among the cutoffs."""
    labels: pa.DictionaryArray
    """As text."""


@dataclass(frozen=True)
class _Labeller:
    stored: TableFiles
    plan: Plan
    horizon: int
    times: Times
    shares: Float64s
    """For each cutoff, that of the entities which are drawn."""

    def label(self, first: int, arrivals: Times, hashes: UInt64s) -> list[_Found]:
        """For consecutive entities from `first`. A draw depends on the id and the cutoff alone."""
        asker, found = Asker(StoredTables(self.stored), self.plan, self.horizon), []
        step = max(_PAIRS_AT_ONCE // len(self.times), 1)
        for start in range(0, len(arrivals), step):
            draws = (hashes[start : start + step, None] ^ self.times.view(np.uint64)) * _MIXER
            exist = arrivals[start : start + step, None] <= self.times
            pairs = np.argwhere(exist & (draws <= self.shares * 2.0**64)).astype(np.int32)
            rows, places = first + start + pairs[:, 0], pairs[:, 1]
            admitted = asker.admitted(rows, self.times[places])
            rows, places = rows[admitted], places[admitted]
            labels = asker.labels(rows, self.times[places]).cast(pa.large_string())
            known = ~nulls(labels)
            found.append(_Found(rows[known], places[known], labels.drop_null().dictionary_encode()))
        return found


def stand_ins(asking: Asking) -> PredictedRows:
    """For learning the columns, which the labels can only follow: each entity at its first cutoff
    in training, all with one label."""
    cutoffs, arrivals = asking.cutoffs(), asking.entities.arrivals
    times = cutoffs.times[cutoffs.split == Split.TRAIN]
    rows = np.flatnonzero(arrivals <= times[-1]).astype(np.int32)
    firsts, ids = times.searchsorted(arrivals[rows]), asking.entities.nodes.ids
    nodes = Nodes(ids, np.zeros(len(rows), np.int32), DistinctLabels(from_texts(["any"])))
    count = min(int((len(times) - firsts).sum()), MOST_EXAMPLES[Split.TRAIN])
    return PredictedRows(nodes, rows, times[firsts], int(times[-1]), count)


def make_examples(context: Context, scratch: str, asking: Asking) -> Examples:
    """The tables are whole by now."""
    stored, cutoffs, entities = asking.stored, asking.cutoffs(), len(asking.entities.arrivals)
    if entities * len(cutoffs.times) > _MOST_PAIRS:
        raise UnanswerableError(
            f"{entities:,} entities at {len(cutoffs.times):,} cutoffs are past the limit of "
            f"{_MOST_PAIRS:,} pairs. Give a longer --every."
        )
    found, shares = _draw(context, asking, cutoffs)
    rows = np.concatenate([one.entities for one in found])
    places = np.concatenate([one.places for one in found])
    labels, classes = sorted_codes([one.labels for one in found])
    del found
    split = cutoffs.split[places]
    _check(asking.plan, labels, classes, split)
    ids = index_batches(context, f"{scratch}/examples", _ids(stored, rows, places, cutoffs.times))
    nodes, sampled = Nodes(ids, labels, DistinctLabels(classes), split), shares.items()
    return Examples(nodes, rows, places, cutoffs, {one: x for one, x in sampled if x < 1})


def _draw(
    context: Context, asking: Asking, cutoffs: Cutoffs
) -> tuple[list[_Found], dict[Split, float]]:
    """Where a split may be too large, a small trial tells how large it would be."""
    stored, plan, horizon = asking.stored, asking.plan, asking.horizon
    arrivals, hashes = asking.entities.arrivals, stored.ids(stored.schema.predict).hashes(0)
    existing = np.sort(arrivals).searchsorted(cutoffs.times, "right")
    sizes = {
        split: max(float(existing[cutoffs.split == split].sum()), 1) for split in MOST_EXAMPLES
    }

    def run(stage: str, shares: dict[Split, float]) -> list[_Found]:
        by_cutoff = np.array([shares[split] for split in cutoffs.split.tolist()])
        label = _Labeller(stored, plan, horizon, cutoffs.times, by_cutoff).label
        step = max(len(arrivals) // (_TASKS_A_THREAD * context.cluster.threads), 1 << 12)
        tasks = [
            partial(label, first, arrivals[first : first + step], hashes[first : first + step])
            for first in range(0, len(arrivals), step)
        ]
        held = _EXAMPLE_BYTES * round(sum(sizes[split] * shares[split] for split in sizes))
        need = Need(task=TASK_BYTES + ENGINE_BYTES, held=held)
        return [one for some in context.run(stage, tasks, need) for one in some]

    if any(size > MOST_EXAMPLES[split] for split, size in sizes.items()):
        tried = {split: min(_TRIAL_PAIRS / size, 1) for split, size in sizes.items()}
        places = np.concatenate([one.places for one in run("Counting examples", tried)])
        counts = np.bincount(cutoffs.split[places], minlength=len(Split))
        sizes = {split: max(int(counts[split]), 1) / share for split, share in tried.items()}
    shares = {split: min(MOST_EXAMPLES[split] / size, 1) for split, size in sizes.items()}
    return run("Making labels", shares), shares


def sorted_codes(labels: list[pa.DictionaryArray]) -> tuple[Int32s, pa.Array]:
    whole = pa.chunked_array(labels).unify_dictionaries().combine_chunks()
    coded = Coded(to_numpy(whole.indices), whole.dictionary).sorted()
    return coded.codes, coded.values


def _check(plan: Plan, labels: Int32s, classes: pa.Array, split: Integers) -> None:
    for one in (one for one in MOST_EXAMPLES if not (split == one).any()):
        admits = f"{plan.among.title} admits none" if plan.among else "none exists yet"
        null = "empty" if plan.answer == "list" else "null"
        raise UnanswerableError(
            f"The {one.name.lower()} split has no example: at its cutoffs, either the target is "
            f"{null} for every entity, or {admits}."
        )
    if plan.answer != "list" and not np.ptp(training := labels[split == Split.TRAIN]):
        raise UnanswerableError(
            f"{plan.target.title}: it is {quote(classes[int(training[0])].as_py())} in all "
            f"{len(training):,} training examples, so there is nothing to learn. Check the target, "
            "or change --among or --horizon."
        )


def _ids(stored: TableFiles, rows: Int32s, places: Int32s, times: Times) -> Iterator[pa.Array]:
    """As in `12748@2011-11-09`."""
    ids, at = stored.ids(stored.schema.predict), from_texts(["@"])[0]
    moments = from_texts([*map(format_moment, times.tolist())])
    for start in range(0, len(rows), step := 16 * BATCH_IDS):
        own, when = rows[start : start + step], from_numpy(places[start : start + step])
        yield pc.binary_join_element_wise(ids.take(own), moments.take(when), at)
