"""An order of the nodes that puts neighbours near each other, so that gathers hit the cache.

Label propagation finds communities among the best-connected nodes, whose graph is small and
dense. Every node then joins the community of most of its neighbours. The order changes how fast a
hop runs, and never which edges are summed.
"""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np

from hopline._arrays import AnyArray, Int32s, Int64s, Mask, UInt8s
from hopline._native import frozen, native
from hopline.storage.arrays.csr import Csr
from hopline.workers.sparse.blocks import Block, deal, row_lengths
from hopline.workers.sparse.threads import in_threads

HUB_SHARE = 32
"""One node in so many is a hub."""
HUB_ROUNDS, HUB_SAMPLE = 10, 48
ROUNDS, SAMPLE = 2, 24
COMMUNITIES = 255
"""So few that a label is one byte, and all the labels stay in the cache."""
LEAST_GAIN = 0.15
"""The share of edges that an order must bring close, beyond chance, to be worth a new layout."""

_NO_LABEL = 0
_SLOT_BITS = 12


def community_rank(blocks: Sequence[Block], threads: int) -> Int32s | None:
    """Each node's place, by community and then by degree. None where there are no communities."""
    lengths = row_lengths(blocks)
    labels = _spread(blocks, _hub_labels(blocks, lengths, threads), ROUNDS, SAMPLE, threads)
    if _modularity(blocks, labels) < LEAST_GAIN:
        return None
    # Rows of like length in a run also make the end of the kernel's loop easy to predict.
    keys = labels.astype(np.uint16) << 8 | (255 - np.minimum(lengths, 255)).astype(np.uint16)
    rank = np.empty(len(keys), np.int32)
    rank[np.argsort(keys, kind="stable")] = np.arange(len(keys), dtype=np.int32)
    return frozen(rank)


def _hub_labels(blocks: Sequence[Block], lengths: Int64s, threads: int) -> UInt8s:
    count = -(-len(lengths) // HUB_SHARE)
    # Ties go to the first nodes. argpartition would settle them by the CPU's vector width.
    least = np.partition(lengths, -count)[-count]
    is_hub = lengths > least
    is_hub[np.flatnonzero(lengths == least)[: count - is_hub.sum()]] = True
    place = is_hub.cumsum(dtype=np.int32) - np.int32(1)

    def among_hubs(share: list[Block]) -> list[Block]:
        found = []
        for block in share:
            hubs, (indptr, indices, _) = np.flatnonzero(is_hub[block.rows]), block.csr
            if len(hubs):
                starts, kept = _subgraph(indptr, indices, hubs, is_hub, HUB_SAMPLE)
                csr = Csr(frozen(starts), frozen(place[kept]), None)
                found.append(Block(int(place[block.first + hubs[0]]), csr))
        return found

    subgraph = [*chain(*in_threads(among_hubs, deal(blocks, threads)))]
    own = np.arange(1, count + 1, dtype=np.int32)
    # One thread, as communities form more slowly where updates are not seen at once.
    found = _spread(subgraph, own, HUB_ROUNDS, HUB_SAMPLE, 1)

    sizes = np.bincount(found)
    largest = np.argsort(-sizes, kind="stable")[:COMMUNITIES]
    short = np.full(len(sizes), _NO_LABEL, np.uint8)
    short[largest] = np.arange(1, len(largest) + 1)
    labels = np.full(len(lengths), _NO_LABEL, np.uint8)
    labels[is_hub] = short[found]
    return labels


def _spread(
    blocks: Sequence[Block], labels: AnyArray, rounds: int, sample: int, threads: int
) -> AnyArray:
    def vote(before: AnyArray, turn: int, share: list[Block]) -> AnyArray:
        # Each thread sees only its own updates, so that the order doesn't depend on timing.
        own = before.copy()
        for block in share:
            _vote(block.csr.indptr, block.csr.indices, block.first, turn, sample, own)
        return own[share[0].first : share[-1].rows.stop]

    shares = deal(blocks, threads)
    for turn in range(rounds):
        labels = np.concatenate(in_threads(partial(vote, labels, turn), shares))
    return labels


def _modularity(blocks: Sequence[Block], labels: UInt8s) -> float:
    """The share of a sample of edges that stay inside a community, less that expected by chance."""
    ends = []
    for block in blocks:
        edges = np.arange(block.csr.indptr[0], block.csr.indptr[-1], 1009)
        rows = block.first + np.searchsorted(block.csr.indptr, edges, "right") - 1
        ends.append((labels[rows], labels[block.csr.indices[edges]]))
    targets, sources = map(np.concatenate, zip(*ends, strict=True))
    size = max(len(targets), 1)
    chance = np.bincount(targets, minlength=256) @ np.bincount(sources, minlength=256) / size**2
    return float((targets == sources).sum() / size - chance)


@native
def _subgraph(
    indptr: Int64s, indices: Int32s, hubs: Int64s, is_hub: Mask, most: int
) -> tuple[Int64s, Int32s]:
    """Up to `most` of each hub's edges to other hubs."""
    starts, kept = np.zeros(len(hubs) + 1, np.int64), np.empty(len(hubs) * most + 1, np.int32)
    size = 0
    for hub in range(len(hubs)):
        start, degree = indptr[hubs[hub]], indptr[hubs[hub] + 1] - indptr[hubs[hub]]
        # Columns may be sorted, so a stride keeps the sample from favouring the first nodes.
        at, stride = hub % max(degree, 1), 7919 % max(degree, 1)
        for _ in range(degree):
            source = np.uint32(indices[start + at])
            kept[size] = source
            size += is_hub[source]
            if size - starts[hub] == most:
                break
            at = at + stride - (degree if at + stride >= degree else 0)
        starts[hub + 1] = size
    return starts, kept[:size]


@native
def _vote(
    indptr: Int64s, indices: Int32s, first: int, turn: int, sample: int, labels: AnyArray
) -> None:
    """Give each row the commonest label in a sample of its neighbours. Ties fall at random."""
    votes, seen = np.zeros(1 << _SLOT_BITS, np.int64), np.empty(sample, np.int64)
    mask = (1 << _SLOT_BITS) - 1
    for row in range(len(indptr) - 1):
        start, degree = indptr[row], indptr[row + 1] - indptr[row]
        size = min(degree, sample)
        step = (degree << 16) // max(size, 1)
        at = (step * (turn * 40503 & 0xFFFF)) >> 16
        for i in range(size):
            seen[i] = labels[np.uint32(indices[np.uint64(start + ((at + i * step) >> 16))])]
        best, salt = int(labels[first + row]), row * 0x85EBCA6B + turn * 7919
        for i in range(size):
            label = seen[i]
            votes[np.uint64(label & mask)] += 1
            luck = ((label ^ salt) * 0x9E3779B1 >> 12) & 0xFFFFF
            score = votes[np.uint64(label & mask)] << 52 | luck << 32 | label
            best = max(best, score if label != _NO_LABEL else 0)
        for i in range(size):
            votes[np.uint64(seen[i] & mask)] = 0
        labels[first + row] = best & 0xFFFFFFFF
