"""`score`, `apply` and `explain` against each other, and against SciPy in float64."""

from dataclasses import dataclass
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path
from scipy.special import softmax

import hopline
from hopline.storage.store import Store
from hopline.workers.models.linear.stored_head import Head
from tests.oracle import merged_adjacency, smoothed, vectors

KNOWN, NEW = 24, 3


@dataclass
class Growing:
    """A graph with loops, repeated pairs and weights of 0, and what is later added to it."""

    seed: int
    columns: int
    weighted: bool
    directed: bool
    duplicates: str

    def __post_init__(self):
        random = np.random.default_rng(self.seed)
        self.x = random.normal(size=(KNOWN + NEW, self.columns)).astype(np.float32)
        self.x[:, 0] += np.arange(KNOWN + NEW) % 2
        old = random.integers(KNOWN - 1, size=(40, 2))
        attached = np.c_[
            random.integers(KNOWN, KNOWN + NEW, 8), random.integers(KNOWN + NEW, size=8)
        ]
        attached = random.permuted(attached, axis=1)
        among_known = [*old[:2], old[2, ::-1], old[3, [0, 0]], *random.integers(KNOWN, size=(1, 2))]
        ends = np.r_[old, attached, attached[:2], among_known]
        weights = random.choice([0, 0.5, 1, 3], len(ends)) if self.weighted else np.ones(len(ends))
        edges = [(*pair, weight) for pair, weight in zip(ends.tolist(), weights, strict=True)]
        self.old, self.added = edges[: len(old)], edges[len(old) :]

    def records(self, edges):
        keys = ["source", "target", "weight"][: 2 + self.weighted]
        return [dict(zip(keys, edge, strict=False)) for edge in edges]

    def tables(self, nodes, edges):
        table = {"id": range(nodes), "label": np.arange(nodes) % 2, "x": vectors(self.x[:nodes])}
        return {"nodes": pa.table(table), "edges": pa.Table.from_pylist(self.records(edges))}

    def adjacency(self, nodes, edges):
        return merged_adjacency(nodes, edges, self.directed, self.duplicates)

    def train(self, session, **options):
        rules = {"directed": self.directed, "duplicates": self.duplicates, "scale": "none"}
        session.run("g", **self.tables(KNOWN, self.old), **rules, l2=0.1, epochs=5, **options)


def chances(answer):
    return np.array([[*one["probabilities"].values()] for one in answer["predictions"]])


def check_scores(graph, session, model):
    new = [{"x": graph.x[node].tolist(), "id": node} for node in range(KNOWN, KNOWN + NEW)]
    scored = chances(session.score("g", new, graph.records(graph.added)))
    edges = graph.old + graph.added
    session.apply("g", **graph.tables(KNOWN + NEW, edges))
    applied = chances(session.predict("g", range(KNOWN + NEW)))
    rows = smoothed(graph.adjacency(KNOWN + NEW, edges), graph.x, **model.manifest.propagation)
    np.testing.assert_allclose(scored, applied[KNOWN:], rtol=0, atol=1e-4)
    np.testing.assert_allclose(applied, softmax(Head.of(model).logits(rows), 1), rtol=0, atol=1e-4)


