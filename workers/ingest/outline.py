"""What is known of a graph before the heavy work, and the minimum memory that the work needs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hopline._arrays import Float64s, Int8s, Int32s, Int64s
from hopline.specs.graph import GraphSpec
from hopline.storage.backends.files import Files
from hopline.storage.graphs.graph import UNLABELLED, Entities, Graph, Groups, Split
from hopline.workers.ingest.labels.distinct import DistinctLabels, LabelBytes, distinct_labels
from hopline.workers.ingest.nodes import Nodes
from hopline.workers.ingest.splits import split_by_date
from hopline.workers.runtime.memory import NODE_BYTES
from hopline.workers.tables.times import DAY


@dataclass(frozen=True)
class Outline:
    """Enough to refuse a graph while nothing of it is stored."""

    nodes: int
    features: int
    labels: Int32s
    """Each node's place in `classes`, or UNLABELLED."""
    classes: DistinctLabels
    split: Int8s | None
    groups: Groups | None = None
    reading_bytes: int = 0
    """What reading and storing the tables needs."""
    entries: int = 0
    """The most that the adjacency can have: an undirected edge is two."""
    counted_labels: int | None = None
    """Given where the budget was too small to hold the nodes' labels. `labels` then has each
    distinct label once."""
    times: Int64s | None = None
    """Each node's time in microseconds since 1970, if the nodes have times."""
    stored_at: tuple[Files, str] | None = None
    """The store and the prefix of the graph's files. Linked tables have their schema there."""
    label_scale: float = 1
    """How many times as many distinct labels there may be as `classes` has."""
    entities: Entities | None = None
    items: int = 0
    """Where the nodes get ranked lists, how many there are to choose from."""

    @classmethod
    def of(cls, nodes: Nodes, features: int) -> Self:
        own = cls(len(nodes.ids), features, nodes.labels, nodes.classes, nodes.split, nodes.groups)
        return replace(own, entities=nodes.entities)

    @property
    def label_bytes(self) -> LabelBytes:
        return self.classes.sizes.times(self.label_scale)

    @property
    def ingest_bytes(self) -> int:
        """With the report, which parses the labels."""
        return max(self.reading_bytes, NODE_BYTES * self.nodes + self.label_bytes.parsing)

    @property
    def labelled(self) -> int:
        """The most examples that training can have."""
        if self.counted_labels is not None:
            return self.counted_labels
        return int(np.count_nonzero((self.groups or self).labels != UNLABELLED))

    def by_distinct_labels(self) -> Self:
        """With one training example for each distinct label, which takes no memory by the node."""
        labels = np.arange(len(self.classes), dtype=np.int32)
        split = np.full(len(labels), Split.TRAIN, np.int8)
        distinct = replace(self, labels=labels, split=split, groups=None, times=None, entities=None)
        return replace(distinct, counted_labels=self.labelled)


BudgetCheck = Callable[[Outline], None]


def outline_of(graph: Graph) -> Outline:
    manifest = graph.manifest
    outline = Outline(
        manifest.nodes,
        manifest.features,
        graph.labels(),
        distinct_labels(graph),
        graph.split(),
        graph.groups(),
        entries=manifest.entries,
        times=graph.times(),
        entities=graph.entities(),
        items=manifest.interactions.items if manifest.interactions else 0,
        stored_at=(graph.files, manifest.data),
    )
    if not manifest.moved_split or (days := days_of(graph)) is None:
        return outline
    split = split_by_date(days, outline.labels != UNLABELLED, GraphSpec.parse(manifest.options))
    if groups := outline.groups:
        grouped, latest = groups.of_node >= 0, np.zeros(len(groups.ids), np.int8)
        np.maximum.at(latest, groups.of_node[grouped], split[grouped])
        groups = replace(groups, split=latest)
    return replace(outline, split=split, groups=groups)


def days_of(graph: Graph) -> Float64s | None:
    """What a split by date goes by: each node's date, or else its time."""
    days, times = graph.split_days(), graph.times()
    return times / DAY if days is None and times is not None else days
