"""The arrays and tables that a stored edge list must have, under its `data`."""

from hopline.storage.arrays.patches import PATCH
from hopline.storage.graphs.contents import ID_FILES, example_files, node_files, patch_files
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import GraphBase, GraphManifest
from hopline.workers.tables.encoders.fitted import Encoders


def stored_files(graph: Graph) -> list[str]:
    manifest = graph.manifest
    numbers = ["numbers"] if Encoders.load(graph.files, manifest.data).numbers else []
    if manifest.base:
        return [*_patch_files(manifest, manifest.base), *patch_files(*numbers)]
    return [*node_files(manifest), *_whole_files(manifest), *numbers]


def _patch_files(graph: GraphManifest, base: GraphBase) -> list[str]:
    found = [name for name in _whole_files(graph) if name.startswith(("groups/", "encoders"))]
    found += [] if base.shares_classes else ["classes.parquet"]
    found += [f"{PATCH}/ids/{name}" for name in ("rows", *ID_FILES)]
    patched = ["features", "labels", *(["split"] if graph.has_split else [])]
    patched += ["split_days"] if graph.split_by_date else []
    for direction in graph.blocks:
        found += [f"{PATCH}/adjacency/{direction}/{name}" for name in ("keys", "weights")]
        patched += [f"adjacency/{direction}/{name}" for name in ("counts", "degrees", "looped")]
    return found + patch_files(*patched)


def _whole_files(graph: GraphManifest) -> list[str]:
    found = ["features", "encoders.json"]
    if graph.grouped:
        names = [*example_files(graph), "of_node", "part_of_node", "parts.parquet"]
        found += [f"groups/{name}" for name in names]
    for direction, bounds in graph.blocks.items():
        names = ["indptr", "degrees", "looped"]
        for block in range(len(bounds) - 1):
            names += [f"indices/{block}", *([f"weights/{block}"] if graph.weighted else [])]
        found += [f"adjacency/{direction}/{name}" for name in names]
    return found
