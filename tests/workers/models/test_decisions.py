"""--positive, --metric, --threshold and --refit against scikit-learn, and the warnings."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

import hopline
from hopline.cli.describe import describe_result
from hopline.specs.model import ModelSpec
from hopline.storage.store import Store
from hopline.workers.models.tasks.positive import PositiveClass
from tests.accounts import NODES, accounts

TABLES = accounts()
TRUTH = TABLES["nodes"].set_index("id")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("decisions")


@pytest.fixture(scope="module")
def session(folder):
    opened = hopline.open(folder / "store")
    opened.ingest("g", **TABLES, workers=1)
    return opened


@pytest.fixture
def train(session, folder):
    """Gives a model's result, and its export beside the true labels."""

    def train(name, **options):
        result = session.train("g", name=name, workers=1, **{"hops": 0} | options)
        session.predict(name, out=folder / "all.parquet")
        export = pd.read_parquet(folder / "all.parquet").set_index("id")
        return result, export.join(TRUTH.rename(columns={"label": "truth"}))

    return train


def test_the_metrics_are_about_the_rare_class(train):
    result, rows = train("plain")
    found, test = result["model"]["metrics"]["test"], rows[rows.split == "test"]
    fraud, p = test.truth == "fraud", test.probability_fraud
    assert result["model"]["positive"] == found["positive_class"] == "fraud"
    assert found["pr_auc"] == pytest.approx(sk.average_precision_score(fraud, p))
    assert found["precision_top_1_percent"] == pytest.approx(fraud[p.nlargest(3).index].mean())
    for point in found["pr_curve"]:
        flagged = p >= point["threshold"]
        assert point["flagged"] == flagged.sum()
        assert point["precision"] == pytest.approx(sk.precision_score(fraud, flagged))
        assert point["recall"] == pytest.approx(sk.recall_score(fraud, flagged))
    deciles = pd.DataFrame({"predicted": p, "observed": fraud}).groupby(
        pd.qcut(p, 10), observed=True
    )
    np.testing.assert_allclose(
        pd.DataFrame(found["calibration"])[["predicted", "observed"]], deciles.mean(), atol=1e-6
    )
    other = train("other", positive="ok")[0]["model"]["metrics"]["test"]
    assert other["pr_auc"] == pytest.approx(sk.average_precision_score(~fraud, -p))


@pytest.mark.parametrize("rule", [0.2, "f1", "precision:0.6", "recall:0.9"])
def test_a_threshold_meets_its_rule_and_sets_the_labels(train, rule):
    result, rows = train("cut", threshold=rule)
    model, val = result["model"], rows[rows.split == "val"]
    flagged = rows.probability_fraud >= np.float32(model["threshold"])
    assert (rows.label == np.where(flagged, "fraud", "ok")).all()
    assert (rows.probability == rows.probability_fraud.where(flagged, rows.probability_ok)).all()
    fraud, found = val.truth == "fraud", model["metrics"]["val"]
    assert found["precision"] == pytest.approx(sk.precision_score(fraud, val.label == "fraud"))
    assert found["recall"] == pytest.approx(sk.recall_score(fraud, val.label == "fraud"))
    precision, recall, _ = sk.precision_recall_curve(fraud, val.probability_fraud)
    if rule == "f1":
        best = np.max(2 * precision * recall / (precision + recall).clip(1e-9))
        assert sk.f1_score(fraud, val.label == "fraud") == pytest.approx(best)
    elif rule == "precision:0.6":
        assert found["recall"] == pytest.approx(recall[precision >= 0.6].max())
    elif rule == "recall:0.9":
        assert found["precision"] == pytest.approx(precision[recall >= 0.9].max())
    else:
        assert model["threshold"] == rule


