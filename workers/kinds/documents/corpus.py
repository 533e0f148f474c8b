"""Documents as they are stored: each is a run of numbers, which stand for its words."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from hopline._arrays import Float32s, Int32s, Int64s
from hopline._native import frozen, native
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.backends.files import Files
from hopline.storage.graphs.graph import Graph

if TYPE_CHECKING:
    from hopline.workers.sparse.rows import Allocator


_ARRAYS = ("tokens", "starts", "frequencies")


@dataclass(frozen=True)
class Corpus:
    tokens: Int32s
    """The words of all the documents, end to end."""
    starts: Int64s
    """Where each document starts in `tokens`, and then their length."""
    frequencies: Int32s
    """The number of documents that have each word."""

    @classmethod
    def of(cls, tokens: Int32s, starts: Int64s, words: int) -> Self:
        tokens, starts = frozen(tokens), frozen(starts)
        every = frozen(np.arange(len(starts) - 1, dtype=np.int32))
        return cls(tokens, starts, frozen(_frequencies(tokens, starts, every, words)))

    @classmethod
    def load(cls, graph: Graph) -> Self:
        prefix = f"{graph.manifest.data}/corpus"
        return cls(*(arrays.load(graph.files, f"{prefix}/{name}") for name in _ARRAYS))

    def save(self, files: Files, data: str, words: IdIndex) -> None:
        words.save(files, f"{data}/words")
        for name in _ARRAYS:
            arrays.save(files, f"{data}/corpus/{name}", getattr(self, name))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def idf(self) -> Float32s:
        return np.log(len(self) / np.maximum(self.frequencies, 1)).astype(np.float32)

    def frequencies_in(self, rows: Int32s) -> Int32s:
        return _frequencies(self.tokens, self.starts, frozen(rows), len(self.frequencies))

    def only(self, rows: Int32s, numbers: Int32s, allocator: "Allocator") -> Self:
        """Some documents, with each word under its new number. One that has -1 is left out."""
        tokens = allocator.empty((int(np.diff(self.starts)[rows].sum()),), np.int32)
        starts = _renumber(self.tokens, self.starts, frozen(rows), frozen(numbers), tokens)
        return self.of(tokens[: starts[-1]], starts, int(numbers.max(initial=-1)) + 1)


def load_words(graph: Graph) -> IdIndex:
    """The text of each word. Those that are in the most documents come first."""
    return IdIndex.load(graph.files, f"{graph.manifest.data}/words")


@native
def _frequencies(tokens: Int32s, starts: Int64s, rows: Int32s, words: int) -> Int32s:
    frequencies, last = np.zeros(words, np.int32), np.full(words, -1, np.int32)
    for row in rows:
        for word in tokens[starts[row] : starts[row + 1]]:
            frequencies[word] += last[word] != row
            last[word] = row
    return frequencies


@native
def _renumber(
    tokens: Int32s, starts: Int64s, rows: Int32s, numbers: Int32s, kept: Int32s
) -> Int64s:
    new_starts, size = np.zeros(len(rows) + 1, np.int64), 0
    for place, row in enumerate(rows):
        for word in tokens[starts[row] : starts[row + 1]]:
            kept[size] = numbers[word]
            size += kept[size] >= 0
        new_starts[place + 1] = size
    return new_starts
