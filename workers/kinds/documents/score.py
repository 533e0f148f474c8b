"""Scores of new texts, and explanations by words. Neither needs the graph's edges."""

from functools import cached_property

import numpy as np

from hopline._arrays import Int32s
from hopline.errors import InputError
from hopline.specs.answering import NewNodes
from hopline.specs.graph import GraphSpec
from hopline.storage.models.model import Model
from hopline.workers.inference.kind import Contributions, Edge, EdgeAllowance, Scored
from hopline.workers.inference.request_rows import RequestTable
from hopline.workers.kinds.documents.corpus import Corpus, load_words
from hopline.workers.kinds.documents.model.word_model import WordModel
from hopline.workers.kinds.documents.words import corpus_of
from hopline.workers.tables.bad_values import BadValueError, quote


class DocumentAnswers:
    why_not_explainable: str | None = None

    def __init__(self, model: Model) -> None:
        self._manifest, self._graph = manifest, graph = model.manifest, model.graph()
        self._model, self._words = WordModel.load(model.weights(), manifest.propagation["hops"])
        self._offsets = np.array(manifest.offsets or [0.0] * len(manifest.classes))
        self._ids = graph.ids()
        spec, roles = GraphSpec.parse(graph.manifest.options), ["id", "label", "split", "text"]
        self._table = RequestTable(graph.manifest, "documents", spec, roles, noun="node")

    def score(self, request: NewNodes, allowance: EdgeAllowance) -> Scored:
        """With the word statistics as trained, so no text changes another's prediction."""
        if request.known:
            raise InputError("A document is scored by its text alone. Give it under nodes.")
        if request.edges:
            raise InputError("A document is linked by its words. Leave the edges out.")
        nodes = self._table.read(request.nodes)
        ids = nodes.new_ids(self._ids)
        try:
            corpus, words = corpus_of(nodes.of_role("text"))
        except BadValueError as error:
            raise InputError(f"Document {quote(ids[error.position])}: {error.reason}") from None
        allowance.spend(int(corpus.frequencies.sum()) * len(self._model.weight))
        rows = np.arange(len(ids), dtype=np.int32)
        logits = self._model.logits(corpus, rows, self._words.find(words))
        return Scored(ids, logits / self._manifest.temperature + self._offsets, [])

    def contributions(self, row: int, output: int, allowance: EdgeAllowance) -> Contributions:
        """The features are the document's words, so the only node is the document itself."""
        corpus, numbers = self._stored
        words, amounts = self._model.contributions(corpus, row, numbers, output)
        temperature = self._manifest.temperature
        return Contributions(
            self._ids.to_arrow()[row : row + 1],
            amounts.sum(keepdims=True) / temperature,
            np.zeros(1, np.int64),
            self._words.take(words).to_pylist(),
            amounts / temperature,
            float(self._model.bias[output] / temperature + self._offsets[output]),
        )

    def links(self, ids: list[str]) -> list[Edge]:
        """No edge joins two documents."""
        return []

    @cached_property
    def _stored(self) -> tuple[Corpus, Int32s]:
        return Corpus.load(self._graph), self._words.find(load_words(self._graph).to_arrow())