def test_every_answer_obeys_the_threshold(session, train):
    _, rows = train("low", threshold=0.1)
    node = rows.probability_fraud.sub(0.25).abs().idxmin()
    row = {"id": "new"} | TRUTH.loc[node, [*"abc"]].to_dict()
    answers = [
        *session.predict("low", [node])["predictions"],
        *session.score("low", nodes=[row])["predictions"],
        session.top("low", count=int((rows.probability_fraud > 0.2).sum()))["predictions"][-1],
    ]
    for answer in answers:
        assert answer["label"] == "fraud"
        assert answer["probability"] == answer["probabilities"]["fraud"] < 0.5
    assert session.explain("low", node)["label"] == "fraud"
    unlabelled = session.top("low", unlabelled=True, count=5)["predictions"]
    wanted = rows[rows.truth.isna()].probability_fraud.nlargest(5).index
    assert [one["node"] for one in unlabelled] == [*wanted]


def test_diff_counts_the_labels_that_a_threshold_changes(session, train):
    before, after = (train("moved", threshold=cut)[1].label for cut in (0.1, 0.6))
    found = session.diff("moved")
    assert found["flips"] == pytest.approx((before != after).mean())
    assert found["scores"]["of"] == "probability of fraud"


@pytest.mark.slow
def test_apply_and_like_keep_the_class_when_it_stops_being_rare(tmp_path):
    session = hopline.open(tmp_path)
    first = session.run("m", **TABLES, threshold="f1", model="sgc", workers=1)["model"]
    applied = session.apply("m", **accounts(1, share=0.8), gates=False, workers=1)["model"]
    assert (applied["positive"], applied["threshold"]) == ("fraud", first["threshold"])
    assert applied["metrics"]["test"]["positive_class"] == "fraud"
    day = accounts(2, share=0.9)["nodes"].head(20)
    updated = session.update("m", nodes=day, gates=False, workers=1)["model"]
    assert updated["metrics"]["test"]["positive_class"] == updated["positive"] == "fraud"
    assert session.train("m", like="m", workers=1)["model"]["positive"] == "fraud"
    assert session.train("m", model="sgc", workers=1)["model"]["positive"] == "ok"


@pytest.mark.parametrize("metric", ["pr_auc", "macro_f1"])
def test_the_l2_goes_by_the_metric(train, metric):
    model = train("by", metric=metric, hops=1, filter="stack")[0]["model"]
    val, tried = model["metrics"]["val"], model["training"]["l2_search"]
    assert (model["metric"], val["score"]) == (metric, val[metric])
    [kept] = [one for one in tried if one["l2"] == model["training"]["l2"]]
    assert kept["score"] == max(one["score"] for one in tried)


@pytest.mark.slow
def test_trees_keep_the_round_that_is_best_by_the_metric(train):
    options = {"model": "trees", "epochs": 60, "patience": 60, "learning_rate": 0.3}
    by_loss, by_metric = (
        train("trees", **options, metric=metric)[0]["model"] for metric in (None, "pr_auc")
    )
    assert by_metric["training"]["rounds"] != by_loss["training"]["rounds"]
    assert by_metric["metrics"]["val"]["pr_auc"] > by_loss["metrics"]["val"]["pr_auc"]


