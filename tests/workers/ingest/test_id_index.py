"""The id index that is built in partitions, and the nodes that are found by merging."""

import numpy as np
import pyarrow as pa
import pytest

from hopline.workers.ingest import id_index, new_ids
from hopline.workers.runtime.memory import Budget
from hopline.workers.tables.formats.pieces import PieceWriter


def index_in_partitions(context, monkeypatch, ids, pieces=3):
    monkeypatch.setattr(id_index, "PARTITION_IDS", 8)
    monkeypatch.setattr(Budget, "available_bytes", 0)  # so that no index is built whole
    monkeypatch.setattr(Budget, "require", lambda *asked: None)
    stored = []
    for number, part in enumerate(np.array_split(np.array(ids, object), pieces)):
        writer = PieceWriter(context.store.files, f"scratch/ids/{number}")
        writer.add({"id": pa.array(part, pa.large_string())})
        stored += writer.finish()
    return id_index.index_ids(context, "scratch/index", stored)


@pytest.mark.parametrize("spelling", ["{}", "https://example.org/a/long/path/{}"])
@pytest.mark.parametrize("count", [9, 100, 1000])
def test_an_index_in_partitions_finds_every_id_and_no_other(context, monkeypatch, spelling, count):
    ids = [spelling.format(number) for number in range(2 * count)]
    index, repeats = index_in_partitions(context, monkeypatch, ids[:count])
    assert repeats is None
    assert index.to_arrow().to_pylist() == ids[:count]
    assert index.find_text(ids).tolist() == [*range(count), *[-1] * count]


@pytest.mark.parametrize("spelling", ["{}", "https://example.org/a/long/path/{}"])
def test_an_index_in_partitions_names_the_first_repeat(context, monkeypatch, spelling):
    ids = [spelling.format(number) for number in [*range(50), 31, 7, 7, 49]]
    assert index_in_partitions(context, monkeypatch, ids)[1] == id_index.Repeats(4, 50, 31)


def test_nodes_of_edges_alone_are_sorted_however_many_merges_it_takes(load, monkeypatch):
    ends = np.random.default_rng(0).integers(0, 900, (2, 2000))
    edges = {"source": [f"é{at}" for at in ends[0]], "target": [f"n{at}" for at in ends[1]]}
    text = "source,target\n" + "".join(map("{},{}\n".format, *edges.values()))
    for name, value in {"FAN_IN": 3, "_BATCH_BYTES": 500, "_RUN_EDGES": 200}.items():
        monkeypatch.setattr(new_ids, name, value)
    found = load(edges=text).graph.ids().to_arrow().to_pylist()
    assert found == sorted({*edges["source"], *edges["target"]})
