"""Commands that came after a release work on the models that it stored."""

import numpy as np
import pandas as pd
import pytest

import hopline
from hopline.storage.store import Store
from hopline.workers.kinds.linked.stored import StoredTables
from tests.changes import predictions
from tests.releases.asking import STORE
from tests.releases.pin import UPDATED, edge_list_day, shop, shop_day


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
        session.update(name, **day, gates=False)
        updated = predictions(store, name)
        assert session.diff(name)["nodes"]["removed"] == (1 if model.grouped else 3), name
        assert len(session.top(name, label=model.classes[0], count=2)["predictions"]) == 2
        session.apply(name, nodes=nodes, edges=edges, gates=False)
        np.testing.assert_allclose(updated, predictions(store, name), atol=1e-4, err_msg=name)
        again = session.train(model.graph, like=name, name=name)["model"]
        assert (again["type"], again["propagation"]) == (model.type, model.propagation)
    session.gc(keep=1)
    assert session.verify()["damage"] == []


def test_a_released_store_has_its_history_and_goes_on_from_it(release):
    session, store = hopline.open(STORE, workers=1), Store(STORE)
    # The release trained version 2 under --no-live, applied version 3, and rolled back to 1.
    assert (store.models.numbers("linear"), store.live_version("linear")) == ([1, 2, 3], 1)
    assert session.estimate("linear")["graph_version"] == 1
    with pytest.raises(hopline.InputError, match="was read from it"):
        session.predict("linear", out="nodes.csv")
    session.live("linear", 3)
    assert session.estimate("linear")["graph_version"] == 2
    session.delete("model", "linear", version=1)
    assert (store.models.numbers("linear"), store.live_version("linear")) == ([2, 3], 3)
    if release.name != "0.1.0":
        assert [one.parent for one in store.models.history("updated")] == [None, 1, 2]
        assert session.update("updated", **edge_list_day(2))["reused"]
        assert (store.live_version("gated"), session.estimate("gated")["graph_version"]) == (1, 1)


@pytest.mark.parametrize("command", ["update", "apply"])
def test_a_released_models_labels_keep_their_cutoff(release, command):
    if release.name == "0.1.0":
        pytest.skip("it had no linked tables")
    session, store = hopline.open(STORE, workers=1), Store(STORE)
    before = StoredTables.of(store.model("as-of").graph()).examples()[1]
    newer = shop_day(1, "customers") if command == "update" else shop("next", "customers")
    getattr(session, command)("as-of", **newer, gates=False)
    session.train("as-of", like="as-of", gates=False)
    graph = store.model("as-of").graph()
    assert set(StoredTables.of(graph.as_labelled()).examples()[1]) == set(before)
    assert StoredTables.of(graph).examples()[1].min() > before.max()
