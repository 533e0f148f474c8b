"""A Parquet file that is read a few columns at a time gives what it gives when read whole."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from hopline.workers.tables.formats import parquet


def test_bands_give_the_same_graph(load, store, monkeypatch):
    rows, rng = np.arange(2500), np.random.default_rng(0)
    nodes = {
        "id": rows,
        "label": rows % 3,
        "x": pa.array(rng.random(len(rows)), mask=rows % 7 == 0),
        "city": pa.array([f"c{row // 300}" for row in rows]).dictionary_encode(),
        "day": [date(2020, 1, 1) + timedelta(int(row % 50)) for row in rows],
        "vector": rng.random((len(rows), 5)).tolist(),
        "tags": [["a", "b", "c"][: row % 4] for row in rows],
    }
    edges = {"source": rows, "target": rows[::-1], "weight": rng.random(len(rows))}
    whole = load(nodes, edges)
    expected = whole.digest, whole.labels, whole.report
    store.graphs.delete("g", whole.version)
    monkeypatch.setattr(parquet, "_BAND_BYTES", 1)
    monkeypatch.setattr(parquet, "BATCH_BYTES", 5000)
    found = load(nodes, edges)
    assert found.data != whole.data
    assert (found.digest, found.labels, found.report) == expected
