"""The edges, the operator and the minimiser, against dense matrices and scikit-learn."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.workers.ingest.labels.distinct import DistinctLabels
from hopline.workers.kinds.documents.corpus import Corpus
from hopline.workers.kinds.documents.features.matrices import Matrix, count_matrices
from hopline.workers.kinds.documents.features.pmi import word_pairs
from hopline.workers.kinds.documents.features.word_graph import TfIdf, WordGraph
from hopline.workers.kinds.documents.model.dual import DualMinimiser
from hopline.workers.kinds.documents.model.word_model import WordModel
from hopline.workers.kinds.documents.words import words_of
from hopline.workers.models.tasks import TASKS
from hopline.workers.sparse.formulas import filter_steps
from hopline.workers.sparse.rows import Allocator
from tests import texts

WORDS = 30
RNG = np.random.default_rng(0)
DOCUMENTS = [(RNG.zipf(1.2, size) % WORDS).tolist() for size in [0, 1, *RNG.integers(2, 60, 38)]]
SHARES = RNG.normal(size=(len(DOCUMENTS), 8)).astype(np.float32)


def corpus_of(documents):
    tokens = np.array([word for one in documents for word in one], np.int32)
    return Corpus.of(tokens, np.cumsum([0, *map(len, documents)]), WORDS)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


def logits_by_words(features, corpus, hops):
    weight = np.stack([panel.copy() for panel in features.word_weights(SHARES)])
    model = WordModel(corpus.idf(), weight, np.zeros(8, np.float32), hops)
    rows, numbers = (np.arange(size, dtype=np.int32) for size in (len(corpus), WORDS))
    return model.logits(corpus, rows, numbers)


@settings(max_examples=60)
@given(st.lists(st.lists(st.integers(0, WORDS - 1), max_size=70), min_size=1, max_size=6))
@pytest.mark.parametrize("free_bytes", [0, 1 << 20])
def test_words_are_linked_by_their_positive_pmi_in_windows_of_20(context, free_bytes, documents):
    indptr, indices, weights = word_pairs(context, corpus_of(documents), Allocator(free_bytes))
    found = sparse.csr_array((weights, indices, indptr), (WORDS, WORDS)).toarray()
    np.testing.assert_allclose(found, texts.pmi(documents, WORDS), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "powers"),
    [
        ({"hops": 1}, [0, 1]),
        ({"hops": 2}, [0, 0, 1]),
        ({"hops": 3}, [0, 0, 0, 1]),
        ({"hops": 2, "filter": "ppr", "alpha": 0.2}, [0.2, 0.16, 0.64]),
        ({"hops": 3, "filter": "average", "alpha": 0.1}, [0.1, 0.3, 0.3, 0.3]),
    ],
)
def test_the_features_are_the_standardised_rows_of_the_filtered_s(context, options, powers):
    corpus, allocator = corpus_of(DOCUMENTS), Allocator(1 << 20)
    pairs = Matrix(word_pairs(context, corpus, allocator), 2)
    hashes = np.random.default_rng(1).integers(2**64, size=len(corpus), dtype=np.uint64)
    steps = filter_steps(PropagationSpec(**options))
    graph = WordGraph(*count_matrices(corpus, allocator, 2), pairs, steps, hashes)

    s = texts.normalised(DOCUMENTS, WORDS)
    beyond_loops = (
        share * (np.linalg.matrix_power(s, hop) - np.diag(np.diag(s) ** hop))
        for hop, share in enumerate(powers)
    )
    rows, scales = sum(beyond_loops)[WORDS:], np.concatenate(graph.scales)
    expected = (rows * scales) @ rows.T @ SHARES
    assert_close(graph.similarities(SHARES), expected)
    assert_close(logits_by_words(graph, corpus, options["hops"]), expected)
    variances = (rows.var(0) * scales)[scales > 0] * (scales > 0).sum()
    assert variances.min() > 0.3 and variances.max() < 2.5


def test_without_hops_the_features_are_tf_idf_of_length_1():
    corpus, rows = corpus_of(DOCUMENTS), texts.tf_idf(DOCUMENTS, WORDS)
    rows[1:] /= np.linalg.norm(rows[1:], axis=1, keepdims=True)
    features = TfIdf(*count_matrices(corpus, Allocator(1 << 20), 2))
    assert_close(features.similarities(SHARES), rows @ rows.T @ SHARES)
    assert_close(logits_by_words(features, corpus, 0), rows @ rows.T @ SHARES)


def test_the_minimiser_finds_scikit_learns_model_for_each_l2_in_turn():
    rng = np.random.default_rng(2)
    labels = rng.choice(3, 80, p=[0.6, 0.3, 0.1]).astype(np.int32)
    rows = 1 + (rng.normal(size=(80, 200)) + 0.3 * rng.normal(size=(3, 200))[labels]) / 14
    task = TASKS["classification"](DistinctLabels(pa.array(["a", "b", "c"])), ModelSpec())
    task.prepare(labels, None)
    kernel = rows @ rows.T
    minimiser = DualMinimiser(lambda shares: (kernel @ shares).astype(np.float32), task, labels)
    for l2 in (1e-2, 1e-3):
        solution, stopped = minimiser.solve(l2, 1e-8, 500)
        peer = LogisticRegression(C=1 / (80 * l2), tol=1e-10, max_iter=5000).fit(rows - 1, labels)
        assert stopped == "converged"
        np.testing.assert_allclose(solution.shares.T @ rows, peer.coef_, atol=0.01)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It's 9 o'clock, U.S.-made!", ["it", "s", "9", "o", "clock", "u", "s", "made"]),
        ("Cafe\u0301 CAFÉ \ufb01ne \uff21\uff22", ["café", "café", "fine", "ab"]),
        ("Привет — мир", ["привет", "мир"]),
        ("東京へ go", ["東", "京", "へ", "go"]),
        ("กินข", ["กิ", "น", "ข"]),
        (" ... ", []),
        (None, []),
    ],
)
def test_words_are_runs_of_letters_and_digits_in_one_spelling(text, words):
    assert words_of(pa.array([text], pa.string()))[0].to_pylist() == words
