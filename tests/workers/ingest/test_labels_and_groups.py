import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hopline.cli.describe_report import describe_report
from hopline.errors import InputError
from hopline.storage.graphs.graph import ITEM_SEPARATOR
from hopline.workers.ingest.labels.stored import label_items, label_numbers
from hopline.workers.ingest.outline import outline_of

WORDS = """id,sentence,mark,label,split,x
a,s2,e2,cause,train,1
b,s2,,,,2
c,s1,e1,part,test,3
d,,e1,,,4
e,s1,,part,,5
f,s3,,,,6
"""
EDGE = "source,target\n0,1\n"
GROUPED = {"group_column": "sentence", "part_column": "mark"}


def numbers(stored):
    graph = stored.graph
    return label_numbers(graph.class_array(), stored.report["label_decimal"])[graph.labels()]


def test_a_list_is_one_label_and_an_empty_list_is_a_label_too(load, write):
    lists = [["b", "a|c"], [], None, ["b"]]
    lines = "\n".join(json.dumps({"id": at, "label": one}) for at, one in enumerate(lists))
    for table in ({"id": range(4), "label": lists}, write(lines, "nodes.jsonl")):
        stored = load(table, EDGE)
        assert stored.labels == [f"b{ITEM_SEPARATOR}a|c", "", None, "b"]
        assert stored.report["class_counts"] == {"b": 2, "a|c": 1}
        assert (stored.report["labelled"], stored.report["warnings"]) == (3, [])


@pytest.mark.parametrize("text", ["a|b", "a | b|", "['a', 'b']", '["a","b"]', "a\x1fb"])
def test_every_spelling_of_a_list_gives_its_items(text):
    lists = label_items(pa.array(["", text], pa.large_string()))
    assert (lists.items.to_pylist(), lists.lengths.tolist()) == (["a", "b"], [0, 2])


def test_a_list_with_a_gap_is_refused(refusal):
    message = refusal({"id": [1, 2], "label": [[1.0, 2.0], [1.0, None]]})
    assert "row 2, column 'label': an item of the list is missing" in message


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vectors_read_back_exactly_and_the_report_stays_small(load, dtype):
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(150, 2048)) * 10.0 ** rng.integers(-20, 20, 2048)).astype(dtype)
    stored = load({"id": range(150), "label": [*vectors], "x": rng.random(150)})
    assert np.array_equal(numbers(stored).astype(dtype), vectors)
    assert len(json.dumps(stored.report)) < 2000
    assert "Vectors of 2,048 numbers as labels on 150 nodes" in "".join(
        describe_report(stored.report)
    )


def test_numbers_as_labels_are_reported_as_a_range_and_only_a_true_leak_is_refused(load, refusal):
    rng = np.random.default_rng(0)
    amounts = rng.integers(1, 9000, 2000)
    table = {"id": range(2000), "label": amounts, "x": rng.random(2000), "net": amounts * 0.8}
    report = load(table, EDGE, ignore_column="net").report
    assert report["label_range"] == {"min": amounts.min(), "max": amounts.max(), "length": 1}
    assert report["class_counts"] == {}
    assert "'net' gives the label away" in refusal(table, EDGE)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id;label\na;1,250\nb;3\n", [[1.25], [3]]),
        ('id,label\na,"1.234,5"\nb,NA\n', [[1234.5], [np.nan]]),
        ("id;label\na;1 234,5\nb;2\n", [[1234.5], [2]]),
        ("id;label\na;1,5|2\nb;3|4,25\n", [[1.5, 2], [3, 4.25]]),
        ('id,label\na,"[1, 2.5]"\nb,"[3, 4]"\n', [[1, 2.5], [3, 4]]),
        ("id,label\na,1 2.5\nb,3 4\n", [[1, 2.5], [3, 4]]),
    ],
)
def test_number_labels_are_read_as_their_file_spells_them(load, text, expected):
    np.testing.assert_array_equal(numbers(load(text)), expected)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["1,250", "3"], "reads two ways"),
        (["1", "2", "many"], "'many' is not a number"),
        (["1|2", "3|4", "5"], "'5' has 1 numbers"),
    ],
)
def test_labels_that_are_not_plainly_numbers_are_refused_as_numbers(labels, cause):
    with pytest.raises(InputError, match=cause):
        label_numbers(pa.array(labels), None)


def test_a_group_takes_its_label_and_split_from_its_nodes(load):
    stored = load(WORDS, "source,target\na,new\n", unknown_nodes="add", **GROUPED)
    groups = stored.graph.groups()
    assert groups.ids.to_arrow().to_pylist() == ["s2", "s1", "s3"]
    assert groups.of_node.tolist() == [0, 0, 1, -1, 1, 2, -1]
    assert (groups.parts, groups.part_of_node.tolist()) == (["e1", "e2"], [1, -1, 0] + [-1] * 4)
    assert (groups.labels.tolist(), groups.split.tolist()) == ([0, 1, -1], [1, 3, 0])
    assert stored.encoders.names == ["x", "x is missing"]
    assert stored.report["class_counts"] == {"cause": 1, "part": 1}
    assert load(WORDS).graph.groups() is None


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("g,s3,,a,,7\nh,s3,,b,,7", "'s3' has more than one label: node 'g' has 'a', and node 'h'"),
        ("g,s2,,,val,7", "'s2' has more than one split"),
        ("\n".join(f"n{at},s3,p{at},,,1" for at in range(7)), "9 values, past the limit of 8"),
    ],
)
def test_a_group_at_odds_with_itself_is_refused(refusal, row, cause):
    assert cause in refusal(WORDS + row, **GROUPED)


def test_stages_that_hold_a_graphs_labels_share_one_reading_of_them(session, store):
    nodes = pd.DataFrame({"id": [1, 2, 3], "x": 1, "label": [0.5, 1.5, 2.5]})
    session.ingest("g", nodes=nodes, edges=pd.DataFrame({"source": [1], "target": [2]}))
    first, second = (outline_of(store.graph("g")).classes for _ in range(2))
    assert first.numbers is second.numbers
    assert first.numbers.tolist() == [[0.5], [1.5], [2.5]]
