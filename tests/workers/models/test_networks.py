"""The graph networks, against their formulas in SciPy and against PyG's own layers."""

import re
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
import scipy.special
import torch
from torch_geometric.nn import GATConv

import hopline
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.storage.store import Store
from hopline.workers.kinds.registry import kind_of
from hopline.workers.models import learning
from hopline.workers.models.networks.sparse import Sparse
from hopline.workers.models.networks.whole_graph import GatNetwork
from hopline.workers.models.stage import rescore, train
from hopline.workers.runtime.libraries import PYG, TORCH, TORCH_OPTIMIZERS
from tests import oracle

NETWORKS = ["gcn", "gat", "appnp", "mixhop", "sampled-gcn", "sage", "fastgcn"]
QUICK = {"epochs": 4, "hidden": 4, "workers": 1, "gates": False}


def relu(values):
    return np.maximum(values, 0)


def gcn(a, x, w, **options):
    s, layers = oracle.operator(a, **options), len(w) // 2
    for number in range(1, layers + 1):
        x = s @ (relu(x) if number > 1 else x) @ w[f"weight{number}"] + w[f"bias{number}"]
    return x


def appnp(a, x, w):
    logits = relu(x @ w["weight1"] + w["bias1"]) @ w["weight2"] + w["bias2"]
    return oracle.smoothed(a, logits, hops=10, filter="ppr")


def mixhop(a, x, w):
    def mix(h, n):
        parts = [oracle.smoothed(a, h, hops) @ w[f"weight{n}_{hops}"] for hops in range(3)]
        return np.hstack(parts) + w[f"bias{n}"]

    parts = np.hsplit(mix(relu(mix(x, 1)), 2), 3)
    return np.average(parts, axis=0, weights=np.exp(w["shares"]))


def sage(a, x, w):
    mean = oracle.operator(a, "mean", "none")

    def layer(h, n):
        return mean @ h @ w[f"weight{n}"] + h @ w[f"weight{n}_own"] + w[f"bias{n}"]

    return layer(relu(layer(x, 1)), 2)


def gat(a, x, w):
    h, edges = torch.tensor(x), torch.tensor(np.stack([a.col, a.row])).long()
    for n in (1, 2):
        layer = GATConv(h.shape[1], w[f"source{n}"].shape[1], len(w[f"source{n}"]))
        own = {"lin.weight": w[f"weight{n}"].T, "bias": w[f"bias{n}"]}
        own |= {"att_src": w[f"source{n}"][None], "att_dst": w[f"target{n}"][None]}
        layer.load_state_dict({name: torch.tensor(array) for name, array in own.items()})
        h = layer(torch.nn.functional.elu(h) if n > 1 else h, edges)
    return h.detach().numpy()


CASES = {
    "gcn": ({}, gcn),
    "gcn of three layers": ({"hops": 3}, gcn),
    "gcn by means": ({"normalization": "mean"}, lambda *g: gcn(*g, normalization="mean")),
    "gat": ({"heads": 3, "dropout": 0.1}, gat),
    "appnp": ({}, appnp),
    "mixhop": ({}, mixhop),
    "sampled-gcn": ({"fanout": 2}, gcn),
    "fastgcn": ({"samples": 100}, gcn),
    "sage": ({"fanout": 3}, sage),
    "sage by gcn": ({"aggregator": "gcn"}, lambda *g: gcn(*g, normalization="mean")),
}


def with_columns(tables, **columns):
    return tables | {"nodes": pa.table(tables["nodes"].to_pydict() | columns)}


def assert_same_weights(store, first, second):
    ours, theirs = store.model(first).weights(), store.model(second).weights()
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name])


@pytest.mark.parametrize("case", CASES)
def test_it_learns_and_its_predictions_are_the_formula_of_its_weights(session, store, case):
    (options, formula), (tables, a, x) = CASES[case], oracle.planted()
    quick = {"epochs": 25, "learning_rate": 0.05, "hidden": 8, "calibrate": False, "workers": 1}
    result = session.run("g", **tables, model=case.split()[0], **quick, **options)
    expected = scipy.special.softmax(formula(a, x, store.model("g").weights()), axis=1)
    np.testing.assert_allclose(store.model("g").predictions().read_block(0), expected, atol=2e-5)
    assert result["model"]["metrics"]["val"]["accuracy"] > 0.7
    assert not list(store.files.walk("scratch"))


