"""With no options, a broken day is held back and an ordinary one is served."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import hopline
from hopline.cli.main import main

CHEAP = {"model": "sgc", "l2": 0.001, "workers": 1}


def failed(result):
    found = {one["name"]: one["detail"] for one in result["checks"] if not one["passed"]}
    assert (result["held_back"], result["live"]) == (bool(found), not found)
    return found


def accounts(first, count, fraud=0.02):
    rng = np.random.default_rng(first)
    bad = rng.random(count) < fraud
    return pd.DataFrame(
        {
            "id": [f"u{number}" for number in range(first, first + count)],
            "label": np.where(bad, "fraud", "ok"),
            "amount": rng.lognormal(3 + 2 * bad, 0.6).round(2),
            "country": rng.choice(["NO", "SE", "DK"], count),
        }
    )


def payments(nodes):
    targets = np.random.default_rng(len(nodes)).integers(2000, size=2 * len(nodes))
    return pd.DataFrame({"source": [*nodes["id"]] * 2, "target": [f"u{at}" for at in targets]})


NODES = accounts(0, 2000)
EDGES = payments(NODES)
DAY = accounts(2000, 100)
GRAPH_OPTIONS = CHEAP | {"filter": "stack", "hops": 1, "unknown_nodes": "drop"}


def shop_rows(first_day, days, checks=20):
    """Each day has ten orders for each check. Those who spend little leave."""
    rng = np.random.default_rng(first_day)

    def rows(each, prefix):
        day = np.repeat(np.arange(first_day, first_day + days), each)
        customer = rng.integers(300, size=len(day))
        return customer % 4 == 0, pd.DataFrame(
            {
                "id": [f"{prefix}{first_day}-{at}" for at in range(len(day))],
                "customer": [f"c{number}" for number in customer],
                "at": pd.Timestamp("2024-01-01 09:00") + pd.to_timedelta(day, "D"),
            }
        )

    (small, orders), (leaves, asked) = rows(10 * checks, "o"), rows(checks, "k")
    orders["amount"] = rng.lognormal(4 - small, 0.6).round(2)
    orders["channel"] = rng.choice(["web", "shop"], len(orders))
    asked["label"] = np.where(leaves ^ (rng.random(len(asked)) < 0.05), "leaves", "stays")
    return {"orders": orders, "checks": asked}


CUSTOMERS = pd.DataFrame({"id": [f"c{at}" for at in range(300)], "age": np.arange(300) % 61 + 18})
SHOP = shop_rows(0, 40)
SHOP_DAY = shop_rows(40, 1, 50)


def linked(rows, **orders):
    timed = {"time_column": "at", "links": {"customer": "customers"}, "unknown_nodes": "drop"}
    tables = {name: timed | {"path": rows[name], "missing_time": "drop"} for name in rows}
    tables["orders"] |= orders
    return {"predict": "checks", "tables": tables | {"customers": {"path": CUSTOMERS}}}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("default_gates") / "store"
    store = hopline.open(folder)
    store.run("graph", nodes=NODES, edges=EDGES, **GRAPH_OPTIONS)
    store.run("shop", **linked(SHOP), label_horizon="1d", **CHEAP)
    return folder


@pytest.fixture
def store(trained, tmp_path):
    return hopline.open(shutil.copytree(trained, tmp_path / "store"))


def give_nodes(store, command, nodes, edges=None):
    edges = payments(nodes) if edges is None else edges
    if command == "update":
        return store.update("graph", nodes=nodes, edges=edges, workers=1)
    nodes = (
        pd.concat([NODES, nodes]).drop_duplicates("id", keep="last").sample(frac=1, random_state=0)
    )
    options = GRAPH_OPTIONS if command == "run" else {"workers": 1}
    return getattr(store, command)("graph", nodes=nodes, edges=pd.concat([EDGES, edges]), **options)


def give_rows(store, command, day):
    if command == "update":
        return store.update("shop", rows=day, workers=1)
    whole = {name: pd.concat([SHOP[name], day.get(name)]) for name in SHOP}
    return store.apply("shop", **linked(whole), workers=1)


BROKEN_NODES = {
    "cents": ({"amount": DAY["amount"] * 100}, "amount looks to be in another unit"),
    "thousands": ({"amount": DAY["amount"] / 1000}, "amount looks to be in another unit"),
    "zeros": ({"amount": 0.0}, "amount is 0 in all 100 new rows"),
    "empty": ({"amount": np.nan}, "amount is empty in all 100 new rows; it was in none before"),
    "no category": ({"country": None}, "country is empty in all 100 new rows"),
    "renamed": ({"country": DAY["country"] + "R"}, "country has a value that the model has not"),
}


@pytest.mark.parametrize("command", ["update", "apply"])
@pytest.mark.parametrize("fault", BROKEN_NODES)
def test_a_broken_column_of_new_nodes_is_named(store, command, fault):
    columns, words = BROKEN_NODES[fault]
    assert words in failed(give_nodes(store, command, DAY.assign(**columns)))["broken"]
    assert store.predict("graph", "u0")["version"] == 1


@pytest.mark.parametrize("command", ["update", "apply", "run"])
def test_cents_in_a_few_old_nodes_are_held_back(store, command):
    nodes = NODES[:60].assign(amount=NODES["amount"] * 100)
    assert (
        "60 values that changed" in failed(give_nodes(store, command, nodes, EDGES[:0]))["broken"]
    )


@pytest.mark.parametrize("command", ["update", "apply"])
def test_new_nodes_whose_edges_are_missing_are_held_back(store, command):
    assert "no edge in all 100" in failed(give_nodes(store, command, DAY, EDGES[:0]))["broken"]


def test_edges_that_all_lead_nowhere_are_held_back(store):
    result = store.update("graph", edges="x" + EDGES[:50], workers=1)
    assert "unknown id in all 50 new edges" in failed(result)["broken"]


@pytest.mark.parametrize("command", ["update", "apply"])
def test_amounts_shuffled_among_the_nodes_are_worse(store, command):
    nodes = NODES.assign(amount=np.random.default_rng(0).permutation(NODES["amount"]))
    assert [*failed(give_nodes(store, command, nodes, EDGES[:0]))] == ["worse"]


def test_a_flagged_share_that_triples_is_held_back_though_few_answers_flip(store):
    nodes = NODES[:300].assign(amount=NODES["amount"] + 300)
    assert "are 'fraud'" in failed(store.update("graph", nodes=nodes, workers=1))["flips"]


def test_an_export_that_was_cut_off_is_held_back(store):
    result = store.apply("graph", nodes=NODES[:100], edges=EDGES, workers=1)
    assert failed(result)["shrink"] == "The nodes fell by 95%, from 2,000 to 100."
    result = store.apply("shop", **linked(SHOP | {"checks": SHOP["checks"][:40]}), workers=1)
    assert failed(result)["shrink"] == "The rows of checks fell by 95%, from 800 to 40."


ORDERS = SHOP_DAY["orders"]
BROKEN_ROWS = {
    "cents": ("orders", {"amount": ORDERS["amount"] * 100}, "orders.amount looks to be in another"),
    "renamed": ("orders", {"channel": "app"}, "orders.channel has a value that the model has not"),
    "no customer": ("checks", {"customer": None}, "checks.customer is empty in all 50 new rows"),
    "other ids": ("orders", {"customer": "x" + ORDERS["customer"]}, "customer has an unknown id"),
    "1970": ("orders", {"at": pd.Timestamp("1970-01-01")}, "orders.at is around 1970-01-01 in all"),
    "undated": ("orders", {"at": pd.NaT}, "orders.at is empty in all 500 new rows"),
}


@pytest.mark.parametrize("command", ["update", "apply"])
@pytest.mark.parametrize("fault", BROKEN_ROWS)
def test_a_broken_column_link_or_time_of_new_rows_is_named(store, command, fault):
    table, columns, words = BROKEN_ROWS[fault]
    day = SHOP_DAY | {table: SHOP_DAY[table].assign(**columns)}
    assert words in failed(give_rows(store, command, day))["broken"]
    [seen] = (one for one in store.diff("shop")["new_rows"] if one["fault"])
    assert (seen["rows"], seen["of"]) == (len(day[table]), "new rows")


def test_an_export_without_ids_shows_its_new_rows(store):
    store.run("plain", **linked(SHOP, ignore_column=["id"]), label_horizon="1d", **CHEAP)
    for columns in ({"customer": None}, {"at": pd.Timestamp("1970-01-01")}):
        orders = pd.concat([SHOP["orders"], ORDERS.assign(**columns)]).sample(
            frac=1, random_state=0
        )
        tables = linked(SHOP | {"orders": orders}, ignore_column=["id"])
        assert "all 500 new rows" in failed(store.apply("plain", **tables, workers=1))["broken"]


def test_rows_that_are_given_again_do_not_hide_broken_new_ones(store):
    checks = pd.concat([SHOP["checks"][-200:], SHOP_DAY["checks"].assign(customer=None)])
    assert "all 50 new rows" in failed(give_rows(store, "update", {"checks": checks}))["broken"]


def test_newest_rows_that_score_unlike_those_before_are_held_back(store):
    day = shop_rows(40, 1, 100)["checks"].assign(customer=[f"c{at % 75 * 4}" for at in range(100)])
    assert "100 newest rows" in failed(give_rows(store, "update", {"checks": day}))["flips"]


def test_another_task_label_column_or_random_labels_do_not_replace_a_model(store):
    def run(nodes=NODES, **options):
        return failed(store.run("graph", nodes=nodes, edges=EDGES, **GRAPH_OPTIONS | options))

    assert "The task is 'multilabel'" in run(task="multilabel")["task"]
    assert "label column is 'country'" in run(label_column="country")["task"]
    shuffled = NODES.assign(label=np.random.default_rng(1).permutation(NODES["label"]))
    assert [*run(shuffled)] == ["worse"]
    assert run(shuffled, gates=False) == {}
    checks = SHOP["checks"].assign(
        label=np.random.default_rng(1).permutation(SHOP["checks"]["label"])
    )
    result = store.run("shop", **linked(SHOP | {"checks": checks}), label_horizon="1d", **CHEAP)
    assert [*failed(result)] == ["worse"]


@pytest.mark.parametrize("command", ["update", "apply"])
def test_small_days_growth_seasons_and_new_categories_are_served(store, command):
    tiny = accounts(3000, 3).assign(country="FI", amount=np.nan)
    season = DAY.assign(amount=DAY["amount"] * 1.5, country=["FI", "NO"] * 50)
    for nodes in (tiny, pd.concat([tiny, season]), pd.concat([tiny, season, accounts(4000, 3000)])):
        assert failed(give_nodes(store, command, nodes)) == {}
    busy = shop_rows(40, 1, 200)
    busy["orders"] = busy["orders"].assign(channel=["app", "web"] * 1000)
    assert failed(give_rows(store, command, busy)) == {}


def test_the_same_command_twice_and_other_options_are_served(store):
    for options in (
        {},
        {"l2": 0.01, "seed": 3},
        {"class_weights": "balanced"},
        {"refit": True},
        {},
    ):
        assert failed(store.run("graph", nodes=NODES, edges=EDGES, **GRAPH_OPTIONS | options)) == {}


@pytest.mark.parametrize("command", ["update", "apply"])
def test_a_change_that_was_served_once_is_not_held_back_again(store, command):
    first = DAY.assign(country="FI")
    assert "broken" in failed(give_nodes(store, command, first))
    store.live("graph", 2)
    store.train("graph", like="graph", workers=1)
    second = accounts(3000, 300).assign(country="FI")
    assert failed(give_nodes(store, command, pd.concat([first, second]))) == {}


def test_a_damaged_old_version_does_not_turn_the_gates_off(store, tmp_path):
    store.train("graph", like="graph", workers=1)
    (tmp_path / "store/models/graph/1.json").write_text("{")
    assert "broken" in failed(give_nodes(store, "update", DAY.assign(amount=np.nan)))


def test_limits_that_are_given_replace_the_defaults_and_outlast_no_gates(store):
    cut = {"nodes": NODES[:1400], "edges": EDGES, "workers": 1}
    assert [*failed(store.apply("graph", **cut, gates=False, max_shrink=0.1))] == ["max_shrink"]
    assert failed(store.apply("graph", **cut, max_shrink=0.6)) == {}


def test_the_command_line_exits_with_3_and_names_the_fault_and_the_remedy(store, tmp_path, capsys):
    ORDERS.assign(customer=None).to_csv(tmp_path / "orders.csv", index=False)
    where = ["--store", str(tmp_path / "store")]
    assert main(["update", "shop", "--rows", f"orders={tmp_path}/orders.csv", *where]) == 3
    printed = capsys.readouterr().out
    assert "orders.customer is empty in all 500 new rows; it was in none before." in printed
    assert "To serve it: hopline live shop 2" in printed
    assert main(["diff", "shop", *where]) == 0
    assert re.search(r"orders.customer +500 +0.0% -> 100.0%", capsys.readouterr().out)
