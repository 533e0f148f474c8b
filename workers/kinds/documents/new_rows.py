"""The new documents, as the gates read them: with no word, or none that the live version had."""

from collections.abc import Iterator

import numpy as np

from hopline._arrays import Int64s, Integers
from hopline.storage.graphs.graph import Graph
from hopline.workers.inference.gates.new_rows import KNOWN, UNSEEN, ColumnValues
from hopline.workers.kinds.documents.corpus import Corpus, load_words

_FIRST_WORDS = 100


class DocumentRows:
    times: Int64s | None = None

    def __init__(self, graph: Graph, old: Graph) -> None:
        self._graph, self._old, self.count = graph, old, graph.manifest.nodes

    def rows_before(self, rows: Int64s) -> Integers:
        return np.concatenate([*map(self._old.ids().find, self._graph.ids().batches(rows))])

    def columns(self, rows: Int64s) -> Iterator[ColumnValues]:
        corpus, values = Corpus.load(self._graph), np.full(len(rows), np.nan)
        known = load_words(self._old).find(load_words(self._graph).to_arrow()) >= 0
        for place, row in enumerate(rows):
            if len(words := corpus.tokens[corpus.starts[row] : corpus.starts[row + 1]]):
                values[place] = KNOWN if known[words[:_FIRST_WORDS]].any() else UNSEEN
        yield ColumnValues(self._old.manifest.column_with("feature") or "text", "text", values)
