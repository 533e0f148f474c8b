"""One small shop in each kind of database, made and read through libraries other than Hopline's."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass

import duckdb
import psycopg
import pytest

ENGINES = ["sqlite", "duckdb", pytest.param("postgresql", marks=pytest.mark.cluster)]


@dataclass(frozen=True)
class Db:
    engine: str
    address: str

    def connect(self):
        """A connection on which each statement commits."""
        if self.engine == "postgresql":
            return psycopg.connect(self.address, autocommit=True)
        if self.engine == "sqlite":
            return sqlite3.connect(self.address, isolation_level=None)
        return duckdb.connect(self.address)

    def run(self, *statements):
        """The rows that the last statement gives."""
        with closing(self.connect()) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def insert(self, table, rows):
        places = ", ".join(["%s" if self.engine == "postgresql" else "?"] * len(rows[0]))
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute("BEGIN")
            cursor.executemany(f"INSERT INTO {table} VALUES ({places})", rows)
            cursor.execute("COMMIT")

    def table(self, name):
        return f"{self.address}#{name}"


def new_database(engine, request, folder):
    if engine == "postgresql":
        return Db(engine, request.getfixturevalue("postgres").new_database())
    return Db(engine, str(folder / f"shop.{engine}"))


def with_ring(db, count=40):
    """The options of a run on the tables `nodes` and `edges`, which this makes."""
    db.run(
        "CREATE TABLE nodes (id text, x double precision, label text)",
        "CREATE TABLE edges (source text, target text)",
    )
    db.insert("nodes", [(f"n{at}", at % 2 + at / 100, "ab"[at % 2]) for at in range(count)])
    db.insert("edges", [(f"n{at}", f"n{(at + 2) % count}") for at in range(count)])
    return {"nodes": db.table("nodes"), "edges": db.table("edges")}
