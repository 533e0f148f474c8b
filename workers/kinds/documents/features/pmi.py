"""The edges between words: their pointwise mutual information, where it is positive.

A window is WINDOW words in a row, or the whole of a shorter document. Of W windows, let W(i) have
the word i, and W(i, j) both i and j. Then PMI(i, j) = log(W(i, j) W / (W(i) W(j))).

No window is ever visited. Each token answers for the windows in which it is the first of its word,
which are consecutive, so W(i, j) is a sum of the overlaps of such ranges.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from hopline._arrays import Float64s, Int8s, Int32s, Int64s
from hopline._native import native
from hopline.storage.arrays.csr import Csr
from hopline.workers.kinds.documents.corpus import Corpus
from hopline.workers.runtime.context import Context
from hopline.workers.sparse.blocks import balanced_spans
from hopline.workers.sparse.rows import Allocator

WINDOW = 20
TASKS_AT_ONCE = 32
"""Each holds 12 bytes a word, so together they take less than the panels that follow."""
_TASK_TOKENS = 1 << 18


class _Windows(NamedTuple):
    tokens: Int32s
    ranges: Int8s
    """For each token, where its first window starts and one past where its last does, counted from
    the token. Windows of two documents never start at the same place."""
    places: Int64s
    """Where the tokens are, sorted by word."""
    firsts: Int64s
    """Where each word starts in `places`."""
    having: Float64s
    """W(i)."""
    total: float
    """W."""


def word_pairs(context: Context, corpus: Corpus, allocator: Allocator) -> Csr:
    """Each pair is two entries. A row's columns are in no order."""
    tokens, words = corpus.tokens, len(corpus.frequencies)
    ranges = allocator.empty((len(tokens), 2), np.int8)
    places = allocator.empty((len(tokens),), np.int64)
    firsts, having, total = _index(tokens, corpus.starts, words, ranges, places)
    windows = _Windows(tokens, ranges, places, firsts, having, total)
    spans = balanced_spans(np.diff(windows.firsts), max(len(tokens) // _TASK_TOKENS, 1))
    indptr = np.zeros(words + 1, np.int64)

    def run(stage: str, entries: int) -> Csr:
        rows = Csr(indptr, allocator.empty((entries,), np.int32), allocator.empty((entries,)))
        tasks = [partial(_link, windows, rows, span.start, span.stop) for span in spans]
        context.here().run(stage, tasks, min(context.cores, TASKS_AT_ONCE))
        return rows

    none = run("Counting pairs of words", 0)
    np.cumsum(indptr, out=indptr)
    return run("Linking words", int(indptr[-1])) if indptr[-1] else none


@native
def _index(
    tokens: Int32s, starts: Int64s, words: int, ranges: Int8s, places: Int64s
) -> tuple[Int64s, Float64s, float]:
    firsts, having, count = np.zeros(words + 1, np.int64), np.zeros(words), 0.0
    for word in tokens:
        firsts[word + 1] += 1
    firsts = np.cumsum(firsts)
    cursors, previous = firsts.copy(), np.full(words, -1, np.int64)
    for document in range(len(starts) - 1):
        start, stop = starts[document], starts[document + 1]
        last = max(stop - WINDOW, start)
        count += last - start + (start < stop)
        for at in range(start, stop):
            word = tokens[at]
            low, high = max(at - WINDOW + 1, start, previous[word] + 1), min(at, last) + 1
            ranges[at, 0], ranges[at, 1] = low - at, high - at
            having[word] += max(high - low, 0)
            previous[word], places[cursors[word]] = at, at
            cursors[word] += 1
    return firsts, having, count


@native
def _link(windows: _Windows, rows: Csr, first_word: int, stop_word: int) -> None:
    """Where `rows` has no room for entries, only puts each row's length in its `indptr`."""
    tokens, ranges, places, firsts, having, count = windows
    indptr, indices, weights = rows
    assert weights is not None
    shared, met = np.zeros(len(having), np.int64), np.empty(len(having) + 1, np.uint32)
    for word in range(first_word, stop_word):
        size = 0
        for at in places[firsts[word] : firsts[word + 1]]:
            low, high = at + ranges[at, 0], at + ranges[at, 1]
            for near in range(low, min(high + WINDOW - 1, len(tokens))):
                # Unsigned indices spare numba its check for negative ones.
                there = np.uint64(near)
                other = np.uint32(tokens[there])
                overlap = min(high, near + ranges[there, 1]) - max(low, near + ranges[there, 0])
                met[np.uint64(size)] = other
                size += (shared[other] == 0) & (overlap > 0)
                shared[other] += max(overlap, 0)
        length = 0
        for other in met[:size]:
            ratio = shared[other] * count / (having[word] * having[other])
            shared[other] = 0
            if ratio > 1 and other != word:
                if len(indices):
                    indices[indptr[word] + length] = other
                    weights[indptr[word] + length] = np.log(ratio)
                length += 1
        if not len(indices):
            indptr[word + 1] = length
