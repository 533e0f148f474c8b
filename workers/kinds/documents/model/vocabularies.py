"""Which words a model uses: with or without stop words, and down to how rare a word."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hopline._arrays import Int32s
from hopline.storage.arrays.ids import IdIndex
from hopline.workers.kinds.documents.words import STOP_WORDS


class Vocabulary(NamedTuple):
    stop_words: bool
    """Whether they are kept."""
    least_documents: int


EVERY_WORD = Vocabulary(True, 1)
_FIRST = Vocabulary(False, 3)


class Vocabularies:
    """The choices for one set of documents, in which each word has its `frequencies`."""

    def __init__(self, words: IdIndex, frequencies: Int32s, documents: int) -> None:
        self._frequencies, self._stop = frequencies, frequencies > documents / 2
        listed = words.find_text(STOP_WORDS)
        self._stop[listed[listed >= 0]] = True

    def numbers(self, vocabulary: Vocabulary) -> Int32s:
        """Each word's place among those that are kept, or -1."""
        kept = self._frequencies >= vocabulary.least_documents
        kept &= ~self._stop | vocabulary.stop_words
        return np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)

    def search(self, loss: Callable[[Vocabulary], float]) -> Vocabulary:
        """Settle the stop words, and then the rare ones. No set of words is tried twice."""
        losses: dict[Vocabulary, float] = {}
        seen = {bytes(len(self._stop))}

        def best_after(*candidates: Vocabulary) -> Vocabulary:
            for candidate in candidates:
                if (kept := (self.numbers(candidate) >= 0).tobytes()) not in seen:
                    seen.add(kept)
                    losses[candidate] = loss(candidate)
            return min(losses, key=losses.__getitem__, default=EVERY_WORD)

        stop_words = best_after(_FIRST, _FIRST._replace(stop_words=True)).stop_words
        best = best_after(Vocabulary(stop_words, 1))
        return best if best.least_documents == 1 else best_after(Vocabulary(stop_words, 8))
