"""A question's `distinct` ranks what each entity will have next, and is backtested as any is."""

import shutil

import numpy as np
import pandas as pd
import pytest

import hopline
from hopline.errors import InputError
from tests.questions import DAY, START, random_shop

TEST_FROM, TODAY = START + 140 * DAY, START + 168 * DAY
ASKED = {
    "predict": "customers",
    "target": "distinct(lines.product) FILTER (WHERE units > 0)",
    "horizon": "14d",
    "val_from": (START + 126 * DAY).date(),
    "test_from": TEST_FROM.date(),
    "workers": 1,
    "model": "auto",
}


def purchases(seed=0, customers=120, products=60, habits=True):
    """Each customer buys a few products every four weeks or so. Times are dates."""
    rng, rows = np.random.default_rng(seed), []
    for customer in range(customers):
        first = rng.integers(0, 150)
        for product in rng.choice(products, 6, replace=False):
            for day in range(first + rng.integers(28), 200, 28):
                bought = product if habits and rng.random() < 0.9 else rng.integers(products)
                rows.append((f"c{customer}", f"p{bought}", START + day * DAY))
    lines = pd.DataFrame(rows, columns=["customer", "product", "day"]).sample(
        frac=1, random_state=0
    )
    lines["units"] = rng.choice([1, 2, 3, -1], len(lines), p=[0.5, 0.3, 0.15, 0.05])
    return lines.assign(id=[f"l{n}" for n in range(len(lines))]).reset_index(drop=True)


def tables(lines, **more):
    links = {"customer": "customers", "product": "products"}
    return {"lines": {"path": lines, "time_column": "day", "links": links} | more}


def baskets(lines, start, end, delay=DAY):
    """The products of each customer, among the lines that become known after `start`."""
    known = lines.day + delay
    kept = lines[(known > start) & (known <= end) & (lines.units > 0)]
    return kept.groupby("customer")["product"].agg(set).to_dict()


def figures(labels, lists):
    """The metrics, by their definitions."""
    rows = []
    for true, listed in zip(labels, lists, strict=True):
        hits, gains = np.isin([*listed, *[""] * 20][:20], [*true]), 1 / np.log2(np.arange(2, 22))
        precisions = hits.cumsum() / np.arange(1, 21)
        rows.append(
            {
                "recall_at_20": hits.sum() / len(true),
                "ndcg_at_20": gains[hits].sum() / gains[: len(true)].sum(),
                "map_at_10": precisions[:10][hits[:10]].sum() / min(len(true), 10),
                "precision_at_10": precisions[9],
            }
        )
    return pytest.approx(pd.DataFrame(rows).mean().to_dict() | {"nodes": len(rows)}, abs=1e-6)


def shown(metrics):
    names = "recall_at_20", "ndcg_at_20", "map_at_10", "precision_at_10", "nodes"
    return {name: metrics[name] for name in names}


def by_example(frame, column, as_one=set):
    return dict(
        zip(zip(frame.id, frame.cutoff, strict=True), map(as_one, frame[column]), strict=True)
    )


def served(session, **options):
    lists = session.recommend("next", frame=True, count=20, **options)
    return lists.groupby(lists.columns[0])["item"].agg(list).to_dict()


LINES = purchases()
SO_FAR = LINES[LINES.day < TODAY]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")
    return folder, hopline.open(folder).run("next", tables=tables(SO_FAR), **ASKED)


@pytest.fixture
def result(trained, tmp_path):
    """With a copy of the trained model in the store of `session`."""
    shutil.copytree(trained[0], tmp_path / "store", dirs_exist_ok=True)
    return trained[1]


def test_the_metrics_follow_from_the_backtest_and_the_raw_rows(session, result):
    backtest, metrics = (
        session.predict("next", backtest=True, frame=True),
        result["model"]["metrics"],
    )
    expected = {
        (customer, cutoff): basket
        for cutoff in (TEST_FROM, TEST_FROM + 14 * DAY)
        for customer, basket in baskets(SO_FAR, cutoff, cutoff + 14 * DAY).items()
        if SO_FAR.day[SO_FAR.customer == customer].min() + DAY <= cutoff
    }
    assert by_example(backtest, "label") == expected
    assert shown(metrics["test"]) == figures(backtest.label, backtest.predicted)
    assert result["model"]["training"]["trees"]
    rules = {name: one["map_at_10"] for name, one in metrics["baselines"].items()}
    assert metrics["test"]["map_at_10"] > rules["own_past"] > rules["popular"]
    assert "what distinct(lines.product)" in result["model"]["question"]["sentence"]
    assert session.verify()["ok"]