def test_refit_learns_from_every_label_and_reports_the_first_fit(train, folder):
    first = train("once", threshold="f1")[0]["model"]
    result, rows = train("twice", threshold="f1", refit=True)
    again, known = result["model"], rows.truth.notna()
    assert again["metrics"].pop("baselines") == first["metrics"].pop("baselines")
    assert again["metrics"] == {
        name: x | {"first_fit": True} for name, x in first["metrics"].items()
    }
    assert again["threshold"] == first["threshold"]
    assert "fitted again to all 1,200 labelled nodes" in "".join(describe_result(result))
    x = Store(folder / "store").graph("g").features().read_block(0).astype(np.float64)
    # A softmax of two classes spreads the difference of their weights over both.
    oracle = LogisticRegression(C=2 / (first["training"]["l2"] * known.sum()), tol=1e-10)
    logits = oracle.fit(x[known], rows.truth[known] == "fraud").decision_function(x)
    wanted = 1 / (1 + np.exp(-logits / first["temperature"]))
    np.testing.assert_allclose(rows.probability_fraud, wanted, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("option", ["correct_and_smooth", "inductive"])
def test_a_refitted_model_applies_to_its_own_graph_unchanged(session, train, folder, option):
    _, rows = train(option, refit=True, hops=1, **{option: True})
    measured = session.apply(option, **TABLES, workers=1)["model"]["metrics"]
    assert measured.keys() - {"baselines"} == {"train"}
    applied = Store(folder / "store").model(option).predictions().read_block(0)
    np.testing.assert_allclose(applied[:, 0], rows.probability_fraud, atol=1e-5)
    assert session.verify()["ok"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"positive": "spam"}, "No training node has the label 'spam'"),
        ({"threshold": 1.5}, "can't be a threshold"),
        ({"threshold": "precision"}, "can't be a threshold"),
        ({"threshold": "nan"}, "can't be a threshold"),
        ({"task": "regression", "threshold": 0.5}, "no use for --threshold"),
        ({"task": "multilabel", "metric": "pr_auc"}, "no use for --metric"),
    ],
)
def test_what_makes_no_sense_is_refused(session, options, reason):
    with pytest.raises(hopline.InputError, match=reason):
        session.train("g", **{"model": "sgc"} | options)


@pytest.mark.parametrize(
    ("classes", "given"),
    [(["0", "1"], 1.0), (["False", "True"], True), (["false", "true"], "True")],
)
def test_a_class_is_found_however_its_type_is_spelt(classes, given):
    assert PositiveClass.choose(ModelSpec(positive=given), classes, []).name == classes[1]


def test_a_feed_that_loses_its_positives_fails_the_gate(session, train):
    train("lost")
    nodes = TABLES["nodes"].replace({"fraud": "ok"})
    result = session.apply("lost", nodes=nodes, edges=TABLES["edges"], min_score=0.5, workers=1)
    assert result["held_back"]
    assert "or none, are 'fraud'" in result["warnings"][0]


def test_like_leaves_out_what_another_task_has_no_use_for(session, train):
    train("classes", metric="pr_auc", threshold=0.3)
    model = session.train("g", like="classes", name="tags", task="multilabel", workers=1)["model"]
    assert (model["metric"], model["threshold"]) == ("micro_f1", 0.3)


@pytest.mark.slow
def test_of_three_classes_the_positive_one_is_named(tmp_path):
    session, nodes = hopline.open(tmp_path), TABLES["nodes"].copy()
    nodes.loc[(nodes.label == "ok") & (nodes.a < 0), "label"] = "new"
    session.ingest("g", nodes=nodes, edges=TABLES["edges"], workers=1)
    with pytest.raises(hopline.InputError, match="Name it with --positive"):
        session.train("g", threshold="f1")
    session.train("g", positive="fraud", threshold=0.7, hops=0, workers=1)
    for one in session.predict("g", [*nodes.id])["predictions"]:
        p = one["probabilities"]
        assert one["label"] == ("fraud" if p["fraud"] >= 0.7 else max(["new", "ok"], key=p.get))


@pytest.mark.slow
def test_a_poor_model_says_so(tmp_path, train):
    assert train("good", threshold="f1")[0]["warnings"] == []
    [warning] = train("smoothed", threshold="f1", correct_and_smooth=True)[0]["warnings"]
    assert warning.startswith("Correct and Smooth lowered the validation roc_auc from 0.")
    noise = np.random.default_rng(1).random(NODES)
    for task, labels, constant in [
        ("classification", noise < 0.3, "commonest class"),
        ("classification", (3 * noise**2).astype(int), "commonest class"),
        ("regression", noise, "the mean"),
    ]:
        tables = TABLES | {"nodes": TABLES["nodes"].assign(label=labels)}
        result = hopline.open(tmp_path).run("g", **tables, task=task, model="sgc", workers=1)
        assert f"{constant}, beyond noise" in result["warnings"][0]
