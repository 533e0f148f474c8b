"""Calibration, Correct and Smooth, and --inductive."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from hopline.cli.describe import describe_result
from tests import oracle
from tests.training import column, probabilities, with_column


def test_the_temperature_is_the_one_of_least_validation_loss(session):
    tables, *_ = oracle.planted(nodes=3000)
    session.run("g", **tables, l2=1.0, calibrate=False)
    logits, val = np.log(probabilities(session, 3000)), column(tables, "split") == "val"
    truth = (np.arange(3000) % 3)[val]
    best = minimize_scalar(
        lambda t: metrics.log_loss(truth, softmax(logits[val] / t, 1)), bounds=(0.01, 10)
    ).x
    temperature = session.train("g", l2=1.0)["model"]["temperature"]
    assert best < 0.5
    assert temperature == pytest.approx(best, rel=0.02)
    expected = softmax(logits / temperature, 1)
    np.testing.assert_allclose(probabilities(session, 3000), expected, atol=1e-4)


def test_the_interval_the_classes_and_the_confusion_matrix(session):
    tables, *_ = oracle.planted()
    reported = session.run("g", **tables, hops=0)["model"]["metrics"]["test"]
    test = column(tables, "split") == "test"
    truth, given = (np.arange(300) % 3)[test], probabilities(session).argmax(1)[test]
    interval = binomtest(int((truth == given).sum()), len(truth)).proportion_ci(method="wilson")
    assert reported["intervals"]["accuracy"] == pytest.approx(list(interval), abs=1e-6)
    counts = metrics.confusion_matrix(truth, given).tolist()
    assert reported["confusion_matrix"] == {"labels": ["c0", "c1", "c2"], "counts": counts}
    rows = reported["per_class"].values()
    figures = [[row[name] for row in rows] for name in ("precision", "recall", "f1", "nodes")]
    np.testing.assert_allclose(figures, metrics.precision_recall_fscore_support(truth, given))


def test_correct_and_smooth_spreads_the_training_errors_and_then_the_labels(session):
    tables, a, _ = oracle.planted()
    options = {"model": "linear", "l2": 0.01, "calibrate": False}
    plain = session.run("g", **tables, **options)["model"]["metrics"]["test"]["accuracy"]
    z, y = probabilities(session), np.eye(3)[np.arange(300) % 3]
    train = (column(tables, "split") == "train")[:, None]

    def spread(values):
        return oracle.smoothed(a, values, 20, "ppr", 0.2, self_loops="none")

    errors = spread((y - z) * train)
    size = np.abs((y - z) * train).sum() / train.sum()
    corrected = z + errors * size / np.maximum(np.abs(errors).sum(1, keepdims=True), 1e-30)
    expected = spread(np.where(train, y, corrected)).clip(1e-6)
    result = session.train("g", **options, correct_and_smooth=True)
    expected /= expected.sum(1, keepdims=True)
    np.testing.assert_allclose(probabilities(session), expected, atol=1e-4)
    assert result["model"]["metrics"]["test"]["accuracy"] > plain


def with_numbers(tables, x):
    nodes = tables["nodes"].select(["id", "label", "split"])
    for place, values in enumerate(x.T):
        nodes = nodes.append_column(f"x{place}", pa.array(values))
    return tables | {"nodes": nodes}


@pytest.mark.parametrize("options", [{}, {"model": "sign", "epochs": 5}])
def test_inductive_weights_ignore_the_test_nodes_numbers_and_edges(session, store, options):
    tables, _, x = oracle.planted()
    session.run("g", **with_numbers(tables, x), inductive=True, **options)
    test = np.flatnonzero(column(tables, "split") == "test")
    x[test] = 1000 * np.exp(x[test] / 3)
    more = pa.table({"source": test, "target": np.arange(len(test))})
    tables["edges"] = pa.concat_tables([tables["edges"], more])
    session.run("g", **with_numbers(tables, x), inductive=True, **options)
    np.testing.assert_equal(store.model("g", 2).weights(), store.model("g", 1).weights())


def test_inductive_fits_on_the_training_subgraph_and_predicts_on_the_whole(session):
    tables, a, x = oracle.planted()
    tables = with_column(tables, "split", ["train", "train", "val", "test"] * 75)
    session.run("g", **tables, inductive=True, l2=0.01, calibrate=False)
    train = column(tables, "split") == "train"
    inside = oracle.smoothed(a.tocsr()[train][:, train], x[train])
    peer = LogisticRegression(C=100 / train.sum(), tol=1e-10, max_iter=5000)
    expected = peer.fit(inside, column(tables, "label")[train]).predict_proba(oracle.smoothed(a, x))
    np.testing.assert_allclose(probabilities(session), expected, atol=5e-3)


def test_a_run_counts_each_split_once_and_says_what_it_left_out(session):
    tables, *_ = oracle.planted()
    labels = [None if node < 20 else f"c{node % 2}" for node in range(300)]
    tables = with_column(tables, "label", labels)
    tables = with_column(tables, "split", ["train"] * 220 + ["test"] * 80)
    result = session.run("g", **tables, l2=1.0)
    measured = result["model"]["metrics"]
    assert [measured[name]["nodes"] for name in ("train", "val", "test")] == [180, 20, 80]
    assert measured["train"]["left_out"] == {"unlabelled": 20, "validation": 20}
    assert "left_out" not in measured["test"]
    text = "\n".join(describe_result(result))
    assert "Left out: 20 that have no label; 20 that are used for validation." in text
    assert "Split:" not in text
