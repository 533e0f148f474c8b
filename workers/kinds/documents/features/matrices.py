"""The sparse matrices of a graph of documents, and their products with panels."""

from functools import partial

import numpy as np

from hopline._arrays import Float32s, Float64s, Int32s, Int64s
from hopline._native import frozen, native
from hopline.storage.arrays.csr import Csr
from hopline.workers.kinds.documents.corpus import Corpus
from hopline.workers.sparse.blocks import Block, deal
from hopline.workers.sparse.kernel import ONES, gather, width_tag
from hopline.workers.sparse.packing import PanelSpace
from hopline.workers.sparse.rows import Allocator
from hopline.workers.sparse.threads import in_threads

_THREAD_EDGES = 1 << 16
"""Fewer don't repay starting a thread."""


class Matrix:
    """A `Csr` with weights, whose rows are dealt to threads."""

    def __init__(self, rows: Csr, threads: int) -> None:
        assert rows.weights is not None
        self._weights, self.entries = rows.weights, len(rows.indices)
        self._indptr, self._indices = frozen(rows.indptr), frozen(rows.indices)
        whole = Block(0, Csr(self._indptr, self._indices, frozen(rows.weights)))
        self._shares = deal([whole], min(threads, 1 + self.entries // _THREAD_EDGES))

    def row_sums(self, power: int = 1) -> Float64s:
        return _row_sums(self._indptr, self._weights, power)

    def scale(self, left: Float32s, right: Float32s) -> None:
        """Become diag(left) A diag(right)."""
        _scale(self._indptr, self._indices, self._weights, left, right)

    def times(
        self, panel: Float32s, loops: Float32s = ONES, own: Float32s | None = None
    ) -> Float32s:
        """This matrix times `panel`, plus `loops` times `own`."""
        out = empty_panel(len(self._indptr) - 1, panel.shape[1])
        if own is None:
            out[:] = 0
        self._gather(panel, loops, out if own is None else own, out)
        return out

    def add(self, panel: Float32s, out: Float32s) -> None:
        """Add this matrix times `panel` to `out`."""
        self._gather(panel, ONES, out, out)

    def _gather(self, panel: Float32s, keep: Float32s, carry: Float32s, out: Float32s) -> None:
        kernel = partial(gather, width_tag(panel.shape[1]))

        def work(blocks: list[Block]) -> None:
            for block in blocks:
                rows = block.rows
                kernel(out[rows], carry[rows], keep[rows], ONES, panel, *block.csr)

        in_threads(work, self._shares)


def empty_panel(rows: int, width: int) -> Float32s:
    return PanelSpace(rows, width, 1).panels(width)[0]


def count_matrices(corpus: Corpus, allocator: Allocator, threads: int) -> tuple[Matrix, Matrix]:
    """(1 + log count) idf: with a row for each document, and then with a row for each word."""
    firsts = np.concatenate([[0], np.cumsum(corpus.frequencies, dtype=np.int64)])
    size = (int(firsts[-1]),)
    by_document, by_word = (
        Csr(indptr, allocator.empty(size, np.int32), allocator.empty(size))
        for indptr in (np.zeros(len(corpus) + 1, np.int64), firsts)
    )
    _count(corpus.tokens, corpus.starts, corpus.idf(), by_document, by_word)
    return Matrix(by_document, threads), Matrix(by_word, threads)


@native
def _count(tokens: Int32s, starts: Int64s, idf: Float32s, by_document: Csr, by_word: Csr) -> None:
    (indptr, words, weights), (firsts, documents, word_weights) = by_document, by_word
    assert weights is not None and word_weights is not None
    counts, cursors, size = np.zeros(len(idf), np.int32), firsts.copy(), 0
    for document in range(len(starts) - 1):
        for word in tokens[starts[document] : starts[document + 1]]:
            if counts[word] == 0:
                words[size] = word
                size += 1
            counts[word] += 1
        for entry in range(indptr[document], size):
            word = words[entry]
            weights[entry] = word_weights[cursors[word]] = (1 + np.log(counts[word])) * idf[word]
            documents[cursors[word]], counts[word] = document, 0
            cursors[word] += 1
        indptr[document + 1] = size


@native
def _row_sums(indptr: Int64s, weights: Float32s, power: int) -> Float64s:
    sums = np.zeros(len(indptr) - 1)
    for row in range(len(sums)):
        for weight in weights[indptr[row] : indptr[row + 1]]:
            sums[row] += weight if power == 1 else weight**power
    return sums


@native
def _scale(
    indptr: Int64s, indices: Int32s, weights: Float32s, left: Float32s, right: Float32s
) -> None:
    for row in range(len(left)):
        for edge in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            weights[edge] *= left[row] * right[np.uint32(indices[edge])]
