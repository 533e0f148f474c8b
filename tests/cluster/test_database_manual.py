"""The five commands with which docs/databases.md opens, on the demo's tables in PostgreSQL."""

import os
import subprocess

import pytest

from hopline.cli.main import main
from tests.conftest import ROOT
from tests.databases import new_database
from tests.pages import blocks
from tests.servers import PATH


@pytest.mark.cluster
def test_five_commands_end_in_a_table_of_predictions(request, postgres, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", "--tables", "--store", "demo-store"]) == 0
    db = new_database("postgresql", request, tmp_path)
    for table in ("customers", "checks", "orders", "tickets"):
        text = (tmp_path / f"hopline-demo/warehouse/{table}.csv").read_text()
        kinds = {"id": "text PRIMARY KEY", "customer": "text REFERENCES customers", "date": "date"}
        names = text.partition("\n")[0].replace('"', "").split(",")
        columns = ", ".join(f'"{name}" {kinds.get(name, "text")}' for name in names)
        db.run(f"CREATE TABLE {table} ({columns})")
        with db.connect() as own, own.cursor().copy(f"COPY {table} FROM STDIN CSV HEADER") as copy:
            copy.write(text)
    block = blocks(ROOT / "docs/databases.md")[0]
    address = db.address.replace(f":{postgres.password}", "")
    script = block.text.replace("postgresql://ada@db.example.com/shop", address)
    variables = os.environ | {"PATH": PATH, "PGPASSWORD": postgres.password}

    done = subprocess.run(["bash", "-ec", script], env=variables, capture_output=True, text=True)

    assert done.returncode == 0 and "(5 rows)" in done.stdout, done.stderr
    assert len([*block.commands()]) == 5
    matched = db.run("SELECT count(*) FROM checks JOIN churn_scores USING (id)")
    assert matched == db.run("SELECT count(*) FROM checks")
