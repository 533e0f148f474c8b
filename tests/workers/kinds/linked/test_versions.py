"""Versions of a row: what a cutoff sees after rows have changed, against SQL and pandas."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hopline
from hopline.storage.store import Store
from tests.changes import predictions
from tests.linked import Sql, day, features_by_name, random_warehouse

FIT = {"model": "sgc", "l2": 0.01, "label_horizon": "0", "hops": 2}
FEATURES = {"hops": 2, "filter": "statistics", "window": ["30d"]}


def changed(warehouse, rng, today):
    """A day changes, removes and adds rows of every table. Gives its files, and the new tables."""
    frames, rows, removed = {}, {}, {}
    for name, frame in warehouse.frames.items():
        config, picked = warehouse.configs[name], frame.sample(frac=1, random_state=rng)
        edited, gone, new = picked[:3].copy(), picked[3:4], picked[-4:].copy()
        edited["x"] = rng.normal(5, 3, 3).round(2)
        for column in {"c", *config["links"]} - {config.get("time_link")}:
            edited[column] = frame[column].sample(3, random_state=rng).to_numpy()
        new["id"] += f"-{today}"
        if "at" in new:
            new["at"] = day(today)
        # Any other new row would have been there before today.
        rows[name], removed[name] = pd.concat([edited, new[: 4 * ("at" in new)]]), gone[["id"]]
        frames[name] = pd.concat([picked[4:], rows[name]], ignore_index=True)
    return {"rows": rows, "remove_rows": removed}, replace(warehouse, frames=frames)


def model_features(session, store):
    graph = store.model("g").manifest.graph_version
    assert graph == store.graph("g").manifest.version
    return features_by_name(session, store, **FEATURES)


def assert_as_sql(found, warehouse, ids):
    sql = Sql(warehouse)
    for name in found.columns[:: len(found.columns) // 25 + 1]:
        wanted = sql.feature(name)[ids]
        np.testing.assert_allclose(found.loc[ids, name], wanted, 1e-4, 1e-4, err_msg=name)


@pytest.mark.parametrize("command", ["update", "apply"])
@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 12))]
)
def test_nothing_that_becomes_known_after_a_cutoff_moves_its_features(
    session, store, seed, command
):
    warehouse, rng = random_warehouse(seed, timed=True), np.random.default_rng(seed)
    session.run("g", **warehouse.options, **FIT, scale="none")
    before = model_features(session, store)
    for today in (300, 310, 320):
        earlier, (files, warehouse) = warehouse, changed(warehouse, rng, today)
        given = files if command == "update" else warehouse.options
        getattr(session, command)("g", **given, gates=False)
        after = model_features(session, store)
        common = before.index.intersection(after.index)
        assert len(common) >= len(before) - 1
        pd.testing.assert_frame_equal(after.loc[common], before.loc[common], rtol=1e-5, atol=1e-5)
        before = after
    assert earlier.frames["a"]["x"].sum() != warehouse.frames["a"]["x"].sum()

    # A row that comes later still sees the tables as they are now.
    late = warehouse.frames["p"].dropna(subset="at")[:20].assign(at=day(330))
    late = late.assign(id=late["id"] + "-late")
    frames = warehouse.frames | {"p": pd.concat([warehouse.frames["p"], late], ignore_index=True)}
    session.update("g", rows={"p": late}, gates=False)
    assert_as_sql(model_features(session, store), replace(warehouse, frames=frames), late["id"])
    assert session.verify()["damage"] == []


RNG = np.random.default_rng(0)
CUSTOMERS = pd.DataFrame({"id": [f"c{at}" for at in range(40)], "status": ["active", "trial"] * 20})
CHECKS = pd.DataFrame({"id": [f"k{at}" for at in range(200)], "x": RNG.random(200)}).assign(
    customer=np.tile(CUSTOMERS["id"], 5),
    at=day(10 * (np.arange(200) // 40)),
    label=RNG.choice(["left", "stayed"], 200),
)


def shop(customers=CUSTOMERS, checks=CHECKS, **own):
    checks = {"path": checks, "links": {"customer": "customers"}, "time_column": "at"}
    return {
        "predict": "checks",
        "tables": {"checks": checks, "customers": {"path": customers} | own},
    }


def statuses(session, store, customer, status="trial"):
    found = features_by_name(session, store, hops=1)[f"customer.status={status}"]
    return found[[f"k{at}" for at in range(customer, len(found), 40)]].tolist()


def test_a_day_changes_no_earlier_prediction_unless_it_is_a_correction(session, store):
    session.run("g", **shop(), **FIT)
    before, logit = predictions(store, "g"), session.explain("g", "k0", label="left")["logit"]
    edited = {"customers": CUSTOMERS[:1].assign(status="trial"), "checks": CHECKS[1:2].assign(x=9)}
    session.update("g", rows=edited, remove_rows={"customers": CUSTOMERS[2:3]}, gates=False)
    pd.testing.assert_frame_equal(predictions(store, "g"), before, atol=1e-6)

    def probability(one):
        return one["probabilities"]["left"]

    known = session.score("g", known=[{"id": f"k{at}"} for at in range(3)])["predictions"]
    np.testing.assert_allclose([*map(probability, known)], before.loc[["k0", "k1", "k2"], 0], 1e-5)
    assert session.explain("g", "k0", label="left")["logit"] == pytest.approx(logit)

    later = CHECKS[:1].assign(id="k200", at=day(50), label=None)
    [scored] = session.score("g", later.drop(columns="label"))["predictions"]
    session.update("g", rows={"checks": later}, gates=False)
    assert probability(scored) == pytest.approx(predictions(store, "g").loc["k200", 0], abs=1e-6)
    assert statuses(session, store, 0) == [0, 0, 0, 0, 0, 1]
    session.update(
        "g", rows={"customers": edited["customers"]}, correct=True, again=True, gates=False
    )
    assert statuses(session, store, 0) == [1] * 6
    session.apply("g", **shop(CUSTOMERS.assign(status="active")), correct=True, gates=False)
    assert statuses(session, store, 0) == [0] * 5


def test_labelled_rows_without_times_are_trained_on_what_they_were(session, store):
    customers = CUSTOMERS.assign(label=CHECKS["label"][:40])
    tables = shop(customers, CHECKS.drop(columns="label")) | {"predict": "customers"}
    fit = {"model": "sgc", "l2": 0.01, "label_features": False}
    first = session.run("g", **tables, as_of="2024-03-01", **fit)["model"]["metrics"]
    before = predictions(store, "g")
    left = customers.query("label == 'left'").assign(status="trial")
    session.update("g", rows={"customers": left}, gates=False)
    assert not np.allclose(predictions(store, "g"), before, atol=1e-3)
    again = session.train("g", like="g", gates=False)["model"]["metrics"]
    assert again["train"]["roc_auc"] == pytest.approx(first["train"]["roc_auc"])


@pytest.mark.parametrize("ids", [True, False])
def test_a_row_that_leaves_an_export_and_comes_back_counts_once(session, store, ids):
    orders = CHECKS[["id", "customer", "x", "at"]].drop(columns=[] if ids else "id")

    def export(orders, checks):
        options = shop(checks=checks)
        options["tables"]["orders"] = options["tables"]["checks"] | {"path": orders}
        return options

    session.run("g", **export(orders, CHECKS), **FIT, scale="none", delay="0")
    checks = CHECKS
    for number, rows in enumerate([orders[1:], orders, orders], 1):
        new = CHECKS[:1].assign(id=f"k{160 + 40 * number}", at=day(40 + 10 * number))
        checks = pd.concat([checks, new])
        session.apply("g", **export(rows, checks), gates=False)
    counts = features_by_name(session, store, hops=1)["count(customer.orders)"]
    wanted = [1, 2, 3, 4, 5, 4, 5, 5]
    assert counts[[f"k{at}" for at in range(0, 320, 40)]].tolist() == wanted


PLANS = pd.concat(
    [
        CUSTOMERS.assign(status="free", since=day(0)),
        CUSTOMERS[:9].assign(status="pro", since=day(10)),
        CUSTOMERS[:1].assign(status="free", since=day(25)),
    ]
).sample(frac=1, random_state=0)


def test_repeated_ids_are_refused_until_valid_from_makes_them_versions(session, store):
    with pytest.raises(hopline.InputError, match="valid_from"):
        session.run("g", **shop(PLANS), **FIT)
    for plans, words in [
        (pd.concat([PLANS, PLANS[:1]]), "has the same 'since'"),
        (PLANS.assign(since=PLANS["since"].mask(PLANS["id"] == "c9")), "a version needs one"),
    ]:
        with pytest.raises(hopline.InputError, match=words):
            session.run("g", **shop(plans, valid_from="since"), **FIT)
    report = session.run("g", **shop(PLANS, valid_from="since"), **FIT)["graph"]["report"]
    assert report["tables"][1]["rows"] == 40
    # A first version is seen on its own day, and a later one once its day has ended.
    assert statuses(session, store, 0, "pro") == [0, 0, 1, 0, 0]
    assert statuses(session, store, 1, "pro") == [0, 0, 1, 1, 1]


@pytest.mark.parametrize("bare", [False, True], ids=["columns", "links alone"])
def test_a_hop_counts_each_id_once_however_its_versions_came(session, store, tmp_path, bare):
    rng = np.random.default_rng(1)
    seats = pd.DataFrame({"id": rng.integers(60, size=240), "price": rng.random(240).round(2)})
    seats["customer"], seats["since"] = (
        rng.choice(CUSTOMERS["id"], 240),
        day(rng.integers(45, size=240)),
    )
    seats = seats.drop_duplicates(["id", "since"]).drop(columns=["price"] * bare)

    def export(seats):
        options, own = shop(), {"links": {"customer": "customers"}, "valid_from": "since"}
        options["tables"]["seats"] = own | {"path": seats}
        if bare:
            options["tables"]["visits"] = {
                "path": visits,
                "links": {"seat": "seats"},
                "static": True,
            }
        return options

    visits = pd.DataFrame({"seat": seats["id"][:100]})
    session.run("g", **export(seats[:100]), **FIT, scale="none")
    other = shutil.copytree(tmp_path / "store", tmp_path / "other")
    session.update("g", rows={"seats": seats[80:170]}, gates=False)
    session.update("g", rows={"seats": seats[170:]}, gates=False)
    for _ in range(2):
        hopline.open(other, workers=1).apply("g", **export(seats), gates=False)
    states = [
        seats[seats["since"] < at]
        .sort_values("since")
        .groupby("id")
        .last()
        .query("customer == @own")
        for at, own in zip(CHECKS["at"], CHECKS["customer"], strict=True)
    ]
    for pair in ((session, store), (hopline.open(other, workers=1), Store(other))):
        found = features_by_name(*pair, hops=1, filter="statistics").loc[CHECKS["id"]]
        assert found["count(customer.seats)"].tolist() == [*map(len, states)]
        if not bare:
            sums = [state["price"].sum() for state in states]
            np.testing.assert_allclose(found["sum(customer.seats.price)"].fillna(0), sums, 1e-5)
