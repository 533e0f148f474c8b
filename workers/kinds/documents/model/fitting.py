"""Training on documents: choosing the words and the L2, and the logits of every document."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from hopline._arrays import Float32s, Int32s
from hopline.errors import InputError
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.arrays.panels import create_panels
from hopline.storage.models.training import Training
from hopline.workers.kinds.documents.corpus import Corpus, load_words
from hopline.workers.kinds.documents.model.dual import Solution
from hopline.workers.kinds.documents.model.regression import Regression
from hopline.workers.kinds.documents.model.word_model import WordModel
from hopline.workers.kinds.documents.words import STOP_WORDS
from hopline.workers.models.examples import SplitExamples
from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.linear.l2_search import L2Search, l2_grid
from hopline.workers.models.model_type import scoring_bytes
from hopline.workers.models.ties import WORST, Cost, beats, best_of
from hopline.workers.runtime.heap import release_memory
from hopline.workers.runtime.memory import Need
from hopline.workers.tables.arrow import from_numpy

L2_RANGE = 2, -6
"""In half powers of ten, over the number of training documents, whose features have a squared
length of about 1."""
LEAST_GAIN = 2e-3
"""A smaller relative fall of the validation loss doesn't pay for a weaker L2."""
TOLERANCE, SEARCH_TOLERANCE = 1e-5, 1e-3
_STEPS = 500


class Vocabulary(NamedTuple):
    """Which words a model uses: with or without stop words, and down to how rare a word."""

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

    def search(self, loss: Callable[[Vocabulary], Cost]) -> Vocabulary:
        """Settle the stop words, and then the rare ones. No set of words is tried twice."""
        losses: dict[Vocabulary, Cost] = {}
        seen = {bytes(len(self._stop))}

        def best_after(*candidates: Vocabulary) -> Vocabulary:
            for candidate in candidates:
                if (kept := (self.numbers(candidate) >= 0).tobytes()) not in seen:
                    seen.add(kept)
                    losses[candidate] = loss(candidate)
            return best_of(losses, losses.__getitem__) if losses else EVERY_WORD

        stop_words = best_after(_FIRST, _FIRST._replace(stop_words=True)).stop_words
        best = best_after(Vocabulary(stop_words, 1))
        return best if best.least_documents == 1 else best_after(Vocabulary(stop_words, 8))


@dataclass(frozen=True)
class _Trial:
    vocabulary: Vocabulary
    l2: float
    solution: Solution | None = None
    validation: Float32s | None = None
    cost: Cost = WORST
    """As `Task.validation_cost` gives it."""


def fit(problem: Problem) -> Fit:
    with threadpool_limits(1, "blas"):
        return _Fitter(problem).fit()


def predict(model_input: ModelInput, weights: Weights) -> Outputs:
    graph, context = model_input.graph, model_input.context
    model, words = WordModel.load(weights, model_input.propagation.hops)
    corpus, numbers = Corpus.load(graph), words.find(load_words(graph).to_arrow())
    logits = create_panels(
        graph.files, f"{model_input.scratch}/logits", len(corpus), model_input.outputs
    )

    def score(block: int) -> None:
        span = logits.span(block)
        rows = np.arange(span.start, span.stop, dtype=np.int32)
        logits.write_block(block, model.logits(corpus, rows, numbers))

    need = Need(2 * scoring_bytes(len(corpus), model_input.outputs, model_input.outputs))
    tasks = [partial(score, block) for block in range(logits.grid[0])]
    context.here().run("Weighing words", tasks, context.budget.tasks_at_once(need))
    return Outputs(logits)


