"""Which nodes, or groups, a model learns from, is chosen on and is tested on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from hopline._arrays import Int8s, Int32s, Int64s, Mask, UInt64s
from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.graphs.graph import Entities, Graph, Split, split_sizes
from hopline.workers.ingest.outline import Outline, outline_of
from hopline.workers.models.evaluation.backtest import (
    hold_out_latest,
    leave_gap_after,
    leave_gaps,
    refuse_timed_labels,
)
from hopline.workers.models.evaluation.entities import (
    find_leaders,
    follow_training,
    require_horizon,
)
from hopline.workers.models.fitted_rows import FittedRows
from hopline.workers.models.tasks import TASKS
from hopline.workers.models.tasks.base import Task

SPLIT_BYTES = 8
"""A labelled node's row and target, which are held while the features are propagated."""
EXAMPLE_BYTES = 48
"""The most that training holds for each labelled node, to measure the predictions."""
CALIBRATION_VALUES = 1 << 20
_BATCH_ROWS = 1 << 18


@dataclass(frozen=True)
class SplitExamples:
    """The labelled nodes of one split, in row order."""

    rows: Int32s
    targets: Int32s
    """As the task's methods take them."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: slice | Mask | Int64s) -> Self:
        return type(self)(self.rows[chosen], self.targets[chosen])

    def within(self, span: slice) -> Self:
        ends = np.array([span.start, span.stop], np.int32)
        return self.take(slice(*np.searchsorted(self.rows, ends)))


@dataclass(frozen=True)
class Examples:
    task: Task
    train: SplitExamples
    val: SplitExamples
    test: SplitExamples
    stand_in: bool
    """Whether `val` was taken from the table's `train`."""
    times: Int64s | None = None
    """Of every node, if the nodes have times."""
    label_bytes: int = 0
    """As `held_label_bytes` gives them."""
    left_out: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each split, how many of its nodes in the graph are no examples of it, by the reason."""
    entities: Entities | None = None

    @property
    def count(self) -> int:
        return len(self.train) + len(self.val) + len(self.test)

    def held_bytes(self, each: int) -> int:
        """The labels, and `each` bytes for every example."""
        return self.label_bytes + each * self.count

    @property
    def calibration_sample(self) -> slice:
        """As many of `val` as calibration needs."""
        most = max(CALIBRATION_VALUES // len(self.task.outputs), 256)
        return slice(None, None, max(-(-len(self.val) // most), 1))


def held_label_bytes(outline: Outline, spec: ModelSpec) -> int:
    """The distinct labels. Label features add a table of them and an id for each example, for
    each fit."""
    held = outline.label_bytes.held
    if not spec.label_features:
        return held
    table = held // 2 + 12 * outline.labelled
    return held + table * (2 if spec.refit else 1)


def choose_examples(
    graph: Graph,
    spec: ModelSpec,
    outputs: list[str] | None = None,
    fitted: FittedRows | None = None,
) -> Examples:
    """For a model that has its `outputs` already, any of the splits may be empty, and the rows
    that it was `fitted` on count as training rows."""
    outline = outline_of(graph)
    ids = outline.groups.ids if outline.groups else graph.ids()
    seen = partial(_leave_out_seen, fitted, ids, outline, spec) if fitted else None
    return divide(outline, ids.hashes, spec, outputs, seen)


def _leave_out_seen(
    fitted: FittedRows, ids: IdIndex, outline: Outline, spec: ModelSpec, split: Int8s
) -> None:
    measured = np.flatnonzero(split > Split.TRAIN)
    if not (spec.refit and spec.correct_and_smooth):  # which smooths every label that there is
        measured = measured[fitted.among(ids, measured)]
    split[measured] = Split.TRAIN
    if outline.entities and outline.entities.record.share_split and outline.split is None:
        follow_training(outline.entities, split)
    if spec.label_horizon and outline.times is not None and len(fitted.last_time):
        leave_gap_after(split, outline.times, int(fitted.last_time[0]), spec.label_horizon)


def all_labels(graph: Graph, first: Examples) -> Examples:
    """For --refit: every label that the task can learn is for training, whatever its split."""
    groups, task = graph.groups(), first.task
    labels = groups.labels if groups else graph.labels()
    rows = np.flatnonzero(are_labelled(task, labels)).astype(np.int32)
    every = SplitExamples(rows, task.targets(labels[rows]))
    none = every.take(slice(0))
    learnable = every.take(task.learnable(every.targets))
    return Examples(task, learnable, none, none, False, label_bytes=first.label_bytes)


def training_task(outline: Outline, spec: ModelSpec) -> Task:
    """The task of a graph whose ids are not stored yet. The shuffle hardly changes its outputs."""
    count = len((outline.groups or outline).labels)
    shuffle = np.random.default_rng(0).bit_generator.random_raw
    return divide(outline, lambda seed, chosen: shuffle(count), spec).task


def divide(
    outline: Outline,
    hashes: Callable[[int, Mask], UInt64s],
    spec: ModelSpec,
    outputs: list[str] | None = None,
    leave_out_seen: Callable[[Int8s], None] | None = None,
) -> Examples:
    """`hashes` shuffles the examples by id, so that the order of the rows doesn't matter."""
    each = outline.groups or outline
    labels, given, entities = each.labels, each.split, outline.entities
    task = TASKS[spec.task](outline.classes, spec)
    labelled = are_labelled(task, labels)
    if outputs is None and not labelled.any():
        raise InputError(
            "The graph has no labels to train on. Ingest it with --label-column naming the column "
            "to predict."
        )
    if outputs is None:
        task.check_labels(outline.labelled)
    if outputs is None and not spec.label_horizon:
        require_horizon(entities)

    def deal(chosen: Mask, shares: list[float]) -> Int8s:
        strata = labels if task.stratified else np.broadcast_to(np.int32(0), len(labels))
        keys = hashes(spec.seed, chosen)
        if not (entities and entities.record.share_split):
            return _deal(chosen, strata, keys, shares)
        leaders = find_leaders(entities, chosen, keys)
        return _deal(chosen & (leaders == np.arange(len(chosen))), strata, keys, shares)[leaders]

    stand_in, left_out = False, _LeftOut(given)
    if given is None:
        split = deal(labelled, [0.6, 0.8])
    else:
        split = given * labelled
        left_out.note("unlabelled", split)
        if stand_in := not (split == Split.VAL).any():
            train = split == Split.TRAIN
            if outline.times is None or not hold_out_latest(split, outline.times):
                split[train] = deal(train, [0.9])[train]
    left_out.note("validation", split)
    if spec.label_features:
        refuse_timed_labels(outline.times)
    if spec.label_horizon:
        leave_gaps(split, outline.times, spec.label_horizon, may_empty=outputs is not None)
        left_out.note("label_horizon", split)
    if leave_out_seen:
        leave_out_seen(split)
        left_out.note("fitted", split)
    rows = [np.flatnonzero(split == which).astype(np.int32) for which in [*Split][1:]]
    if outputs is None and not len(rows[0]):
        raise InputError(
            "No labelled node is in the train split. Mark some as 'train', or leave the split "
            "column out for a seeded split."
        )
    task.prepare(labels[rows[0]], outputs)
    training, val, test = (SplitExamples(own, task.targets(labels[own])) for own in rows)
    held = held_label_bytes(outline, spec)
    return Examples(
        task, training, val, test, stand_in, outline.times, held, left_out.counts, entities
    )


