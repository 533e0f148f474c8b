import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import hopline
from hopline.storage.arrays import panels
from hopline.workers.models.linear import large_fit
from tests import oracle
from tests.servers import Dask
from tests.training import column, probabilities, with_column

NODES = 6000


@pytest.fixture(autouse=True)
def small_fits_count_as_large(monkeypatch):
    monkeypatch.setattr(large_fit, "LARGE_FIT", 0)
    monkeypatch.setattr(large_fit, "SAMPLE_WORK", 0)
    monkeypatch.setattr(large_fit, "SAMPLE_ROWS_AN_OUTPUT", 8)
    monkeypatch.setattr(large_fit, "GROWTH", 3)


def test_a_few_passes_come_as_close_as_scikit_learn_with_the_best_l2(session):
    tables, a, x = oracle.planted(NODES, columns=12, classes=5)
    training = session.run("g", **tables)["model"]["training"]
    h, split, labels = oracle.smoothed(a, x), column(tables, "split"), column(tables, "label")
    train, test = split == "train", split == "test"
    peers = (LogisticRegression(C=c).fit(h[train], labels[train]) for c in (0.1, 1, 10, 100))
    best = min(log_loss(labels[test], peer.predict_proba(h[test])) for peer in peers)
    found = probabilities(session, NODES)[test]
    assert log_loss(labels[test], found / found.sum(1, keepdims=True)) < 1.02 * best
    assert training["passes"] <= 8


def test_a_class_that_the_sample_lacks_is_still_learnt(session):
    tables, _, x = oracle.planted(NODES, columns=12)
    stride = large_fit.sample_stride(int((column(tables, "split") == "train").sum()), 12, 4)
    train = np.flatnonzero(column(tables, "split") == "train")
    rare = train[1::stride][:60]
    labels = column(tables, "label")
    labels[rare], x[rare, 0] = "c9", x[rare, 0] + 30
    tables = with_column(with_column(tables, "label", labels), "x", oracle.vectors(x))
    session.run("g", **tables, hops=0)
    assert (probabilities(session, NODES)[rare].argmax(1) == 3).mean() > 0.9


@pytest.mark.cluster
@pytest.mark.parametrize("options", [{}, {"unit_rows": True}])
def test_a_clusters_workers_sum_the_same_gradients(session, tmp_path, monkeypatch, options):
    monkeypatch.setattr(panels, "MAX_BLOCK_ROWS", 1024)
    monkeypatch.setattr(large_fit, "GROWTH", 100)
    here = session.run("g", **oracle.planted(NODES, columns=12)[0], **options)["model"]["training"]
    expected = probabilities(session, NODES)
    with Dask(tmp_path) as dask:
        dask.wait_until_ready()
        remote = hopline.open(tmp_path / "store", scheduler=dask.address)
        there = remote.train("g", **options)["model"]["training"]
    assert (there["l2"], there["passes"]) == (here["l2"], here["passes"])
    np.testing.assert_allclose(probabilities(session, NODES), expected, atol=1e-3)
