"""One vocabulary's graph, and linear models fitted to its documents' features."""

from dataclasses import replace

import numpy as np

from hopline._arrays import Float32s, Floats, Int32s, slices
from hopline.workers.kinds.documents.corpus import Corpus
from hopline.workers.kinds.documents.features.matrices import Matrix, count_matrices, empty_panel
from hopline.workers.kinds.documents.features.pmi import word_pairs
from hopline.workers.kinds.documents.features.word_graph import (
    PANEL_WIDTH,
    Features,
    TfIdf,
    WordGraph,
)
from hopline.workers.kinds.documents.model.dual import DualMinimiser, Solution
from hopline.workers.kinds.documents.model.word_model import WordModel
from hopline.workers.models.examples import SplitExamples
from hopline.workers.models.fitting import ModelInput
from hopline.workers.models.tasks.base import Task
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.sparse.formulas import filter_steps
from hopline.workers.sparse.packing import padded_width
from hopline.workers.sparse.rows import Allocator


class Regression:
    """`seen` are the documents in the graph, and `train` is among them."""

    def __init__(
        self,
        model_input: ModelInput,
        corpus: Corpus,
        seen: Int32s,
        numbers: Int32s,
        train: SplitExamples,
    ) -> None:
        context, propagation = model_input.context, model_input.propagation
        allocator, self._hops = Allocator(model_input.spare_bytes), propagation.hops
        own = corpus.only(seen, numbers, allocator)
        counts = count_matrices(own, allocator, context.cores)
        self._features: Features
        if self._hops:
            pairs = Matrix(word_pairs(context, own, allocator), context.cores)
            hashes = model_input.graph.ids().hashes(model_input.spec.seed)[seen]
            self._features = WordGraph(*counts, pairs, filter_steps(propagation), hashes)
        else:
            self._features = TfIdf(*counts)
        self._corpus, self._numbers, self._train, self._idf = corpus, numbers, train, own.idf()
        self._places, self._documents = np.searchsorted(seen, train.rows), len(seen)
        self._weight = allocator.empty((self._hops or 1, len(self._idf), model_input.outputs))
        self._panels = [*slices(model_input.outputs, PANEL_WIDTH)]
        self._progress = context.progress
        self.words, self.edges, self.passes = len(self._idf), self._features.edges, 0

    def minimiser(self, task: Task, start: Solution | None) -> DualMinimiser:
        self._progress.start("Fitting", 0)
        return DualMinimiser(self._similarities, task, self._train.targets, start)

    def model(self, solution: Solution) -> WordModel:
        """Its weights are overwritten by the next call."""
        for columns in self._panels:
            shares = solution.shares[:, columns]
            for hop, panel in enumerate(self._features.word_weights(self._panel(shares))):
                self._weight[hop, :, columns] = panel[:, : shares.shape[1]]
        model = WordModel(self._idf, self._weight, np.zeros(1, np.float32), self._hops)
        mean = model.logits(self._corpus, self._train.rows, self._numbers).mean(0, np.float64)
        return replace(model, bias=(solution.mean - mean).astype(np.float32))

    def logits(self, solution: Solution, rows: Int32s) -> Float32s:
        return self.model(solution).logits(self._corpus, rows, self._numbers)

    def _similarities(self, shares: Floats) -> Floats:
        result = np.empty(shares.shape, np.float32)
        for columns in self._panels:
            checkpoint()
            own = shares[:, columns]
            product = self._features.similarities(self._panel(own))
            result[:, columns] = product[self._places, : own.shape[1]]
        self.passes += 1
        self._progress.advance()
        return result

    def _panel(self, shares: Floats) -> Float32s:
        panel = empty_panel(self._documents, padded_width(shares.shape[1]))
        panel[:] = 0
        panel[self._places, : shares.shape[1]] = shares
        return panel
