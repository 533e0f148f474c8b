"""Tables from a database are read as the same tables in files are."""

import csv
import subprocess
import sys
import uuid
from contextlib import closing
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hopline import InputError
from hopline.workers.runtime.progress import Progress
from hopline.workers.tables.databases import snapshot
from hopline.workers.tables.listing import find_sources
from tests.databases import Db, with_ring
from tests.servers import Dask

NAME = 'Order "Lines".2024'
QUOTED = '"Order ""Lines"".2024"'
COLUMNS = {
    "id": "uuid",
    "count": "integer",
    "Unit Price": "numeric(8,2)",
    "seen": "timestamptz",
    "born": "date",
    "paid": "boolean",
    "city": "text",
    "tags": "text[]",
    "taste": "double precision[]",
}


def shop_rows():
    rng, rows = np.random.default_rng(0), []
    for at in range(30):
        zone = timezone(timedelta(hours=at % 5 - 2))
        row = [
            uuid.UUID(int=int(rng.integers(1 << 62)) << 64),
            int(rng.integers(100)),
            Decimal(int(rng.integers(99999))) / 100,
            datetime(2024, 3, 1 + at, 23, 30, tzinfo=zone),
            date(1990, 1, 1) + timedelta(97 * at),
            bool(at % 3),
            ["Oslo", "Zürich", "it's"][at % 3],
            ["jazz", "folk", "pop"][: 1 + at % 3],
            rng.normal(size=2).round(3).tolist(),
        ]
        rows.append([None if place and place == at % 11 else one for place, one in enumerate(row)])
    return rows


def spelled(value):
    """As a file, or SQLite, would hold it."""
    if isinstance(value, list):
        return str(value)
    return value if isinstance(value, int | None) else str(value)


def features(session, name, nodes, edges):
    session.ingest(name, nodes=nodes, edges=edges)
    return session.propagate(name, frame=True).sort_values("id", ignore_index=True)


def copied(context, *addresses):
    sources = [source for address in addresses for source in find_sources(address)]
    return snapshot.copy_tables(context, f"scratch/{uuid.uuid4().hex}", sources)(sources)


def values(context, address):
    [source] = copied(context, address)
    pieces = [piece.load() for piece in source.parsed.pieces]
    return pa.concat_tables(pieces).drop_columns("").to_pydict()


def test_csv_parquet_and_a_database_give_the_same_features(db, session, tmp_path):
    rows = shop_rows()
    pairs = [(row[0], rows[at - 1][0]) for at, row in enumerate(rows)]
    tables = {"nodes": ([*COLUMNS], rows), "edges": (["source", "target"], pairs)}
    for name, (header, some) in tables.items():
        with (tmp_path / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *(map(spelled, row) for row in some)])
        columns = [pa.array(column) for column in zip(*some, strict=True)]
        pq.write_table(pa.table(columns, header), tmp_path / f"{name}.parquet")
    types = ", ".join(f'"{name}" {kind}' for name, kind in COLUMNS.items())
    db.run(f"CREATE TABLE {QUOTED} ({types})", "CREATE TABLE pairs (a uuid, b uuid)")
    db.run("CREATE VIEW edges AS SELECT a AS source, b AS target FROM pairs")
    for table, some in ((QUOTED, rows), ("pairs", pairs)):
        db.insert(table, [[*map(spelled, row)] for row in some] if db.engine == "sqlite" else some)

    found = features(session, "db", db.table(NAME), db.table("edges"))

    assert found.shape[0] == 30 and all(any(c in one for one in found) for c in COLUMNS)
    for form in ("csv", "parquet"):
        wanted = features(session, form, tmp_path / f"nodes.{form}", tmp_path / f"edges.{form}")
        assert [*found] == [*wanted] and found["id"].equals(wanted["id"])
        np.testing.assert_allclose(found.iloc[:, 1:], wanted.iloc[:, 1:], atol=1e-6)


def test_a_table_is_found_however_its_name_is_spelled(db, context):
    db.run(f"CREATE TABLE {QUOTED} (x integer)", f"INSERT INTO {QUOTED} VALUES (7)")
    schema = {"postgresql": "public.", "duckdb": "main.", "sqlite": ""}[db.engine]
    for name in (NAME, QUOTED, schema + QUOTED, NAME.lower(), NAME.replace(" ", "%20")):
        assert values(context, db.table(name)) == {"x": [7]}
    with pytest.raises(InputError, match=r"has no table .* Did you mean"):
        values(context, db.table('Order "Lines".2025'))
    with pytest.raises(InputError, match="has no table"):
        values(context, db.table(f"{QUOTED}; DROP TABLE {QUOTED}"))