def test_later_rows_change_no_list_of_a_cutoff(session, result):
    cutoff = TEST_FROM + 14 * DAY
    other = purchases(1, customers=150, products=90)
    later = other[(other.day >= cutoff) & (other.day < TODAY)]
    lines = pd.concat([later.assign(id="x" + later.id), SO_FAR[SO_FAR.day < cutoff]])
    session.run("other", tables=tables(lines), **ASKED)
    first, second = (
        by_example(session.predict(name, backtest=True, frame=True), "predicted", list)
        for name in ("next", "other")
    )
    common = first.keys() & second.keys()
    assert sum(at == cutoff for _, at in common) > 50
    assert {one: first[one] for one in common} == {one: second[one] for one in common}


@pytest.mark.slow
def test_random_purchases_give_chance(session):
    lines = purchases(customers=200, products=100, habits=False)
    result = session.run("next", tables=tables(lines), **ASKED)
    assert result["model"]["metrics"]["test"]["recall_at_20"] == pytest.approx(20 / 100, abs=0.04)


@pytest.mark.slow
def test_without_repeats_only_new_items_are_listed_and_true(session, result):
    options = {"model": "sgc", "repeats_allowed": False, "gates": False, "workers": 1}
    metrics = session.train("next", **options)["model"]["metrics"]
    backtest = session.predict("next", backtest=True, frame=True)
    assert shown(metrics["test"]) == figures(backtest.label, backtest.predicted)
    assert [*metrics["baselines"]] == ["popular"]
    pasts = {cutoff: baskets(SO_FAR, START, cutoff) for cutoff in {*backtest.cutoff}}
    for row in backtest.itertuples():
        assert pasts[row.cutoff].get(row.id, set()).isdisjoint([*row.label, *row.predicted])


@pytest.mark.parametrize("seed", range(4))
def test_labels_follow_a_longer_path_by_the_rule_of_time(session, tmp_path, seed):
    shop, target = random_shop(seed), "distinct(orders.lines.product)"
    question = {"target": f"{target} FILTER (WHERE status = 'paid' AND lines.product.price > 2)"}
    question |= {"among": "count(orders, 60d) > 0", "horizon": "14d", "every": "10d"}
    session.labels(out=tmp_path / "labels.parquet", workers=1, **shop.options | question)
    labels, paths = pd.read_parquet(tmp_path / "labels.parquet"), shop.paths()
    lines, orders, expected = (
        paths["lines"].query("status == 'paid' and price > 2"),
        paths["orders"],
        {},
    )
    for cutoff in {*labels.cutoff}:
        active = orders.entity[(orders.known > cutoff - 60 * DAY) & (orders.known <= cutoff)]
        own = lines[(lines.known > cutoff) & (lines.known <= cutoff + 14 * DAY)]
        own = own[own.entity.isin(active)].groupby("entity")["product"].agg(set)
        expected |= {(entity, cutoff): items for entity, items in own.items()}
    assert by_example(labels, "label") == expected
    assert {*labels.split} == {"train", "val", "test"}


def test_todays_lists_are_served_and_explained(session, result):
    answer = session.recommend("next", ["c1", "nobody"], count=3)
    assert answer["as_of"] == str(TODAY.date())
    assert [one.get("fallback") for one in answer["recommendations"]] == [None, True]
    assert served(session).keys() == {*SO_FAR.customer}
    best = answer["recommendations"][0]["items"][0]
    why = session.explain("next", "c1", item=best["id"], top=0)
    assert (why["rank"], why["as_of"]) == (1, answer["as_of"])
    parts = {one["feature"]: one["contribution"] for one in why["features"]}
    assert why["bias"] + sum(parts.values()) == pytest.approx(best["score"], abs=1e-4)
    assert "count(lines, 30d)" in parts
    assert len(session.similar("next", "p1", count=3)["similar"]) == 3
    [pair] = session.score("next", pairs=[{"source": "c1", "target": best["id"]}])["pairs"]
    assert pair["score"] == pytest.approx(best["score"], abs=1e-5)


