"""Label features of linked tables: the mean training label at the ends of a path's walks.

A path here leads from the predicted table back to it, in up to two hops. A training row must see
what a test row would, so the walks that end at the row itself are taken off.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from hopline._arrays import Float32s, Float64s, Int32s, Int64s
from hopline.errors import InputError
from hopline.storage.models.training_labels import TrainingLabels
from hopline.workers.kinds.linked.features.evaluate import WORK_BYTES
from hopline.workers.kinds.linked.features.features import hop_name, table_after
from hopline.workers.kinds.linked.features.paths import Paths
from hopline.workers.kinds.linked.features.steps import follow, listed
from hopline.workers.kinds.linked.schema import Schema
from hopline.workers.kinds.linked.stored import Tables
from hopline.workers.kinds.linked.versions.reading import ids_of, member_lists, own_version
from hopline.workers.propagate.label_means import HOPS, without_own
from hopline.workers.propagate.names import Blocks

MOST_PATHS = 16
_WALK_BYTES = 96
_MOST_SLICES = 12

Walks = tuple[Int64s, Int32s]
"""For each walk, the place of its start among some rows, in order, and the row where it ends."""


@dataclass(frozen=True)
class Step:
    """A hop along `link`, unless that is None, and then some joins."""

    link: int | None
    joins: tuple[int, ...]


LabelPath = tuple[Step, ...]
"""Its first step has no hop."""


def label_paths(schema: Schema) -> list[LabelPath]:
    """The shortest first. There are none if the predicted table has times."""
    paths = Paths(schema, [], statistics=False, most=0)

    def ending(table: str, link: int | None, hops: int) -> Iterator[LabelPath]:
        for joins in paths.join_chains(table, link):
            step = Step(link, joins)
            if not hops and table_after(schema, table, joins) == schema.predict:
                yield (step,)
            for onward in paths.hop_links(table, joins) if hops else ():
                for rest in ending(schema.links[onward].table, onward, hops - 1):
                    yield step, *rest

    every = chain.from_iterable(ending(schema.predict, None, hops) for hops in range(HOPS + 1))
    return [] if schema.predicted.timed else [*islice(every, 1, MOST_PATHS + 1)]  # 0 is the row


def label_path_names(schema: Schema, outputs: list[str]) -> Blocks:
    """A block for each path, as in `mean(wrote.paper.wrote.author.label=theory)`."""
    if not (paths := label_paths(schema)):
        raise InputError(
            f"No path of up to {HOPS} hops leads from a row of {schema.predict!r} to another, so "
            "there are no labels to take the mean of. Leave --label-features out."
        )

    def spelled(step: Step) -> list[str]:
        hop = [] if step.link is None else [hop_name(schema, step.link)]
        return [*hop, *(schema.links[link].column for link in step.joins)]

    starts = (".".join(chain.from_iterable(map(spelled, path))) for path in paths)
    return [[f"mean({start}.{output})" for output in outputs] for start in starts]


@dataclass(frozen=True)
class LabelWalks:
    tables: Tables
    labels: TrainingLabels
    places: Callable[[Int32s], Int32s]
    """Gives the place in `labels`, or -1, of each of some rows of the predicted table."""
    cutoff: int
    spend: Callable[[int], None]
    """It is told of members before they are read."""

    def features(self, roots: Int32s) -> Float32s:
        """For distinct rows of the predicted table. NaN where no walk ends at another's label."""
        return np.hstack([self._means(path, roots) for path in label_paths(self.tables.schema)])

    def _means(self, path: LabelPath, roots: Int32s) -> Float32s:
        start, first, second = *path, *[Step(None, ())] * (1 + HOPS - len(path))
        own = own_version(self.tables, roots, np.full(len(roots), self.cutoff))
        starts, start_of = np.unique(self._joined(own, start.joins), return_inverse=True)
        sums, returning = self._zeros(len(starts)), np.zeros(len(roots))
        order = roots.argsort()
        for middles, group in self._grouped(self._walks(first, starts)):
            slices = [(owners, middles.searchsorted(reached)) for owners, reached in group]
            pairs = np.concatenate([owners * len(middles) + middle for owners, middle in slices])
            pairs.sort()
            onward = self._zeros(len(middles))
            for middle, ends in self._walks(second, middles):
                ends = ids_of(self.tables, self.tables.schema.predict, ends)
                labelled = self.places(ends) >= 0
                middle, ends = middle[labelled], ends[labelled]
                _add_rows(onward, middle, self._labels_of(ends))
                # A walk returns if it joins a root's start to a middle that leads on to that root.
                root = order[roots.searchsorted(ends, sorter=order).clip(max=len(roots) - 1)]
                returns = roots[root] == ends
                middle, root = middle[returns], root[returns]
                wanted = start_of[root] * len(middles) + middle
                counts = pairs.searchsorted(wanted, "right") - pairs.searchsorted(wanted)
                returning += np.bincount(root, counts, len(roots))
            for owners, middle in slices:
                _add_rows(sums, owners, onward[middle])
        return without_own(sums[start_of], self._labels_of(roots), returning)

    def _grouped(self, slices: Iterator[Walks]) -> Iterator[tuple[Int32s, list[Walks]]]:
        """Groups of slices, with the distinct rows that each group reaches. The walks from a hub
        are then followed once for a group, and not for every slice that reaches it."""
        group, reached = list[Walks](), np.empty(0, np.int32)
        for walks in slices:
            group.append(walks)
            reached = np.union1d(reached, walks[1])
            if len(reached) >= self._slice_walks or len(group) == _MOST_SLICES:
                yield reached, group
                group, reached = [], reached[:0]
        if group:
            yield reached, group

    @property
    def _slice_walks(self) -> int:
        return max(WORK_BYTES // (_WALK_BYTES + 16 * len(self.labels.names)), 1)

    def _walks(self, step: Step, rows: Int32s) -> Iterator[Walks]:
        """Those that start at `rows`, in slices."""
        present = np.flatnonzero(rows >= 0)
        if step.link is None:
            yield present, rows[present]
            return
        cutoffs = np.full(len(present), self.cutoff)
        for own, _, members in member_lists(self.tables, step.link, rows[present], cutoffs):
            owners, (starts, stops) = present[own], members.bounds(cutoffs[own]).T
            for lists, places in listed(starts, stops, self._slice_walks):
                self.spend(len(places))
                reached = self._joined(members.rows[places], step.joins)
                yield owners[lists[reached >= 0]], reached[reached >= 0]

    def _joined(self, rows: Int32s, joins: tuple[int, ...]) -> Int32s:
        for link in joins:
            rows = follow(self.tables, link, rows, np.full(len(rows), self.cutoff))
        return rows

    def _labels_of(self, rows: Int32s) -> Float64s:
        return self.labels.rows(self.places(rows)).astype(np.float64)

    def _zeros(self, rows: int) -> Float64s:
        return np.zeros((rows, len(self.labels.names) + 1))


def _add_rows(sums: Float64s, owners: Int64s, values: Float64s) -> None:
    """`owners` is sorted."""
    if len(owners):
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        sums[owners[firsts]] += np.add.reduceat(values, firsts)
