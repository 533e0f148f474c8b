"""The models on precomputed features, and the choice among them."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from hopline.workers.models.linear.stored_head import Head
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


@pytest.mark.parametrize("options", [{"correct_and_smooth": True}, {"inductive": True}])
def test_shuffled_test_labels_change_no_choice(session, options):
    tables, *_ = oracle.planted()
    session.run("g", **tables, **options)
    before, labels = probabilities(session), column(tables, "label")
    test = column(tables, "split") == "test"
    labels[test] = np.random.default_rng(0).permutation(labels[test])
    session.run("g", **with_column(tables, "label", labels), **options)
    np.testing.assert_allclose(probabilities(session), before, atol=1e-6)
