"""Labels that are coin flips, beside rows that would give them away: a refusal, or chance."""

import tomllib

import numpy as np
import pandas as pd
import pytest

from hopline.errors import InputError
from tests.linked import day

COUNT = 600
LABELS = "left", "stayed"
FIT = {"model": "sgc", "l2": 0.01}
TO_CUSTOMERS = {"links": {"customer": "customers"}}


def coin_flips(count=COUNT, seed=0):
    return np.random.default_rng(seed).choice(LABELS, count)


def noise(count=COUNT):
    return np.random.default_rng(1).normal(size=count)


def auc(result):
    return result["model"]["metrics"]["test"]["roc_auc"]


def by_chance():
    return pytest.approx(0.5, abs=0.15)


@pytest.fixture
def checks():
    """One for each customer, on a day of its own."""
    ids = [f"c{number}" for number in range(COUNT)]
    days = day(np.arange(COUNT) // 3)
    return pd.DataFrame({"id": range(COUNT), "customer": ids, "date": days, "label": coin_flips()})


def of_checks(checks, **others):
    own = {"path": checks.assign(x=noise(len(checks))), "time_column": "date"} | TO_CUSTOMERS
    return {"predict": "checks", "tables": {"checks": own, **others}}


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y%m%d", "%Y-%m-%d 00:00:00"])
def test_a_ticket_of_the_checks_day_is_unseen_until_that_day_ends(session, checks, spelling):
    leavers = checks[checks["label"] == "left"]
    tickets = leavers[["customer"]].assign(day=leavers["date"].dt.strftime(spelling))
    made = of_checks(checks, tickets={"path": tickets, "time_column": "day"} | TO_CUSTOMERS)
    assert auc(session.run("m", **made, **FIT)) == by_chance()
    assert auc(session.run("at-once", **made, **FIT, delay=0)) > 0.99


@pytest.mark.parametrize("links", [{"check": "checks"}, {"customer": "customers"}])
def test_a_table_that_a_hop_enters_needs_a_time_or_static(session, checks, links):
    refunds = checks[checks["label"] == "left"].rename(columns={"id": "check"})[[*links]]
    own = {"path": refunds, "links": links}
    with pytest.raises(InputError, match=r"'refunds' has no times.*time_column.*static = true"):
        session.run("m", **of_checks(checks, refunds=own))
    assert session.ingest("m", **of_checks(checks, refunds=own | {"static": True}))["graph"]


class Shop:
    """Customers have the label and no time. Those who stay go on ordering after day 100."""

    def __init__(self):
        self.customers = pd.DataFrame({"id": range(COUNT), "x": noise(), "label": coin_flips()})
        stayed = self.customers["id"][self.customers["label"] == "stayed"]
        self.early = pd.DataFrame({"customer": np.arange(3 * COUNT) % 500, "at": day(90)})
        self.later = pd.DataFrame({"customer": stayed, "at": day(120)})
        self.orders = pd.concat([self.early, self.later])

    def options(self, orders, customers=slice(None)):
        own = {"path": orders, "time_column": "at"} | TO_CUSTOMERS
        tables = {"customers": self.customers[customers], "orders": own}
        return {"predict": "customers", "tables": tables, "unknown_nodes": "drop"}


def test_rows_without_times_need_as_of_where_others_have_times(session):
    shop = Shop()
    with pytest.raises(InputError, match="Give --as-of"):
        session.run("m", **shop.options(shop.orders))
    assert auc(session.run("m", **shop.options(shop.orders), **FIT, as_of=day(100))) == by_chance()
    report = session.ingest("now", **shop.options(shop.orders), as_of="latest")["graph"]["report"]
    assert report["now"] == "2024-05-01"


@pytest.mark.parametrize("as_of", [None, "latest", day(130)])
@pytest.mark.parametrize("command", ["update", "apply"])
def test_labelled_rows_keep_their_cutoff_and_answers_are_of_the_present(session, command, as_of):
    shop, given = Shop(), {"as_of": as_of} if as_of else {}
    first = session.run("m", **shop.options(shop.early), **FIT, as_of=day(100))["model"]
    for orders in (shop.later[:100], shop.later[100:]):
        changes = {"rows": {"orders": orders, "customers": shop.customers}}
        changes = changes if command == "update" else shop.options(shop.orders[::-1])
        moved = getattr(session, command)("m", **changes, **given, max_flips=1)
        assert moved["model"]["metrics"]["test"] == first["metrics"]["test"] and moved["live"]
    again = session.train("m", like="m", max_flips=1)
    assert auc(again) == pytest.approx(first["metrics"]["test"]["roc_auc"]) and again["live"]
    # Customers from 500 on have no early order, so only the present tells these two apart.
    ids = [str(shop.customers[500:].groupby("label")["id"].first()[one]) for one in LABELS]
    values = [
        {one["feature"]: one["contribution"] for one in session.explain("m", id, top=0)["features"]}
        for id in ids
    ]
    assert values[0]["count(orders)"] != values[1]["count(orders)"]
    [served] = session.predict("m", ids[1:])["predictions"]
    [scored] = session.score("m", known=[{"id": ids[1]}])["predictions"]
    assert served["probabilities"] == pytest.approx(scored["probabilities"], abs=1e-5)
    assert session.verify()["damage"] == []


def test_a_new_label_is_of_the_cutoff_that_comes_with_it_or_else_of_the_last(session):
    shop = Shop()
    session.run("m", **shop.options(shop.early, slice(100)), **FIT, as_of=day(100), hops=1)
    rows = {"orders": shop.later, "customers": shop.customers[100:]}

    def retrained(**given):
        session.update("m", rows=rows, version=1, gates=False, **given)
        return auc(session.train("m", like="m", gates=False))

    assert retrained() == by_chance()
    assert retrained(as_of=day(130), again=True) > 0.8


@pytest.mark.parametrize(
    ("predict", "choices"),
    [("checks", ["static"]), ("customers", ["static", "as_of"])],
)
def test_init_leaves_the_choices_to_the_user(session, tmp_path, checks, predict, choices):
    checks["customer"] = [f"c{number % 200}" for number in range(COUNT)]
    customers = pd.DataFrame({"id": checks["customer"][:200], "x": noise(200)})
    customers = customers.assign(
        **{"joined": day(0)} if predict == "checks" else {"label": coin_flips(200)}
    )
    tables = {
        "checks": checks if predict == "checks" else checks.drop(columns="label"),
        "customers": customers,
        "refunds": pd.DataFrame({"customer": customers["id"][::2], "amount": 5.0}),
    }
    (folder := tmp_path / "tables").mkdir()
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    text, config = session.init(folder, predict)["toml"], tmp_path / "guessed.toml"
    assert "time_link" not in tomllib.loads(text)["graph"]["tables"]["refunds"]
    for option in choices:
        config.write_text(text)
        with pytest.raises(InputError, match=option.replace("_", "-")):
            session.run("m", config=config, **FIT)
        text = text.replace(f"\n# {option} = ", f"\n{option} = ")
    config.write_text(text)
    assert session.run("m", config=config, **FIT)["live"]
