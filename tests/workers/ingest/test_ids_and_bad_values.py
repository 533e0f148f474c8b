import numpy as np
import pyarrow as pa
import pytest

ABC = "id,x\na,1\nb,0\nc,0\n"


def test_ids_that_look_like_numbers_or_nulls_stay_apart(load):
    ids = ["007", "7", "NA", "null", "a/b", "é"]
    graph = load("id,x\n" + "".join(f"{id},1\n" for id in ids), "source,target\n007,NA\n7,null\n")
    assert graph.graph.ids().find_text(ids).tolist() == [0, 1, 2, 3, 4, 5]
    assert graph.pairs == {("007", "NA"): 1, ("7", "null"): 1}


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl"])
def test_ids_past_the_precision_of_floats_stay_apart(load, form):
    a, b = 9007199254740992, 9007199254740993
    nodes = {
        "csv": f"id\n{a}\n{b}\n",
        "parquet": {"id": [a, b]},
        "jsonl": f'{{"id": {a}}}\n{{"id": {b}}}\n',
    }
    assert load(nodes[form], f"source,target\n{a},{b}\n").pairs == {(str(a), str(b)): 1}


@pytest.mark.parametrize("ids", [[1, 2], [1.0, 2.0], pa.array(["1", "2"]).dictionary_encode()])
def test_ids_match_their_text_whatever_their_type(load, ids):
    assert load({"id": ids}, {"source": ["1"], "target": ["2"]}).pairs == {("1", "2"): 1}
    assert load("id\n1\n2\n", {"source": ids[:1], "target": ids[1:]}).pairs == {("1", "2"): 1}


def test_a_float_too_large_to_be_exact_is_no_id(refusal):
    assert "row 2" in refusal({"id": [1.0, 2.0**60]})


def test_a_million_digit_ids_and_then_letters_are_read_whole(load):
    rows = "".join(f"{number},1\n" for number in range(1_000_000))
    graph = load(f"id,x\n{rows}abc,2\n", "source,target\nabc,999999\n", scale="none")
    assert graph.nodes == 1_000_001
    assert graph.x[-2:, 0].tolist() == [1, 2]
    assert graph.pairs == {("999999", "abc"): 1}


def test_an_edge_is_kept_where_row_times_nodes_passes_32_bits(load):
    graph = load({"id": range(50_000), "x": np.ones(50_000)}, "source,target\n49999,49998\n")
    assert graph.pairs == {("49998", "49999"): 1}


def test_an_edge_to_no_node_is_refused_with_its_row_and_the_count(refusal):
    message = refusal(ABC, "source,target\na,b\n\nb,zed\nq,a\nr,s\n")
    assert all(part in message for part in ("row 4", "'zed'", "2 more", "--unknown-nodes"))


def test_edges_to_no_node_can_be_dropped_and_are_counted(load):
    graph = load(ABC, "source,target,weight\nq,a,5\na,b,2\nb,,1\n", unknown_nodes="drop")
    assert (graph.pairs, graph.report["dropped_edges"]) == ({("a", "b"): 2}, 2)


def test_added_nodes_do_not_depend_on_the_order_of_the_edges(load):
    rows = ["z,a\n", "b,y\n", "y,z\n"]
    first, second = (
        load(ABC, "source,target\n" + "".join(order), unknown_nodes="add", scale="none")
        for order in (rows, rows[::-1])
    )
    assert first.digest == second.digest
    assert first.ids == ["a", "b", "c", "y", "z"]
    assert first.named == {"x": [1, 0, 0, 0, 0], "x is missing": [0, 0, 0, 1, 1]}
    assert first.report["added_nodes"] == 2


def test_a_missing_end_is_never_added_as_a_node(refusal):
    assert "row 2" in refusal(ABC, "source,target\na,\\N\n", unknown_nodes="add", null="\\N")
    assert "missing" in refusal(ABC, {"source": ["a", "b"], "target": ["b", None]})


def test_a_repeated_id_is_refused_with_both_rows(refusal):
    message = refusal("id,x\na,1\nb,2\na,3\n")
    assert all(part in message for part in ("'a'", "row 4", "row 2"))


def test_a_node_without_an_id_is_refused(refusal):
    assert "row 3" in refusal("id,x\na,1\n,2\n")


@pytest.mark.parametrize("weight", ["-1", "nan", "inf", "1e39", "", "heavy"])
def test_a_bad_weight_is_refused_with_its_row(refusal, weight):
    assert "row 3" in refusal(ABC, f"source,target,weight\na,b,1\nb,c,{weight}\n")


@pytest.mark.parametrize(
    "values",
    [
        [1.0, np.inf, 2.0],
        [1.0, 1e300, 2.0],
        ["1", "-inf", "2"],
        ["1", "oops", "2"],
        [[1.0, 2.0], [1.0], [3.0, 4.0]],
        ["[0.5, 2]", "[1.5]", "[3, 4]"],
        [[1.0, 2.0], [np.inf, 1.0], [3.0, 4.0]],
        [[1.0, 2.0], [None, 1.0], [3.0, 4.0]],
        pa.array([[1, 2], [np.nan, 1], [3, 4]], pa.list_(pa.float32(), 2)),
    ],
)
@pytest.mark.parametrize("joined", [False, True])
def test_a_bad_feature_is_refused_with_its_node_and_column(refusal, values, joined):
    nodes = ["id\nb\nc\na\n"] * joined + [{"id": ["a", "b", "c"], "size": values}]
    message = refusal(nodes)
    assert all(part in message for part in (".parquet, row 2", "node 'b'", "column 'size'"))


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("row", ["b", "b,1,2"])
@pytest.mark.parametrize("place", [1, 2, 4])
def test_a_ragged_row_is_refused_with_its_number(refusal, separator, row, place):
    for header, table in (("id,x", "nodes"), ("source,target", "edges")):
        rows = [header, "a,1", "c,1", "1,1"]
        rows.insert(place, row)
        tables = {"nodes": "id\na\nb\nc\n1\n", table: "\n".join(rows).replace(",", separator)}
        assert f"row {place + 1}:" in refusal(**tables)


def test_a_constant_is_zeros_when_standardised(load):
    nodes = {"id": [1, 2, 3], "x": [0.1] * 3, "v": [[0.1, 1e9]] * 3, "c": ["k"] * 3}
    assert load(nodes, scale="standard").x.tolist() == [[0] * 4] * 3


@pytest.mark.parametrize("rule", ["error", "drop", "add"])
def test_an_end_that_is_written_as_a_float_finds_its_node(load, rule):
    nodes, edges = "id\n1\n2\n3\n", "source,target\n1,2.0\n2,3.0\n"
    clean, floats = (
        load(nodes, one, unknown_nodes=rule) for one in (edges.replace(".0", ""), edges)
    )
    assert floats.report == clean.report


def test_ids_that_only_differ_as_floats_are_pointed_out(load, refusal):
    nodes, edges = "id\n1.0\n2.0\n3.0\n", "source,target\n1,2.0\n2,3.0\n"
    assert "no node has the id '1', though one has '1.0'" in refusal(nodes, edges)
    [warning] = load(nodes, edges, unknown_nodes="drop").report["warnings"]
    assert warning.startswith("Most edges were dropped. In the first, no node has the id '1', ")
    assert "'2' and '2.0' are two nodes" in load((), edges).report["warnings"][0]
    assert load((), "source,target\n1.0,2.0\n").report["warnings"] == []
