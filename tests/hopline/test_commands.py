import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import hopline
from hopline.cli.main import COMMANDS, main
from hopline.storage.store import Store
from tests import oracle
from tests.samples import publish_model

IDS = ["007", "7", "NA", "a/b", "é", "=1+1", "-5", "\x1b[31m"]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(list(arguments)) == status
        captured = capsys.readouterr()
        if status:
            return captured.err
        return json.loads(captured.out) if "--json" in arguments else captured.out

    return run


@pytest.fixture
def odd_model(cli):
    nodes = pd.DataFrame({"label": ["@p", "q"] * 4, "x": [1.0, 5.0] * 4}, pd.Index(IDS, name="id"))
    edges = pd.DataFrame({"source": IDS[:-2], "target": IDS[2:]})
    hopline.open().run("odd", edges=edges, nodes=nodes, model="sgc")


def test_the_demo_shows_that_the_graph_helps(cli):
    assert "Try next" in cli("demo")
    smoothed = cli("train", "demo", "--like", "demo", "--json")
    alone = cli("train", "demo", "--hops", "0", "--name", "alone", "--json")
    assert smoothed["features"]["reused"]
    assert (smoothed["model"]["version"], alone["model"]["name"]) == (2, "alone")
    accuracies = [result["model"]["metrics"]["test"]["accuracy"] for result in (smoothed, alone)]
    assert accuracies[0] > accuracies[1] + 0.2
    assert "version 3" in cli("demo")


def test_the_demo_overwrites_nothing_of_the_users(cli):
    Path("hopline-demo").mkdir()
    Path("hopline-demo/edges.csv").write_text("mine")
    assert "Move it" in cli("demo", status=2)
    assert Path("hopline-demo/edges.csv").read_text() == "mine"


@pytest.mark.parametrize(("name", "flags"), [("demo", []), ("churn", ["--tables"])])
def test_the_demo_leaves_a_model_of_the_users_alone(cli, name, flags):
    publish_model(store := Store("hopline-store"), name)
    assert "another store" in cli("demo", *flags, status=2)
    assert (store.models.numbers(name), store.graphs.names()) == ([1], [])


def test_the_stages_run_one_by_one_and_export_their_results(cli, monkeypatch):
    monkeypatch.setenv("HOPLINE_STORE", "elsewhere")
    tables, a, x = oracle.planted()
    for name, table in tables.items():
        pq.write_table(table, f"{name}.parquet")
    files = ["--edges", "edges.parquet", "--nodes", "nodes.parquet"]
    assert "Nothing was stored" in cli("ingest", "g", *files, "--dry-run")
    assert "300 nodes" in cli("ingest", "g", *files)
    assert "MiB" in cli("estimate", "g")
    assert "300 rows" in cli("propagate", "g", "--self-loops", "add", "--out", "h.parquet")
    exported = pq.read_table("h.parquet").to_pydict()
    assert exported["id"] == list(map(str, range(300)))
    oracle.assert_exact(np.array(exported["features"]), oracle.smoothed(a, x, self_loops="add"))

    cli("train", "g")
    cli("train", "g", "--hops", "0", "--no-live")
    answer = cli("predict", "g", "5", "--json")
    assert (answer["version"], cli("predict", "g", "5", "--version", "2", "--json")["version"]) == (
        1,
        2,
    )
    cli("predict", "g", "--out", "p.parquet")
    row, [prediction] = pq.read_table("p.parquet").to_pylist()[5], answer["predictions"]
    assert (row["id"], row["label"]) == (prediction["node"], prediction["label"])
    answered = np.float32([prediction["probability"], prediction["probabilities"]["c1"]])
    assert [row["probability"], row["probability_c1"]] == answered.tolist()
    assert not Path("hopline-store").exists()


def test_odd_ids_are_found_again_and_cant_control_the_terminal(cli, odd_model):
    answer = cli("predict", "odd", "--json", *IDS)
    assert [prediction["node"] for prediction in answer["predictions"]] == IDS
    assert "\x1b" not in cli("predict", "odd", IDS[-1])


def test_formulas_are_escaped_in_csv_and_verbatim_in_parquet(cli, odd_model):
    assert "5 values would run as formulas" in cli("predict", "odd", "--out", "p.csv")
    with Path("p.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == [*IDS[:5], "'=1+1", *IDS[6:]]
    assert {row["label"] for row in rows} == {"'@p", "q"}
    cli("predict", "odd", "=1+1", "7", "--out", "p.parquet")
    assert pq.read_table("p.parquet")["id"].to_pylist() == ["=1+1", "7"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict odd 07", "no node '07'"),
        ("predict odd", "--out"),
        ("predict odd --out p.xlsx", ".parquet or .csv"),
        ("predict odd --out nowhere/p.csv", "folder that exists"),
        ("predict odd 7 --version 9", "no version 9"),
        ("predict other 7", "It has: odd"),
        ("train ../odd", "can't be a name"),
        ("train odd --hops two", "hops"),
        ("train odd --l2 nan", "l2"),
        ("train odd --memory lots", "memory"),
        ("train odd --model gnn", "should be 'sgc', "),
        ("run new --edges missing.csv", "missing.csv"),
        ("run new", "--edges"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_the_store_as_it_was(cli, odd_model, arguments, message):
    def files():
        return {path for path in Path().rglob("*") if path.is_file()}

    before = files()
    assert message in cli(*arguments.split(), status=2)
    assert files() == before


def test_a_damaged_prediction_exits_with_1_and_is_named(cli, odd_model):
    [chunk] = Path("hopline-store").glob("data/*/predictions/c.0.0")
    chunk.unlink()
    assert str(chunk) in cli("predict", "odd", "7", status=1)


def test_a_store_of_a_later_format_is_refused(cli, odd_model):
    Path("hopline-store/hopline.json").write_text('{"format": 1000}')
    assert "Upgrade Hopline" in cli("predict", "odd", "7", status=2)


@pytest.mark.parametrize("command", [command.name for command in COMMANDS])
def test_every_command_takes_store_and_json(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert {"--store", "--json"} <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("from hopline.cli.main import build_parser; build_parser()", ["torch", "dask", "numba"]),
        ("import hopline; hopline.Operator", ["torch", "dask", "zarr"]),
        ("import hopline.workers.sparse.cuda", ["dask", "zarr"]),
    ],
)
def test_heavy_libraries_are_loaded_only_where_they_are_used(code, heavy):
    check = f"{code}; import sys; print([name for name in {heavy} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "[]"
