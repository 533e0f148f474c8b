"""Trees: every task, Shapley values against their definition, and a sample where rows don't fit."""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from math import comb

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from hopline.workers.models.examples import SplitExamples
from hopline.workers.models.trees import memory
from hopline.workers.models.trees.boosting import at_most
from tests import oracle

NODES = 900
RNG = np.random.default_rng(0)
X = RNG.normal(size=(NODES, 3))
EDGES = pd.DataFrame({"source": np.arange(NODES), "target": RNG.permutation(NODES)})
CORNER, BAND = (X[:, 0] > 0) & (X[:, 1] > 0), np.abs(X[:, 1]) > 0.7


def run(session, label, **options):
    nodes = pd.DataFrame(X, columns=["a", "b", "idle"]).assign(id=np.arange(NODES), label=label)
    options = {"model": "trees", "filter": "power", "hops": 0, "workers": 1} | options
    return session.run("g", nodes=nodes, edges=EDGES, **options)


def booster(store):
    return lightgbm.Booster(model_str=store.model("g").weights()["trees0"].tobytes().decode())


@pytest.mark.parametrize(
    ("task", "label"),
    [
        ("classification", CORNER + 2 * BAND),
        (
            "multilabel",
            [["all"] + ["corner"] * int(c) + ["band"] * int(b) for c, b in np.c_[CORNER, BAND]],
        ),
        ("regression", 1000 + 50 * (CORNER + 2.0 * BAND)),
        ("regression", np.c_[CORNER, BAND].astype(float).tolist()),
    ],
    ids=["classes", "labels", "number", "vector"],
)
def test_trees_learn_every_task_and_name_the_features_that_they_use(session, task, label):
    model = run(session, label, task=task, learning_rate=0.3)["model"]
    assert model["metrics"]["test"]["score"] > 0.95
    shares = {one["feature"]: one["importance"] for one in model["training"]["importance"]}
    assert shares["a"] + shares["b"] > 0.99


def test_the_stored_text_gives_the_predictions_in_lightgbm_itself(session, store):
    result = run(session, CORNER ^ (RNG.random(NODES) < 0.1))
    assert result["model"]["training"]["stopped"] == "validation"
    ids, rows = oracle.read_features(result)
    log_odds = booster(store).predict(rows, raw_score=True) / result["model"]["temperature"]
    found = [one["probabilities"]["true"] for one in session.predict("g", ids)["predictions"]]
    np.testing.assert_allclose(found, expit(log_odds), atol=1e-6)


def expected_output(node, row, known):
    """A tree's mean output over its training rows, given the features that are `known`."""
    if "leaf_value" in node:
        return node["leaf_value"]
    sides = [node["left_child"], node["right_child"]]
    if node["split_feature"] in known:
        right = row[node["split_feature"]] > node["threshold"]
        return expected_output(sides[int(right)], row, known)
    counts = [side.get("internal_count", side.get("leaf_count")) for side in sides]
    return np.average([expected_output(side, row, known) for side in sides], weights=counts)


def test_explain_gives_shapley_values(session, store):
    result = run(session, 3.0 * CORNER + X[:, 1], task="regression", epochs=10)
    trees = [tree["tree_structure"] for tree in booster(store).dump_model()["tree_info"]]
    ids, rows = oracle.read_features(result)

    def worth(*known):
        total = sum(expected_output(tree, rows[7], known) for tree in trees)
        return total / result["model"]["temperature"]

    found = session.explain("g", ids[7], top=0)
    shares = {one["feature"]: one["contribution"] for one in found["features"]}
    for place, name in enumerate(["a", "b", "idle"]):
        others = [known for size in range(3) for known in combinations({0, 1, 2} - {place}, size)]
        gains = [(worth(place, *known) - worth(*known)) / comb(2, len(known)) for known in others]
        assert shares[name] == pytest.approx(sum(gains) / 3, abs=1e-6)
    assert found["logit"] == pytest.approx(found["prediction"]["value"], abs=1e-5)
    assert [one["node"] for one in found["nodes"]] == [ids[7]]


def test_a_sample_keeps_a_rare_class_whole_and_each_class_at_its_weight():
    targets = np.repeat(np.arange(3, dtype=np.int32), [5000, 20, 1000])
    sample, weights = at_most(420, SplitExamples(np.arange(len(targets)), targets), True, 0)
    assert np.bincount(sample.targets).tolist() == [200, 20, 200]
    np.testing.assert_allclose(np.bincount(sample.targets, weights), [5000, 20, 1000])


def test_with_too_many_rows_for_the_budget_trees_learn_from_a_sample(session, monkeypatch):
    monkeypatch.setattr(memory, "MINIMUM_ROWS", 100)
    monkeypatch.setattr(memory, "row_bytes", lambda shape: 2 << 20)
    model = run(session, CORNER, memory="1GiB")["model"]
    assert 100 < model["training"]["sampled_rows"] < 400
    assert model["metrics"]["test"]["roc_auc"] > 0.98


def test_compare_takes_trees(session):
    run(session, BAND, model="linear", keep_column="b")
    linear, trees = session.compare("g", models=["linear", "trees"], workers=1)["models"]
    assert trees["metrics"]["test"]["roc_auc"] > 0.99 > 0.7 > linear["metrics"]["test"]["roc_auc"]


def test_lightgbm_prints_nothing_into_the_json_of_a_large_fit(session, monkeypatch, capfd):
    monkeypatch.setattr(memory, "sample_rows", lambda columns: 50)
    with ThreadPoolExecutor(1) as fresh:  # LightGBM keeps a level of logging for each thread
        fresh.submit(run, session, CORNER, epochs=5, workers=2).result()
    assert capfd.readouterr().out == ""


def run_on(session, values, label, **options):
    nodes = pd.DataFrame(values).add_prefix("x").assign(id=np.arange(len(label)), label=label)
    options |= {"model": "trees", "hops": 0, "task": "regression", "workers": 1}
    return session.run("g", nodes=nodes, edges=EDGES[:0], **options)["model"]


@pytest.mark.parametrize("seed", range(3))
def test_a_round_that_is_offered_no_useful_column_does_not_end_the_fit(session, seed):
    values = np.c_[X[:, :2], np.eye(NODES, 6) + np.eye(NODES, 6, -6)]
    model = run_on(session, values, X[:, 0] + X[:, 1], seed=seed, learning_rate=0.15)
    assert model["metrics"]["test"]["r2"] > 0.97


def test_trees_converge_where_no_column_can_be_split_on(session):
    model = run_on(session, np.eye(NODES, 6), X[:, 0])
    assert (model["training"]["stopped"], model["training"]["rounds"]) == ("converged", [1])


def test_a_flag_that_the_sample_for_bins_lacks_is_still_split_on(session, store, monkeypatch):
    monkeypatch.setattr(memory, "sample_rows", lambda columns: 30)
    flags = np.arange(6000)[:, None] % 100 == np.arange(8)
    options = {"learning_rate": 0.5, "epochs": 60, "keep_column": [f"x{n}" for n in range(8)]}
    model = run_on(session, flags * 1.0, flags @ np.arange(1.0, 9), **options)
    assert booster(store).feature_importance()[:8].all()
    assert model["metrics"]["test"]["r2"] > 0.95
