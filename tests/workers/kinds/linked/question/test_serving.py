"""A question's model is about its entities today, and follows the raw rows day by day."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score, roc_auc_score

import hopline
from hopline.errors import InputError
from tests.questions import DAY, START, expected_labels, random_shop

CHURN = {
    "target": "count(orders) FILTER (WHERE status = 'paid') = 0",
    "among": "count(orders, 60d) > 0",
    "horizon": "14d",
    "every": "7d",
}
CHEAP = {"model": "sgc", "l2": 0.01, "hops": 1, "max_features": 30, "workers": 1}
FIRST = START + 160 * DAY


def churned(window):
    return window("count", "orders", where="status == 'paid'") == 0


def active(window):
    return window.last(60)("count", "orders") > 0


@pytest.fixture(scope="module", params=[0, 3], ids=["customers with times", "customers by links"])
def trained(request, tmp_path_factory):
    shop, folder = random_shop(request.param, customers=80), tmp_path_factory.mktemp("asked")
    dates = {"val_from": "2024-04-01", "test_from": "2024-05-06"}
    options = shop.until(FIRST).options | CHURN | CHEAP | dates
    return shop, folder, hopline.open(folder).run("churn", **options)


@pytest.fixture
def shop(trained, tmp_path):
    """With a copy of the trained model in the store of `session`."""
    shutil.copytree(trained[1], tmp_path / "store", dirs_exist_ok=True)
    return trained[0]


def chances(session, **options):
    frame = session.predict("churn", frame=True, **options).set_index("node")
    return frame.filter(like="true").iloc[:, 0].sort_index()


def new_rows(shop, start, end):
    days = shop.between(start, end)
    return {name: days.raw(name) for name in shop.tables if len(days.raw(name))}


def test_the_nodes_are_todays_entities(session, shop, trained):
    known = shop.until(FIRST)
    as_of = known.latest.isoformat().removesuffix("T00:00:00")
    found = chances(session)
    assert sorted(found.index) == sorted(known.arrivals.index)
    admitted = [id for id, _ in expected_labels(known, [known.latest], 14, churned, active)]
    assert 0 < len(admitted) < len(found)
    listed = session.top("churn", count=1000)
    assert [one["node"] for one in listed["predictions"]] == [
        *found[admitted].sort_values(ascending=False, kind="stable").index
    ]
    explained = session.explain("churn", admitted[0])
    assert explained["prediction"]["probabilities"]["true"] == pytest.approx(found[admitted[0]])
    for answer in (listed, explained, session.predict("churn", admitted[0])):
        assert answer["as_of"] == as_of
    assert trained[2]["model"]["positive"] == "true"
    assert session.verify()["ok"]


def test_the_backtest_has_the_labels_rows_and_the_figures(session, shop, trained, tmp_path):
    session.labels("churn", out=tmp_path / "labels.parquet")
    session.predict("churn", backtest=True, out=tmp_path / "backtest.parquet")
    labels, rows = (pd.read_parquet(tmp_path / f"{x}.parquet") for x in ("labels", "backtest"))
    pd.testing.assert_frame_equal(rows[["id", "cutoff", "label", "split"]], labels)
    test, metrics = rows[rows.split == "test"], trained[2]["model"]["metrics"]
    scores = test.filter(like="true").iloc[:, 0]
    assert metrics["test"]["roc_auc"] == pytest.approx(roc_auc_score(test.label, scores), abs=1e-4)

    before = expected_labels(shop, test.cutoff.unique() - 14 * DAY, 14, churned)
    last = [
        before.get((id, at - 14 * DAY), True) for id, at in zip(test.id, test.cutoff, strict=True)
    ]
    expected = roc_auc_score(test.label, last)
    assert metrics["baselines"]["last_period"]["roc_auc"] == pytest.approx(expected)
    periods = test.assign(last=last).groupby("cutoff")
    assert [one["baselines"]["last_period"] for one in metrics["test"]["periods"]] == pytest.approx(
        [roc_auc_score(own.label, own["last"]) for _, own in periods]
    )

    reported = pd.DataFrame(trained[2]["graph"]["report"]["question"]["cutoffs"])
    counted = labels.groupby(["cutoff", "split"]).label.agg(["size", "mean"]).reset_index()
    assert [*pd.to_datetime(reported["from"])] == [*counted.cutoff]
    assert reported[["split", "examples", "share_true"]].values.tolist() == (
        counted[["split", "size", "mean"]].values.tolist()
    )


def test_a_period_may_have_one_class_and_many_cutoffs_share_a_row(session):
    asked = {"target": "count(orders) > 1", "horizon": "1d"}
    result = session.run("busy", **random_shop(3, customers=60).options, **asked, **CHEAP)
    report = result["graph"]["report"]
    training = [one for one in report["question"]["cutoffs"] if one["split"] == "train"]
    assert len(training) == 50
    assert sum(one["examples"] for one in training) == report["split"]["train"]
    periods = result["model"]["metrics"]["test"]["periods"]
    assert any(one["baselines"]["last_period"] is None for one in periods)


def test_days_of_raw_rows_give_what_apply_gives_and_past_answers_are_measured(session, shop):
    served, before = chances(session), FIRST
    for end in (FIRST + days * DAY for days in (1, 8, 20)):
        result = session.update("churn", rows=new_rows(shop, before, end), workers=1)
        assert result["live"]
        applied = session.apply("churn", **shop.until(end).options, live=False, workers=1)
        whole = chances(session, version=applied["model"]["version"])
        pd.testing.assert_series_equal(chances(session), whole, atol=1e-6)
        assert pd.Timestamp(session.top("churn")["as_of"]) == shop.until(end).latest
        before = end

    first, second = result["model"]["outcomes"]
    labels = expected_labels(shop, [shop.until(FIRST).latest], 14, churned, active)
    expected = roc_auc_score([*labels.values()], served[[id for id, _ in labels]])
    assert (first["version"], second["version"], first["figures"]["nodes"]) == (1, 2, len(labels))
    assert first["figures"]["roc_auc"] == pytest.approx(expected, abs=1e-4)
    assert session.diff("churn", new=result["model"]["version"])["outcomes"] == [first, second]

    again = session.train("churn", like="churn", workers=1)
    rows = session.predict("churn", backtest=True, frame=True)
    assert (again["live"], again["model"]["outcomes"]) == (True, [first, second])
    assert rows[rows.split == "test"].cutoff.min() == pd.Timestamp("2024-05-06") + 20 * DAY
    expected = expected_labels(shop, rows.cutoff.unique(), 14, churned, active)
    assert rows.set_index(["id", "cutoff"]).label.to_dict() == expected


def test_score_takes_new_rows_as_update_would(session, shop):
    rows = new_rows(shop, FIRST, FIRST + 5 * DAY)
    known = [{"id": id} for id in chances(session).index]
    scored = session.score("churn", known=known, tables=rows)
    session.update("churn", rows=rows, workers=1)
    found = [one["probabilities"]["true"] for one in scored["predictions"]]
    np.testing.assert_allclose(found, chances(session)[[one["id"] for one in known]], atol=1e-5)
    assert scored["as_of"] == session.top("churn")["as_of"]


def test_another_question_is_held_back(session, shop):
    options = shop.until(FIRST).options | CHURN | CHEAP | {"horizon": "7d"}
    [failed] = [one for one in session.run("churn", **options)["checks"] if not one["passed"]]
    assert failed["name"] == "task"
    assert "over 7d" in failed["detail"]


def test_a_month_may_flip_many_answers_unless_its_rows_are_missing(session, tmp_path):
    rng, customers = np.random.default_rng(0), 400
    spells = rng.random((customers, 12)) < 0.5
    customer, day = np.nonzero(spells.repeat(30, 1) & (rng.random((customers, 360)) < 0.3))
    orders = pd.DataFrame({"customer": customer, "placed": START + day * DAY})
    table = {"path": orders[day < 315], "time_column": "placed", "links": {"customer": "customers"}}
    asked = {"target": "count(orders) = 0", "horizon": "5d", "every": "10d", "window": "7d"}
    session.run("churn", predict="customers", tables={"orders": table}, **asked, **CHEAP)
    month = orders[(day >= 315) & (day < 345)]
    broken = session.update("churn", rows={"orders": month[month.customer < 5]})
    assert [one["name"] for one in broken["checks"] if not one["passed"]] == ["flips"]
    honest = session.update("churn", rows={"orders": month}, version=1)
    assert honest["live"]
    assert session.diff("churn")["flips"] > 0.3


def test_a_number_is_regressed(session):
    shop = random_shop(1, customers=60)
    asked = {"target": "sum(orders.amount)", "horizon": "20d"}
    model = session.run("spend", **shop.options, **asked, **CHEAP)["model"]
    test = session.predict("spend", backtest=True, frame=True).query("split == 'test'")
    assert model["task"] == "regression"
    assert model["metrics"]["test"]["r2"] == pytest.approx(
        r2_score(test.label, test.value), abs=1e-4
    )
    before = expected_labels(
        shop, test.cutoff.unique() - 20 * DAY, 20, lambda w: w("sum", "orders", "amount")
    )
    last = [before.get((id, at - 20 * DAY), 0) for id, at in zip(test.id, test.cutoff, strict=True)]
    baseline = model["metrics"]["baselines"]["last_period"]
    assert baseline["r2"] == pytest.approx(r2_score(test.label, last), abs=1e-4)


def test_a_loss_needs_no_model_named(tmp_path):
    session, asked = hopline.open(tmp_path), {"target": "sum(orders.amount)", "horizon": "20d"}
    options = random_shop(3).options | {"max_features": 20, "workers": 1}
    result = session.run("spend", **options, **asked, loss="tweedie")
    assert result["model"]["options"]["loss"] == "tweedie"
    assert session.predict("spend", frame=True).value.min() >= 0


def test_entities_without_a_file_need_a_question(session):
    with pytest.raises(InputError, match=r"no file.*--target"):
        session.run("churn", **random_shop(3).options)


@pytest.mark.slow
def test_worse_weights_are_held_back_though_the_cutoffs_have_moved(session):
    shop = random_shop(3, customers=300)
    asked = {"target": "count(orders) = 0", "horizon": "14d"}
    session.run("churn", **shop.until(FIRST).options, **asked, **CHEAP)
    session.update("churn", rows=new_rows(shop, FIRST, FIRST + 3 * DAY), workers=1)
    untrained = {"optimizer": "adam", "learning_rate": 100, "epochs": 1, "l2": 1e6}
    [failed] = [
        one
        for one in session.train("churn", like="churn", **untrained)["checks"]
        if not one["passed"]
    ]
    assert failed["name"] == "worse"
    assert session.train("churn", like="churn")["live"]


def test_a_changed_row_keeps_its_past_for_among_and_for_labels(session, tmp_path):
    shop = random_shop(3)
    asked = {"target": "sum(orders.amount)", "among": "sum(orders.amount) > 50", "horizon": "20d"}
    session.run("g", **shop.options, **asked, **CHEAP, test_from="2024-06-01")
    raised = shop.raw("orders").assign(amount=1000.25)
    versions = [session.update("g", rows={"orders": raised}, gates=False)["model"]["version"]]
    session.labels("g", out=tmp_path / "kept.parquet")
    first = session.predict("g", backtest=True, frame=True, version=1).iloc[:, :4]
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "kept.parquet"), first, check_dtype=False
    )
    listed = [len(session.top("g", version=one)["predictions"]) for one in (1, *versions)]
    assert listed[0] < listed[1] == raised.customer.nunique()


def test_an_entitys_date_that_lies_after_the_cutoffs_is_left_out(session):
    shop = random_shop(1, customers=120)
    customers, orders = shop.frames["customers"], shop.frames["orders"]
    customers["last_order"] = customers.id.map(orders.groupby("customer").placed.max())
    asked = {"target": "count(orders) = 0", "horizon": "20d"}
    report = session.ingest("g", **shop.options, **asked)["graph"]["report"]
    roles = {one["name"]: one["role"] for one in report["columns"] if one["table"] == "customers"}
    assert roles == {"id": "id", "age": "feature", "last_order": "ignored"}


def test_a_model_that_a_simple_rule_beats_says_so(session):
    shop = random_shop(1, customers=150)
    asked = {"target": "count(orders) = 0", "horizon": "20d"}
    result = session.run("g", **shop.options, **asked, model="linear", l2=1)
    assert any("doesn't beat the baseline last_" in warning for warning in result["warnings"])
