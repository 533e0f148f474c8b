"""Layouts that the public data lacks are written here as their loaders read them."""

import gzip
import json
import pickle
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from hopline.workers.kinds.edge_list.datasets import npy

X = np.arange(12.0).reshape(4, 3)
Y = np.array([1, 0, 2, 1])
ENDS = np.array([[0, 1, 3], [1, 2, 0]])
ADJACENCY = sparse.coo_matrix((np.ones(3), tuple(ENDS)), (4, 4))
PARTS = {"train": [0, 3], "val": [1], "test": [2]}


def save_csv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with gzip.open(path, "wt") as file:
        np.savetxt(file, rows, "%g", ",")


def ogb_split(folder):
    for name, rows in PARTS.items():
        save_csv(folder / f"split/time/{name.replace('val', 'valid')}.csv.gz", rows)


def ogb(folder):
    for name, rows in {"edge": ENDS.T, "node-feat": X, "node-label": Y}.items():
        save_csv(folder / f"raw/{name}.csv.gz", rows)
    ogb_split(folder)


def ogb_binary(folder):
    (folder / "raw").mkdir()
    np.savez_compressed(folder / "raw/data.npz", edge_index=ENDS, node_feat=X)
    np.savez(folder / "raw/node-label.npz", node_label=Y[:, None].astype(np.float32))
    ogb_split(folder)


def reddit(folder):
    (folder / "raw").mkdir()
    np.savez(folder / "raw/reddit_data.npz", feature=X, label=Y, node_types=[1, 2, 3, 1])
    sparse.save_npz(folder / "raw/reddit_graph.npz", ADJACENCY)


def graphsaint(folder):
    sparse.save_npz(folder / "adj_full.npz", ADJACENCY.tocsr())
    sparse.save_npz(folder / "adj_train.npz", ADJACENCY.tocsr()[:1])
    np.save(folder / "feats.npy", np.asfortranarray(X))
    classes = {str(node): int(Y[node]) for node in (3, 1, 0, 2)}
    (folder / "class_map.json").write_text(json.dumps(classes))
    (folder / "role.json").write_text(json.dumps({name[:2]: PARTS[name] for name in PARTS}))


def masked_npz(folder):
    masks = {f"{name}_masks": [np.isin(range(4), rows)] for name, rows in PARTS.items()}
    np.savez(folder / "a.npz", node_features=X, node_labels=Y, edges=ENDS.T, **masks)


def planetoid(folder, protocol=2):
    ones = np.eye(3, dtype=np.int32)[Y]
    parts = {"x": X[:1], "allx": X[:2], "tx": X[[3, 2]]}
    parts = {name: sparse.csr_matrix(rows) for name, rows in parts.items()}
    parts |= {"y": ones[:1], "ally": ones[:2], "ty": ones[[3, 2]]}
    parts["graph"] = defaultdict(list, {0: [1], 1: [2], 3: [0]})
    for name, value in parts.items():
        (folder / f"ind.toy.{name}").write_bytes(pickle.dumps(value, protocol))
    (folder / "ind.toy.test.index").write_text("3\n2\n")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "download").mkdir()
    return tmp_path / "download"


@pytest.mark.parametrize("save", [ogb, ogb_binary, reddit, graphsaint, masked_npz, planetoid])
def test_each_layout_gives_the_same_graph(load, folder, save, monkeypatch):
    monkeypatch.setattr(npy, "STEP", 3)
    save(folder)
    graph = load(dataset=folder, directed=True)
    assert (graph.x.tolist(), graph.labels) == (X.tolist(), ["1", "0", "2", "1"])
    assert graph.pairs == {("0", "1"): 1, ("1", "2"): 1, ("3", "0"): 1}
    assert graph.split == ([1, 2, 3, 3] if save is planetoid else [1, 2, 3, 1])


@pytest.mark.parametrize("protocol", [4, 5])
def test_planetoid_may_have_been_pickled_again(load, folder, protocol):
    planetoid(folder, protocol)
    assert load(dataset=folder).x.tolist() == X.tolist()


def test_several_labels_are_joined(load, folder):
    graphsaint(folder)
    (folder / "class_map.json").write_text('{"0": [1, 0, 1], "1": [0, 1, 0], "2": [0, 0, 0]}')
    assert load(dataset=folder).labels == ["0\x1f2", "1", "", None]


def test_a_pickle_that_names_another_class_is_refused_unrun(refusal, folder):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (folder / "ran",)

    planetoid(folder)
    (folder / "ind.toy.graph").write_bytes(pickle.dumps(Toucher()))
    assert "pathlib" in refusal(dataset=folder)
    (folder / "ind.toy.allx").unlink()
    np.savez(folder / "a.npz", node_labels=np.array([Toucher()]), edges=ENDS.T)
    assert "not numbers" in refusal(dataset=folder)
    assert not (folder / "ran").exists()


def test_a_download_that_is_not_whole_is_refused(refusal, folder):
    (folder / "README").write_text("hello")
    assert "none of the layouts" in refusal(dataset=folder)
    graphsaint(folder)
    assert "--split-index" in refusal(dataset=folder, split_index=1)
    (folder / "feats.npy").write_bytes((folder / "feats.npy").read_bytes()[:-8])
    assert "can't be read" in refusal(dataset=folder)
    (folder / "role.json").unlink()
    assert "role.json" in refusal(dataset=folder)
    shutil.copytree(folder, folder.parent / "other")
    assert "several datasets" in refusal(dataset=folder.parent)


@pytest.mark.parametrize("name", ["cora", "citeseer"])
def test_planetoid_equals_its_tables(load, data, name):
    tables = load(data / name / "nodes.parquet", data / name / "edges.csv")
    pickled = load(dataset=data / "planetoid" / name)
    assert (pickled.digest, pickled.split) == (tables.digest, tables.split)
    assert pickled.graph.labels().tolist() == tables.graph.labels().tolist()


def test_the_public_archives_load_as_numpy_reads_them(load, data):
    archive = np.load(data / "npz/citeseer.npz")
    x = sparse.csr_array(tuple(archive[f"attr_{part}"] for part in ("data", "indices", "indptr")))
    graph = load(dataset=data / "npz/citeseer.npz")
    np.testing.assert_array_equal(graph.x, x.toarray())
    assert (graph.edges, graph.has_split) == (4660, False)
    archive = np.load(data / "npz/minesweeper.npz")
    for index in (0, 3):
        split = np.array(load(dataset=data / "npz/minesweeper.npz", split_index=index).split)
        np.testing.assert_array_equal(split == 3, archive["test_masks"][index])


def test_a_graph_database_dump_loads_once_its_columns_are_named(load, data):
    graph = load(
        data / "neo4j/cora_nodes.parquet.gzip",
        data / "neo4j/cora_rels.parquet.gzip",
        id_column="nodeId",
        label_column="subject",
    )
    assert (graph.nodes, graph.edges, graph.types["features"]) == (2708, 5278, "vector")


def test_routes_to_unknown_airports_are_dropped_and_counted(load, data):
    tables = data / "openflights/airports.dat", data / "openflights/routes.dat"
    ends = {"source_column": "c3", "target_column": "c5"}
    graph = load(*tables, no_header=True, null="\\N", unknown_nodes="drop", **ends)
    assert (graph.nodes, graph.report["dropped_edges"]) == (7698, 892)
