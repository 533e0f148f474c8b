"""Made-up documents, and the graph of documents and words as dense float64 matrices."""

from collections import Counter

import numpy as np
import pandas as pd

TOPICS = ["food", "money", "sport"]


def topic_table(count=150, seed=0, topics=TOPICS):
    """A third of a document's words are those of its topic, such as `food3`."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        topic = topics[number % len(topics)]
        stems = rng.choice([topic, "any", "the"], rng.integers(8, 40), p=[0.35, 0.55, 0.1])
        words = [stem if stem == "the" else f"{stem}{rng.zipf(1.3) % 60}" for stem in stems]
        split = "test" if number >= 0.8 * count else "val" if number >= 0.6 * count else "train"
        rows.append((f"d{number}", " ".join(words), topic, split))
    return pd.DataFrame(rows, columns=["id", "text", "label", "split"])


def counts_of(documents, words):
    return np.array([[Counter(one)[word] for word in range(words)] for one in documents], float)


def pmi(documents, words, window=20):
    windows = [
        one[start : start + window]
        for one in documents
        if len(one)
        for start in range(max(len(one) - window, 0) + 1)
    ]
    has = (counts_of(windows, words) > 0).astype(float).reshape(-1, words)
    expected = np.outer(has.sum(0), has.sum(0))
    ratios = has.T @ has * len(windows) / np.maximum(expected, 1)
    return np.log(np.maximum(ratios, 1)) * (1 - np.eye(words))


def tf_idf(documents, words):
    counts = counts_of(documents, words)
    damped = (counts > 0) + np.log(np.maximum(counts, 1))
    return damped * np.log(len(counts) / np.maximum((counts > 0).sum(0), 1))


def normalised(documents, words):
    """S, with the words first."""
    edges = tf_idf(documents, words)
    none = np.zeros((len(documents), len(documents)))
    looped = np.block([[pmi(documents, words), edges.T], [edges, none]])
    looped += np.eye(len(looped))
    return looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1)))