class _Fitter:
    def __init__(self, problem: Problem) -> None:
        self._input, self._examples = model_input, examples = problem.train, problem.examples
        self._corpus, self._words = Corpus.load(model_input.graph), load_words(model_input.graph)
        every = np.arange(len(self._corpus), dtype=np.int32)
        self._seen = examples.train.rows if model_input.spec.inductive else every
        if not np.diff(self._corpus.starts)[examples.train.rows].any():
            raise InputError("No training document has a word. Check --text-column.")
        frequencies = self._corpus.frequencies_in(self._seen)
        self._vocabularies = Vocabularies(self._words, frequencies, len(self._seen))
        self._val = examples.val.take(examples.calibration_sample)
        grid = l2_grid(1 / len(examples.train), *L2_RANGE)
        self._grid = grid if model_input.spec.l2 is None else [model_input.spec.l2]
        self._steps = model_input.spec.epochs or _STEPS
        self._best = _Trial(EVERY_WORD, self._grid[len(self._grid) // 3])
        if first := problem.first_fit:
            chosen = Vocabulary(*(getattr(first, name) for name in Vocabulary._fields))
            assert first.l2 is not None
            self._best = _Trial(chosen, first.l2)
        self._tried: list[dict[str, Any]] = []
        self._passes = 0

    def fit(self) -> Fit:
        examples, spec = self._examples, self._input.spec
        if len(self._val):
            self._vocabularies.search(self._try)
        best, train, start = self._best, examples.train, self._best.solution
        # The table gave those documents for training. They were only borrowed, to choose on.
        refit = start is not None and examples.stand_in and not spec.inductive
        if start and refit:
            train, start = _joined(train, examples.val, start)
        regression = self._regression(best.vocabulary, train)
        minimiser = regression.minimiser(examples.task, start)
        solution, stopped = minimiser.solve(best.l2, TOLERANCE, self._steps)
        kept = from_numpy(self._vocabularies.numbers(best.vocabulary) >= 0)
        words = IdIndex.build(self._words.to_arrow().filter(kept))[0]
        training = {
            "optimizer": "lbfgs",
            "l2": best.l2,
            "passes": self._passes + regression.passes,
            "stopped": stopped,
            **best.vocabulary._asdict(),
            "words": regression.words,
            "edges": regression.edges,
            "refitted": refit,
            "word_search": self._tried,
            "l2_search": [
                {key: row[key] for key in ("l2", "score", "loss")}
                for row in self._tried
                if spec.l2 is None and row.items() >= best.vocabulary._asdict().items()
            ],
        }
        weights = regression.model(solution).stored(words)
        validation = best.validation if refit else None
        return Fit(weights, Training.model_validate(training), validation, refit)

    def _try(self, vocabulary: Vocabulary) -> Cost:
        """The least cost of these words, for an L2 that walks downhill from the best so far."""
        task = self._examples.task
        regression = self._regression(vocabulary, self._examples.train)
        minimiser = regression.minimiser(task, self._best.solution)

        def fit_with(l2: float) -> tuple[Solution, Float32s]:
            solution, _ = minimiser.solve(l2, SEARCH_TOLERANCE, self._steps)
            return solution, regression.logits(solution, self._val.rows)

        search = L2Search(task, self._val.targets, fit_with, 1, LEAST_GAIN)
        place = self._grid.index(self._best.l2)
        first = search.attempt(self._grid[place])
        best = search.walk(first, self._grid[place + 1 :])
        if best is first:
            best = search.walk(first, reversed(self._grid[:place]))
        words = vocabulary._asdict() | {"words": regression.words}
        self._tried += [words | measures for measures in search.tried]
        self._passes += regression.passes
        if beats(best.cost, self._best.cost):
            self._best = _Trial(vocabulary, best.l2, best.result, best.logits, best.cost)
        return best.cost

    def _regression(self, vocabulary: Vocabulary, train: SplitExamples) -> Regression:
        release_memory()
        numbers = self._vocabularies.numbers(vocabulary)
        return Regression(self._input, self._corpus, self._seen, numbers, train)


def _joined(
    train: SplitExamples, val: SplitExamples, solution: Solution
) -> tuple[SplitExamples, Solution]:
    """Both as one split, and the same model as shares of that."""
    rows, targets = np.concatenate([train.rows, val.rows]), np.append(train.targets, val.targets)
    order = np.argsort(rows)
    shares = np.pad(solution.shares, ((0, len(val)), (0, 0)))
    return SplitExamples(rows[order], targets[order]), Solution(shares[order], solution.mean)
