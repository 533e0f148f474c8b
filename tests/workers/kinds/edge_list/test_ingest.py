import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hopline.cli.describe_report import describe_report
from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays import panels
from hopline.workers.ingest.stage import ingest, preview
from hopline.workers.kinds.edge_list.ingest import edges as edges_module
from hopline.workers.kinds.edge_list.kind import KIND as EDGE_LIST
from hopline.workers.runtime.cluster import EmbeddedCluster
from hopline.workers.runtime.memory import MIB, Budget
from hopline.workers.tables.formats import parquet
from hopline.workers.tables.listing import find_sources
from hopline.workers.tables.sources import readable

NODES = "id,label,split,x\na,q,Training,1\nb,p,valid,0\nc,,,0\nd,q, TEST ,7\n"
EDGES = "source,target\na,b\nb,a\na,b\nb,c\n"


class Distant(EmbeddedCluster):
    """Each task is sent as a pickle and run twice, with the input files out of its reach."""

    local = False

    def __init__(self, inputs):
        super().__init__(1)
        self.inputs = inputs

    def run(self, tasks, at_once, done):
        self.inputs.rename(hidden := self.inputs.with_name("hidden"))
        try:
            twice = [[pickle.loads(pickle.dumps(task))() for _ in range(2)] for task in tasks]
            return [pickle.loads(pickle.dumps(results[1])) for results in twice]
        finally:
            hidden.rename(self.inputs)


def test_labels_split_and_report(load):
    graph = load(NODES, EDGES)
    assert (graph.nodes, graph.edges, graph.features) == (4, 2, 1)
    assert graph.labels == ["q", "p", None, "q"]
    assert graph.graph.class_array().to_pylist() == ["p", "q"]
    assert graph.split == [1, 2, 0, 3]
    report = graph.report
    assert (report["merged_edges"], report["dropped_edges"]) == (2, 0)
    assert report["class_counts"] == {"q": 2, "p": 1}
    assert report["split"] == {"train": 1, "val": 1, "test": 1}
    assert report["degrees"] == {"min": 0, "median": 1, "mean": 1, "max": 2, "isolated": 1}
    assert "2 edge rows repeated a pair, and were merged" in list(describe_report(report))


def test_the_split_is_optional_and_an_unknown_one_is_refused(load, refusal):
    assert not load(NODES, ignore_column="split").has_split
    assert "row 3, column 'split': 'tset'" in refusal("id,split\na,train\nb,tset\n")


def test_a_split_by_date_trains_on_the_oldest(load):
    days = [5, 1, 2, 2, 3, 4, 9, 8, 7, 6]
    rows = "".join(f"{node},p,2024-01-0{day}\n" for node, day in enumerate(days))
    nodes = f"id,label,day\n{rows}undated,p,\n"
    assert load(nodes, split_column="day").split == [1, 1, 1, 1, 1, 1, 3, 3, 2, 2, 0]
    dated = load(nodes, split_column="day", val_from="2024-01-02", test_from="2024-01-05")
    assert dated.split == [3, 1, 2, 2, 2, 2, 3, 3, 3, 3, 0]


def test_node_tables_are_joined_by_id(load, refusal):
    graph = load(["id,x\na,1\nb,2\n", "id,label,y\nc,p,5\na,q,6\n"], scale="none")
    assert (graph.ids, graph.labels) == (["a", "b", "c"], ["q", None, "p"])
    assert graph.x.tolist() == [[1, 0, 6, 0], [2, 0, 0, 1], [0, 1, 5, 0]]
    assert "column 'x'" in refusal(["id,x\na,1\n", "id,x\nb,1\n"])


