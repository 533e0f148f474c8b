"""A graph that `update` made. It reads as any other does, from its base and its patch."""

import numpy as np
import pyarrow as pa

from hopline._arrays import AnyArray, Float64s, Int8s, Int32s
from hopline.specs.propagation import Direction
from hopline.storage.arrays.ids import IDS_FILE, IdIndex
from hopline.storage.arrays.parquet import save_table
from hopline.storage.arrays.patched_ids import PatchedIds
from hopline.storage.arrays.patches import PATCH, PatchedArray, load_patched_vector
from hopline.storage.backends.files import Files
from hopline.storage.graphs.graph import Adjacency, Graph
from hopline.storage.graphs.patched_adjacency import PatchedAdjacency
from hopline.storage.manifests import GraphManifest


def open_graph(files: Files, manifest: GraphManifest) -> Graph:
    return (PatchedGraph if manifest.base else Graph)(files, manifest)


def base_of(graph: Graph) -> Graph:
    """The whole graph that lies under a patch, or else `graph` itself."""
    return Graph(graph.files, graph.manifest.of_base())


class PatchedGraph(Graph):
    """Its encoders and its groups are stored whole, as they are for any graph."""

    def ids(self) -> IdIndex:
        return PatchedIds.over(
            base_of(self).ids(), self.files, self.key("ids"), self.manifest.nodes
        )

    def copy_id_table(self, prefix: str) -> None:
        save_table(self.files, f"{prefix}/{IDS_FILE}", pa.table({"id": self.ids().to_arrow()}))

    def features(self) -> PatchedArray:
        base = base_of(self).features()
        return PatchedArray.over(base, self.key("features"), self.manifest.nodes)

    def numbers(self) -> PatchedArray:
        return PatchedArray.over(base_of(self).numbers(), self.key("numbers"), self.manifest.nodes)

    def labels(self) -> Int32s:
        return self._vector("labels", base_of(self).labels())

    def class_array(self) -> pa.Array:
        shared = self.manifest.base and self.manifest.base.shares_classes
        return base_of(self).class_array() if shared else super().class_array()

    def split(self) -> Int8s | None:
        if not self.manifest.has_split:
            return None
        split = base_of(self).split()
        return self._vector("split", np.empty(0, np.int8) if split is None else split)

    def split_days(self) -> Float64s | None:
        days = base_of(self).split_days()
        return None if days is None else self._vector("split_days", days)

    def adjacency(self, direction: Direction) -> Adjacency:
        manifest = self.manifest
        stored: Direction = direction if manifest.directed else "in"
        key, bounds = self.key(f"adjacency/{stored}"), tuple(manifest.blocks[stored])
        base = base_of(self).adjacency(stored)
        return PatchedAdjacency(self.files, key, bounds, manifest.weighted, base)

    def key(self, name: str) -> str:
        """Where the patch of one of the base's arrays lies."""
        return f"{self.manifest.data}/{PATCH}/{name}"

    def _vector(self, name: str, base: AnyArray) -> AnyArray:
        return load_patched_vector(self.files, self.key(name), base, self.manifest.nodes)
