"""Examples that repeat an entity. A model that has learnt one of them may know the others."""

import numpy as np

from hopline._arrays import Int8s, Int32s, Int64s, Mask, UInt64s
from hopline.errors import InputError
from hopline.storage.graphs.graph import Entities, Split
from hopline.workers.tables.bad_values import quote


def require_horizon(entities: Entities | None) -> None:
    if entities and entities.record.needs_horizon:
        raise InputError(
            f"The labelled rows are split by time, and repeat a {quote(entities.record.name)}. A "
            "label that looks ahead then tells of that one's later labels, and the test figure is "
            "too high. Give --label-horizon with how far a label looks ahead, as in 30d, or 0 if "
            "it is settled at its row's time. In a config, it is label_horizon below [model]."
        )


def find_leaders(entities: Entities, chosen: Mask, hashes: UInt64s) -> Int64s:
    """The node whose split each takes: of its entity's chosen nodes, that with the least hash."""
    rows = np.flatnonzero(chosen & (entities.of_node >= 0))
    rows = rows[hashes[rows].argsort()]
    _, firsts, places = np.unique(entities.of_node[rows], return_index=True, return_inverse=True)
    leaders = np.arange(len(chosen))
    leaders[rows] = rows[firsts[places]]
    return leaders


def follow_training(entities: Entities, split: Int8s) -> None:
    """An entity that has a training example has no others."""
    rows = np.flatnonzero(split > Split.TRAIN)
    split[rows[are_seen(entities, np.flatnonzero(split == Split.TRAIN), rows)]] = Split.TRAIN


def are_seen(entities: Entities, training: Int32s | Int64s, rows: Int32s | Int64s) -> Mask:
    """Which of `rows` have the entity of a training row."""
    own = entities.of_node[rows]
    return np.isin(own, entities.of_node[training]) & (own >= 0)