def test_score_takes_raw_rows(session, result):
    def line(customer, product, units=1):
        return {"customer": customer, "product": product, "units": units, "day": "2024-05-20"}

    def scored(**request):
        return session.score("next", count=60, **request)

    stored = session.recommend("next", ["c1"], count=60)["recommendations"]
    assert scored(known=[{"id": "c1"}])["recommendations"] == stored
    rows = [line("new", "p7"), line("new", "p8", units=-1), line("new", "unheard of")]
    answer = scored(nodes=[{"id": "new"}], tables={"lines": rows})
    assert "p7" in [one["id"] for one in answer["recommendations"][0]["items"][:5]]
    assert "fallback" not in answer["recommendations"][0]
    [without] = scored(nodes=[{"id": "new"}], tables={"lines": rows[1:]})["recommendations"]
    assert without["fallback"]
    assert answer["unknown"] == ["unheard of"]
    returned = scored(known=[{"id": "c1"}], tables={"lines": [line("c1", "p7", -1)] * 30})
    assert returned["recommendations"] != stored, "her own features follow the rows"
    with pytest.raises(InputError, match="reads linked tables"):
        scored(edges=[{"source": "c1", "target": "p7"}])


@pytest.mark.slow
def test_an_update_moves_the_cutoff_as_apply_does(session, result):
    later, before = TODAY + 14 * DAY, served(session)
    backtest = session.predict("next", backtest=True, frame=True)
    days = LINES[(LINES.day >= TODAY) & (LINES.day < later)]
    updated = session.update("next", rows={"lines": days}, workers=1)
    assert updated["live"], updated["checks"]
    [flips] = [one for one in updated["checks"] if one["name"] == "flips"]
    assert 0.2 < flips["value"] < flips["limit"], "these lists turn over in any two weeks"
    assert updated["model"]["question"]["as_of"] == str(later.date())
    came = {one: x for one, x in baskets(LINES, TODAY, later).items() if one in before}
    [outcome] = updated["model"]["outcomes"]
    assert shown(outcome["figures"]) == figures(came.values(), map(before.get, came))
    pd.testing.assert_frame_equal(session.predict("next", backtest=True, frame=True), backtest)
    whole = tables(LINES[LINES.day < later])
    session.apply("next", tables=whole, predict="customers", version=1, workers=1)
    assert served(session, version=2) == served(session, version=3) != before
    assert session.train("next", like="next", workers=1)["live"]
    again = session.predict("next", backtest=True, frame=True)
    assert again.cutoff.min() == TEST_FROM + 14 * DAY


def test_a_row_that_changes_later_stays_as_it_was_for_earlier_cutoffs(session, result, tmp_path):
    def labels():
        session.labels("next", out=tmp_path / "labels.parquet")
        return by_example(pd.read_parquet(tmp_path / "labels.parquet"), "label")

    before, hers = labels(), SO_FAR[SO_FAR.customer == "c1"]
    changed = {"lines": hers.assign(product="p59")}
    session.update("next", rows=changed, as_of=str((TODAY + DAY / 2).isoformat()), workers=1)
    assert labels() == before
    assert {one["target"] for one in session.explain("next", "c1", item="p59")["edges"]} == {"p59"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "distinct(lines.units)"}, "ends in a link"),
        ({"target": "distinct(lines)"}, "ends in a link"),
        ({"target": "distinct(lines.product, 30d)"}, "Take its window out"),
        ({"target": "distinct(lines.product) FILTER (WHERE units > 9)"}, "target is empty"),
        ({"task": "regression"}, "Leave --task out"),
        ({"model": "trees"}, "can't rank"),
    ],
)
def test_what_cannot_be_ranked_is_refused(session, options, message):
    with pytest.raises(InputError, match=message):
        session.run("next", tables=tables(SO_FAR), **ASKED | options)
