"""Each task, from a job to lookups, scores, explanations, `apply` and exports."""

import csv
import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from hopline.cli.main import main
from tests.servers import Api
from tests.texts import topic_table

NUMBERS = np.arange(60)
NEW = {"nodes": [{"id": "new", "x": 2}], "edges": [{"source": "new", "target": "d7"}]}


def nodes(label, **more):
    columns = {"id": [f"d{n}" for n in NUMBERS], "x": NUMBERS % 3 + np.sin(NUMBERS)}
    return pd.DataFrame(columns | {"label": [*map(label, NUMBERS)]} | more)


CASES = {
    "multilabel": (nodes(lambda n: "=a|b|c"[: 2 + n % 3 * 2]), {}, {"task": "multilabel"}, NEW),
    "vectors": (nodes(lambda n: [n % 3 - 9.0, n % 2 * 1.0]), {}, {"task": "regression"}, NEW),
    "groups": (
        nodes(lambda n: "abc"[n % 3], bag=[f"d{n % 30}" for n in NUMBERS]),
        {"group_column": "bag"},
        {},
        NEW | {"nodes": [{"id": "new", "x": 2, "bag": "new"}]},
    ),
    "documents": (topic_table(60), {}, {}, {"nodes": [{"id": "new", "text": "food1 any2"}]}),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    edges = pd.DataFrame({"source": NUMBERS, "target": (NUMBERS + 3) % 60})
    edges.map("d{}".format).to_parquet(folder / "edges.parquet")
    return folder


@pytest.fixture(scope="module")
def api(folder):
    with Api(folder, "--store", "store") as started:
        yield started


def flat(prediction):
    """As the columns of an export."""
    each = {f"probability_{name}": p for name, p in prediction.get("probabilities", {}).items()}
    rest = {key: value for key, value in prediction.items() if key not in ("node", "probabilities")}
    return {"id": prediction["node"]} | rest | each


def assert_close(found, expected):
    assert [*found] == [*expected]
    for key, value in expected.items():
        assert found[key] == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_a_task_works_through_jobs_routes_commands_and_exports(
    name, api, folder, monkeypatch, capsys
):
    def cli(*arguments):
        assert main([*arguments, "--store", "store"]) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(folder)
    table, reading, model, new = CASES[name]
    table.to_parquet(file := f"{name}.parquet")
    files = {"documents": file} if "text" in table else {"nodes": file, "edges": "edges.parquet"}
    request = {"graph": files | reading, "model": model | {"l2": 0.01}}
    count = api.result(api.submit({"kind": "run", "name": name} | request))["model"]["nodes"]

    route = f"/v1/models/{name}"
    [looked_up] = api.http.get(f"{route}/predictions?node=d7").json()["predictions"]
    [scored] = api.http.post(f"{route}/score", json=new).json()["predictions"]
    assert (scored["node"], scored.keys()) == ("new", looked_up.keys())
    why = api.http.get(f"{route}/explanation?node=d7&top=0").json()
    assert why["prediction"] == looked_up
    for part in ("nodes", "features"):
        total = why["bias"] + sum(one["contribution"] for one in why[part])
        assert total == pytest.approx(why["logit"], abs=1e-5)
    assert json.loads(cli("explain", name, "d7", "--top", "0", "--json")) == why
    assert f"logit {why['logit']:+.4f}" in cli("explain", name, "d7")

    assert "version 2" in cli("apply", name, *(f"--{key}={path}" for key, path in files.items()))
    answer = api.http.get(f"{route}/predictions?node=d7").json()
    assert answer["version"] == 2
    assert_close(flat(answer["predictions"][0]), flat(looked_up))
    assert cli("predict", name, "d7").splitlines()[1].startswith("d7 ")

    assert f"{count} rows" in cli("predict", name, "--out", "out.parquet")
    assert_close(pq.read_table("out.parquet").to_pylist()[7], flat(looked_up))
    said = cli("predict", name, "d7", "--out", "out.csv")
    [row] = csv.DictReader((folder / "out.csv").read_text().splitlines())
    assert [*row] == [*flat(looked_up)]
    if "value" in row:
        assert json.loads(row["value"]) == pytest.approx(looked_up["value"], abs=1e-4)
    if "labels" in row:
        assert (row["labels"], "formulas" in said) == ("'" + "|".join(looked_up["labels"]), True)
