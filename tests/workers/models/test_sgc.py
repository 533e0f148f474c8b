import numpy as np
import pyarrow as pa
import pytest
import torch
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import hopline
from hopline.specs.model import ModelSpec
from hopline.workers.models import stage
from hopline.workers.models.linear import curvature, large_fit
from hopline.workers.sparse import rows
from tests import oracle
from tests.samples import write_tables
from tests.training import column, probabilities, with_column


@pytest.mark.parametrize(("columns", "l2"), [(6, 1e-2), (6, 1e-6), (400, 1e-2)])
def test_the_head_is_scikit_learns_logistic_regression(session, columns, l2):
    tables, a, x = oracle.planted(columns=columns)
    result = session.run("g", **tables, l2=l2, calibrate=False)
    h, train = oracle.smoothed(a, x), column(tables, "split") == "train"
    peer = LogisticRegression(C=1 / (l2 * train.sum()), tol=1e-10, max_iter=5000)
    peer.fit(h[train], column(tables, "label")[train])
    assert result["model"]["training"]["stopped"] == "converged"
    np.testing.assert_allclose(probabilities(session), peer.predict_proba(h), atol=5e-3)


@pytest.mark.parametrize("l2", [None, 0, 1e-7])
def test_classes_that_can_be_separated_dont_stall_the_fit(session, tmp_path, l2):
    training = session.run("g", **write_tables(tmp_path, 60), l2=l2)["model"]["training"]
    assert training["stopped"] == "converged"
    assert training["passes"] < 300


def test_many_columns_of_few_directions_take_few_passes(session, monkeypatch):
    monkeypatch.setattr(curvature, "MOST_COVARIANCE_COLUMNS", 100)
    tables, a, x = oracle.planted(nodes=1200, columns=40)
    rng = np.random.default_rng(0)
    x = (x * np.logspace(-2, 1, 40)) @ rng.normal(size=(40, 300)).astype(np.float32)
    tables = with_column(tables, "x", oracle.vectors(x))
    training = session.run("g", **tables, l2=0.1, calibrate=False)["model"]["training"]
    h, train = oracle.smoothed(a, x), column(tables, "split") == "train"
    peer = LogisticRegression(C=10 / train.sum(), solver="newton-cholesky", tol=1e-10)
    expected = peer.fit(h[train], column(tables, "label")[train]).predict_proba(h)
    np.testing.assert_allclose(probabilities(session, 1200), expected, atol=5e-3)
    assert training["passes"] < 150


def test_adam_is_torchs_with_weight_decay(session):
    tables, a, x = oracle.planted()
    session.run(
        "g", **tables, optimizer="adam", l2=0.01, epochs=400, learning_rate=0.1, calibrate=False
    )
    h, train = torch.tensor(oracle.smoothed(a, x)).float(), column(tables, "split") == "train"
    torch.manual_seed(0)
    head, targets = torch.nn.Linear(6, 3), torch.arange(300) % 3
    optimizer = torch.optim.Adam(head.parameters(), lr=0.1, weight_decay=0.01)
    for _ in range(400):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(head(h[train]), targets[train]).backward()
        optimizer.step()
    np.testing.assert_allclose(probabilities(session), head(h).softmax(1).detach(), atol=2e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_metrics_are_scikit_learns(session, classes):
    tables, *_ = oracle.planted(classes=classes)
    reported = session.run("g", **tables, hops=1)["model"]["metrics"]["test"]
    test = column(tables, "split") == "test"
    truth, p = (np.arange(300) % classes)[test], probabilities(session)[test]
    expected = {
        "accuracy": metrics.accuracy_score(truth, p.argmax(1)),
        "macro_f1": metrics.f1_score(truth, p.argmax(1), average="macro"),
    }
    if classes == 2:
        expected["roc_auc"] = metrics.roc_auc_score(truth, p[:, 1])
        expected["pr_auc"] = metrics.average_precision_score(truth, p[:, 1])
    assert {name: reported[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"model": "sampled-gcn", "epochs": 5}])
def test_shuffled_test_labels_change_no_weight_or_prediction(session, store, options):
    tables, *_ = oracle.planted()
    session.run("g", **tables, **options)
    weights, before = store.model("g").weights(), probabilities(session)
    labels, test = column(tables, "label"), column(tables, "split") == "test"
    labels[test] = np.random.default_rng(0).permutation(["a", *labels[test][1:]])
    session.run("g", **with_column(tables, "label", labels), **options)
    np.testing.assert_equal(store.model("g", 2).weights(), weights)
    np.testing.assert_array_equal(probabilities(session), before)