def test_pieces_blocks_and_workers_change_nothing(load, context, write, monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    x, y, order = rng.random((5500, 40), np.float32), rng.random(5500), rng.permutation(5500)
    ends = rng.integers(5500, size=(2, 9000))
    nodes = [
        write({"id": range(5500), "x": list(x)}, "in/x.parquet"),
        write({"id": order, "y": y[order]}, "in/y.parquet"),
    ]
    edges = write({"source": ends[0], "target": ends[1]}, "in/edges.parquet")
    monkeypatch.setattr(panels, "MAX_BLOCK_ROWS", 300)
    whole = load(nodes, edges, scale="none")
    monkeypatch.setattr(parquet, "_PIECE_ROWS", 1)
    monkeypatch.setattr(edges_module, "SPILL_EDGES", 2000)
    distant = replace(context, cluster=Distant(tmp_path / "in"))
    cut = load(nodes, edges, distant, scale="none", unknown_nodes="add")
    assert cut.data != whole.data
    assert cut.digest == whole.digest
    np.testing.assert_array_equal(cut.x, np.c_[x, y.astype(np.float32)])
    assert set(cut.pairs) == {tuple(sorted(map(str, pair))) for pair in ends.T}


def test_a_text_table_is_cut_at_blocks_and_keeps_its_row_numbers(load, refusal, monkeypatch):
    monkeypatch.setattr(panels, "MAX_BLOCK_ROWS", 7)
    nodes = "id,v\n" + "".join(f"{node},[{node} 0.5]\n" for node in range(50))
    graph = load(nodes, "0 x\n", unknown_nodes="add")
    assert graph.named["v[0]"] == [*range(50), 0]
    assert "row 42, node '40'" in refusal(nodes.replace("[40 0.5]", "[40]"))


def test_the_digest_ignores_labels_and_follows_edges_and_features(load):
    digest = load(NODES, EDGES).digest
    assert load(NODES.replace("q", "r").replace("valid", "test"), EDGES).digest == digest
    assert load(NODES.replace("7", "8"), EDGES).digest != digest
    assert load(NODES, EDGES.replace("b,c", "a,c")).digest != digest


def test_equal_input_shares_its_arrays_unless_they_are_damaged(load, write, store):
    nodes, edges = write(NODES), write(EDGES, "edges.csv")
    first, second = load(nodes, edges), load(nodes, edges)
    assert (second.version, second.data, second.report) == (2, first.data, first.report)
    store.files.remove(first.graph.features().chunk_key((0, 0)))
    third = load(nodes, edges)
    assert third.data != first.data
    assert load(nodes, edges, directed=True).data != third.data
    assert load(nodes, write(EDGES.replace("b,c", "a,c"), "edges.csv")).digest != third.digest


def test_admit_can_refuse_before_the_edges_are_read(context, write, stored):
    def check_budget(outline):
        raise InputError(f"{outline.nodes} by {outline.features}")

    spec = GraphSpec(nodes=[str(write(NODES))], edges=str(write("source,target\na,nobody\n")))
    with pytest.raises(InputError, match="4 by 1"):
        ingest(context, EDGE_LIST, "g", spec, check_budget=check_budget)
    assert not stored()


def test_too_small_a_budget_is_refused(refusal, context):
    assert "--memory" in refusal(NODES, EDGES, replace(context, budget=Budget(190 * MIB)))


def test_a_dry_run_tells_the_columns_and_stores_nothing(context, write, store, load):
    found = preview(
        context, EDGE_LIST, GraphSpec(nodes=[str(write(NODES))], edges=str(write(EDGES)))
    )
    assert not Path(store.files.url("")).exists()
    assert (found["nodes"], found["features"]) == (4, 1)
    assert found["report"]["columns"] == load(NODES, EDGES).report["columns"]
    assert "nodes  x       feature  number  1" in list(describe_report(found["report"]))


def test_every_file_is_checked_before_it_is_opened(refusal, write, tmp_path):
    def check(address):
        if "private" in address:
            raise InputError("out of bounds")

    paths = [write(NODES, "n/a.csv"), write(NODES, "n/private.csv")]
    assert [one.address for one in find_sources(str(tmp_path / "n"))] == [*map(str, paths)]
    token = readable.set(check)
    try:
        assert refusal(tmp_path / "n") == refusal(tmp_path / "n/*.csv") == "out of bounds"
        assert refusal(dataset=tmp_path / "n") == "out of bounds"
    finally:
        readable.reset(token)


def test_an_address_with_no_file_is_refused(refusal, tmp_path):
    assert "no file at" in refusal(tmp_path / "nothing.csv")
    assert "no file at" in refusal(tmp_path / "*.none")
