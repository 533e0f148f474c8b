"""Small inputs and stored results for the tests of the service and of upkeep."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hopline.storage.arrays.ids import IdIndex
from hopline.storage.manifests import GraphManifest, ModelManifest
from hopline.storage.models.model import ModelDraft

IDS = ["007", "7", "NA", "null", "a/b", "é", "a b+c&d"]


def write_tables(folder, nodes=300, columns=8, degree=5, seed=0):
    """A graph of three classes, and the options that name its files."""
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    labels = np.arange(nodes) % 3
    features = random.normal(size=(nodes, columns)).astype(np.float32)
    features[np.arange(nodes), labels] += 1
    vectors = pa.FixedSizeListArray.from_arrays(features.ravel(), columns)
    pq.write_table(
        pa.table({"id": np.arange(nodes), "x": vectors, "label": labels}), folder / "nodes.parquet"
    )
    sources = random.integers(nodes, size=nodes * degree)
    targets = (sources + 3 * random.integers(1, nodes, size=len(sources))) % nodes
    pq.write_table(pa.table({"source": sources, "target": targets}), folder / "edges.parquet")
    return {"edges": str(folder / "edges.parquet"), "nodes": [str(folder / "nodes.parquet")]}


def publish_model(store, name="m", chance=0.75, **fields):
    """A model that gives each of IDS this `chance` of the class "yes"."""
    with store.draft() as data:
        IdIndex.build(pa.array(IDS))[0].save(store.files, data)
        predictions = ModelDraft(store.files, data).create_predictions(len(IDS), 2, 4)
        for block in range(2):
            predictions.write_chunk((block, 0), np.tile(np.float32([1 - chance, chance]), (4, 1)))
    sizes = {"nodes": len(IDS), "edges": 0, "features": 0, "blocks": {}, "digest": ""}
    flags = {"directed": False, "weighted": False, "has_split": False}
    defaults = {
        "input": GraphManifest(name=name, data=data, **sizes, **flags, options={}, report={}),
        "metric": "accuracy",
        "type": "sgc",
        "task": "classification",
        "graph": name,
        "graph_version": 1,
        "feature_set": None,
        "nodes": len(IDS),
        "classes": ["no", "yes"],
        "weights": [],
        "propagation": {},
        "options": {},
        "training": {},
        "metrics": {},
    }
    fields = defaults | fields
    if fields["task"] == "classification":
        fields.setdefault("positive", fields["classes"][1])
    return store.publish_model(ModelManifest(name=name, data=data, **fields))
