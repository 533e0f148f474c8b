"""What a run with no options chooses, and what its result says that it did."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import hopline
from hopline.cli.describe import describe_result
from tests import oracle
from tests.leaky import business, options_for

RNG = np.random.default_rng(0)
NO_EDGES = pd.DataFrame({"source": [], "target": []})
QUICK = {"time_budget": 1e-3}


@pytest.fixture
def session(tmp_path):
    return hopline.open(tmp_path / "store", workers=1)


def table(labels):
    rows = np.arange(len(labels))
    split = np.array(["train", "train", "val", "test"])[rows % 4]
    x = labels + RNG.normal(size=len(rows))
    nodes = pd.DataFrame({"id": rows, "x": x, "label": labels, "split": split})
    return {"nodes": nodes, "edges": NO_EDGES}


def test_the_model_is_auto_on_table_columns_unless_an_option_is_about_sgc(session):
    assert session.run("g", **table(RNG.integers(2, size=100)), **QUICK)["model"]["type"] == "auto"
    assert session.train("g", like="g")["model"]["type"] == "auto"
    for options in ({"hops": 2}, {"normalization": "mean"}, {"l2": 0.1}, {"epochs": 9}):
        assert session.train("g", **options, name="other")["model"]["type"] == "sgc"


def test_the_model_is_auto_on_linked_tables_and_sgc_on_vectors(session):
    tables = options_for(business(0, customers=100))
    model = session.run("t", **tables, label_horizon="10d", **QUICK)["model"]
    assert model["type"] == "auto"
    assert model["metrics"]["train"]["left_out"]["label_horizon"] > 0
    assert session.run("g", **oracle.planted()[0])["model"]["type"] == "sgc"


def test_a_result_says_where_sgc_stands_in_for_lack_of_memory(session):
    tables = options_for(business(0, customers=100)) | {"label_horizon": "0", "gates": False}
    with pytest.raises(hopline.InputError) as refusal:
        session.run("g", **tables, memory="100MiB")
    result = session.run("g", **tables, memory=re.findall(r"\d+MiB", str(refusal.value))[-1])
    [warning] = [one for one in result["warnings"] if one.startswith("The model is sgc")]
    assert result["model"]["type"] == "sgc"
    enough = re.findall(r"\d+MiB", warning)[-1]
    assert session.run("g", **tables, memory=enough, **QUICK)["model"]["type"] == "auto"


def test_retraining_keeps_a_model_that_was_the_default_on_another_graph(session):
    session.run("g", **oracle.planted()[0])
    session.ingest("h", **table(RNG.integers(3, size=100)))
    assert session.train("h", like="g")["model"]["type"] == "sgc"


@pytest.mark.parametrize(
    ("rows", "every", "is_cut"), [(1200, 13, True), (1200, 9, False), (900, 13, False)]
)
def test_a_rare_class_gets_the_threshold_of_the_best_f1(session, rows, every, is_cut):
    tables = table((np.arange(rows) % every == 0) * 1) | {"l2": 0.01}
    found, asked = (
        session.run("g", **tables, **more)["model"] for more in ({}, {"threshold": "f1"})
    )
    assert found["threshold"] == (asked["threshold"] if is_cut else None)


def test_a_constant_guess_is_measured_beside_the_model(session):
    tables = table((RNG.random(400) < 0.3) * 1)
    test = tables["nodes"].query("split == 'test'")["label"]
    result = session.run("g", **tables, l2=0.1)
    constant = result["model"]["metrics"]["baselines"]["constant"]
    assert constant["roc_auc"] == constant["score"] == 0.5
    assert constant["accuracy"] == pytest.approx(1 - test.mean())
    assert constant["pr_auc"] == pytest.approx(test.mean())
    assert "Baseline on test, constant: accuracy" in "\n".join(describe_result(result))
    updated = session.update("g", nodes=tables["nodes"][:1].assign(x=0))
    assert updated["model"]["metrics"]["baselines"]["constant"] == constant


def test_the_constant_guess_of_a_number_is_the_training_mean(session):
    tables = table(RNG.normal(5, 2, 400))
    train, test = (tables["nodes"].query(f"split == '{one}'")["label"] for one in ("train", "test"))
    found = session.run("g", **tables, l2=0.1, task="regression")["model"]["metrics"]["baselines"]
    guess = np.full(len(test), train.mean())
    assert found["constant"]["r2"] == pytest.approx(metrics.r2_score(test, guess), abs=1e-5)
    assert found["constant"]["mae"] == pytest.approx(metrics.mean_absolute_error(test, guess))