def test_a_database_without_a_table_is_refused_with_the_form(db, session):
    with_ring(db)
    with pytest.raises(InputError, match="#TABLE"):
        session.ingest("g", edges=db.address)


def test_sqlite_columns_take_the_type_that_holds_all_their_values(context, tmp_path, monkeypatch):
    monkeypatch.setattr("hopline.workers.tables.databases.sqlite_file.BATCH_BYTES", 1)
    db = Db("sqlite", str(tmp_path / "a#b?.db"))
    db.run("CREATE TABLE t (real, text, late, big, bytes, none)")
    db.insert("t", [(1, 1, None, 2**62 + 1, None, None)] * 40)
    db.insert("t", [(0.5, 0.1 + 0.2, "x", 1, b"\xff\x00", None), (2, "n/a", None, 1, None, None)])
    found = {name: some[-3:] for name, some in values(context, db.table("t")).items()}
    assert float(found["text"].pop(1)) == 0.1 + 0.2
    assert found == {
        "real": [1, 0.5, 2],
        "text": ["1", "n/a"],
        "late": [None, "x", None],
        "big": [2**62 + 1, 1, 1],
        "bytes": [None, "ff00", None],
        "none": [None] * 3,
    }


@pytest.mark.cluster
def test_postgresql_types_that_arrow_lacks(server, context):
    wanted = {
        "'ok'::mood": "ok",
        "ARRAY['ok'::mood]": ["ok"],
        "'a'::numeric_grade": "a",
        "'a'::timestamp_source": "a",
        "1.5::price": Decimal("1.50"),
        "'NaN'::numeric(8,2)": None,
        "12345678901234567890123::numeric": "12345678901234567890123",
        "ARRAY[1.5, NULL]": [1.5, None],
        "12.5::money": "12.50",
        "'infinity'::date": None,
        "'-infinity'::timestamptz": None,
        "'2024-01-01 01:00+02'::timestamptz(0)": datetime(2023, 12, 31, 23, tzinfo=UTC),
        "interval '1 month 2 days 12 hours'": 32.5,
        "time '10:30'": "10:30:00",
        "'10.0.0.1'::inet": "10.0.0.1/32",
        "'ab'::char(5)": "ab",
        "'ab'::bytea": "6162",
        "'{\"a\": 1}'::jsonb": '{"a": 1}',
        "int4range(1, 3)": "[1,3)",
    }
    columns = ", ".join(f"{sql} AS c{at}" for at, sql in enumerate(wanted))
    server.run(
        "CREATE TYPE mood AS ENUM ('ok')",
        "CREATE TYPE numeric_grade AS ENUM ('a')",
        "CREATE TYPE timestamp_source AS ENUM ('a')",
        "CREATE DOMAIN price AS numeric(8,2)",
        f"CREATE MATERIALIZED VIEW t AS SELECT {columns}",
    )
    assert [one for [one] in values(context, server.table("t")).values()] == [*wanted.values()]


def test_duckdb_types_that_arrow_lacks(context, tmp_path):
    wanted = {
        "'ok'::ENUM('ok')": "ok",
        "['ok'::ENUM('ok')]": ["ok"],
        "[1.5, 2]::FLOAT[2]": [1.5, 2],
        "7::HUGEINT": 7,
        "'infinity'::DATE": None,
        "INTERVAL '1 month 2 days 12 hours'": 32.5,
        "TIME '10:30:00'": "10:30:00",
        "'ab'::BLOB": "6162",
        "{'a': 1}": {"a": 1},
    }
    db = Db("duckdb", str(tmp_path / "shop.duckdb"))
    db.run(f"CREATE TABLE t AS SELECT {', '.join(f'{x} AS c{at}' for at, x in enumerate(wanted))}")
    assert [one for [one] in values(context, db.table("t")).values()] == [*wanted.values()]


@pytest.mark.parametrize("reader", ["read_csv('{}')", "'{}'", "read_text('{}')", "glob('{}*')"])
def test_a_duckdb_view_reaches_no_other_file(context, tmp_path, reader):
    (private := tmp_path / "private.csv").write_text("id\nhidden\n")
    db = Db("duckdb", str(tmp_path / "shop.duckdb"))
    db.run(f"CREATE VIEW v AS FROM {reader.format(private)}")
    with pytest.raises(InputError, match="reads other files"):
        values(context, db.table("v"))


def test_a_digest_is_that_of_the_rows_in_any_order(db, context):
    rows = [(1, "a", 0.5), (2, None, 1.5), (2, "", 1.5)]
    tables = {
        "first": rows,
        "reordered": rows[::-1],
        "swapped": [(1, None, 0.5), (2, "a", 1.5), rows[2]],
        "repeated": rows + rows[:1] * 2,
        "emptied": [*rows[:2], rows[1]],
    }
    for name, some in tables.items():
        db.run(f'CREATE TABLE "{name}" (a integer, b text, c double precision)')
        db.insert(f'"{name}"', some)
    first, same, *others = (one.digest() for one in copied(context, *map(db.table, tables)))
    assert first == same and len({first, *others}) == 4