@pytest.mark.parametrize("name", ["gcn", "sampled-gcn", "fastgcn"])
def test_sparse_flags_on_a_directed_weighted_graph(session, store, name):
    rng, nodes = np.random.default_rng(0), 120
    x = (rng.random((nodes, 80)) < 0.01).astype(np.float32)
    x[np.arange(nodes), np.arange(nodes) % 2] = 1
    edges = dict(zip(["source", "target"], rng.integers(nodes, size=(2, 150)), strict=True))
    edges["weight"] = rng.random(150) + 0.1
    table = pa.table({"id": range(nodes), "x": oracle.vectors(x), "label": np.arange(nodes) % 2})
    options = {"directed": True, "direction": "out", "calibrate": False, "workers": 1}
    session.run("g", edges=pa.table(edges), nodes=table, model=name, epochs=40, **options)
    a = oracle.merged_adjacency(nodes, zip(*edges.values(), strict=True), True, "max")
    expected = scipy.special.softmax(gcn(a.T, x, store.model("g").weights()), axis=1)
    np.testing.assert_allclose(store.model("g").predictions().read_block(0), expected, atol=1e-5)
    assert store.model("g").manifest.metrics["train"].figures["roc_auc"] > 0.8


def test_gat_leaves_out_only_edges_that_have_no_bearing_on_the_examples():
    _, a, x = oracle.planted()
    a = sp.csr_array(a, dtype=np.float32)
    spec = ModelSpec(type="gat", hidden=4, heads=2, dropout=0.5)
    model_input = SimpleNamespace(spec=spec, propagation=PropagationSpec(), features=x, outputs=3)
    network, s, rows = (
        GatNetwork(model_input).eval(),
        Sparse.of(a.indptr, a.indices, a.data, 300),
        [3, 200],
    )
    few, every = network.edges(s, torch.tensor(rows)), network.edges(s, slice(None))
    assert few[0].shape[1] < every[0].shape[1] / 4
    ours, theirs = (network(torch.tensor(x), edges)[rows] for edges in (few, every))
    torch.testing.assert_close(ours, theirs)


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    """A graph; the same with its test labels shuffled; and with other test numbers and edges."""
    folder = tmp_path_factory.mktemp("variants")
    session, (tables, _, x) = hopline.open(folder), oracle.planted()
    rng, test = np.random.default_rng(1), np.array(tables["nodes"]["split"]) == "test"
    tables = with_columns(tables, age=x[:, 0] * 20)
    labels = np.array(tables["nodes"]["label"])
    labels[test] = rng.permutation(labels[test])
    moved = with_columns(tables, age=np.where(test, 900, x[:, 0] * 20))
    more = {"source": rng.choice(np.flatnonzero(test), 200), "target": rng.integers(300, size=200)}
    moved["edges"] = pa.concat_tables([tables["edges"], pa.table(more)])
    session.ingest("g", **tables)
    session.ingest("shuffled", **with_columns(tables, label=labels))
    session.ingest("moved", **moved)
    return session, Store(folder)


@pytest.mark.parametrize("name", NETWORKS)
def test_test_labels_change_nothing_and_the_seed_does(variants, name):
    session, store = variants
    for graph in ("g", "shuffled"):
        session.train(graph, model=name, **QUICK)
    assert_same_weights(store, "g", "shuffled")
    ours, theirs = (store.model(graph).predictions().read_block(0) for graph in ("g", "shuffled"))
    np.testing.assert_array_equal(ours, theirs)
    session.train("g", model=name, seed=1, **QUICK)
    assert not np.array_equal(store.model("g").predictions().read_block(0), ours)


@pytest.mark.parametrize("name", NETWORKS)
def test_inductive_weights_owe_nothing_to_the_test_nodes(variants, name):
    session, store = variants
    for graph in ("g", "moved"):
        session.train(graph, model=name, inductive=True, **QUICK)
    assert_same_weights(store, "g", "moved")


@pytest.mark.parametrize(
    ("name", "task", "least"),
    [("gcn", "regression", 0.3), ("sage", "multilabel", 0.7), ("fastgcn", "regression", 0.3)],
)
def test_other_tasks_are_learnt(session, name, task, least):
    classes = np.arange(300) % 3
    label = 100.0 + 5 * classes if task == "regression" else np.array(["a", "a|b", "c"])[classes]
    tables = with_columns(oracle.planted()[0], label=label)
    options = {"epochs": 40, "learning_rate": 0.03, "workers": 1}
    result = session.run("g", **tables, model=name, task=task, **options)
    assert result["model"]["metrics"]["test"]["score"] > least


