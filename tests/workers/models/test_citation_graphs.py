"""Test accuracy on Cora and Citeseer, with their standard splits."""

import numpy as np
import pytest


def tables(data, name):
    return {"edges": data / name / "edges.csv", "nodes": data / name / "nodes.parquet"}


def accuracy(result):
    return result["model"]["metrics"]["test"]["accuracy"]


@pytest.mark.parametrize(
    ("name", "edges", "least"), [("cora", 5278, 0.805), ("citeseer", 4676, 0.715)]
)
def test_no_options_are_needed(session, data, name, edges, least):
    result = session.run(name, **tables(data, name))
    print(name, accuracy(result))
    assert result["graph"]["edges"] == edges
    assert accuracy(result) >= least


@pytest.mark.parametrize(
    ("name", "epochs", "l2", "paper"),
    [("cora", 100, 1.3027e-5, 0.810), ("citeseer", 150, 2.3546e-5, 0.719)],
)
def test_the_papers_recipe_gives_the_papers_figure(session, data, name, epochs, l2, paper):
    config = {"scale": "rows", "self_loops": "add", "optimizer": "adam", "learning_rate": 0.2}
    result = session.run(name, **tables(data, name), **config, epochs=epochs, l2=l2)
    print(name, accuracy(result))
    assert accuracy(result) == pytest.approx(paper, abs=0.00301)


@pytest.mark.parametrize(("name", "least"), [("cora", 0.800), ("citeseer", 0.695)])
@pytest.mark.slow
def test_sampled_gcn_over_five_seeds(session, data, name, least):
    session.ingest(name, **tables(data, name))
    results = [session.train(name, model="sampled-gcn", seed=seed) for seed in range(5)]
    print(name, np.mean(list(map(accuracy, results))))
    assert np.mean(list(map(accuracy, results))) >= least