def test_l2_is_the_best_on_validation_and_ignores_the_features_unit(session):
    tables, _, x = oracle.planted()
    training = session.run("g", **tables)["model"]["training"]
    best = min(training["l2_search"], key=lambda row: row["loss"])
    assert training["l2"] == best["l2"]
    before = probabilities(session)
    session.run("g", **with_column(tables, "x", oracle.vectors(x * 1000)))
    np.testing.assert_allclose(probabilities(session), before, atol=2e-3)


def test_a_large_fit_stops_on_validation_unless_epochs_are_given(session, monkeypatch):
    monkeypatch.setattr(large_fit, "LARGE_FIT", 0)
    tables, *_ = oracle.planted(nodes=600, columns=40, classes=30)
    early = session.run("g", **tables, l2=1e-7)["model"]["training"]
    whole = session.train("g", l2=1e-7, epochs=500)["model"]["training"]
    assert (early["stopped"], whole["stopped"]) == ("validation", "converged")
    assert early["passes"] < whole["passes"]


@pytest.mark.parametrize("options", [{}, {"model": "sampled-gcn", "epochs": 3}])
def test_rows_in_a_temporary_file_give_the_same_model(session, monkeypatch, options):
    session.run("g", **oracle.planted()[0], **options)
    before, start = probabilities(session), rows.Allocator.__init__
    monkeypatch.setattr(rows.Allocator, "__init__", lambda allocator, free: start(allocator, 0))
    session.train("g", **options)
    np.testing.assert_allclose(probabilities(session), before, atol=1e-4)


def test_without_a_split_each_class_is_cut_60_20_20_whatever_the_row_order(session, store):
    tables, *_ = oracle.planted()

    def test_nodes(nodes, seed):
        session.ingest("g", edges=tables["edges"], nodes=nodes.drop_columns("split"))
        examples = stage.choose_examples(store.graph("g"), ModelSpec(seed=seed))
        parts = (examples.train, examples.val, examples.test)
        assert [np.bincount(part.targets).tolist() for part in parts] == [[60] * 3, *[[20] * 3] * 2]
        return set(nodes["id"].take(examples.test.rows).to_pylist())

    first = test_nodes(tables["nodes"], 0)
    assert first == test_nodes(tables["nodes"][::-1], 0) != test_nodes(tables["nodes"], 1)


def test_without_val_a_tenth_of_train_stands_in(session):
    tables = with_column(oracle.planted()[0], "split", ["train"] * 240 + ["test"] * 60)
    found = session.run("g", **tables)["model"]["metrics"]
    assert [found[split]["nodes"] for split in ("train", "val", "test")] == [216, 24, 60]


@pytest.mark.parametrize("model", ["sgc", "sampled-gcn"])
def test_two_nodes_with_no_edges_and_constant_features_still_train(session, model):
    edges = pa.table({"source": pa.array([], pa.string()), "target": pa.array([], pa.string())})
    nodes = pa.table({"id": [0, 1], "label": ["p", "q"], "x": [3.0, 3.0]})
    session.run("g", edges=edges, nodes=nodes, model=model)
    np.testing.assert_allclose(probabilities(session, 2), 0.5, atol=0.01)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("label", [""] * 300, "no labels"),
        ("label", ["c0"] * 300, "one label"),
        ("split", ["test"] * 300, "train split"),
    ],
)
def test_labels_that_cant_be_learnt_are_refused_and_a_run_stores_nothing(
    session, store, name, values, message
):
    with pytest.raises(hopline.InputError, match=message):
        session.run("g", **with_column(oracle.planted()[0], name, values))
    assert not list(store.files.walk(""))


@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": 0.1},
        {"fanout": 3},
        {"model": "sampled-gcn", "hops": 3},
        {"model": "sampled-gcn", "optimizer": "lbfgs"},
    ],
)
def test_an_option_that_would_be_ignored_is_refused(session, store, options):
    with pytest.raises(hopline.InputError, match=r"(?i)leave"):
        session.run("g", **oracle.planted()[0], **options)
    assert store.graphs.names() == []
