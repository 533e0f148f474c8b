"""Regression on amounts: the losses, the floor of 0, and the totals."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.workers.models.auto import search
from hopline.workers.models.examples import choose_examples
from hopline.workers.models.trees.start import Start


def customers(label="spend", size=1500):
    """Half spend nothing, and the rest e^x on average. `change` is x, with wild outliers."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 3, size)
    labels = {
        "spend": np.exp(x) * rng.exponential(2, size) * (rng.random(size) < 0.5),
        "change": x + rng.standard_t(1.5, size),
    }
    split = np.resize(["train", "train", "val", "test"], size)
    frame = pd.DataFrame({"id": [*map(str, range(size))], "x": x, "split": split})
    return frame.assign(label=labels[label])


def run(session, frame, **options):
    return session.run("g", predict="c", tables={"c": frame}, task="regression", **options)["model"]


def values(answer):
    return np.array([one["value"] for one in answer["predictions"]])


@pytest.mark.parametrize("options", [{"model": "sgc"}, {"model": "sgc", "log_target": True}])
def test_no_prediction_is_negative_and_totals_are_in_the_labels_unit(session, options):
    test = (frame := customers()).query("split == 'test'")
    metrics = run(session, frame, **options)["metrics"]["test"]
    found = values(session.predict("g", test["id"]))
    assert found.min() == values(session.score("g", [{"id": "new", "x": -5}]))[0] == 0
    assert metrics["true_total"] == pytest.approx(test["label"].sum())
    assert metrics["predicted_total"] == pytest.approx(found.sum(), 1e-4)
    session.apply("g", predict="c", tables={"c": frame.drop(columns="label")})
    np.testing.assert_allclose(values(session.predict("g", test["id"])), found, atol=1e-5)


def test_tweedie_gives_the_mean_and_its_explanation_adds_up(session, store):
    run(session, frame := customers(), model="trees", loss="tweedie")
    found = values(session.predict("g", frame["id"]))
    assert found.min() > 0
    assert np.median(found / np.exp(frame["x"])) == pytest.approx(1, abs=0.25)
    assert session.explain("g", "3")["logit"] == pytest.approx(found[3], 1e-4)
    twin = {"id": "new", "x": frame["x"][3]}
    assert values(session.score("g", [twin]))[0] == pytest.approx(found[3], 1e-4)

    examples = choose_examples(store.graph("g"), ModelSpec(task="regression", loss="tweedie"))
    labels = frame.query("split == 'train'")["label"]
    halved = mean_tweedie_deviance(labels / labels.mean(), np.ones(len(labels)), power=1.5) / 2
    at_the_mean = np.zeros((len(labels), 1), np.float32)
    assert examples.task.loss(at_the_mean, examples.train.targets) == pytest.approx(halved, 1e-4)


def test_absolute_is_not_led_by_outliers(session):
    frame, errors = customers("change"), {}
    for loss in ("squared", "absolute"):
        run(session, frame, model="trees", loss=loss, gates=False)
        errors[loss] = np.abs(values(session.predict("g", frame["id"])) - frame["x"]).mean()
    assert errors["absolute"] < errors["squared"] * 0.6


@pytest.mark.parametrize(
    ("label", "given", "losses"),
    [
        ("spend", {}, {None, "tweedie"}),
        ("change", {}, {None, "absolute"}),
        ("spend", {"loss": "squared"}, {None}),
    ],
)
def test_auto_tries_the_losses_that_suit(session, label, given, losses):
    tried = run(session, customers(label, 600), model="auto", **given)["training"]["tried"]
    assert {one.get("fitted_by") for one in tried} == losses


def test_only_those_that_do_well_on_a_sample_are_fitted_to_all_rows(session, monkeypatch):
    monkeypatch.setattr(search, "RACE_FROM", 500)
    monkeypatch.setattr(search, "RACE_ROWS", 250)
    tried = run(session, customers(), model="auto")["training"]["tried"]
    assert "scored worse on a sample" in {one.get("skipped") for one in tried}
    assert {one["type"] for one in tried if "score" in one} == {"sgc", "trees"}


def test_a_loss_that_cannot_be_used_is_refused(session):
    with pytest.raises(InputError, match="never negative"):
        run(session, customers("change"), model="trees", loss="tweedie")
    with pytest.raises(InputError, match="sgc has no use for --loss"):
        run(session, customers(), model="sgc", loss="absolute")


def test_the_start_of_tweedie_trees_is_scikit_learns_and_stays_within_its_range():
    frame = customers()
    rows, amounts = frame[["x"]].to_numpy(np.float32), frame["label"] / frame["label"].mean()
    start = Start.fit(rows, amounts.to_numpy(), 1.5)
    design = np.column_stack([(rows - rows.mean()) / rows.std(), np.ones(len(rows))])
    theirs = TweedieRegressor(power=1.5, alpha=1e-3 + 10 / len(rows), fit_intercept=False, tol=1e-7)
    expected = theirs.fit(design, amounts).predict(design)
    np.testing.assert_allclose(np.exp(start.scores(rows)), expected, 1e-3)
    assert start.scores(np.array([[1e9]])) == pytest.approx(start.scores(rows).max())
