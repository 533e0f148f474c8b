"""Label features against a count of walks, and the ways in which a label could leak."""

import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import hopline
from hopline.storage.arrays import panels
from hopline.workers.kinds.edge_list.ingest import adjacency
from hopline.workers.propagate import label_features
from tests import oracle

QUICK = {"model": "linear", "label_features": True, "epochs": 1, "l2": 1.0}


def random_graph(rng, nodes, edges, weighted=True):
    ends = rng.integers(nodes, size=edges), (rng.random(edges) ** 2 * nodes).astype(int)
    links = pd.DataFrame(dict(zip(["source", "target"], ends, strict=True)))
    if weighted:
        links["weight"] = (10 ** rng.uniform(-3, 3, edges)).astype(np.float32)
    split = np.resize(["train", "train", "val", "train", "test"], nodes)
    return pd.DataFrame({"id": range(nodes), "x": rng.normal(size=nodes), "split": split}), links


def features(result):
    """The label features of a run on one column, in the order of the ids."""
    ids, values = oracle.read_features(result)
    sides = 2 if result["features"]["propagation"]["direction"] == "both" else 1
    return values[np.argsort([*map(int, ids)]), sides:]


def by_walks(a, y, train, owners):
    np.fill_diagonal(a, 0)
    elsewhere = (owners[:, None] != owners) & train
    with np.errstate(invalid="ignore"):
        walks = [a * elsewhere, a @ a * elsewhere]
        return np.hstack([w @ y / w.sum(1, keepdims=True) for w in walks])


@pytest.mark.slow
@settings(max_examples=20)
@given(
    st.integers(0, 2**32),
    st.sampled_from([50, 400]),
    st.sampled_from(["two", "many", "multilabel", "regression"]),
    st.sampled_from([None, "in", "out", "both"]),
    st.booleans(),
    st.booleans(),
    st.sampled_from([9, 1]),
)
def test_label_features_are_means_over_walks(seed, edges, kind, direction, weighted, grouped, slab):
    assert_means_over_walks(seed, edges, kind, direction, weighted, grouped, slab)


def test_walks_that_end_in_a_nodes_group_are_taken_off():
    assert_means_over_walks(0, 400, "two", "both", weighted=True, grouped=True, slab=1)


def assert_means_over_walks(seed, edges, kind, direction, weighted, grouped, slab):
    rng = np.random.default_rng(seed)
    nodes, links = random_graph(rng, 80, edges, weighted)
    owners = np.append(np.arange(40), rng.integers(40, size=40)) if grouped else np.arange(80)
    if kind == "regression":
        labels = rng.normal(5, 2, 80).astype(np.float32)
        y = labels[:, None].astype(float)
    elif kind == "multilabel":
        y = (rng.random((80, 3)) < 0.5) | np.eye(3, dtype=bool)[np.arange(80) % 3]
        labels = np.array(["|".join(np.array([*"abc"])[row]) for row in y])
    else:
        count = 2 if kind == "two" else 17
        codes = np.zeros(80, int)
        codes[nodes["split"] == "train"] = np.arange(48) % count
        labels, y = np.array([f"c{code:02}" for code in codes]), np.eye(count)[codes]
    nodes = nodes.assign(label=labels[owners], split=nodes["split"].to_numpy()[owners])
    options = QUICK | {"directed": direction is not None, "direction": direction or "in"}
    options["task"] = kind if kind in ("multilabel", "regression") else "classification"
    if grouped:
        nodes["owner"], options["group_column"] = owners, "owner"
    plan_sweep = label_features.plan_sweep
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.setattr(panels, "MAX_BLOCK_ROWS", 30)
        patch.setattr(adjacency, "BLOCK_ENTRIES", 150)
        patch.setattr(
            label_features, "plan_sweep", lambda *a: replace(plan_sweep(*a), slab_blocks=slab)
        )
        actual = features(hopline.open(folder).run("g", edges=links, nodes=nodes, **options))

    listed = zip(links["source"], links["target"], links.get("weight", [1] * edges), strict=True)
    a = oracle.merged_adjacency(80, listed, direction is not None, "max").toarray().astype(float)
    sides = {"out": [a.T], "both": [a, a.T]}.get(direction, [a])
    train = (nodes["split"] == "train").to_numpy()
    expected = np.hstack([by_walks(side.copy(), y[owners], train, owners) for side in sides])
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_no_bit_of_a_nodes_features_depends_on_its_own_label(session, task):
    rng = np.random.default_rng(0)
    nodes, links = random_graph(rng, 60, 90)
    labels = rng.integers(2, size=60) * (1.7 if task == "regression" else 1)
    options = QUICK | {"edges": links, "task": task}
    before = features(session.run("g", nodes=nodes.assign(label=labels), **options))
    for node in (0, 1, 3, 5, 6):
        changed = labels.copy()
        changed[node] = labels.max() - labels[node]
        after = features(session.run("g", nodes=nodes.assign(label=changed), **options))
        np.testing.assert_array_equal(after[node], before[node])
        assert not np.array_equal(after, before, equal_nan=True)


def test_random_labels_give_chance_on_the_training_nodes(session):
    rng = np.random.default_rng(1)
    nodes, links = random_graph(rng, 5000, 15_000, weighted=False)
    nodes["label"] = rng.integers(2, size=len(nodes))
    values = features(session.run("g", edges=links, nodes=nodes, **QUICK))
    for column in values.T:
        rows = (nodes["split"] == "train") & ~np.isnan(column)
        assert roc_auc_score(nodes["label"][rows], column[rows]) == pytest.approx(0.5, abs=0.035)


def test_other_splits_labels_change_no_feature_and_test_labels_no_prediction(session):
    rng = np.random.default_rng(2)
    nodes, links = random_graph(rng, 400, 2000)
    nodes["label"] = (nodes["x"] > 0).astype(int)

    def run(*shuffled):
        labels, rows = nodes["label"].to_numpy().copy(), nodes["split"].isin(shuffled)
        labels[rows] = rng.permutation(labels[rows])
        options = {"model": "trees", "label_features": True, "epochs": 20, "keep_column": "x"}
        result = session.run("g", edges=links, nodes=nodes.assign(label=labels), **options)
        found = session.predict("g", [str(node) for node in range(400)])["predictions"]
        return result["features"]["key"], found

    key, predictions = run()
    assert run("test") == (key, predictions)
    assert run("val", "test")[0] == key
    assert run("train")[0] != key
