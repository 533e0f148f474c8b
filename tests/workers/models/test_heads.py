"""The models on precomputed features, and the choice among them."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import hopline
from hopline.workers.models.stored_head import Head
from tests import oracle
from tests.training import column, probabilities, with_column

L2 = 0.01


def logistic(h, tables, **options):
    train = column(tables, "split") == "train"
    peer = LogisticRegression(C=1 / (L2 * train.sum()), tol=1e-10, max_iter=5000, **options)
    return peer.fit(h[train], column(tables, "label")[train]).predict_proba(h)


@pytest.mark.parametrize(
    ("options", "smoothing"),
    [
        ({"model": "ssgc"}, {"filter": "average", "hops": 16, "alpha": 0.05}),
        ({"model": "linear"}, {"hops": 0}),
        ({"model": "sgc", "filter": "stack"}, {"filter": "stack"}),
    ],
)
def test_a_linear_head_is_a_logistic_regression_on_its_filter(session, options, smoothing):
    tables, a, x = oracle.planted()
    session.run("g", **tables, **options, l2=L2, calibrate=False)
    expected = logistic(oracle.smoothed(a, x, **smoothing), tables)
    np.testing.assert_allclose(probabilities(session), expected, atol=5e-3)


def test_balanced_class_weights_are_scikit_learns(session):
    tables, a, x = oracle.planted()
    tables = with_column(tables, "label", [f"c{min(node % 6, 2)}" for node in range(300)])
    session.run("g", **tables, class_weights="balanced", l2=L2, calibrate=False)
    expected = logistic(oracle.smoothed(a, x), tables, class_weight="balanced")
    np.testing.assert_allclose(probabilities(session), expected, atol=5e-3)


def test_unit_rows_are_scaled_after_the_hops(session, store):
    tables, a, x = oracle.planted()
    session.run("g", **tables, unit_rows=True, l2=L2, calibrate=False)
    h = oracle.smoothed(a, x)
    np.testing.assert_allclose(probabilities(session), logistic(normalize(h), tables), atol=5e-3)
    logits = Head.of(store.model("g")).logits(h)
    np.testing.assert_allclose(probabilities(session), softmax(logits, 1), atol=1e-5)


@pytest.mark.parametrize(
    ("dropped", "options", "unit"),
    [([], {}, False), (["x"], {}, True), (["x"], {"unit_rows": False}, False)],
)
def test_unit_rows_are_the_default_only_without_features(session, dropped, options, unit):
    tables, *_ = oracle.planted()
    tables["nodes"] = tables["nodes"].drop_columns(dropped)
    assert session.run("g", **tables, **options)["model"]["options"]["unit_rows"] is unit


@pytest.mark.parametrize(("model", "hops"), [("mlp", 0), ("sign", 3)])
def test_an_mlps_stored_weights_give_its_predictions_and_follow_the_seed(
    session, store, model, hops
):
    tables, a, x = oracle.planted()
    session.ingest("g", **tables)
    for seed in (1, 0, 0):
        temperature = session.train("g", model=model, epochs=20, seed=seed)["model"]["temperature"]
    other, same, w = (store.model("g", version).weights() for version in (1, 2, 3))
    np.testing.assert_equal(same, w)
    assert not np.allclose(other["weight"], w["weight"])
    hidden = np.maximum(oracle.smoothed(a, x, hops, "stack") @ w["weight"] + w["bias"], 0)
    expected = softmax((hidden @ w["weight2"] + w["bias2"]) / temperature, 1)
    np.testing.assert_allclose(probabilities(session), expected, atol=1e-4)


def test_auto_keeps_sgc_where_the_rest_is_noise(session):
    tables, a, _ = oracle.planted(nodes=600)
    x = np.eye(3, dtype=np.float32)[np.arange(600) % 3]
    labels = [f"c{label}" for label in oracle.smoothed(a, x).argmax(1)]
    tables = with_column(with_column(tables, "x", oracle.vectors(x)), "label", labels)
    training = session.run("g", **tables, model="auto")["model"]["training"]
    assert training["chosen"] == {"type": "sgc", "filter": "power", "hops": 2}
    assert all("score" in tried for tried in training["tried"])


def test_auto_takes_a_hidden_layer_where_no_linear_model_will_do(session):
    tables, _, x = oracle.planted(nodes=900, columns=2, classes=1)
    x -= x.mean(0)
    tables = with_column(tables, "x", oracle.vectors(x))
    tables = with_column(tables, "label", (x[:, 0] * x[:, 1] > 0).astype(str))
    model = session.run("g", **tables, model="auto")["model"]
    assert model["training"]["chosen"]["type"] == "mlp"
    assert model["metrics"]["test"]["roc_auc"] > 0.95


def test_auto_records_what_its_time_budget_left_out(session):
    result = session.run("g", **oracle.planted()[0], model="auto", time_budget=1e-9)
    first, *rest = result["model"]["training"]["tried"]
    assert "score" in first
    assert {tried["skipped"] for tried in rest} == {"time budget"}


@pytest.mark.parametrize(
    "options", [{"model": "auto"}, {"correct_and_smooth": True}, {"inductive": True}]
)
def test_shuffled_test_labels_change_no_choice(session, options):
    tables, *_ = oracle.planted()
    session.run("g", **tables, **options)
    before, labels = probabilities(session), column(tables, "label")
    test = column(tables, "split") == "test"
    labels[test] = np.random.default_rng(0).permutation(labels[test])
    session.run("g", **with_column(tables, "label", labels), **options)
    np.testing.assert_allclose(probabilities(session), before, atol=1e-6)


def test_auto_refuses_what_it_chooses(session):
    with pytest.raises(hopline.InputError, match="auto chooses --hops"):
        session.run("g", **oracle.planted()[0], model="auto", hops=3)
