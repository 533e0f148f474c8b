"""What trained models need: gc keeps it, and verify checks it."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import hopline
from hopline.specs.propagation import PropagationSpec
from hopline.storage.maintenance import upkeep
from hopline.storage.store import Store
from hopline.workers.kinds.edge_list.features.derived import rescaled
from hopline.workers.kinds.edge_list.kind import KIND as EDGE_LIST
from hopline.workers.propagate.stage import propagate
from tests.oracle import planted
from tests.texts import topic_table


def tables(seed):
    """With a number column, so that --inductive scales the graph again."""
    made = planted(60, seed=seed)[0]
    ages = pa.array(np.random.default_rng(seed).normal(40, 9, 60))
    return made | {"nodes": made["nodes"].append_column("age", ages)}


def documents(seed):
    return {"documents": topic_table(40, seed)}


def stored(store):
    return {file.key for file in store.files.walk("") if file.key.startswith(("data", "features"))}


@pytest.mark.parametrize("inductive", [False, True])
@pytest.mark.parametrize("inputs", [tables, documents])
def test_verify_checks_the_graph_of_a_model_that_outlives_its_version(
    session, store, inputs, inductive
):
    session.run("g", **inputs(0), inductive=inductive, l2=0.01)
    session.delete("graph", "g")
    session.gc()
    assert session.verify()["damage"] == []
    needed = (f"{store.model('g').manifest.input.data}/", "features/")
    lost = [key for key in stored(store) if key.startswith(needed) and "/c." not in key]
    assert len(lost) > 8
    for path in (Path(store.files.url(key)) for key in lost):
        path.rename(aside := path.with_name("aside"))
        assert str(path) in str(session.verify()["damage"])
        aside.rename(path)


def test_gc_spares_the_feature_set_that_an_inductive_run_reuses(context):
    other = hopline.open(address := context.store.files.url(""))
    other.run("g", **tables(0), inductive=True, l2=0.01)
    graph = context.store.graph("g")
    with context.store.draft() as data:
        scaled = rescaled(context, graph, np.flatnonzero(graph.split() == 1), data)
        features = propagate(context, EDGE_LIST, scaled, PropagationSpec())
    upkeep.delete(Store(address), "model", "g")
    other.gc()
    assert features.reused
    assert context.store.feature_sets.find(features.feature_set.manifest.key)


@pytest.mark.parametrize("inductive", [False, True])
def test_models_answer_as_before_once_all_else_is_collected(session, store, inductive):
    def answers(version):
        new = [{"id": "new", "x": [1.0] * 6, "age": 30}], [{"source": "new", "target": "3"}]
        return session.score("g", *new, version=version), session.explain("g", 3, version=version)

    session.run("g", **tables(0), inductive=inductive, l2=0.01)
    for seed in (1, 2):
        session.apply("g", **tables(seed))
    session.live("g", 1)
    before = answers(1), answers(3)
    dropped = [(one["kind"], one["version"]) for one in session.gc(keep=1)["versions"]]
    assert dropped == [("graph", 2), ("model", 2)]
    session.delete("graph", "g")
    session.gc()
    assert (answers(1), answers(3)) == before
    assert session.apply("g", **tables(1))["model"]["version"] == 4
    assert session.verify()["damage"] == []
    session.delete("graph", "g")
    session.delete("model", "g")
    assert stored(store) == set()