class _LeftOut:
    """Counts what each step takes out of each split."""

    def __init__(self, split: Int8s | None) -> None:
        self.counts: dict[str, dict[str, int]] = {}
        self._sizes = {} if split is None else split_sizes(split)

    def note(self, reason: str, split: Int8s) -> None:
        before, self._sizes = self._sizes, split_sizes(split)
        for name, size in before.items():
            if size > self._sizes[name]:
                self.counts.setdefault(name, {})[reason] = size - self._sizes[name]


def are_labelled(task: Task, labels: Int32s) -> Mask:
    return np.append(task.stated(), False)[labels]  # UNLABELLED is the last place


def _deal(chosen: Mask, strata: Int32s, hashes: UInt64s, shares: list[float]) -> Int8s:
    """The `Split` of each chosen example: each stratum, in the order of its hashes, is cut at
    the `shares`. The hashes are overwritten."""
    sizes = np.zeros(max(int(strata.max(initial=0)), 0) + 1, np.int64)
    bits = len(sizes).bit_length()
    batches = [slice(start, start + _BATCH_ROWS) for start in range(0, len(strata), _BATCH_ROWS)]
    # With the stratum in the upper bits of a key, one plain sort orders by both.
    keys = np.right_shift(hashes, bits, out=hashes)
    for batch in batches:
        keys[batch] |= strata[batch].astype(np.uint64) << (64 - bits)
        counts = np.bincount(strata[batch][chosen[batch]])
        sizes[: len(counts)] += counts
    ordered, split = keys[chosen], chosen * np.int8(Split.TRAIN)
    ordered.sort()
    for share in shares:
        ranks = (share * sizes).astype(np.int64)
        ranks += ranks / np.maximum(sizes, 1) < share
        cuts, has_cut = np.full(len(sizes), 2**64 - 1, np.uint64), ranks < sizes
        cuts[has_cut] = ordered[(sizes.cumsum() - sizes + ranks)[has_cut]]
        for batch in batches:
            split[batch] += chosen[batch] & (keys[batch] >= cuts[strata[batch]])
    return split
