"""The entity that labelled rows repeat: the row that some joins lead to, as visits to a patient."""

from dataclasses import dataclass, replace

import numpy as np

from hopline._arrays import Int32s
from hopline.storage.graphs.description import EntityRecord
from hopline.storage.graphs.graph import UNLABELLED, Entities
from hopline.workers.ingest.nodes import Nodes
from hopline.workers.kinds.linked.features.paths import Paths
from hopline.workers.kinds.linked.stored import StoredTables, TableFiles, take

_MOST_CHAINS = 32
_LEAST_ENTITIES = 30
"""With fewer, a link is a category, and the splits would have too few of them each."""
_LEAST_AGREEING = 4
_SHARED, _SHARED_IF_NEW = 0.8, 0.3
"""The agreement of an entity's labels, from 0 for chance to 1, from which it has one label. The
second holds where most rows that are to be predicted are of entities that have no label."""


@dataclass(frozen=True)
class _Candidate:
    name: str
    of_node: Int32s
    shares_label: bool
    agreeing: float
    """How many more of the repeats have their entity's label than would by chance."""


def with_entities(stored: TableFiles, rows: Int32s, nodes: Nodes, split_by_time: bool) -> Nodes:
    """Of the entities that are repeated, it takes the one that tells the most of the labels."""
    schema, tables = stored.schema, StoredTables(stored)
    chains = Paths(schema, [], statistics=False, most=0).join_chains(schema.predict, None)

    def judge(joins: tuple[int, ...]) -> _Candidate | None:
        reached = rows
        for link in joins:
            reached = tables.targets(link, reached)
        name = ".".join(schema.links[link].column for link in joins)
        return _judge(name, reached, nodes.labels)

    repeated = filter(None, map(judge, chains[1 : 1 + _MOST_CHAINS]))
    best = max(repeated, key=lambda one: (one.shares_label, one.agreeing), default=None)
    if best is None:
        return replace(nodes, entities=None)
    together = best.shares_label and not schema.predicted.timed
    record = EntityRecord(name=best.name, share_split=together, needs_horizon=split_by_time)
    return replace(nodes, entities=Entities(record, best.of_node))


def _judge(name: str, of_node: Int32s, labels: Int32s) -> _Candidate | None:
    """None if no two labelled rows have the same entity."""
    labelled = (labels != UNLABELLED) & (of_node >= 0)
    entities, own = of_node[labelled], labels[labelled]
    label_of = np.full(int(of_node.max()) + 1, UNLABELLED, np.int32)
    label_of[entities] = own  # that of any one of its rows
    count = int(np.count_nonzero(label_of != UNLABELLED))
    if not (repeats := len(own) - count):
        return None
    by_chance = repeats * float(np.square(np.bincount(own) / len(own)).sum())
    agreeing = int(np.count_nonzero(label_of[entities] == own)) - count - by_chance
    are_new = take(label_of, of_node[labels == UNLABELLED], UNLABELLED) == UNLABELLED
    needed = _SHARED_IF_NEW if 2 * are_new.sum() > len(are_new) else _SHARED
    shared = agreeing >= max(needed * (repeats - by_chance), _LEAST_AGREEING)
    return _Candidate(name, of_node, shared and count >= _LEAST_ENTITIES, agreeing)
