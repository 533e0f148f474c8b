"""Tables and graphs in memory, as inputs and as results."""

import json
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import yaml

import hopline

EDGES = pd.DataFrame({"source": range(38), "target": range(2, 40)})
NODES = pd.DataFrame({"id": range(40), "label": ["<p>", "q"] * 20, "age": [20, 60] * 20})


def types(result):
    columns = result["graph"]["report"]["columns"]
    return {one["name"]: one["type"] for one in columns if one["role"] == "feature"}


def test_the_column_types_of_pandas(session):
    nodes = NODES.assign(
        band=pd.cut(NODES["age"], [0, 30, 90]),
        span=pd.arrays.IntervalArray.from_breaks(range(41)),
        shop=pd.Categorical([7, 9] * 20),
        month=pd.period_range("2024-01", periods=40, freq="M"),
        mixed=[1, "two", "three", None] * 10,
        likes=[{"jazz", "folk"}, {"pop"}] * 20,
        count=pd.array([1, None] * 20, "Int64"),
    ).join(pd.get_dummies(NODES["age"], sparse=True))
    result = session.run("m", nodes=nodes, edges=EDGES, keep_column="span")
    assert types(result) == {
        **dict.fromkeys(["age", "count", "20", "60"], "number"),
        **dict.fromkeys(["band", "span", "shop", "mixed"], "category"),
        "month": "date",
        "likes": "tags",
    }
    new = nodes[1:2].assign(id=99)
    assert session.score("m", new)["predictions"][0]["label"] == "q"


def test_columns_that_are_numbered(session):
    nodes, edges = NODES.set_axis(range(3), axis=1), EDGES.set_axis(range(2), axis=1)
    options = {"id_column": 0, "label_column": np.int64(1), "column": {2: "category"}}
    result = session.ingest("g", nodes=nodes, edges=edges, **options)
    assert (types(result), result["graph"]["edges"]) == ({"2": "category"}, 38)


def test_polars_gives_the_same_graph_as_pandas(session):
    nodes = NODES.assign(likes=[["a", "b"], ["c"]] * 20, land=["NO", "DE"] * 20)
    frame = pl.from_pandas(nodes).with_columns(pl.col("land").cast(pl.Categorical))
    session.ingest("a", nodes=nodes, edges=EDGES)
    session.ingest("b", nodes=frame, edges=pl.from_pandas(EDGES).lazy())
    pd.testing.assert_frame_equal(*(session.propagate(name, frame=True) for name in "ab"))


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        (NODES.assign(id=0), "^The nodes frame, row 2: .* of the nodes frame, row 1"),
        ([NODES, NODES[["age"]]], r"^The nodes\[1\] frame has no column 'id'"),
        (NODES.assign(z=1j), "column 'z' of the nodes frame"),
        (NODES.assign(z=[[1], "a"] * 20), "column 'z' of the nodes frame"),
        (NODES.assign(z=[{}] * 40), "column 'z' of the nodes frame"),
        (NODES.set_axis(["id", 1, "1"], axis=1), "2 columns named '1'"),
        (object(), "Can't read the nodes"),
    ],
)
def test_a_refusal_names_the_frame(session, nodes, words):
    with pytest.raises(hopline.InputError, match=words):
        session.ingest("g", nodes=nodes, edges=EDGES)


def test_results_as_frames_and_in_a_notebook(session):
    result = session.run("m", nodes=NODES, edges=EDGES, scale="none")
    assert json.loads(json.dumps(result)) == result
    assert yaml.safe_dump(result) == yaml.dump(result) == yaml.safe_dump(dict(result))
    assert b"hopline._api" not in pickle.dumps(result)
    assert "<th>accuracy</th>" in result._repr_html_()
    answer = session.predict("m", [2, 1])
    assert "&lt;p&gt;" in answer._repr_html_() and "<p>" not in answer._repr_html_()
    frame = session.predict("m", [2, 1], frame=True)
    assert frame[["node", "label"]].to_numpy().tolist() == [["2", "<p>"], ["1", "q"]]
    assert frame["probability"][0] == pytest.approx(answer["predictions"][0]["probability"])
    assert Counter(session.predict("m", frame=True)["label"]) == {"<p>": 20, "q": 20}
    features = session.propagate("m", normalization="mean", frame=True)
    assert features.iloc[:, 1].tolist() == pytest.approx(NODES["age"].tolist())
    assert features.attrs["graph"]["nodes"] == 40


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia", "edge_index"])
def test_a_stored_zero_is_no_loop(form):
    ends, weights = np.array([[0, 0, 1, 1, 2], [0, 1, 0, 2, 1]]), np.float32([0, 1, 1, 1, 1])
    given = {"adjacency": ends, "edge_weight": weights}
    if form != "edge_index":
        given = {"adjacency": sp.coo_array((weights, ends)).asformat(form)}
    smoothed = hopline.propagate(features=np.float32([1, 0, 0]), hops=1, **given)
    assert smoothed == pytest.approx([0.5, 0.4082, 0], abs=1e-4)


def test_features_in_frames_come_back_as_frames():
    swap, dummies = (
        sp.csr_array([[0, 1], [1, 0]]),
        pd.DataFrame({"a": [2.0, 0], "b": [True, False]}),
    )
    assert hopline.propagate(swap, dummies)["b"].tolist() == pytest.approx([0.5, 0.5])
    assert hopline.propagate(swap, pl.from_pandas(dummies))["a"].to_list() == pytest.approx([1, 1])


@pytest.mark.slow
def test_a_pyg_data_is_a_whole_graph(session):
    import torch
    from torch_geometric.data import Data, HeteroData
    from torch_geometric.nn.conv.gcn_conv import gcn_norm

    ends, place = torch.tensor(EDGES.to_numpy().T), torch.arange(41)
    data = Data(
        x=torch.rand(41, 3, generator=torch.Generator().manual_seed(0)),
        y=torch.where(place < 40, place % 2, -1),
        edge_index=torch.cat([ends, ends.flip(0)], 1),
        edge_weight=torch.arange(1.0, 39).repeat(2),
        train_mask=place < 20,
        test_mask=place >= 30,
    )
    (sources, targets), weights = gcn_norm(data.edge_index, data.edge_weight, 41)
    expected = torch.zeros(41, 3).index_add(0, targets, weights[:, None] * data.x[sources])
    torch.testing.assert_close(hopline.propagate(data, data.x, hops=1), expected)
    for option in ("dataset", "edges"):
        report = session.ingest("g", **{option: data})["graph"]["report"]
        assert (report["labelled"], report["split"]["train"]) == (40, 20)
        stored = session.propagate("g", hops=1, frame=True).iloc[:, 1:].to_numpy()
        np.testing.assert_allclose(stored, expected, atol=1e-5)
    assert session.ingest("g", edges=data, nodes=NODES)["graph"]["edges"] == 38
    with pytest.raises(hopline.InputError, match="linked tables"):
        session.ingest("g", dataset=HeteroData())
