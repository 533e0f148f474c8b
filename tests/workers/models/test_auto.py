"""What `auto` keeps, what it skips, and that an ensemble answers as any model does."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import hopline
from hopline.cli.describe import describe_result
from hopline.workers.kinds.edge_list.candidates import SGC
from hopline.workers.kinds.edge_list.features.propagator import EdgeListPropagator
from hopline.workers.kinds.edge_list.kind import EdgeList
from hopline.workers.models.auto import selection
from hopline.workers.models.auto.candidates import TREES, Candidate
from hopline.workers.models.linear.stored_head import Head
from tests import oracle
from tests.training import column, probabilities, with_column

NEW = 5


def regions(nodes=1300):
    """Nodes on a ring. The label is a step in `a`, a slope in `b`, and a wave that none shows."""
    rng, ids = np.random.default_rng(0), np.arange(nodes)
    a, b, noise = rng.normal(size=(3, nodes))
    label = 50 + 2 * (a > 0) + 2 * b + 2 * np.sin(ids / 15) + noise
    edges = [pd.DataFrame({"source": ids, "target": (ids + step) % nodes}) for step in (1, 2, 3)]
    split = rng.choice(["train", "val", "test"], nodes, p=[0.5, 0.3, 0.2])
    table = pd.DataFrame({"id": ids, "a": a, "b": b, "label": label, "split": split})
    return table, pd.concat(edges, ignore_index=True)


def values(answer):
    return np.array([one["value"] for one in answer["predictions"]])


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory):
    """A session, the result of `auto` without the last nodes, and the feature sets it computed."""
    session, (nodes, edges) = hopline.open(tmp_path_factory.mktemp("store")), regions()
    old, computed, fill = nodes[:-NEW], Counter(), EdgeListPropagator.fill

    def counted(self, context, graph, spec, *others):
        computed[spec.filter, spec.hops] += 1
        return fill(self, context, graph, spec, *others)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(EdgeListPropagator, "fill", counted)
        tables = {"nodes": old, "edges": edges[edges.max(axis=1) < len(old)]}
        result = session.run("g", **tables, model="auto", task="regression", workers=1)
    return session, result, computed


def test_it_makes_an_ensemble_of_models_that_err_in_different_ways(ensemble):
    model = ensemble[1]["model"]
    training = model["training"]
    members = training["members"]
    assert {member["options"]["type"] for member in members} == {"trees", "sgc"}
    assert members[0]["options"]["label_features"]
    assert training["chosen"].keys() == {"type", "filter", "hops"}
    assert sum(tried.get("share", 0) for tried in training["tried"]) == pytest.approx(1)
    assert model["metrics"]["val"]["r2"] > max(one.get("score", 0) for one in training["tried"])
    assert training["importance"][0]["feature"] == "b"
    assert sum("of the ensemble" in line for line in describe_result(ensemble[1])) == len(members)


def test_it_computes_no_feature_set_twice_and_keeps_one(ensemble):
    session, _, computed = ensemble
    assert computed["statistics", 2] == 1
    assert set(computed.values()) == {1}
    assert len(session.list()["feature_sets"]) == 1
    assert session.verify()["ok"]


def test_it_drops_models_like_those_that_are_far_behind(ensemble):
    tried = {one["type"]: one for one in ensemble[1]["model"]["training"]["tried"]}
    assert tried["mlp"]["skipped"] == tried["ssgc"]["skipped"] == "similar models scored worse"


def test_an_ensemble_scores_new_nodes_as_apply_does(ensemble):
    session, (nodes, edges) = ensemble[0], regions()
    new, joining = nodes[-NEW:], edges[edges.max(axis=1) >= len(nodes) - NEW]
    scored = session.score(
        "g", nodes=new[["id", "a", "b"]].to_dict("records"), edges=joining.to_dict("records")
    )
    version = session.apply("g", nodes=nodes, edges=edges, live=False)["model"]["version"]
    applied = session.predict("g", new["id"].tolist(), version=version)
    np.testing.assert_allclose(values(scored), values(applied), atol=1e-4)


def test_an_ensembles_explanation_adds_up_to_its_prediction(ensemble):
    found = ensemble[0].explain("g", "7", top=0)
    for split in ("nodes", "features"):
        total = found["bias"] + sum(entry["contribution"] for entry in found[split])
        assert total == pytest.approx(found["prediction"]["value"], abs=1e-3)


@pytest.mark.slow
def test_auto_keeps_sgc_where_the_rest_is_noise(session):
    tables, a, _ = oracle.planted(nodes=600)
    x = np.eye(3, dtype=np.float32)[np.arange(600) % 3]
    labels = [f"c{label}" for label in oracle.smoothed(a, x).argmax(1)]
    tables = with_column(with_column(tables, "x", oracle.vectors(x)), "label", labels)
    training = session.run("g", **tables, model="auto", workers=1)["model"]["training"]
    assert training["chosen"] == {"type": "sgc", "filter": "power", "hops": 2}
    assert "members" not in training
    assert all("score" in tried for tried in training["tried"])


@pytest.mark.slow
def test_auto_leaves_linear_models_where_none_will_do(session):
    tables, _, x = oracle.planted(nodes=1500, columns=2, classes=1)
    x -= x.mean(0)
    tables = with_column(tables, "x", oracle.vectors(x))
    tables = with_column(tables, "label", (x[:, 0] * x[:, 1] > 0).astype(str))
    model = session.run("g", **tables, model="auto", workers=1)["model"]
    assert model["training"]["chosen"]["type"] in ("trees", "mlp")
    assert model["metrics"]["test"]["roc_auc"] > 0.95


def test_auto_records_what_its_time_budget_left_out(session):
    result = session.run("g", **oracle.planted()[0], model="auto", time_budget=1e-9)
    first, *rest = result["model"]["training"]["tried"]
    assert "score" in first
    assert {tried["skipped"] for tried in rest} == {"time budget"}


@pytest.mark.slow
def test_shuffled_test_labels_change_nothing_that_auto_does(session):
    tables, *_ = oracle.planted()
    session.run("g", **tables, model="auto", workers=1)
    before, labels = probabilities(session), column(tables, "label")
    test = column(tables, "split") == "test"
    labels[test] = np.random.default_rng(0).permutation(labels[test])
    session.run("g", **with_column(tables, "label", labels), model="auto", workers=1)
    np.testing.assert_allclose(probabilities(session), before, atol=1e-6)


def test_auto_refuses_what_it_chooses(session):
    with pytest.raises(hopline.InputError, match="auto chooses --hops"):
        session.run("g", **oracle.planted()[0], model="auto", hops=3)


@pytest.mark.slow
def test_refit_fits_each_member_again_with_its_own_choices(ensemble):
    session, first, _ = ensemble
    options = {"model": "auto", "task": "regression", "workers": 1, "graph_version": 1}
    model = session.train("g", **options, name="again", refit=True)["model"]
    assert model["metrics"]["test"]["r2"] == pytest.approx(first["model"]["metrics"]["test"]["r2"])
    nodes = regions()[0][:-NEW].query("split == 'test'")
    before, after = (values(session.predict(name, nodes["id"].tolist())) for name in ("g", "again"))
    assert np.square(after - nodes["label"]).mean() < np.square(before - nodes["label"]).mean()
    found = session.explain("again", "7")
    assert found["logit"] == pytest.approx(found["prediction"]["value"], abs=1e-3)


def test_a_hidden_layers_contributions_are_its_integrated_gradients():
    rng = np.random.default_rng(0)
    layers = [(rng.normal(size=size), rng.normal(size=size[1])) for size in [(4, 9), (9, 2)]]
    head, row = Head(layers, fill=rng.normal(size=4)), np.array([1.5, np.nan, -2, 0.3])
    way = np.nan_to_num(row - head.fill)
    points = head.fill + np.linspace(0, 1, 20_001)[:, None] * way
    steps = [head.logits(points + 1e-6 * unit) - head.logits(points) for unit in np.eye(4)]
    shares, bias = head.contributions(row, 1)
    np.testing.assert_allclose(shares, way * np.mean(steps, 1)[:, 1] / 1e-6, atol=1e-3)
    assert bias + shares.sum() == pytest.approx(head.logits(row[None])[0, 1])


@pytest.mark.parametrize("given", [None, True, False])
def test_it_varies_unit_rows_unless_they_are_given(session, given):
    tables = oracle.planted(columns=40)[0]
    result = session.run("g", **tables, model="auto", unit_rows=given, time_budget=1e-9)
    assert result["model"]["options"]["unit_rows"] is bool(given)
    varied = [one for one in result["model"]["training"]["tried"] if "unit_rows" in one]
    assert len(varied) == (given is None)


def test_under_label_features_each_candidate_is_tried_once_with_them(session):
    result = session.run(
        "g", **oracle.planted()[0], model="auto", label_features=True, time_budget=1e-9
    )
    tried = result["model"]["training"]["tried"]
    assert all(one["label_features"] for one in tried)
    assert len({str(sorted(one.items())) for one in tried}) == len(tried)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"group_column": "pair", "inductive": True},
        {"task": "multilabel", "directed": True, "direction": "both"},
    ],
    ids=["groups", "labels"],
)
def test_an_ensemble_of_all_candidates_is_applied_updated_and_scored(session, monkeypatch, options):
    candidates = [
        SGC,
        TREES.having(label_features=True, epochs=20).after(),
        Candidate("sign", {"hops": 1}),
    ]
    monkeypatch.setattr(EdgeList, "auto_candidates", lambda self, graph: candidates)
    monkeypatch.setattr(selection, "keep", lambda judged, *_: dict.fromkeys(judged, 1 / 3))
    (nodes, edges), grouped = regions(400), "group_column" in options
    nodes["label"] = np.where(nodes["label"] > 51, "high", "low")
    if grouped:
        nodes["pair"] = nodes["id"] // 2
        nodes[["label", "split"]] = nodes.groupby("pair")[["label", "split"]].transform("first")
    else:
        nodes["label"] += np.where(nodes["a"] > 0, "|up", "")
    new, joins = nodes[-4:].drop(columns=["label", "split"]), edges.max(axis=1) >= 396
    session.run("g", nodes=nodes[:-4], edges=edges[~joins], model="auto", workers=1, **options)
    found = session.explain("g", "7", label="high", top=0)
    total = found["bias"] + sum(entry["contribution"] for entry in found["nodes"])
    assert total == pytest.approx(found["logit"], abs=1e-4)

    def high(answer):
        return [one["probabilities"]["high"] for one in answer["predictions"]]

    scored = session.score("g", nodes=new.to_dict("records"), edges=edges[joins].to_dict("records"))
    ids = [one["node"] for one in scored["predictions"]]
    session.update("g", nodes=new, edges=edges[joins])
    np.testing.assert_allclose(high(scored), high(session.predict("g", ids)), atol=1e-4)
    session.apply("g", nodes=nodes, edges=edges)
    np.testing.assert_allclose(high(scored), high(session.predict("g", ids)), atol=1e-4)
    assert session.verify()["ok"]


@pytest.mark.parametrize("options", [{}, {"class_weights": "balanced"}, {"metric": "macro_f1"}])
def test_with_nothing_to_validate_on_it_keeps_the_first_candidate(session, options):
    nodes = pd.DataFrame({"id": range(6), "x": range(6), "label": [*"aaabbb"], "split": "train"})
    edges = pd.DataFrame({"source": [0], "target": [1]})
    result = session.run("g", nodes=nodes, edges=edges, model="auto", **options)
    first, *others = result["model"]["training"]["tried"]
    assert first["share"] == 1
    assert {other["skipped"] for other in others} == {"no validation examples"}
