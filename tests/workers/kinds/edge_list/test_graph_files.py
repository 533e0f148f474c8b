"""Edges as graph tools write them, their weights and their times."""

import numpy as np
import pytest
from scipy import sparse

ABC = {("a", "b"): 1, ("a", "c"): 1, ("b", "c"): 1}
PATH = {("1", "2"): 1, ("2", "3"): 1}
BANNER = "%%MatrixMarket matrix coordinate pattern symmetric\n"


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ({"source": ["a", "b", "d"], "target": [["b", "c"], ["c"], []]}, "e.parquet"),
        ('node,friends\na,"[\'b\', \'c\']"\nb,[\'c\']\nd,[]\n', "e.csv"),
        ('{"source": "a", "target": ["b", "c"]}\n{"source": "b", "target": ["c"]}\n'
         '{"source": "d", "target": []}', "e.jsonl"),
        ("# networkx\na b c\nb c\nc\nd\n", "e.adjlist"),
    ],
)  # fmt: skip
def test_lists_of_neighbours(load, write, content, name):
    graph = load([], write(content, name))
    assert (graph.ids, graph.pairs) == ([*"abcd"], ABC)


def test_each_neighbour_may_have_its_own_weight(load, refusal):
    edges = {"source": ["a"], "target": [["b", "c"]], "weight": [[2.0, 3.0]]}
    assert load([], edges).pairs == {("a", "b"): 2, ("a", "c"): 3}
    assert "1 values are listed for 2" in refusal([], edges | {"weight": [[2.0]]})


def test_neighbours_without_brackets_get_a_warning(load):
    [warning] = load([], "source,target\na,b|c\nb,c\n").report["warnings"]
    assert "'b|c' is read as one id" in warning


def test_percent_comments(load):
    assert load([], "% sym unweighted\n% 2 3 3\n1 2\n2 3\n").pairs == PATH


def test_matrix_market(load, refusal):
    graph = load([], f"{BANNER}% a comment\n4 4 2\n2 1\n3 2\n")
    assert (graph.ids, graph.pairs) == ([*"1234"], PATH)
    assert len(load([], f"{BANNER}3 3 2\n2 1\n3 2\n", directed=True).pairs) == 4
    assert "size line says 3" in refusal([], f"{BANNER}3 3 3\n2 1\n3 2\n")
    assert "square" in refusal([], f"{BANNER}3 4 1\n2 1\n")
    assert "budget" in refusal([], f"{BANNER}2000000000 2000000000 0\n")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('<?xml version="1.0"?>\n<graphml xmlns="x"><graph/></graphml>', "GraphML"),
        ('<?xml version="1.0"?>\n<gexf version="1.2"/>', "GEXF"),
        ('{"directed": false, "nodes": [{"id": 1}], "links": []}', "node-link JSON"),
    ],
)
def test_a_whole_graph_in_a_document_is_refused_with_a_way_on(refusal, text, name):
    message = refusal([], text)
    assert f"is {name}" in message and "to_pandas_edgelist" in message


def test_a_table_with_no_header_beside_one_whose_id_is_named(load):
    nodes = ["11,0.5\n12,1.5\n", "txId,label\n12,p\n11,q\n"]
    graph = load(nodes, "txId1,txId2\n11,12\n", no_header=True, id_column="txId")
    assert (graph.labels, graph.pairs) == (["q", "p"], {("11", "12"): 1})


def test_a_name_may_say_which_table_it_is_of(load):
    tables = "id,weight\na,70\nb,80\n", "source,target,weight\na,b,2\n"
    graph = load(*tables, ignore_column="nodes.weight")
    assert graph.weighted and "weight" not in graph.types
    graph = load(*tables, ignore_column="edges.weight", column={"nodes.weight": "category"})
    assert not graph.weighted and graph.types == {"weight": "category"}
    graph = load(*tables, ignore_column="weight")
    assert not graph.weighted and "nodes.weight or edges.weight" in graph.report["warnings"][0]
    exact = load("id,weight,nodes.weight\na,1,2\n", ignore_column="nodes.weight")
    assert [*exact.types] == ["weight"]