def check_explanation(graph, session, model):
    node, spec = graph.old[0][1], model.manifest.propagation
    a, x = graph.adjacency(KNOWN, graph.old), graph.x[:KNOWN]
    found = session.explain("g", node, top=0, version=1)
    [(weight, bias)] = Head.of(model).layers
    output = model.manifest.classes.index(found["label"])
    shares = smoothed(a, np.eye(KNOWN), **spec)[node].reshape(-1, KNOWN)
    terms = np.einsum("pj,jf,pf->jf", shares, x, weight[:, output].reshape(len(shares), -1))
    if model.manifest.options.get("unit_rows"):
        terms /= np.linalg.norm(shares @ x) or 1
    close = {"rel": 1e-5, "abs": 1e-6 * np.abs(terms).sum() + 1e-12}
    assert found["logit"] == pytest.approx(terms.sum() + bias[output], **close)
    assert found["label"] == session.predict("g", node, version=1)["predictions"][0]["label"]

    a.data[:] = 1
    sides = {"in": [a], "out": [a.T], "both": [a, a.T]}[spec["direction"]]
    distances = np.min([shortest_path(side.tocsr(), indices=node) for side in sides], axis=0)
    near = np.flatnonzero(distances <= spec["hops"]).tolist()
    assert {int(one["node"]): one["hop"] for one in found["nodes"]} == {
        j: distances[j] for j in near
    }
    by_node = {int(one["node"]): one["contribution"] for one in found["nodes"]}
    assert by_node == pytest.approx({j: terms[j].sum() for j in near}, **close)
    by_feature = {one["feature"]: one["contribution"] for one in found["features"]}
    named = {f"x[{f}]": total for f, total in enumerate(terms.sum(0))}
    assert by_feature == pytest.approx(named, **close)

    pair = tuple if graph.directed else frozenset
    among = {pair([s, t]) for s, t, _ in graph.old if s != t and {s, t} <= {*near}}
    linked = [pair([int(edge["source"]), int(edge["target"])]) for edge in found["edges"]]
    assert (len(linked), {*linked}) == (len(among), among)


@settings(max_examples=8)
@pytest.mark.parametrize("filter", ["power", "ppr", "average", "stack"])
@given(
    seed=st.integers(0, 1 << 16),
    columns=st.sampled_from([20, 2]),  # the wide one is projected first
    weighted=st.booleans(),
    direction=st.sampled_from([None, "in", "out", "both"]),
    duplicates=st.sampled_from(["max", "sum"]),
    hops=st.sampled_from([2, 3, 1]),
    normalization=st.sampled_from(["symmetric", "mean", "none"]),
    self_loops=st.sampled_from(["fill", "add", "none"]),
    unit_rows=st.sampled_from([False, False, True]),
)
def test_score_equals_apply_on_the_grown_graph_and_explanations_are_exact(
    filter, seed, columns, weighted, direction, duplicates, **options
):
    graph = Growing(seed, columns, weighted, direction is not None, duplicates)
    with TemporaryDirectory() as folder:
        session = hopline.open(folder, workers=1)
        graph.train(session, filter=filter, alpha=0.3, direction=direction or "in", **options)
        model = Store(folder).model("g")
        check_scores(graph, session, model)
        check_explanation(graph, session, model)


@pytest.mark.parametrize(
    "options",
    [
        {"model": "ssgc"},
        {"model": "linear"},
        {"model": "mlp", "hidden": 8},
        {"model": "sign", "hidden": 4},
        {"model": "sign", "hidden": 32},
        {"model": "sgc", "hops": 0, "direction": "both"},
    ],
    ids=str,
)
def test_every_head_scores_as_it_applies(session, store, options):
    graph = Growing(0, 20, weighted=True, directed=True, duplicates="max")
    graph.train(session, **options)
    check_scores(graph, session, store.model("g"))


def test_rows_of_unit_length_are_scored_and_explained(session, store):
    graph = Growing(2, 20, weighted=True, directed=True, duplicates="sum")
    graph.train(session, filter="stack", direction="both", unit_rows=True)
    model = store.model("g")
    check_scores(graph, session, model)
    check_explanation(graph, session, model)


def test_neither_blocks_nor_strips_change_the_answers(session, store, monkeypatch):
    monkeypatch.setattr("hopline.workers.kinds.edge_list.ingest.adjacency.BLOCK_ENTRIES", 16)
    monkeypatch.setattr("hopline.storage.arrays.panels.MAX_BLOCK_ROWS", 5)
    monkeypatch.setattr("hopline.workers.kinds.edge_list.score.neighbourhood._STRIP_VALUES", 50)
    graph = Growing(1, 40, weighted=True, directed=True, duplicates="max")
    graph.train(session, filter="stack", direction="both")
    model = store.model("g")
    assert min(len(model.manifest.input.blocks["in"]), model.graph().features().grid[0]) > 3
    check_scores(graph, session, model)
    check_explanation(graph, session, model)
