"""Random graphs, options, chunk shapes and plans, against SciPy and PyG."""

import tempfile
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hopline
from hopline.storage.arrays import panels
from hopline.workers.kinds.edge_list.ingest import adjacency
from hopline.workers.propagate import smoothing
from hopline.workers.sparse import ordering
from hopline.workers.sparse.layout import UNTILED, Layout
from tests import oracle

options = st.fixed_dictionaries(
    {
        "hops": st.sampled_from([2, 1, 3, 0, 5]),
        "normalization": st.sampled_from(["symmetric", "mean", "none"]),
        "self_loops": st.sampled_from(["fill", "add", "none"]),
        "filter": st.sampled_from(["power", "ppr", "average", "stack"]),
        "alpha": st.sampled_from([0.1, 0.0, 0.6, 1.0]),
        "direction": st.sampled_from(["in", "out", "both"]),
    }
)
plans = st.fixed_dictionaries(
    {
        "threads": st.integers(1, 3),
        "layout": st.builds(Layout, st.sampled_from([UNTILED, 2, 4, 17]), st.booleans()),
        "slab_blocks": st.sampled_from([None, None, 1, 3, 9]),
        "span_blocks": st.sampled_from([1, 2, 9]),
    }
)


@st.composite
def graphs(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    nodes, count = draw(st.sampled_from([30, 1, 2, 9, 200])), draw(st.sampled_from([60, 0, 3, 900]))
    # Cubing crowds the edges on a few hubs, whose rows are longer than one float32 run.
    targets = (rng.random(count) ** 3 * nodes).astype(int)
    edges = {"source": rng.integers(nodes, size=count), "target": targets}
    if draw(st.booleans()):
        edges["weight"] = rng.choice([0, 0.25, 1, 3.5], count)
    x = rng.random((nodes, draw(st.sampled_from([3, 1, 8, 13, 32, 70]))), np.float32) - 0.2
    return edges, x


@settings(max_examples=120)
@given(graphs(), options, plans, st.booleans(), st.sampled_from(["max", "sum"]), st.data())
def test_a_stored_propagation_agrees_with_scipy(graph, spec, plan, directed, duplicates, data):
    edges, x = graph
    plan_for = smoothing.plan_for
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.setattr(panels, "MAX_BLOCK_ROWS", len(x) // data.draw(st.integers(1, 5)) + 1)
        patch.setattr(panels, "PANEL_WIDTHS", data.draw(st.sampled_from([(8, 16, 32), (16,)])))
        patch.setattr(adjacency, "BLOCK_ENTRIES", data.draw(st.sampled_from([1 << 21, 150])))
        patch.setattr(ordering, "LEAST_GAIN", -1)
        patch.setattr(smoothing, "plan_for", lambda *given: replace(plan_for(*given), **plan))
        session = hopline.open(folder, workers=data.draw(st.integers(1, 3)))
        nodes = pa.table({"id": np.arange(len(x)), "x": oracle.vectors(x)})
        reading = {"directed": directed, "duplicates": duplicates, "scale": "none"}
        session.ingest("g", edges=pa.table(edges), nodes=nodes, **reading)
        ids, actual = oracle.read_features(session.propagate("g", **spec))

    weights = edges.get("weight", np.ones(len(edges["source"])))
    listed = zip(edges["source"], edges["target"], weights, strict=True)
    a = oracle.merged_adjacency(len(x), listed, directed, duplicates)
    expected = oracle.smoothed(a, x, **spec | ({} if directed else {"direction": "in"}))
    oracle.assert_exact(actual, expected[list(map(int, ids))])


@settings(max_examples=40)
@given(graphs(), st.integers(1, 3), st.booleans())
def test_propagate_agrees_with_sgconv(graph, hops, loops):
    from torch_geometric.nn import SGConv

    edges, x = graph
    # Of a node's repeated loops PyG keeps only one, so each edge is given once.
    pairs, firsts = np.unique([edges["source"], edges["target"]], axis=1, return_index=True)
    if "weight" in edges:  # to PyG a loop of weight 0 is a loop, and to Hopline it is none
        kept = (pairs[0] != pairs[1]) | (edges["weight"][firsts] > 0)
        pairs, firsts = pairs[:, kept], firsts[kept]
    edge_index, x = torch.tensor(pairs), torch.tensor(x)
    weights = torch.tensor(edges["weight"][firsts]) if "weight" in edges else None
    layer = SGConv(x.shape[1], x.shape[1], K=hops, add_self_loops=loops, bias=False).double()
    layer.lin.weight.data = torch.eye(x.shape[1], dtype=torch.float64)
    expected = layer(x.double(), edge_index, weights).detach().numpy()
    self_loops = "fill" if loops else "none"
    actual = hopline.propagate(edge_index, x, hops, self_loops=self_loops, edge_weight=weights)
    oracle.assert_exact(actual.numpy(), expected)
