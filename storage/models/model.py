"""A stored model: its weights, and its prediction for every node."""

from dataclasses import dataclass
from typing import Any

from hopline._arrays import AnyArray
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.ids import IDS_FILE, IdIndex, copy_ids
from hopline.storage.arrays.patches import PATCH, PatchedArray
from hopline.storage.backends.files import Files
from hopline.storage.graphs.graph import Graph
from hopline.storage.graphs.patched_graph import open_graph
from hopline.storage.manifests import ModelManifest

AS_LABELLED = "as_labelled"
"""The folder of the predictions that were measured, where those are not the served ones."""
ITEMS = "items"
"""The folder of the ids of what a model ranks."""


@dataclass(frozen=True)
class ModelDraft:
    """Writes the files of a model under the prefix `data`, before its manifest exists."""

    files: Files
    data: str

    def copy_ids(self, graph: Graph) -> None:
        """Those of its groups, if it has any. A patched graph's own are read where they lie."""
        data = graph.manifest.data
        if graph.manifest.grouped or not graph.manifest.base:
            copy_ids(self.files, f"{data}/groups" if graph.manifest.grouped else data, self.data)

    def copy_what_was_learnt(self, model: "Model") -> None:
        """All the files of `model` that don't depend on its graph, such as its weights."""
        for file in self.files.walk(model.manifest.data):
            name = file.key.removeprefix(f"{model.manifest.data}/")
            if name.split("/")[0] not in (IDS_FILE, "ids", "predictions", PATCH, "graph"):
                self.files.copy(file.key, f"{self.data}/{name}")

    def save_weights(self, weights: dict[str, AnyArray]) -> None:
        for name, values in weights.items():
            arrays.save(self.files, f"{self.data}/weights/{name}", values)

    def create_predictions(self, nodes: int, classes: int, block_rows: int) -> Array:
        """A chunk holds whole rows, so a lookup touches one."""
        key = f"{self.data}/predictions"
        return Array.create(self.files, key, (nodes, classes), (block_rows, classes))


@dataclass(frozen=True)
class Model:
    """One published version. Nothing is read until it is asked for."""

    files: Files
    manifest: ModelManifest

    def ids(self) -> IdIndex:
        if self.manifest.input.base and not self.manifest.grouped:
            return self.graph().ids()
        return IdIndex.load(self.files, self.manifest.data)

    def graph(self) -> Graph:
        """What it predicted on, even if that version of the graph has since been deleted."""
        return open_graph(self.files, self.manifest.input)

    def as_labelled(self) -> "Model":
        """With the predictions that its metrics are of, and their graph. It has no other files."""
        manifest = self.manifest
        own: dict[str, Any] = {"data": f"{manifest.data}/{AS_LABELLED}"}
        if examples := manifest.backtest:
            graph = manifest.input.of_examples(examples, own["data"])
            own |= {"input": graph, "nodes": examples.nodes, "backtest": None}
        elif not manifest.input.labelled_digest:
            return self
        return Model(self.files, manifest.model_copy(update=own))

    def predictions(self) -> Array:
        """Each node's value for each of the manifest's classes."""
        manifest = self.manifest
        whole = Array.open(self.files, f"{manifest.base or manifest.data}/predictions")
        if manifest.base is None:
            return whole
        return PatchedArray.over(whole, f"{manifest.data}/{PATCH}/predictions", manifest.nodes)

    def weights(self) -> dict[str, AnyArray]:
        prefix = f"{self.manifest.data}/weights"
        return {name: arrays.load(self.files, f"{prefix}/{name}") for name in self.manifest.weights}
