"""Propagated features, under a key that follows from their content: `features/KEY/`."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import xxhash

from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.halves import SCALES, create_matrix, open_matrix
from hopline.storage.arrays.ids import IDS_FILE
from hopline.storage.arrays.parquet import load_table
from hopline.storage.backends.files import Files
from hopline.storage.damage import Damage
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import FeatureSetManifest
from hopline.storage.versions import encode_manifest, read_manifest


def feature_set_key(graph_digest: str, propagation: dict[str, Any]) -> str:
    return xxhash.xxh3_128_hexdigest(
        json.dumps([graph_digest, propagation], sort_keys=True).encode()
    )


def stores_half(propagation: dict[str, Any]) -> bool:
    """Label features can be missing, so a feature set that has them is float32."""
    return propagation.get("precision") == "half" and "labels" not in propagation


@dataclass(frozen=True)
class FeatureSet:
    files: Files
    manifest: FeatureSetManifest

    def values(self) -> Array:
        return open_matrix(self.files, f"features/{self.manifest.key}/values")

    def ids(self) -> pa.ChunkedArray:
        return load_table(self.files, f"features/{self.manifest.key}/{IDS_FILE}")["id"]

    @property
    def url(self) -> str:
        return self.files.url(f"features/{self.manifest.key}/values")

    @property
    def scales_url(self) -> str | None:
        """Where the values are float16, that of the scale of each column."""
        key = f"features/{self.manifest.key}/values{SCALES}"
        return self.files.url(key) if stores_half(self.manifest.propagation) else None

    @property
    def ids_url(self) -> str:
        return self.files.url(f"features/{self.manifest.key}/{IDS_FILE}")


@dataclass(frozen=True)
class FeatureSets:
    files: Files
    hold: Callable[[str], None] = lambda prefix: None
    """Keeps a prefix from `gc`, and waits for any that is removing it."""

    def claim(self, key: str) -> FeatureSet | None:
        """As `find`, for a run that will use it or make it."""
        self.hold(f"features/{key}")
        return self.find(key)

    def find(self, key: str) -> FeatureSet | None:
        if not re.fullmatch("[0-9a-f]{32}", key):
            return None
        manifest = read_manifest(self.files, f"features/{key}/manifest.json", FeatureSetManifest)
        return FeatureSet(self.files, manifest) if manifest else None

    def published(self, damage: Damage | None = None) -> list[FeatureSet]:
        """Every whole feature set, oldest first. One that is damaged is left out."""
        found = []
        for key in self.files.children("features"):
            with (damage or Damage()).noting(f"feature set {key}"):
                found.append(self.find(key))
        return sorted(filter(None, found), key=lambda feature_set: feature_set.manifest.created)

    def of_graph(self, graph: Graph) -> list[FeatureSet]:
        digest = graph.manifest.digest
        return [found for found in self.published() if found.manifest.graph_digest == digest]

    def create_values(self, key: str, nodes: int, columns: int, half: bool = False) -> Array:
        """The array to fill. Chunks that an earlier attempt finished are still in it."""
        return create_matrix(self.files, f"features/{key}/values", nodes, columns, half)

    def publish(self, manifest: FeatureSetManifest, graph: Graph) -> FeatureSet:
        prefix = f"features/{manifest.key}"
        graph.copy_id_table(prefix)
        self.files.sync(prefix)
        self.files.create(f"{prefix}/manifest.json", encode_manifest(manifest))
        self.files.sync(f"{prefix}/manifest.json")
        return FeatureSet(self.files, manifest)
