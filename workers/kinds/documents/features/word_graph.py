"""The graph of documents and words, as an operator on panels.

With B the edges from documents to words and P those between words, both normalised,

    S = | diag(document loops)   B                    |
        | B^T                    P + diag(word loops) |

X is the identity, so a document's features are its row of S^K. They are never formed. A panel has
a column for each of a few outputs, and S is applied to that.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hopline._arrays import Float32s, UInt64s
from hopline._native import frozen
from hopline.workers.kinds.documents.features.matrices import Matrix
from hopline.workers.sparse.formulas import Step
from hopline.workers.sparse.packing import blend, scale_rows

PANEL_WIDTH = 32


class TfIdf:
    """No graph: each document's tf-idf, scaled to length 1."""

    def __init__(self, documents: Matrix, words: Matrix) -> None:
        """Scales the counts in place."""
        squares = documents.row_sums(2)
        left = (1 / np.sqrt(np.where(squares > 0, squares, 1))).astype(np.float32)
        ones = np.ones(len(words.row_sums()), np.float32)
        documents.scale(left, ones)
        words.scale(ones, left)
        self._documents, self._words = documents, words
        self.edges = 0

    def similarities(self, shares: Float32s) -> Float32s:
        """F F^T shares."""
        return self._documents.times(self._words.times(shares))

    def word_weights(self, shares: Float32s) -> Iterator[Float32s]:
        """The weights F^T shares, in the form that `WordModel` has: a panel for each hop."""
        yield self._words.times(shares)


class WordGraph:
    """The documents' rows of the filtered S, with each column standardised.

    A document's own column doesn't reach it along its loop alone. A new document has no column, so
    this way a text has the same logits whether it is in the graph or not.
    """

    def __init__(
        self, documents: Matrix, words: Matrix, pairs: Matrix, steps: list[Step], hashes: UInt64s
    ) -> None:
        """Normalises the matrices in place. `hashes` has random bits for each document."""
        degrees = 1 + words.row_sums() + pairs.row_sums()
        self._word_loops = frozen((1 / degrees).astype(np.float32))
        self._document_loops = frozen((1 / (1 + documents.row_sums())).astype(np.float32))
        of_words, of_documents = np.sqrt(self._word_loops), np.sqrt(self._document_loops)
        pairs.scale(of_words, of_words)
        documents.scale(of_documents, of_words)
        words.scale(of_words, of_documents)
        self._to_documents, self._to_words, self._pairs = documents, words, pairs
        self._steps, self.edges = steps, documents.entries + pairs.entries // 2
        self._own = np.ones(len(hashes), np.float32)
        for step in steps:
            self._own = step.smoothed * self._document_loops * self._own + step.original
        self.scales = self._squared_scales(hashes)

    def similarities(self, shares: Float32s) -> Float32s:
        return self._filter(*self._weights(shares), both=False)[1]

    def word_weights(self, shares: Float32s) -> Iterator[Float32s]:
        first = words, documents = self._weights(shares)
        for number, step in enumerate(self._steps):
            later = np.prod([step.smoothed for step in self._steps[number:]], dtype=np.float32)
            yield words * (later * np.sqrt(self._word_loops))[:, None]
            if number + 1 < len(self._steps):
                words, documents = self._hop(words, documents, step, first, True)

    def _weights(self, shares: Float32s) -> tuple[Float32s, Float32s]:
        """Of the columns of the words and of the documents, as they were before scaling."""
        weights = self._filter(None, shares)
        for panel, scales in zip(weights, self.scales, strict=True):
            scale_rows(panel, scales)
        return weights

    def _squared_scales(self, hashes: UInt64s) -> list[Float32s]:
        """One over each column's variance and over the number of columns.

        For centred random signs z, the mean of (column . z)^2 is the column's sum of squared
        deviations. So two panels estimate them all, where exact ones take a pass per 32 documents.
        """
        squares: Any = 0
        for first in range(0, 64, PANEL_WIDTH):
            bits = hashes[:, None] >> np.arange(first, first + PANEL_WIDTH, dtype=np.uint64)
            signs = 2 * (bits & 1).astype(np.float32) - 1
            signs -= signs.mean(0)
            # Adds 1/32 of the squared mean, so that a nearly constant column stays small.
            signs[:, 0] += 1 / np.sqrt(len(signs))
            panels = self._filter(None, signs)
            squares += np.concatenate([np.einsum("ij,ij->i", p, p, dtype=float) for p in panels])
        used = squares > 1e-30
        # The column of a document without edges holds only rounding errors.
        used[len(self._word_loops) :] &= self._document_loops < 1
        scales = np.zeros(len(squares), np.float32)
        scales[used] = 64 * len(hashes) / (squares[used] * used.sum())
        return [*map(frozen, np.split(scales, [len(self._word_loops)]))]

    def _filter(
        self, words: Float32s | None, documents: Float32s, both: bool = True
    ) -> tuple[Float32s, Float32s]:
        """None stands for zeros. Without `both`, the last hop is for the documents only."""
        first = words, documents
        for number, step in enumerate(self._steps, 1):
            wanted = both or number < len(self._steps)
            words, documents = self._hop(words, documents, step, first, wanted)
        assert words is not None
        documents -= self._own[:, None] * first[1]
        return words, documents

    def _hop(
        self,
        words: Float32s | None,
        documents: Float32s,
        step: Step,
        first: tuple[Float32s | None, Float32s],
        both: bool,
    ) -> tuple[Float32s, Float32s]:
        """Most edges are between words, and the first and last hops can do without them."""
        if words is None:
            new = self._to_words.times(documents), self._document_loops[:, None] * documents
        else:
            gathered = self._to_documents.times(words, self._document_loops, documents)
            if both:
                words = self._pairs.times(words, self._word_loops, words)
                self._to_words.add(documents, words)
            new = words if both else words[:0], gathered
        if step.original or step.smoothed != 1:
            for panel, original in zip(new, first, strict=True):
                share = 0.0 if original is None else step.original
                blend(panel, step.smoothed, panel if original is None else original, share)
        return new


Features = TfIdf | WordGraph
"""F, with a row for each document. The rows have a mean squared length of about 1."""