@pytest.mark.parametrize(
    "db", ["sqlite", pytest.param("postgresql", marks=pytest.mark.cluster)], indirect=True
)
def test_all_tables_come_from_one_snapshot(db, context):
    """A DuckDB file has no writer while it is read."""
    tables = with_ring(db)
    if db.engine == "sqlite":
        db.run("PRAGMA journal_mode = WAL")

    class Writer(Progress):
        def advance(self, steps=1):
            db.run("DELETE FROM nodes", "DELETE FROM edges")

    watched = type(context)(**vars(context) | {"progress": Writer()})
    sources = copied(watched, *tables.values())
    assert [sum(piece.rows for piece in one.parsed.pieces) for one in sources] == [40, 40]
    assert db.run("SELECT count(*) FROM edges") == [(0,)]


def test_apply_and_update_read_tables_and_know_them_again(db, session, store):
    tables = with_ring(db)
    session.run("m", **tables, workers=1)
    db.run(
        "CREATE VIEW today AS SELECT 'new' AS id, x, label FROM nodes WHERE id = 'n1'",
        "CREATE TABLE nothing_new (source text, target text)",
    )
    day = {"nodes": db.table("today"), "edges": db.table("nothing_new")}
    assert not session.update("m", **day)["reused"]
    assert session.update("m", **day)["reused"]
    assert session.predict("m", "new")["predictions"][0]["label"] == "b"
    db.run("INSERT INTO nodes VALUES ('later', 0, NULL)")
    session.apply("m", **tables)
    assert session.predict("m", "later")["predictions"][0]["label"] == "a"
    assert not [*store.files.walk("scratch")]


def test_a_config_names_a_database_beside_it(session, tmp_path):
    with_ring(Db("sqlite", str(tmp_path / "shop.sqlite")))
    config = tmp_path / "shop.toml"
    config.write_text('[graph]\nnodes = "shop.sqlite#nodes"\nedges = "shop.sqlite#edges"\n')
    assert session.ingest("g", config=config)["graph"]["nodes"] == 40


def test_documents_come_from_a_table(db, session):
    db.run("CREATE TABLE posts (id integer, text text, label text)")
    db.insert("posts", [(at, ["red fox", "blue sea"][at % 2], "ab"[at % 2]) for at in range(20)])
    assert session.ingest("g", documents=db.table("posts"), dry_run=True)["preview"]["nodes"] == 20


def test_reading_loses_no_row_of_a_sqlite_file_that_this_program_has_open(session, tmp_path):
    tables = with_ring(db := Db("sqlite", str(tmp_path / "shop.db")))
    count = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute(sys.argv[2]))"
    elsewhere = [sys.executable, "-c", count, db.address, "SELECT count(*) FROM edges"]
    with closing(db.connect()) as own:
        own.execute("PRAGMA journal_mode = WAL")
        own.execute("INSERT INTO edges VALUES ('n0', 'n1')")
        assert session.ingest("g", **tables)["graph"]["edges"] == 41
        for wanted in (42, 43):
            own.execute("INSERT INTO edges VALUES ('n0', 'n1')")
            assert subprocess.check_output(elsewhere, text=True) == f"({wanted},)\n"


def test_a_duckdb_file_that_this_program_has_open_is_refused_with_the_remedy(session, tmp_path):
    tables = with_ring(db := Db("duckdb", str(tmp_path / "shop.duckdb")))
    with closing(db.connect()), pytest.raises(InputError, match="Close that connection"):
        session.ingest("g", **tables)


@pytest.mark.cluster
def test_workers_of_a_cluster_need_no_login(server, postgres, session, tmp_path, monkeypatch):
    tables = with_ring(server)
    tables = {key: one.replace(f":{postgres.password}", "") for key, one in tables.items()}
    with Dask(tmp_path, workers=1) as dask:
        dask.wait_until_ready()
        monkeypatch.setenv("PGPASSWORD", postgres.password)  # which the worker doesn't have
        there = session.ingest("there", **tables, scheduler=dask.address)["graph"]
    assert (there["nodes"], there["edges"]) == (40, 40)


@pytest.mark.cluster
def test_a_file_on_s3_is_read(bucket, context, tmp_path):
    from hopline.storage.store import open_files

    with_ring(Db("sqlite", str(tmp_path / "shop.sqlite")))
    open_files(bucket).create("shop.sqlite", (tmp_path / "shop.sqlite").read_bytes())
    assert len(values(context, f"{bucket}/shop.sqlite#nodes")["id"]) == 40
