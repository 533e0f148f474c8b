"""`hopline init`, and the warehouse of `hopline demo --tables`."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest

import hopline
from hopline.cli import demo_warehouse
from hopline.cli.main import main
from hopline.workers.kinds.linked.init import samples
from hopline.workers.kinds.linked.init.words import naming


def save(folder, **tables):
    folder.mkdir(exist_ok=True)
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
    return folder


def structure(config):
    keys = ("id_column", "time_column", "time_link", "links")
    tables = config["graph"]["tables"].items()
    return {name: {key: own[key] for key in keys if key in own} for name, own in tables}


def doubted(result):
    return {(doubt["table"], doubt["option"]) for doubt in result["doubts"]}


@pytest.fixture
def store_tables(tmp_path):
    """A shop's own database: whole-number keys, which are all among each other's ids."""
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=400)
    return save(
        tmp_path / "tables",
        Customers={
            "CustomerID": range(1, 201),
            "Name": [f"Name {number}" for number in range(200)],
            "BirthDate": days[:200] - pd.Timedelta(days=9000),
            "ReferredBy": pd.array([None, *rng.integers(1, 201, 199)], "Int64"),
            "Orders": rng.integers(1, 9, 200),
        },
        products={"sku": [f"S-{number}" for number in range(40)], "price": rng.random(40)},
        orders={
            "order_id": range(1, 401),
            "cust_id": rng.integers(1, 201, 400),
            "updated_at": days + pd.Timedelta(days=9),
            "order_date": days,
            "store": rng.integers(1, 6, 400),
            "is_fraud": rng.integers(2, size=400),
        },
        order_items={
            "id": rng.integers(1, 4, 900),
            "order_id": [*rng.integers(1, 401, 899), 9999],
            "article": [f"S-{number}" for number in rng.integers(40, size=900)],
            "quantity": rng.integers(1, 9, 900),
        },
    )


def test_ids_links_and_times_are_found_and_the_config_ingests(session, store_tables, tmp_path):
    result = session.init(store_tables, "orders")
    assert structure(result["config"]) == {
        "orders": {
            "id_column": "order_id",
            "time_column": "order_date",
            "links": {"cust_id": "Customers"},
        },
        "Customers": {"id_column": "CustomerID", "links": {"ReferredBy": "Customers"}},
        "order_items": {"links": {"order_id": "orders", "article": "products"}},
        "products": {"id_column": "sku"},
    }
    orders = result["config"]["graph"]["tables"]["orders"]
    assert (orders["label_column"], orders["ignore_column"]) == ("is_fraud", ["updated_at"])
    assert orders["column"] == {"store": "category"}
    assert {("order_items", "unknown_nodes"), ("orders", "label_column")} <= doubted(result)
    assert ("orders", "links") not in doubted(result)
    assert tomllib.loads(result["toml"]) == result["config"]
    (config := tmp_path / "anywhere.toml").write_text(result["toml"].replace("# static", "static"))
    assert session.ingest("g", config=config)["graph"]["nodes"] == 400


def test_the_demos_warehouse_is_guessed_as_its_own_config_has_it(session, tmp_path):
    tables = demo_warehouse.warehouse_tables(300).items()
    folder = save(tmp_path / "w", **{name: pd.DataFrame(r[1:], columns=r[0]) for name, r in tables})
    guessed = session.init(folder)["config"]
    assert guessed["graph"]["predict"] == "checks"
    expected = structure(tomllib.loads(demo_warehouse.CONFIG))
    del expected["tickets"]["links"]["agent"]  # so few are as well a category
    assert structure(guessed) == expected


@pytest.mark.slow
def test_every_link_and_time_of_formula_one_is_found(session, data):
    guessed = session.init(data / "f1", "questions")["config"]
    assert structure(guessed) == structure(tomllib.loads((data / "f1/hopline.toml").read_text()))
    races = guessed["graph"]["tables"]["races"]
    assert (races["short_rows"], races["null"]) == ("pad", ["\\N"])


def test_a_value_that_two_tables_share_is_a_table_without_a_file(session, tmp_path):
    devices = [f"d{number % 30}" for number in range(90)]
    rows = {"device": devices, "country": ["NO", "DE", "FR"] * 30}
    folder = save(tmp_path / "t", payments=rows | {"id": range(90)}, logins=rows)
    result = session.init(folder, "payments")
    assert [one["links"] for one in structure(result["config"]).values()] == [
        {"device": "devices"}
    ] * 2
    assert {("logins", "links"), ("payments", "label_column")} <= doubted(result)


def test_what_only_looks_like_a_link_or_a_harmless_date_is_left_out(session, tmp_path):
    days = pd.date_range("2024-01-01", periods=60)
    stays = {"id": range(60), "admitted": days, "out": days.shift(3), "StayTypeId": [1, 2] * 30}
    notes = {"stay_id": [None, *range(59)], "NoteTypeId": [1, 2] * 30}
    result = session.init(save(tmp_path / "t", stays=stays, notes=notes), "stays")
    stays, notes = result["config"]["graph"]["tables"].values()
    assert stays["ignore_column"] == ["out"] and "links" not in stays
    assert notes["links"] == {"stay_id": "stays"}  # which pandas wrote as 0.0, 1.0 and so on


def test_numbered_files_and_subfolders_are_tables_and_junk_is_named(session, tmp_path):
    folder = save(tmp_path / "t [1]", users={"id": ["a", "b"], "label": [0, 1]})
    save(folder, **{f"sales-2024-0{month}": {"user": ["a", "b"]} for month in (1, 2)})
    save(folder / "visits", part={"user": ["b"]})
    (folder / "README.txt").write_text("Three tables")
    (folder / "broken.parquet").write_text("PAR1")
    result = session.init(folder, out=folder / "hopline.toml")
    assert [(one["name"], one["rows"]) for one in result["tables"]] == [
        ("users", 2),
        ("sales", 4),
        ("visits", 1),
    ]
    assert "'broken' is left out" in result["toml"]
    moved = folder.rename(tmp_path / "moved [2]")
    assert session.ingest("g", config=moved / "hopline.toml")["graph"]["edges"] == 5


def test_odd_names_stay_text_in_the_toml(tmp_path, capsys):
    name = 'a"b\\ é\x1b\n[x]'
    folder = save(tmp_path / "t", **{"my table.v": {f"{name} id": ["p", "q"], "label": [0, 1]}})
    assert main(["init", str(folder), "--predict", "My Table.v"]) == 0
    tables = tomllib.loads(capsys.readouterr().out)["graph"]["tables"]
    assert tables["my table.v"]["id_column"] == f"{name} id"


def test_of_a_large_text_file_only_the_start_is_read(session, tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "_PARSED_BYTES", 1)
    users = {"id": range(400_000), "label": 1}
    result = session.init(save(tmp_path / "t", users=users, visits={"user_id": [1, 399_999]}))
    assert result["tables"][0]["rows"] is None
    assert structure(result["config"])["visits"]["links"] == {"user_id": "users"}
    assert ("visits", "links") in doubted(result)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"predict": "order"}, "Did you mean 'orders'"),
        ({"predict": "orders", "label_column": "fraud"}, "Did you mean 'is_fraud'"),
        ({"encoding": "klingon"}, "no encoding"),
        ({"out": __file__}, "new file"),
        ({"folder": __file__}, "Name a folder"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(session, store_tables, options, words):
    with pytest.raises(hopline.InputError, match=words):
        session.init(**{"folder": store_tables} | options)


@pytest.mark.parametrize(
    ("column", "table", "named"),
    [
        ("OwnerUserId", "users", True),
        ("c_custkey", "customer", True),
        ("acct_no", "dim_accounts", True),
        ("ID_COMPANY", "companies", True),
        ("address_id", "addresses", True),
        ("driverId", "driver_standings", False),
        ("orders", "orders", False),
        ("order_count", "orders", False),
    ],
)
def test_what_a_name_says(column, table, named):
    assert bool(naming(column, table)) == named


@pytest.mark.slow
def test_the_demo_of_linked_tables_learns_from_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", "--tables", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["model"]["metrics"]["test"]["roc_auc"] > 0.75
    for command in result["next"][:-2]:
        assert main(command.split()[1:]) == 0
