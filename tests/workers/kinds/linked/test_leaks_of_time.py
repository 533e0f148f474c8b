"""Labels that are coin flips, beside rows that would give them away: a refusal, or chance."""

import tomllib

import numpy as np
import pandas as pd
import pytest

from hopline.cli.describe import describe_result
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


@pytest.mark.parametrize("as_text", [False, True])
def test_midnights_of_another_zone_are_dates_too(session, checks, as_text):
    leavers = checks[checks["label"] == "left"]
    days = leavers["date"].dt.tz_localize(None).dt.tz_localize("Europe/Oslo")
    tickets = leavers[["customer"]].assign(day=days.astype(str) if as_text else days)
    made = of_checks(checks, tickets={"path": tickets, "time_column": "day"} | TO_CUSTOMERS)
    assert auc(session.run("m", **made, **FIT)) == by_chance()


@pytest.mark.parametrize("links", [{"check": "checks"}, {"customer": "customers"}])
def test_a_table_that_a_hop_enters_needs_a_time_or_static(session, checks, links):
    refunds = checks[checks["label"] == "left"].rename(columns={"id": "check"})[[*links]]
    own = {"path": refunds, "links": links}
    with pytest.raises(InputError, match=r"'refunds' has no times.*time_column.*static = true"):
        session.run("m", **of_checks(checks, refunds=own))
    static = own | {"static": True, "keep_column": [*links]}
    assert session.ingest("m", **of_checks(checks, refunds=static))["graph"]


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
    [("checks", ["static", "label_horizon"]), ("customers", ["static", "as_of"])],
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


def test_timed_rows_that_repeat_an_entity_need_a_horizon(session, checks):
    checks["customer"] = np.arange(COUNT) % 50
    with pytest.raises(InputError, match=r"repeat a 'customer'.*--label-horizon"):
        session.run("m", **of_checks(checks))
    session.ingest("m", **of_checks(checks))
    with pytest.raises(InputError, match="--label-horizon"):
        session.train("m")
    test = session.train("m", **FIT, label_horizon=0)["model"]["metrics"]["test"]
    assert test["entities"]["seen"]["nodes"] == test["nodes"] == COUNT // 5
    given = checks.assign(split=np.repeat(["train", "val", "test"], COUNT // 3))
    assert session.run("own-split", **of_checks(given), **FIT)["live"]


def of_visits(labels, through_stays=False):
    """Eight for each of 200 patients, whose traits tell them apart."""
    traits = np.random.default_rng(2).normal(size=(200, 4))
    patients = pd.DataFrame(traits, columns=[*"abcd"]).assign(id=range(200))
    visits = pd.DataFrame({"id": range(1600), "label": labels})
    tables, rows = {"patients": patients}, np.arange(1600)
    if through_stays:
        stays = pd.DataFrame({"id": range(800), "patient": np.arange(800) // 4})
        tables["stays"] = {"path": stays, "links": {"patient": "patients"}}
        tables["visits"] = {"path": visits.assign(stay=rows // 2), "links": {"stay": "stays"}}
    else:
        links = {"patient": "patients"}
        tables["visits"] = {"path": visits.assign(patient=rows // 8), "links": links}
    return {"predict": "visits", "tables": tables, "model": "trees", "hops": 0, "epochs": 30}


@pytest.mark.parametrize("through_stays", [False, True])
def test_rows_that_share_an_entitys_label_share_a_split(session, through_stays):
    labels = pd.Series(coin_flips(200).repeat(8)).mask(np.arange(1600) >= 1440)
    result = session.run("m", **of_visits(labels, through_stays))
    test = result["model"]["metrics"]["test"]
    assert result["graph"]["report"]["split_by"].endswith("patient")
    assert "entities" not in test and test["nodes"] % 8 == 0 and test["roc_auc"] < 0.75


def test_a_new_row_of_a_training_entity_is_never_measured(session):
    made = of_visits(coin_flips(200).repeat(8))
    before = session.run("m", **made)["model"]["metrics"]
    visits = made["tables"]["visits"]["path"]
    again = visits.assign(id=visits["id"] + 1600)
    after = session.update("m", rows={"visits": again}, gates=False)["model"]["metrics"]
    assert (
        "entities" not in after["test"] and after["train"]["nodes"] >= 2 * before["train"]["nodes"]
    )


def test_seen_and_unseen_entities_are_measured_apart(session):
    made = of_visits(coin_flips(200).repeat(8))
    visits = made["tables"]["visits"]["path"]
    visits["split"] = np.where((visits["id"] % 8 == 0) | (visits["id"] >= 1200), "test", "train")
    result = session.run("m", **made)
    apart = result["model"]["metrics"]["test"]["entities"]
    [line] = [line for line in describe_result(result) if "unseen entities" in line]
    assert f"{apart['unseen']['nodes']} nodes" in line
    assert f"roc_auc {apart['unseen']['roc_auc']:.4f}" in line
    assert apart["seen"]["nodes"] + apart["unseen"]["nodes"] == 550
    assert apart["unseen"]["roc_auc"] < 0.75 < apart["seen"]["roc_auc"]
    own = session.run("own-labels", **of_visits(coin_flips(1600)))
    assert own["graph"]["report"]["split_by"] is None
    assert "seen" in own["model"]["metrics"]["test"]["entities"]


def test_copies_of_a_document_share_a_split(session):
    words = np.random.default_rng(0).choice([f"w{number}" for number in range(500)], (300, 12))
    texts = [" ".join(row) for row in words]
    copies = [*texts, *map(str.upper, texts), *(f"{text}!" for text in texts)]
    table = pd.DataFrame({"id": range(900), "text": copies, "label": np.tile(coin_flips(300), 3)})
    result = session.run("m", documents=table, l2=1e-3)
    assert auc(result) == pytest.approx(0.5, abs=0.2)
    assert "entities" not in result["model"]["metrics"]["test"]


@pytest.mark.parametrize("given", [{}, {"time_column": "at", "as_of": "2024-05-01"}])
def test_an_edge_list_with_times_is_not_split_by_date(session, tmp_path, given):
    nodes = pd.DataFrame({"id": range(COUNT), "joined": day(np.arange(COUNT)), "x": noise()})
    left = nodes[(labels := coin_flips()) == "left"]
    edges = pd.DataFrame(
        {"source": left["id"], "target": 0, "at": left["joined"] + pd.Timedelta("30D")}
    )
    files = {name: tmp_path / f"{name}.csv" for name in ("nodes", "edges")}
    nodes.assign(label=labels).to_csv(files["nodes"], index=False)
    edges.to_csv(files["edges"], index=False)
    with pytest.raises(InputError, match=r"--ignore-column 'edges\.at'") as refusal:
        session.run("m", **files, split_column="joined", **given)
    (config := tmp_path / "right.toml").write_text(str(refusal.value).partition("\n\n")[2])
    assert auc(session.run("m", config=config, **FIT)) == by_chance()
    assert session.ingest("g", **files, split_column="joined", ignore_column="edges.at")["graph"]