def test_class_weights_find_more_of_a_rare_class(session):
    rare = (np.arange(300) % 3 == 0) & (np.arange(300) < 120)
    session.ingest("g", **with_columns(oracle.planted()[0], label=np.where(rare, "rare", "usual")))
    results = (
        session.train("g", model="gcn", epochs=40, class_weights=weights, workers=1)
        for weights in ("none", "balanced")
    )
    plain, balanced = (
        r["model"]["metrics"]["train"]["per_class"]["rare"]["recall"] for r in results
    )
    assert balanced > plain + 0.3


@pytest.mark.parametrize("name", ["mixhop", "sage"])
def test_scoring_the_same_graph_again_gives_the_same_predictions(session, context, name):
    session.ingest("g", **oracle.planted()[0])
    store, spec = context.store, ModelSpec(type=name, epochs=3, correct_and_smooth=True)
    kind = kind_of((graph := store.graph("g")).manifest)
    store.publish_model(train(context, kind, graph, PropagationSpec(), spec).manifest)
    store.publish_model(rescore(context, kind, store.model("g"), graph).manifest)
    first, second = (store.model("g", version).predictions().read_block(0) for version in (1, 2))
    np.testing.assert_allclose(first, second, atol=1e-6)


def test_correct_and_smooth_leaves_room_for_pyg(session, monkeypatch):
    session.ingest("g", **oracle.planted()[0])
    rooms = []

    def correct(model_input, outputs, *_):
        rooms.append(model_input.context.budget.available_bytes)
        return outputs

    monkeypatch.setattr(learning, "correct_and_smooth", correct)
    for name in ("sgc", "gcn"):
        session.train("g", model=name, epochs=1, correct_and_smooth=True, memory="1GiB")
    assert rooms[0] - rooms[1] == sum(one.loaded_bytes for one in (TORCH, TORCH_OPTIMIZERS, PYG))


def test_training_stops_early_and_keeps_its_best_epoch(session, store):
    session.ingest("g", **oracle.planted()[0])
    options = {"model": "gcn", "learning_rate": 0.1, "workers": 1}
    training = session.train("g", name="long", patience=5, **options)["model"]["training"]
    assert training["stopped"] == "validation"
    assert training["kept_epoch"] < training["passes"] < 200
    session.train("g", name="short", epochs=training["kept_epoch"], **options)
    assert_same_weights(store, "long", "short")


@pytest.mark.parametrize("name", ["gat", "fastgcn"])
def test_one_that_would_not_fit_is_refused_with_a_budget_that_does(variants, name):
    session, store = variants
    with pytest.raises(hopline.InputError, match=f"too small to train {name}") as refusal:
        session.train("g", name=name, model=name, memory="400MiB", **QUICK)
    assert name not in store.models.names()
    least = re.search(r"--memory (\w+)", str(refusal.value))[1]
    assert session.train("g", name=name, model=name, memory=least, **QUICK)["model"]["type"] == name


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "gcn", "optimizer": "lbfgs"}, "trained by Adam"),
        ({"model": "gcn", "filter": "stack"}, "can't change its --filter"),
        ({"model": "gcn", "hops": 0}, "use --model mlp"),
        ({"model": "gcn", "fanout": 3}, "no use for --fanout"),
        ({"model": "gat", "normalization": "mean"}, "can't change its --normalization"),
        ({"model": "appnp", "direction": "both"}, "in one direction"),
        ({"model": "sage", "self_loops": "add"}, "can't change its --self-loops"),
        ({"model": "fastgcn", "hops": 3}, "can't change its --hops"),
        ({"model": "gcn", "hops": 64, "normalization": "none", "epochs": 2}, "diverged"),
    ],
)
def test_what_a_network_cannot_do_is_refused(variants, options, message):
    with pytest.raises(hopline.InputError, match=message):
        variants[0].train("g", **options)


def test_no_layer_has_code_generated_for_it_in_the_temporary_folder():
    from hopline.workers.models.networks import layers

    for layer in (
        layers.GcnLayer(2, 2),
        layers.PageRankLayer(2, 0.1),
        layers.SageLayer(2, 2),
        layers.MixHopLayer(2, 2, 1),
        layers.AttentionLayer(2, 2, 1, 0),
    ):
        assert layer.propagate.__module__ == layers.__name__
    assert layer.edge_updater.__module__ == layers.__name__
