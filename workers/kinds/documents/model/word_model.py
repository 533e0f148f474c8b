"""A trained model as weights on words, which give any text its logits without the graph.

Let a hold (1 + log count) idf for a document's words, and d = 1 + sum(a) be its degree. At each hop
it gathers from its words, and keeps 1/d of what it had. So with K hops,

    logits = bias + sum over k < K of d^-(K - 1 - k) d^-1/2 a weight[k]

where weight[k] is what the words hold after k hops. With none, logits = bias + a weight[0] / |a|.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hopline._arrays import AnyArray, Float32s, Float64s, Int32s, Int64s
from hopline._native import frozen, native
from hopline.storage.arrays.ids import IdIndex
from hopline.workers.kinds.documents.corpus import Corpus

_INDEX = ("text", "offsets", "slots")


@dataclass(frozen=True)
class WordModel:
    """Its methods take `numbers`: the model's own number for each word of a corpus, or -1."""

    idf: Float32s
    weight: Float32s
    """Of shape (hops or 1, words, outputs)."""
    bias: Float32s
    hops: int

    @classmethod
    def load(cls, weights: dict[str, AnyArray], hops: int) -> tuple[Self, IdIndex]:
        """Also gives the text of its words."""
        text, offsets, slots = (weights[f"word_{name}"] for name in _INDEX)
        words = IdIndex(text, offsets, slots)
        return cls(weights["idf"], weights["weight"], weights["bias"], hops), words

    def stored(self, words: IdIndex) -> dict[str, AnyArray]:
        index = {f"word_{name}": getattr(words, name) for name in _INDEX}
        return {"idf": self.idf, "weight": self.weight, "bias": self.bias, **index}

    def logits(self, corpus: Corpus, rows: Int32s, numbers: Int32s) -> Float32s:
        """Those of some documents, before calibration."""
        arrays = map(frozen, (rows, numbers, self.idf, self.weight))
        return np.asarray(_logits(corpus.tokens, corpus.starts, self.hops, *arrays) + self.bias)

    def contributions(
        self, corpus: Corpus, row: int, numbers: Int32s, output: int
    ) -> tuple[Int32s, Float64s]:
        """One document's distinct words that the model has, and what each adds to a logit."""
        own = numbers[corpus.tokens[corpus.starts[row] : corpus.starts[row + 1]]]
        words, counts = np.unique(own[own >= 0], return_counts=True)
        amounts = np.asarray((1 + np.log(counts)) * self.idf[words], np.float64)
        factors = _factors(amounts, self.hops)
        return words, amounts * (factors @ self.weight[:, words, output])


@native
def _factors(amounts: Float64s, hops: int) -> Float64s:
    """For each table of the weights."""
    if hops == 0:
        length = np.sqrt((amounts * amounts).sum())
        return np.full(1, 1 / length if length else 0.0)
    return np.asarray((1 + amounts.sum()) ** (np.arange(hops) - hops + 0.5))


@native
def _logits(
    tokens: Int32s,
    starts: Int64s,
    hops: int,
    rows: Int32s,
    numbers: Int32s,
    idf: Float32s,
    weight: Float32s,
) -> Float32s:
    logits, total = np.empty((len(rows), weight.shape[2]), np.float32), np.empty(weight.shape[2])
    for place, row in enumerate(rows):
        own = np.sort(numbers[tokens[starts[row] : starts[row + 1]]])
        counts, size = np.zeros(len(own)), 0
        for word in own[np.searchsorted(own, 0) :]:
            if size == 0 or own[size - 1] != word:
                own[size] = word
                size += 1
            counts[size - 1] += 1
        amounts = (1 + np.log(counts[:size])) * idf[own[:size]]
        total[:] = 0
        for table, factor in enumerate(_factors(amounts, hops)):
            for at in range(size):
                share, values = factor * amounts[at], weight[table, own[at]]
                for output in range(len(total)):
                    total[output] += share * values[output]
        for output in range(len(total)):
            logits[place, output] = total[output]
    return logits
