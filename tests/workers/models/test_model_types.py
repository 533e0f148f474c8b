"""What holds for every type of model in the registry, and for one that is added to it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pyarrow.parquet as pq
import pytest

import hopline
from hopline.specs import model as model_spec
from hopline.storage.store import Store
from hopline.workers.kinds.registry import KINDS, kind_named
from hopline.workers.models.registry import MODEL_TYPES
from tests import oracle

TABLES, _, X = oracle.planted()
QUICK = {"epochs": 25, "learning_rate": 0.05, "hidden": 8, "time_budget": 1e-3}


def quick_options(name):
    return {key: value for key, value in QUICK.items() if MODEL_TYPES[name].defaults.get(key)}


def probabilities(store, name, version=None):
    return store.model(name, version).predictions().read_block(0)


def test_the_registry_and_the_spec_name_the_same_types():
    assert list(MODEL_TYPES) == list(get_args(model_spec.ModelName))
    for kind in map(kind_named, KINDS):
        assert set(kind.compared) <= set(kind.model_types) <= set(MODEL_TYPES)


@pytest.fixture(scope="module", params=MODEL_TYPES)
def trained(request, tmp_path_factory):
    """A session, its store, and the summary of a model `g` of each type."""
    folder, options = tmp_path_factory.mktemp("store"), quick_options(request.param)
    session = hopline.open(folder)
    result = session.run("g", **TABLES, model=request.param, workers=1, **options)
    return session, Store(folder), result["model"]


def test_its_defaults_are_options_of_the_specs(trained):
    model_type = MODEL_TYPES[trained[2]["type"]]
    model_spec.ModelSpec(**model_type.defaults)


def test_it_learns_and_leaves_a_whole_store(trained):
    session, store, model = trained
    assert model["metrics"]["test"]["accuracy"] > 0.45
    assert {"passes", "stopped"} <= model["training"].keys()
    np.testing.assert_allclose(probabilities(store, "g").sum(1), 1, atol=1e-5)
    assert not list(store.files.walk("scratch"))
    assert session.verify()["ok"]


def test_applied_to_its_own_graph_it_predicts_the_same(trained):
    session, store, _ = trained
    version = session.apply("g", **TABLES, live=False)["model"]["version"]
    np.testing.assert_allclose(
        probabilities(store, "g", version), probabilities(store, "g", 1), atol=1e-4
    )


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("name", [name for name, one in MODEL_TYPES.items() if one.precomputed])
def test_a_head_takes_both_directions_even_where_they_are_one(session, store, name, directed):
    options = quick_options(name)
    graph = TABLES | {"directed": directed}
    both = session.run("g", **graph, model=name, direction="both", workers=1, **options)["model"]
    session.apply("g", **graph)
    np.testing.assert_allclose(
        probabilities(store, "g", 2), probabilities(store, "g", 1), atol=1e-4
    )
    if not directed or both["propagation"]["hops"] == 0:
        session.train("g", name="one", model=name, workers=1, **options)
        np.testing.assert_allclose(probabilities(store, "one"), probabilities(store, "g", 1))


def test_a_model_of_no_hops_that_was_stored_with_both_directions_still_answers(session, tmp_path):
    session.run("g", **TABLES, directed=True, model="linear")
    expected = session.explain("g", 7)
    path = tmp_path / "store/models/g/1.json"
    manifest = json.loads(path.read_text())
    manifest["propagation"]["direction"] = "both"  # as 0.1.0 stores it
    path.write_text(json.dumps(manifest))
    assert session.explain("g", 7) == expected
    assert session.apply("g", **TABLES)["model"]["version"] == 2


def test_a_linear_head_on_statistics_of_no_hops_has_the_degree(session):
    result = session.run("g", **TABLES, model="linear", filter="statistics", hops=0)
    names = [one["feature"] for one in result["model"]["training"]["importance"]]
    assert "degree" in names


@pytest.mark.slow
def test_it_is_fitted_again_to_all_labels(trained):
    session, store, first = trained
    again = session.train("g", like="g", name="again", refit=True, workers=1)["model"]
    assert again["metrics"]["test"]["accuracy"] == pytest.approx(
        first["metrics"]["test"]["accuracy"]
    )
    assert again["training"]["refit_nodes"] == sum(
        x.get("nodes", 0) for x in first["metrics"].values()
    )
    old, new = probabilities(store, "g", 1), probabilities(store, "again")
    assert not np.allclose(old, new, atol=1e-3)
    assert (old.argmax(1) == new.argmax(1)).mean() > 0.6


def test_it_scores_a_new_node_as_apply_does_or_says_why_not(trained):
    session, _, model = trained
    request = {"nodes": [{"id": 300, "x": X[0].tolist()}], "edges": [{"source": 300, "target": 1}]}
    if not MODEL_TYPES[model["type"]].precomputed:
        with pytest.raises(hopline.InputError, match="hopline apply"):
            session.score("g", **request)
        return
    [scored] = session.score("g", **request)["predictions"]
    grown = {
        name: table.from_pylist([*table.to_pylist(), *request[name]], table.schema)
        for name, table in TABLES.items()
    }
    version = session.apply("g", **grown, live=False)["model"]["version"]
    [applied] = session.predict("g", ["300"], version=version)["predictions"]
    assert scored["probabilities"] == pytest.approx(applied["probabilities"], abs=1e-4)


def test_its_explanation_adds_up_or_it_says_why_there_is_none(trained):
    session, store, model = trained
    try:
        found = [session.explain("g", "7", label=label, top=0) for label in model["classes"]]
    except hopline.InputError as error:
        assert "train a linear model" in str(error)
        return
    for one in found:
        for split in ("nodes", "features"):
            total = one["bias"] + sum(entry["contribution"] for entry in one[split])
            assert total == pytest.approx(one["logit"], abs=1e-4)
    odds = np.exp([one["logit"] for one in found])
    np.testing.assert_allclose(odds / odds.sum(), probabilities(store, "g", 1)[7], atol=1e-4)


def test_a_new_type_needs_one_module_one_line_of_the_registry_and_its_name(tmp_path):
    package = shutil.copytree(Path(hopline.__file__).parent, tmp_path / "hopline")
    shutil.copy(Path(__file__).with_name("centroid.py"), package / "workers/models/types")

    def insert(path, after, text):
        before = (package / path).read_text()
        assert before.count(after) == 1
        (package / path).write_text(before.replace(after, after + text))

    insert("specs/model.py", "ModelName = Literal[", '"centroid",')
    registry = "workers/models/registry.py"
    insert(registry, "import Trees\n", "from .types.centroid import Centroid\n")
    insert(registry, "MODEL_TYPES: dict[str, ModelType] = {", '"centroid": Centroid(),')
    for name, table in TABLES.items():
        pq.write_table(table, tmp_path / f"{name}.parquet")
    script = """
import json, hopline
session, tables = hopline.open("store"), {"edges": "edges.parquet", "nodes": "nodes.parquet"}
trained = session.run("g", **tables, model="centroid")["model"]
compared = session.compare("g", models=["sgc", "centroid"])["models"][1]
print(json.dumps([trained, session.apply("g", **tables)["model"], compared]))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    results = json.loads(done.stdout)
    assert [result["type"] for result in results] == ["centroid"] * 3
    [accuracy] = {result["metrics"]["test"]["accuracy"] for result in results}
    assert accuracy > 0.7