def test_a_newer_graph_has_weights_if_the_models_had(load, refusal):
    nodes, plain, weighted = (
        "id,x\na,1\nb,0\n",
        "source,target\na,b\n",
        "source,target,weight\na,b,2\n",
    )
    for first, second in ((plain, weighted), (weighted, plain)):
        like = load(nodes, first).graph.manifest
        assert "weight column 'weight'" in refusal(nodes, second, like=like)


def test_a_loop_of_weight_zero_is_no_loop(load):
    graph = load([], "source,target,weight\na,a,0\na,b,1\nb,b,2\n")
    assert graph.graph.adjacency("in").looped().tolist() == [False, True]
    assert (graph.report["self_loops"], graph.report["empty_loops"]) == (1, 1)


TIMED = "source,target,at\na,b,2024-01-01\nb,c,2024-02-01\n\nc,d,2024-02-01 00:00:01\n"


def test_edges_after_a_time_are_left_out(load, refusal):
    graph = load([], TIMED, time_column="at", as_of="2024-02-01")
    assert (graph.ids, graph.edges, graph.report["later_edges"]) == ([*"abc"], 2, 1)
    assert load([], TIMED, time_column="at").edges == 3
    assert load([], TIMED, time_column="at", as_of="latest").edges == 3
    assert load([], TIMED, time_column="at", as_of="2024-02-01", delay="1d").edges == 1
    assert "--time-column" in refusal([], TIMED, as_of="2024-02-01")
    assert "no column 'when'" in refusal([], TIMED, time_column="when")


def test_an_edge_without_a_time_is_never_always_there(load, refusal):
    options = {
        "edges": TIMED + "a,d,\nd,z,2023-01-01\n",
        "time_column": "at",
        "as_of": "2024-01-01",
    }
    assert "row 6, column 'at'" in refusal(**options)
    graph = load(**options, missing_time="drop")
    assert ([*graph.pairs], graph.report["undated_edges"]) == ([("a", "b"), ("d", "z")], 1)
    assert "row 7" in refusal("id\na\nb\nd\n", **options, missing_time="drop")


def test_a_split_by_date_is_refused_beside_edges_with_times(load, refusal):
    nodes = "id,day\n" + "".join(f"{node},2024-0{at + 1}-01\n" for at, node in enumerate("abcd"))
    assert "times in 'at'" in refusal(nodes, TIMED, split_column="day")
    unix = "source,target,timestamp\na,b,1704067200\n"
    assert "times in 'timestamp'" in refusal(nodes, unix, split_column="day")
    assert load(nodes, TIMED).edges == 3


MATRIX = sparse.csr_array(([1, 0, 1], ([0, 0, 1], [1, 2, 2])), shape=(3, 3))
X = np.float32([[1, 0], [0, 2], [3, 0]])


def csr_keys(prefix, matrix):
    return {prefix + key: getattr(matrix, key) for key in ("data", "indices", "indptr", "shape")}


@pytest.mark.parametrize(
    "arrays",
    [
        csr_keys("adj_matrix.", MATRIX) | csr_keys("attr_matrix.", sparse.csr_array(X))
        | {"labels": [0, 1, -1]},
        {"features": X, "label": [0, 1, -1], "edges": [[0, 1], [1, 2]]},
        {"x": X, "y": [[0], [1], [-100]], "edge_index": [[0, 1], [1, 2]]},
        {"feat": X, "labels": ["0", "1", ""], "adj": MATRIX.toarray()},
    ],
)  # fmt: skip
def test_an_npz_under_other_keys(load, tmp_path, arrays):
    np.savez(path := tmp_path / "graph.npz", **arrays)
    graph = load(dataset=path)
    assert (graph.labels, graph.x.tolist()) == (["0", "1", None], X.tolist())
    assert graph.pairs == {("0", "1"): 1, ("1", "2"): 1}


@pytest.mark.parametrize("targets", [[-1.5, 0.5, -1], [-2, -1, 4], [-1, 1, 1]])
def test_negative_targets_in_an_npz_are_kept(load, tmp_path, targets):
    np.savez(path := tmp_path / "graph.npz", x=X, y=targets, edges=[[0, 1]])
    assert [*map(float, load(dataset=path).labels)] == targets


def test_an_npz_with_no_edges_is_refused_with_its_keys(refusal, tmp_path):
    np.savez(path := tmp_path / "graph.npz", x=X, links=[[0, 1]])
    assert "'links', 'x'" in refusal(dataset=path)
