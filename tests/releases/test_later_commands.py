"""Commands that came after a release work on the models that it stored."""

import numpy as np
import pandas as pd
import pytest

import hopline
from hopline.storage.store import Store
from tests.changes import predictions
from tests.releases.asking import STORE
from tests.releases.pin import UPDATED


def models_of_edge_lists():
    names = [model["name"] for model in hopline.open(STORE).list()["models"]]
    found = [Store(STORE).model(name).manifest for name in names]
    # The day below is no news to those that the release updated, and the ensemble has other tables.
    unchanged = [model for model in found if model.name not in (*UPDATED, "ensemble")]
    return [model for model in unchanged if model.input.kind == "edge_list"]


@pytest.mark.slow
def test_a_released_model_is_updated_as_it_is_applied_and_is_trained_again(release):
    session, store = hopline.open(STORE, workers=1), Store(STORE)
    old_nodes = pd.read_csv("nodes.csv")
    nodes, edges = pd.read_csv("next/nodes.csv"), pd.read_csv("next/edges.csv")
    new = nodes[-6:]
    day = {
        "nodes": new,
        "edges": edges[edges["source"].isin(new["id"]) | edges["target"].isin(new["id"])],
        "remove_nodes": old_nodes[:3][["id"]],
    }
    models = models_of_edge_lists()
    assert len(models) > 5
    for model in models:
        name = model.name
        session.live(name, 1)
        session.update(name, **day)
        updated = predictions(store, name)
        assert session.diff(name)["nodes"]["removed"] == (1 if model.grouped else 3), name
        assert len(session.top(name, label=model.classes[0], count=2)["predictions"]) == 2
        session.apply(name, nodes=nodes, edges=edges)
        np.testing.assert_allclose(updated, predictions(store, name), atol=1e-4, err_msg=name)
        again = session.train(model.graph, like=name, name=name)["model"]
        assert (again["type"], again["propagation"]) == (model.type, model.propagation)
    session.gc(keep=1)
    assert session.verify()["damage"] == []
