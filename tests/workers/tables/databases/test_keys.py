"""The keys that a database declares, and the config that `init` makes of them."""

import pyarrow as pa
import pytest

from hopline import InputError
from hopline.workers.tables.databases.addresses import find_database
from hopline.workers.tables.databases.catalog import ForeignKey, list_tables
from hopline.workers.tables.databases.writing import TargetTable


@pytest.fixture
def shop(db):
    """No name or value gives its keys away."""
    db.run(
        'CREATE TABLE "People" (id integer, nr integer PRIMARY KEY, label text)',
        "CREATE TABLE parts (b integer, a integer, PRIMARY KEY (a, b))",
        'CREATE TABLE sales (k integer PRIMARY KEY, w integer REFERENCES "People", x integer, '
        "y integer, FOREIGN KEY (y, x) REFERENCES parts (a, b))",
        "CREATE VIEW recent AS SELECT * FROM sales",
    )
    db.insert('"People"', [(100 + at, at, "ab"[at % 2]) for at in range(40)])
    db.insert("parts", [(1, 2), (1, 3)])
    db.insert("sales", [(at, at % 4, 1, 2) for at in range(60)])
    return db


def test_keys_of_one_column_and_of_several_are_listed(shop):
    tables = {one.name: one for one in list_tables(find_database(shop.address, print))}
    assert {name: one.primary_key for name, one in tables.items()} == {
        "People": ("nr",),
        "parts": ("a", "b"),
        "recent": (),
        "sales": ("k",),
    }
    assert [name for name, one in tables.items() if one.is_view] == ["recent"]
    assert {*tables["sales"].foreign_keys} == {
        ForeignKey(("w",), "People", ("nr",)),
        ForeignKey(("y", "x"), "parts", ("a", "b")),
    }


def test_init_writes_a_config_that_runs(shop, session, tmp_path, monkeypatch, request):
    TargetTable.checked(shop.table("scores")).write([pa.table({"id": ["1"], "label": ["a"]})])
    guessed = session.init(shop.address, out=tmp_path / "shop.toml")
    graph = guessed["config"]["graph"]
    assert graph["predict"] == "People" and {*graph["tables"]} == {"People", "parts", "sales"}
    assert graph["tables"]["People"]["id_column"] == "nr"
    assert graph["tables"]["sales"]["links"] == {"w": "People", "part_key": "parts"}
    assert graph["tables"]["sales"]["derive"] == {"part_key": "y || '|' || x"}
    assert graph["tables"]["parts"]["derive"] == {"id": "a || '|' || b"}
    assert "'recent' is left out" in guessed["toml"] and "'scores' is left out" in guessed["toml"]
    if shop.engine == "postgresql":
        monkeypatch.setenv("PGPASSWORD", request.getfixturevalue("postgres").password)
    result = session.ingest("shop", config=tmp_path / "shop.toml")["graph"]
    assert (result["nodes"], result["edges"]) == (40, 120)


def test_init_gives_up_on_a_view_that_never_ends(shop, session, monkeypatch):
    monkeypatch.setattr("hopline.workers.tables.databases.snapshot.SAMPLE_SECONDS", 0.5)
    counting = "WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i FROM r)"
    shop.run(f"CREATE VIEW endless AS {counting} SELECT max(i) AS id FROM r")
    with pytest.raises(InputError, match=r"took over 0\.5 seconds"):
        session.init(shop.table("endless"), "endless")
