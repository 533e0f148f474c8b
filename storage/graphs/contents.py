"""The arrays and tables that a stored graph of each kind must have, under its `data`."""

from collections.abc import Callable

from hopline.storage.arrays.ids import IDS_FILE
from hopline.storage.arrays.patches import PATCH
from hopline.storage.manifests import GraphBase, GraphManifest

ID_FILES = (IDS_FILE, "ids/text", "ids/offsets", "ids/slots")


def graph_files(graph: GraphManifest) -> list[str]:
    if graph.base:
        return _patch_files(graph, graph.base)
    dates = ["split_days"] if graph.split_by_date else []
    return [*_example_files(graph), *dates, "classes.parquet", *_FILES_OF_KIND[graph.kind](graph)]


def patch_files(*names: str) -> list[str]:
    return [f"{PATCH}/{name}/{part}" for name in names for part in ("rows", "values")]


def _patch_files(graph: GraphManifest, base: GraphBase) -> list[str]:
    found = [name for name in _edge_list_files(graph) if name.startswith(("groups/", "encoders"))]
    found += [] if base.shares_classes else ["classes.parquet"]
    found += [f"{PATCH}/ids/{name}" for name in ("rows", *ID_FILES)]
    patched = ["features", "labels", *(["split"] if graph.has_split else [])]
    patched += ["split_days"] if graph.split_by_date else []
    for direction in graph.blocks:
        found += [f"{PATCH}/adjacency/{direction}/{name}" for name in ("keys", "weights")]
        patched += [f"adjacency/{direction}/{name}" for name in ("counts", "degrees", "looped")]
    return found + patch_files(*patched)


def _example_files(graph: GraphManifest) -> list[str]:
    return [*ID_FILES, "labels", *(["split"] if graph.has_split else [])]


def _edge_list_files(graph: GraphManifest) -> list[str]:
    found = ["features", "encoders.json"]
    if graph.grouped:
        names = [*_example_files(graph), "of_node", "part_of_node", "parts.parquet"]
        found += [f"groups/{name}" for name in names]
    for direction, bounds in graph.blocks.items():
        names = ["indptr", "degrees", "looped"]
        for block in range(len(bounds) - 1):
            names += [f"indices/{block}", *([f"weights/{block}"] if graph.weighted else [])]
        found += [f"adjacency/{direction}/{name}" for name in names]
    return found


def _document_files(graph: GraphManifest) -> list[str]:
    corpus = [f"corpus/{name}" for name in ("tokens", "starts", "frequencies")]
    return [*corpus, *(f"words/{name}" for name in ID_FILES)]


def linked_arrays(graph: GraphManifest) -> list[str]:
    """Tables are numbered in the order of their names, and links in that of the report."""
    tables, links = graph.report["tables"], graph.report["links"]
    indexed = {graph.report["predict"], *(link["to"] for link in links)}
    found = ["examples", "nows", "leads_later", *(["times"] if graph.timed else [])]
    for number, table in enumerate(sorted(tables, key=lambda table: table["name"])):
        names = ["values", *(["times"] if table["time_column"] or table["time_link"] else [])]
        names += ID_FILES[1:] if table["name"] in indexed else []
        found += [f"tables/{number}/{name}" for name in names]
    for number in range(len(links)):
        found += [f"links/{number}/{name}" for name in ("targets", "starts", "rows", "times")]
    return found


_FILES_OF_KIND: dict[str, Callable[[GraphManifest], list[str]]] = {
    "edge_list": _edge_list_files,
    "documents": _document_files,
    "linked": lambda graph: ["schema.json", *linked_arrays(graph)],
}
