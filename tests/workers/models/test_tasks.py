"""Several labels, numbers and vectors, and pooled groups, against scikit-learn."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier

import hopline
from tests import oracle
from tests.training import answers, column, probabilities, with_column

L2 = 0.01


@pytest.fixture
def planted():
    """The tables, S²X, and four noisy linear functions of it."""
    tables, a, x = oracle.planted()
    h, rng = oracle.smoothed(a, x), np.random.default_rng(1)
    return tables, h, (h - h.mean(0)) @ rng.normal(size=(6, 4)) + rng.normal(size=(300, 4))


def splits(tables):
    return [column(tables, "split") == name for name in ("train", "test")]


@pytest.mark.parametrize("written", [list, "|".join])
def test_multilabel_is_a_logistic_regression_for_each_label(session, planted, written):
    tables, h, scores = planted
    truth = (scores > 0.5) | (scores == scores.max(1, keepdims=True))
    labels = [written(np.array(list("abcd"))[row].tolist()) for row in truth]
    tables, (train, test) = with_column(tables, "label", labels), splits(tables)
    result = session.run("g", **tables, task="multilabel", l2=L2, calibrate=False)
    peer = LogisticRegression(C=1 / (L2 * train.sum()), tol=1e-10, max_iter=5000)
    p = OneVsRestClassifier(peer).fit(h[train], truth[train]).predict_proba(h)
    np.testing.assert_allclose(probabilities(session), p, atol=5e-3)

    given = np.array([[name in row["labels"] for name in "abcd"] for row in answers(session)])
    first = (-probabilities(session)).argsort(1).argsort(1) < truth.sum(1, keepdims=True)
    expected = {
        "micro_f1": metrics.f1_score(truth[test], given[test], average="micro"),
        "macro_f1": metrics.f1_score(truth[test], given[test], average="macro"),
        "micro_f1_top_k": metrics.f1_score(truth[test], first[test], average="micro"),
    }
    reported = result["model"]["metrics"]["test"]
    assert {name: reported[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("vector", "log"), [(False, False), (False, True), (True, False)])
def test_regression_is_ridge(session, planted, vector, log):
    tables, h, scores = planted
    y = 20 + (scores if vector else scores[:, 0])
    labels = oracle.vectors(y) if vector else np.expm1(y) if log else y
    tables, (train, test) = with_column(tables, "label", labels), splits(tables)
    result = session.run("g", **tables, task="regression", log_target=log, l2=L2)
    expected = Ridge(L2 * train.sum()).fit(h[train], y[train]).predict(h)
    values = np.array([row["value"] for row in answers(session)])
    np.testing.assert_allclose(np.log1p(values) if log else values, expected, atol=5e-3)
    r2 = metrics.r2_score(y[test], expected[test], multioutput="variance_weighted")
    rmse = metrics.mean_squared_error(y[test], expected[test]) ** 0.5
    reported = result["model"]["metrics"]["test"]
    assert (reported["r2"], reported["rmse"]) == pytest.approx((r2, rmse), abs=1e-3)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["low", "high"], {"task": "regression"}, "For regression"),
        ([-2.0, 3.0], {"task": "regression", "log_target": True}, "negative"),
        ([["a"], ["a", "b"]], {}, "--task multilabel"),
        (["a", "b"], {"log_target": True}, "no use for --log-target"),
    ],
)
def test_labels_that_dont_suit_the_task_are_refused(session, store, labels, options, message):
    with pytest.raises(hopline.InputError, match=message):
        session.run("g", **with_column(oracle.planted()[0], "label", labels * 150), **options)
    assert store.graphs.names() == []


@pytest.mark.parametrize("pooling", ["mean", "max", "sum"])
def test_a_group_is_one_example_of_its_nodes_pooled_features(session, planted, pooling):
    tables, h, _ = planted
    owner = np.arange(300) % 60
    train = np.arange(60) < 40
    tables = with_column(tables, "split", np.where(train[owner], "train", "test"))
    tables = with_column(tables, "split", np.where(owner >= 50, "val", column(tables, "split")))
    tables["nodes"] = tables["nodes"].append_column("bag", pa.array(owner))
    result = session.run("g", **tables, group_column="bag", pooling=pooling, l2=1, calibrate=False)
    pooled = getattr(np, pooling)(h.reshape(5, 60, -1), axis=0)
    peer = LogisticRegression(C=1 / 40, tol=1e-10).fit(pooled[train], np.arange(40) % 3)
    np.testing.assert_allclose(probabilities(session, 60), peer.predict_proba(pooled), atol=5e-3)
    assert result["model"]["metrics"]["test"]["nodes"] == 10
