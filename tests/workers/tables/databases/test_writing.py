"""`--out` into a database."""

import json
import signal
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hopline import InputError
from hopline.workers.tables.databases.writing import TargetTable
from hopline.workers.tables.listing import find_sources
from tests.databases import Db, with_ring

KILLED = """
import os, signal, sys
import pyarrow as pa
from hopline.workers.tables.databases.writing import TargetTable

def tables():
    yield from [pa.table({sys.argv[2]: ["new" * 30] * 50_000})] * 3
    os.kill(os.getpid(), signal.SIGKILL)

TargetTable.checked(sys.argv[1]).write(tables())
"""


def write(db, name, **columns):
    return TargetTable.checked(db.table(name)).write([pa.table(columns)])


def test_each_command_writes_what_it_writes_to_parquet(db, session, tmp_path):
    session.run("m", **with_ring(db), workers=1)
    commands = {
        "All of them": lambda out: session.predict("m", out=out),
        "top": lambda out: session.top("m", out=out, label="a", count=3),
        "vectors": lambda out: session.propagate("m", out=out),
        "wide": lambda out: session.propagate("m", out=out, wide=True),
    }
    for name, command in commands.items():
        command(tmp_path / "rows.parquet")
        wanted = pq.read_table(tmp_path / "rows.parquet")
        assert command(db.table(name))["out"]["rows"] == len(wanted)
        columns = ", ".join(f'"{one}"' for one in wanted.column_names)
        found = zip(*db.run(f'SELECT {columns} FROM "{name}"'), strict=True)
        for got, column in zip(found, wanted.columns, strict=True):
            if pa.types.is_string(column.type):
                assert [*got] == column.to_pylist()
            else:
                got = [json.loads(one) if isinstance(one, str) else one for one in got]
                np.testing.assert_allclose(got, column.to_pylist(), rtol=1e-6)


def test_only_a_table_that_hopline_made_is_replaced(db):
    db.run("CREATE TABLE mine (id text)", "INSERT INTO mine VALUES ('kept')")
    db.run("CREATE VIEW seen AS SELECT * FROM mine")
    for name in ("mine", "MINE", "seen"):
        with pytest.raises(InputError, match="Hopline didn't make it"):
            write(db, name, id=["x"])
    assert db.run("SELECT * FROM mine") == [("kept",)]
    write(db, "scores", id=["a", "b"])
    write(db, "scores", id=["c", None], n=[1, None], yes=[True, False])
    assert db.run("SELECT * FROM scores") == [("c", 1, True), (None, None, False)]
    db.run("ALTER TABLE scores ADD COLUMN note text")
    with pytest.raises(InputError, match="its columns have changed"):
        write(db, "scores", id=["x"])


def test_a_table_made_after_the_check_is_not_replaced(db):
    target = TargetTable.checked(db.table("scores"))
    db.run("CREATE TABLE scores (id text)")
    with pytest.raises(InputError, match="Hopline didn't make it"):
        target.write([pa.table({"id": ["x"]})])


def test_views_and_indexes_outlast_new_rows(db):
    write(db, "scores", id=["a"], p=pa.array([0.5], pa.float32()))
    db.run("CREATE VIEW best AS SELECT id FROM scores", "CREATE UNIQUE INDEX one ON scores (id)")
    write(db, "scores", id=["a", "b"], p=pa.array([0.5, 1], pa.float32()))
    with pytest.raises(InputError, match=r"(?i)unique|duplicate"):
        write(db, "scores", id=["c", "c"], p=pa.array([0.5, 1], pa.float32()))
    assert db.run("SELECT * FROM best ORDER BY 1") == [("a",), ("b",)]


def test_names_stay_text_and_long_ones_stay_apart(db):
    name, long = """it's "x"; (/* y */ DROP TABLE y --""", "count(" + "orders." * 12
    for _ in range(2):
        write(db, name, **{name: ["a"], f"{long}a)": [1], f"{long}b)": [2]})
    quoted = '"' + name.replace('"', '""') + '"'
    assert db.run(f"SELECT {quoted}, * FROM {quoted}") == [("a", "a", 1, 2)]


def test_a_duckdb_schema_may_have_the_name_of_its_file(session, tmp_path):
    db = Db("duckdb", str(tmp_path / "shop.duckdb"))
    db.run("CREATE SCHEMA shop.shop")
    for target in ("b", "c"):
        write(db, "shop.edges", source=["a"], target=[target])
    assert db.run("SELECT * FROM shop.shop.edges") == [("a", "c")]
    assert session.ingest("g", edges=db.table("shop.edges"), workers=1)["graph"]["edges"] == 1


@pytest.mark.parametrize("column", ["id", "another"])
def test_a_kill_leaves_the_old_table_whole(db, column, context):
    write(db, "scores", id=["old", "rows"])
    killed = subprocess.run([sys.executable, "-c", KILLED, db.table("scores"), column])
    assert killed.returncode == -signal.SIGKILL
    assert TargetTable.checked(find_sources(db.table("scores"))[0].location.with_password())
    assert db.run("SELECT id FROM scores") == [("old",), ("rows",)]


def test_a_target_that_cannot_be_written_is_refused_first(session, tmp_path):
    (tmp_path / "notes.db").write_text("These are notes, and no database at all. " * 9)
    reasons = {"new.sqlite": "Name the table", "no/new.duckdb#t": "folder", "notes.db#t": "not a"}
    for out, reason in reasons.items():
        with pytest.raises(InputError, match=reason):
            session.predict("absent", out=tmp_path / out)
    assert [path.name for path in tmp_path.glob("*.*")] == ["notes.db"]
